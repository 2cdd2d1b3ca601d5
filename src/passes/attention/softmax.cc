#include "passes/attention/softmax.h"

namespace sterling::passes {
namespace {

using ir::Node;
using ir::Prim;

bool reduces_by(ir::Combiner combiner, const Node& node) {
  return node.prim == Prim::reduce && node.as<ir::Reduction>().combiner == combiner;
}

// Whether `spread` gives each element of a reduction's operand the result of its own row.
bool spreads(const ir::Program& program, const Node& spread, ir::NodeId reduction) {
  if (spread.prim != Prim::broadcast) return false;
  Shape rows = spread.type.shape;
  for (int64_t axis : program[reduction].as<ir::Reduction>().axes) rows[axis] = 1;
  const Node& kept = program[spread.operands[0]];
  return kept.prim == Prim::reshape && kept.operands[0] == reduction && kept.type.shape == rows;
}

bool are_softmax(const ir::Program& program, const Consumer& maximum, const Consumer& total) {
  const Node& exponential = program[total.weights];
  if (!reduces_by(ir::Combiner::max, program[maximum.node]) ||
      !reduces_by(ir::Combiner::sum, program[total.node]) || exponential.prim != Prim::exp ||
      exponential.type.dtype != DType::f32) {
    return false;
  }
  const Node& exponent = program[exponential.operands[0]];
  return exponent.prim == Prim::sub && exponent.operands[0] == maximum.weights &&
         spreads(program, program[exponent.operands[1]], maximum.node);
}

}  // namespace

std::optional<Softmax> find_softmax(const ir::Program& program, const ScoreReaders& readers) {
  for (const Consumer& maximum : readers.consumers) {
    for (const Consumer& total : readers.consumers) {
      if (are_softmax(program, maximum, total)) return Softmax{&maximum, &total};
    }
  }
  return std::nullopt;
}

}  // namespace sterling::passes
