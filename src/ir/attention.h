// Attention as a composite: a loop of one iteration, whose body is its definition. Any engine may
// run the body as it stands. Sterling's compiler runs it tile by tile, and never stores the scores.
//
// The body has these parts, for sizes b, q and k of the batch, the queries and the keys:
//
//   scores    matmul([b,q,depth], [b,depth,k]), of views of inputs. A gradient has two of them.
//   weights   [b,q,k]: any element-wise work on the scores. Its other operands, such as masks, a
//             bias or random bits, contain no anchor, and so can be computed where they are read.
//   results   `sums_over_keys`, `sums_over_queries`, `totals_over_keys` or `softmax_totals` of
//             weights. A body has only one of these kinds, and perhaps `tile_maxima` too.
//
// The loop's last operand, which the body does not read, is a bool: a scalar that is true, or a
// value for each tile. Where it is false, all the tile's weights are zero, so it may be skipped.
#pragma once

#include <optional>

#include "ir/builder.h"

namespace sterling::ir {

// A tile has this many queries and this many keys.
inline constexpr int kAttentionTile = 64;
// The most columns that the scores' operands, and the weighted values, may have.
inline constexpr int kMostHeadSize = 256;

// The operands are [b,q,depth] and [b,k,depth].
Tensor scores_of(const Tensor& queries, const Tensor& keys);
// [b,q,width], from values of [b,k,width].
Tensor sums_over_keys(const Tensor& weights, const Tensor& values);
// [b,k,width], from values of [b,q,width].
Tensor sums_over_queries(const Tensor& weights, const Tensor& values);
// [b,q]
Tensor totals_over_keys(Combiner combiner, const Tensor& weights);
// Two of [b,q]: the greatest logit, and the sum of exp(logit - greatest). The logits are float32.
Tensors softmax_totals(const Tensor& logits);
// The greatest weight in each tile.
Tensor tile_maxima(const Tensor& weights);
// The least value among each tile's queries, from [b,q], as [b,tiles,1].
Tensor tile_minima_of_rows(const Tensor& rows);

// The parts of a body, by node.
struct Attention {
  struct Result {
    NodeId node;
    NodeId weights;
  };

  struct Softmax {
    Result maximum;
    Result total;
  };

  explicit Attention(const Program& body);

  Shape shape;  // of the scores
  std::vector<NodeId> scores;
  std::vector<Result> sums;
  std::optional<Result> totals;
  std::optional<Softmax> softmax;
  std::optional<Result> tile_maxima;
  bool is_over_queries = false;
};

}  // namespace sterling::ir
