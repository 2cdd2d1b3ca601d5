#include "ir/attention.h"

#include <algorithm>
#include <cmath>

#include "ir/tensor_ops.h"

namespace sterling::ir {
namespace {

// ir::matmul may spell a product in other primitives, which would break the body's form.
Tensor product(const Tensor& a, const Tensor& b) {
  return a.builder().add(Prim::matmul, {a.dtype(), {a.dim(0), a.dim(1), b.dim(2)}}, {a, b});
}

Tensor transposed(const Tensor& x) { return transpose(x, {0, 2, 1}); }

int64_t tiles_for(int64_t lines) { return ceil_div<int64_t>(lines, kAttentionTile); }
int64_t spare_lines(int64_t lines) { return tiles_for(lines) * kAttentionTile - lines; }

}  // namespace

Tensor scores_of(const Tensor& queries, const Tensor& keys) {
  return product(queries, transposed(keys));
}

Tensor sums_over_keys(const Tensor& weights, const Tensor& values) {
  return product(weights, values);
}

Tensor sums_over_queries(const Tensor& weights, const Tensor& values) {
  return product(transposed(weights), values);
}

Tensor totals_over_keys(Combiner combiner, const Tensor& weights) {
  return reduce(combiner, weights, {2});
}

Tensors softmax_totals(const Tensor& logits) {
  const Tensor maximum = totals_over_keys(Combiner::max, logits);
  const Tensor shifted = logits - reshape(maximum, logits.shape().with(2, 1));
  return {maximum, totals_over_keys(Combiner::sum, exp(shifted))};
}

Tensor tile_maxima(const Tensor& weights) {
  const Ints spare = {0, spare_lines(weights.dim(1)), spare_lines(weights.dim(2))};
  const Tensor padded = pad(weights, {0, 0, 0}, spare, scalar_like(weights, -HUGE_VAL));
  const Shape tiles = {weights.dim(0), tiles_for(weights.dim(1)), kAttentionTile,
                       tiles_for(weights.dim(2)), kAttentionTile};
  return reduce(Combiner::max, reshape(padded, tiles), {2, 4});
}

Tensor tile_minima_of_rows(const Tensor& rows) {
  const Tensor padded =
      pad(rows, {0, 0}, {0, spare_lines(rows.dim(1))}, scalar_like(rows, HUGE_VAL));
  const Shape tiles = {rows.dim(0), tiles_for(rows.dim(1)), kAttentionTile};
  return reduce(Combiner::min, reshape(padded, tiles), {2}, /*keep_dims=*/true);
}

Attention::Attention(const Program& body) {
  for (NodeId id : body.outputs) {
    const Node& node = body[id];
    NodeId weights = node.operands[0];
    is_over_queries |= body[weights].prim == Prim::transpose;
    while (!is_elementwise(body[weights].prim) && body[weights].prim != Prim::matmul)
      weights = body[weights].operands[0];
    shape = body[weights].type.shape;
    if (node.prim == Prim::matmul) {
      sums.push_back({id, weights});
    } else if (node.type.shape.rank() == 3) {
      tile_maxima = {id, weights};
    } else if (totals) {  // only `softmax_totals` gives a second
      softmax = {*totals, {id, weights}};
      totals.reset();
    } else {
      totals = {id, weights};
    }
  }
  for (NodeId id = 0; id < body.size(); ++id) {
    const bool is_output = std::count(body.outputs.begin(), body.outputs.end(), id) > 0;
    if (body[id].prim == Prim::matmul && !is_output) scores.push_back(id);
  }
}

}  // namespace sterling::ir
