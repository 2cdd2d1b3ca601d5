#include "compiler/kernels/attention/constant_mask.h"

namespace sterling::compiler {

std::optional<ConstantMask> find_constant_mask(const ir::Program& body, ir::NodeId logits) {
  // Registers hold half types as float32, so their cast changes nothing.
  if (body[logits].prim == ir::Prim::cast && is_half(body[body[logits].operands[0]].type.dtype))
    logits = body[logits].operands[0];
  if (body[logits].prim != ir::Prim::select) return std::nullopt;

  std::vector<bool> needs_scores(body.size());
  std::vector<bool> varies(body.size());
  for (ir::NodeId id = 0; id < logits; ++id) {
    const ir::Node& node = body[id];
    needs_scores[id] = node.prim == ir::Prim::matmul;
    varies[id] = node.operands.empty() ? node.type.elements() > 1
                                       : !is_elementwise(node.prim) && !is_strided_view(node.prim);
    for (ir::NodeId operand : node.operands) {
      if (needs_scores[operand]) needs_scores[id] = true;
      if (varies[operand]) varies[id] = true;
    }
  }
  const std::vector<ir::NodeId>& operands = body[logits].operands;
  if (needs_scores[operands[0]]) return std::nullopt;
  for (int side : {1, 2}) {
    if (!varies[operands[side]]) return ConstantMask{operands[0], side == 1, operands[side]};
  }
  return std::nullopt;
}

}  // namespace sterling::compiler
