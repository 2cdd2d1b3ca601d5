// Finds a mask that puts one number in place of a softmax's hidden logits:
//
//   select(key <= query, scores * scale, -1e9)
//
// A tile that it hides wholly needs no product and no exponentials, since all its logits are known.
#pragma once

#include <optional>

#include "ir/program.h"

namespace sterling::compiler {

struct ConstantMask {
  ir::NodeId condition;  // which does not depend on the scores
  bool hides_where_true;
  ir::NodeId filling;  // which is the same everywhere
};

// `logits` is a float32 node in the body of an attention.
std::optional<ConstantMask> find_constant_mask(const ir::Program& body, ir::NodeId logits);

}  // namespace sterling::compiler
