#include "compiler/kernels/attention/position_mask.h"

namespace sterling::compiler {

std::optional<PositionMask> find_position_mask(const ir::Program& body, ir::NodeId scores) {
  std::vector<bool> needs_loads(body.size());
  std::vector<std::vector<ir::NodeId>> readers(body.size());
  for (ir::NodeId id = 0; id < body.size(); ++id) {
    const ir::Node& node = body[id];
    needs_loads[id] = node.prim == ir::Prim::input && node.type.elements() > 1;
    for (ir::NodeId operand : node.operands) {
      if (needs_loads[operand]) needs_loads[id] = true;
      readers[operand].push_back(id);
    }
  }
  // While each value has one reader, all that depends on the scores passes through that reader.
  for (ir::NodeId id = scores; readers[id].size() == 1; id = readers[id][0]) {
    const ir::Node& reader = body[readers[id][0]];
    if (!is_elementwise(reader.prim)) break;
    if (reader.prim == ir::Prim::select && !needs_loads[reader.operands[0]])
      return PositionMask{reader.operands[0], /*hides_where_true=*/reader.operands[2] == id};
  }
  return std::nullopt;
}

}  // namespace sterling::compiler
