// Finds a mask that hides scores by their position alone, as a causal one does:
//
//   select(key <= query, scores * scale, -1e9)
//
// A tile that it hides wholly needs no product, since nothing sees the scores there.
#pragma once

#include <optional>

#include "ir/program.h"

namespace sterling::compiler {

struct PositionMask {
  ir::NodeId condition;
  bool hides_where_true;
};

// `scores` is a product in the body of an attention.
std::optional<PositionMask> find_position_mask(const ir::Program& body, ir::NodeId scores);

}  // namespace sterling::compiler
