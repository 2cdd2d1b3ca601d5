// Follows a product's result through element-wise work, reshapes and transposes, to the reductions
// and products that consume it. No order of ops is assumed, so it finds attention however that was
// written, together with its gradient.
#pragma once

#include <map>

#include "passes/attention/layout.h"

namespace sterling::passes {

// A reduction over the keys, or a product that sums over the keys or over the queries. Layouts
// count the batch, the queries and the keys, unless they say otherwise.
struct Consumer {
  ir::NodeId node;
  ir::NodeId weights;
  bool is_over_queries = false;
  Layout result;  // of the batch, the side that is kept, and the width
  // For a product: its other operand, by the batch, the side that is summed, and the width.
  std::optional<ir::NodeId> values;
  Layout values_layout;
};

struct ScoreReaders {
  std::map<ir::NodeId, Layout> weights;  // the product, and all that is as large and follows it
  std::vector<Consumer> consumers;       // in the program's order
};

// The kernels sum in float32.
inline bool has_kernel_type(const ir::Node& node) {
  return accumulator_of(node.type.dtype) == DType::f32;
}

// Whether the node is a product that a kernel can compute again for each tile.
bool can_be_scores(const ir::Program& program, const ir::Node& node);

// Gives nothing unless there is a reduction of exponentials and a product, or if the scores would
// have to be stored for some other reader anyway.
std::optional<ScoreReaders> find_score_readers(const ir::Program& program, ir::NodeId product);

}  // namespace sterling::passes
