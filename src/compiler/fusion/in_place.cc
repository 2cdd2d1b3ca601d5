#include "compiler/fusion/in_place.h"

#include "compiler/fusion/materialisation.h"

namespace sterling::compiler {
namespace {

using ir::NodeId;
using ir::Prim;

// Below these, a copy costs less than saving the old rows.
constexpr size_t kLeastBytes = size_t{64} << 10;
constexpr int64_t kLeastRowsPerUpdate = 4;

// How many nodes read each value, by its home.
struct Readers {
  std::vector<int> all;
  std::vector<int> scatters;

  explicit Readers(const ir::Program& program) : all(program.size()), scatters(program.size()) {
    for (const ir::Node& node : program.nodes) {
      if (node.prim == Prim::reshape || node.prim == Prim::reinterpret) continue;
      for (NodeId operand : node.operands) {
        ++all[home_of(program, operand)];
        if (node.prim == Prim::scatter) ++scatters[home_of(program, operand)];
      }
    }
  }
};

NodeId base_of(const ir::Program& program, NodeId scatter) {
  return home_of(program, program[scatter].operands[0]);
}

bool changes_few_rows_of_input(const ir::Program& program, NodeId id) {
  const ir::Node& node = program[id];
  return node.prim == Prim::scatter && program[base_of(program, id)].prim == Prim::input &&
         node.type.bytes() >= kLeastBytes &&
         node.type.shape[0] >= kLeastRowsPerUpdate * program[node.operands[1]].type.elements();
}

}  // namespace

std::set<NodeId> find_sparse_updates(const ir::Program& program) {
  const Readers readers(program);
  std::set<NodeId> found;
  for (NodeId id = 0; id < program.size(); ++id) {
    // A second scatter of the same base could run last too, and would read rows while they change.
    if (changes_few_rows_of_input(program, id) && readers.all[id] == 0 &&
        readers.scatters[base_of(program, id)] == 1) {
      found.insert(id);
    }
  }
  return found;
}

std::set<NodeId> find_early_sparse_updates(const ir::Program& program, const Schedule& schedule) {
  const Readers readers(program);
  std::set<NodeId> found;
  for (NodeId output : program.outputs) {
    const NodeId id = home_of(program, output);
    if (changes_few_rows_of_input(program, id) && readers.all[id] > 0 &&
        readers.all[base_of(program, id)] == 1 &&
        schedule.fusions[schedule.fusion_of[id]].outputs == std::vector{id}) {
      found.insert(id);
    }
  }
  return found;
}

bool can_overwrite(const ir::Program& program, const Schedule& schedule, NodeId output,
                   size_t input) {
  const int number = schedule.fusion_of[output];
  const Type& type = program[output].type;
  if (number == Schedule::kNone || type.dtype != program.inputs[input].dtype ||
      type.elements() != program.inputs[input].elements()) {
    return false;
  }
  const Fusion& fusion = schedule.fusions[number];
  for (NodeId anchor : fusion.anchors) {
    if (program[anchor].prim != Prim::reduce && !has_trait(program[anchor].prim, ir::kSumsProducts))
      return false;
  }
  // Each node, with whether it is read only at the element that is being stored.
  std::vector<std::pair<NodeId, bool>> pending;
  for (const auto* stored : {&fusion.outputs, &fusion.side_outputs}) {
    for (NodeId id : *stored) pending.emplace_back(id, true);
  }
  for (NodeId anchor : fusion.anchors) pending.emplace_back(anchor, false);
  std::set<std::pair<NodeId, bool>> seen;
  while (!pending.empty()) {
    const auto [id, same_index] = pending.back();
    pending.pop_back();
    const ir::Node& node = program[id];
    const int owner = schedule.fusion_of[id];
    if ((owner != number && owner != Schedule::kNone) || !seen.emplace(id, same_index).second)
      continue;
    if (node.prim == Prim::input && node.as<ir::Index>().value == static_cast<int>(input) &&
        !same_index) {
      return false;
    }
    const bool keeps_index = is_elementwise(node.prim) || node.prim == Prim::reshape;
    for (NodeId operand : node.operands) pending.emplace_back(operand, same_index && keeps_index);
  }
  return true;
}

}  // namespace sterling::compiler
