// Finding elements: the greatest, the true ones and the distinct ones.
#include "ops/ordering.h"

namespace sterling::ops {
namespace {

Tensors top_k(Context& context) {
  const Tensor& x = input_of_min_rank(context, 0, 1, "input");
  scalar_input(context, 1, "k");
  const int64_t k = host_int(context, 1, "k");
  require(k >= 0 && k <= x.dim(-1), "k must be in [0, {}], got {}", x.dim(-1), k);
  const Tensor order = slice_axis(sorting_order(x, true), x.rank() - 1, 0, k);

  return {in_order(x, order), cast(order, context.attr<DType>("index_type"))};
}

Tensor where(Context& context) {
  const Tensor& x = input_of_min_rank(context, 0, 1, "condition");
  const Selection found = selection_of(cast(x, DType::boolean));
  context.trim(0, found.count);
  if (x.size() == 0) return zeros(x.builder(), {DType::i64, {x.size(), x.rank()}});
  const Ints strides = row_major_strides(x.shape());
  Tensors coordinates;
  for (int d = 0; d < x.rank(); ++d) coordinates.push_back(found.positions / strides[d] % x.dim(d));
  return cast(interleave(coordinates), DType::i64);
}

// Values come in the order of their first appearance. Every NaN is distinct.
template <bool kWithCounts>
Tensors unique(Context& context) {
  const Tensor& x = input_of_rank(context, 0, 1, "x");
  const Tensor everywhere = positions(x, 0);
  const Tensor order = sorting_order(x);
  const Tensor sorted = in_order(x, order);
  const Tensor starts_run = not_equal(sorted, preceding(sorted, 0, scalar_like(x, 0)));
  const Tensor run_start = scan(Combiner::max, select(starts_run, everywhere, 0), 0);
  const Tensor first_appearance =
      scatter(Combiner::last, everywhere, order, in_order(order, run_start));
  const Selection firsts = selection_of(equal(first_appearance, everywhere));
  const Tensor ids = cast(in_order(firsts.ranks, first_appearance), context.attr<DType>("out_idx"));

  Tensors outputs = {in_order(x, firsts.positions), ids};
  context.trim(0, firsts.count);
  if (kWithCounts) {
    outputs.push_back(scatter(Combiner::sum, zeros_like(ids), ids, zeros_like(ids) + 1));
    context.trim(2, firsts.count);
  }
  return outputs;
}

const Registration kOps = {

    {"TopKV2", top_k, {"k"}},
    Op("Unique", unique<false>).of_dynamic_size(),
    Op("UniqueWithCounts", unique<true>).of_dynamic_size(),
    Op("Where", where).of_dynamic_size(),
};

}  // namespace
}  // namespace sterling::ops
