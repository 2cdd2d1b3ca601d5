#include "compiler/fusion/coarseness.h"

#include <algorithm>

namespace sterling::compiler {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Prim;

// Each step of arithmetic may double an error, as x * x does.
constexpr int kMostSteps = 3;
constexpr int kTooFar = kMostSteps + 1;

bool has_coarse_form(Prim prim) {
  return prim == Prim::exp || prim == Prim::tanh || prim == Prim::erf || prim == Prim::erfc;
}

bool is_sum(const Node& node) {
  return node.prim == Prim::add ||
         (node.prim == Prim::reduce && node.as<ir::Reduction>().combiner == ir::Combiner::sum);
}

bool any_operand(const Node& node, const std::vector<bool>& flags) {
  return std::any_of(node.operands.begin(), node.operands.end(),
                     [&](NodeId id) { return flags[id]; });
}

// By node: false only if no element can be negative.
std::vector<bool> find_signed(const ir::Program& program) {
  std::vector<bool> is_signed(program.size(), true);
  for (NodeId id = 0; id < program.size(); ++id) {
    const Node& node = program[id];
    if (node.type.dtype != DType::f32) continue;
    if (node.prim == Prim::constant && node.type.elements() == 1) {
      is_signed[id] = node.as<ir::Constant>().value->real(0) < 0;
    } else if (is_sum(node) || is_strided_view(node.prim)) {
      is_signed[id] = any_operand(node, is_signed);
    } else {
      is_signed[id] = node.prim != Prim::exp;
    }
  }
  return is_signed;
}

// By node: the most steps of harmless arithmetic before it is rounded to a half type.
std::vector<int> steps_to_rounding(const ir::Program& program) {
  const std::vector<bool> is_signed = find_signed(program);
  std::vector<int> steps(program.size(), 0);
  for (NodeId id : program.outputs) steps[id] = kTooFar;
  for (NodeId id = program.size() - 1; id >= 0; --id) {
    const Node& node = program[id];
    if (is_half(node.type.dtype)) steps[id] = 0;
    int from_operands = kTooFar;
    if (is_strided_view(node.prim) || node.prim == Prim::select || node.prim == Prim::neg ||
        (node.prim == Prim::cast && is_half(node.type.dtype))) {
      from_operands = steps[id];
    } else if (node.prim == Prim::mul || node.prim == Prim::div ||
               (is_sum(node) && !is_signed[id])) {
      from_operands = steps[id] + 1;
    }
    for (NodeId operand : node.operands) steps[operand] = std::max(steps[operand], from_operands);
  }
  return steps;
}

}  // namespace

std::vector<bool> find_coarse_nodes(const ir::Program& program, bool is_attention) {
  const std::vector<int> steps = steps_to_rounding(program);
  std::vector<bool> follows_half_scores(program.size());
  std::vector<bool> is_inexact(program.size());
  std::vector<bool> is_coarse(program.size());
  for (NodeId id = 0; id < program.size(); ++id) {
    const Node& node = program[id];
    follows_half_scores[id] =
        is_attention && (node.prim == Prim::matmul ? is_half(node.type.dtype)
                                                   : any_operand(node, follows_half_scores));
    if (accumulator_of(node.type.dtype) != DType::f32) continue;
    if (steps[id] > kMostSteps && !follows_half_scores[id]) continue;
    // A quotient of exact numbers stays exact, or else a tie could round the other way.
    const bool has_inexact_operand = any_operand(node, is_inexact);
    is_coarse[id] = has_coarse_form(node.prim) || (node.prim == Prim::div && has_inexact_operand);
    is_inexact[id] = !is_half(node.type.dtype) && (is_coarse[id] || has_inexact_operand);
  }
  return is_coarse;
}

}  // namespace sterling::compiler
