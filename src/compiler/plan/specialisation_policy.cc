#include "compiler/plan/specialisation_policy.h"

#include <algorithm>

namespace sterling::compiler {
namespace {

constexpr int kNodesOfSingleOp = 16;
constexpr size_t kSpecialisedShapes = 2;
constexpr size_t kMostStructures = 4096;

size_t mixed(size_t hash, uint64_t value) { return hash * 0x9e3779b97f4a7c15 + value + 1; }

}  // namespace

Outlook SpecialisationPolicy::outlook_of(const ir::Program& program) {
  // Views are left out, since sizes of 1 make some of them come and go.
  size_t structure = 0;
  size_t shapes = 0;
  int nodes = 0;
  for (const ir::Node& node : program.nodes) {
    for (int64_t size : node.type.shape) shapes = mixed(shapes, size);
    if (is_strided_view(node.prim) || node.prim == ir::Prim::constant) continue;
    ++nodes;
    if (is_anchor(node.prim) || node.prim == ir::Prim::input) {
      structure =
          mixed(mixed(structure, static_cast<int>(node.prim)), static_cast<int>(node.type.dtype));
    }
  }
  if (nodes <= kNodesOfSingleOp) return Outlook::single_op;
  size_t example_shapes = 0;
  for (const Type& input : program.inputs) {
    for (int axis = 1; axis < input.shape.rank(); ++axis)
      example_shapes = mixed(example_shapes, input.shape[axis]);
  }

  const std::lock_guard lock(mutex_);
  if (by_structure_.size() > kMostStructures) by_structure_.clear();
  History& history = by_structure_.try_emplace(structure, History{example_shapes}).first->second;
  std::vector<size_t>& seen = history.specialised;
  if (std::find(seen.begin(), seen.end(), shapes) != seen.end()) return Outlook::fixed_shapes;
  if (seen.size() == kSpecialisedShapes || example_shapes != history.example_shapes)
    return Outlook::changing_shapes;
  seen.push_back(shapes);
  return Outlook::fixed_shapes;
}

}  // namespace sterling::compiler
