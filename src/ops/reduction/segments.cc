// Reductions over segments of rows.
#include "ops/reduction/segments.h"

#include "ops/array/indexing.h"
#include "ops/reduction/ordering.h"

namespace sterling::ops {
namespace {

Tensor by_segment(Combiner combiner, const Literal& initial, Arg data, Arg ids, int64_t count) {
  const Shape shape = Ints{count} + data.shape().from(ids.rank());
  return scatter(combiner, full(data.builder(), initial, shape), ids, data);
}

// Data with a negative segment id is dropped.
Op unsorted(std::string name, Combiner combiner) {
  const auto lower = [combiner](Context& context) {
    const Tensor& data = context.input(0);
    const int64_t count = host_int(context, 2, "num_segments");
    require(count >= 0, "num_segments must not be negative, got {}", count);
    const Tensor ids = as_indices(context.input(1), count);
    require_leading_shape(data, ids, "segment_ids");
    if (data.size() > 0) {
      check_none(context, ids >= count, ids,
                 formatted("segment_ids{{at}} = {{}} is not in [0, {})", count));
    }
    return by_segment(combiner, finite_identity_of(combiner, data.dtype()), data, ids, count);
  };
  return {std::move(name), lower, {"num_segments"}};
}

void check_ascending(Context& context, Arg ids) {
  check_none(context, ids < preceding(ids, 0, 0), ids,
             "segment ids must be >= 0 and increasing, but segment_ids{at} = {}");
}

// The last id decides the result's length. The result gets enough rows for the usual case and is
// trimmed afterwards, and a greater id is left to the CPU.
int64_t room_for(Context& context, Arg ids) {
  if (ids.size() == 0) return 0;
  const int64_t room = 2 * ids.size() + 64;
  const Tensor last = element(ids, ids.size() - 1);
  defer_if_any(context, last >= room);
  context.trim(0, cast(clamp(last, 0, room - 1), DType::i32) + 1);
  return room;
}

enum class Weighting : uint8_t { none, mean, root };

// Divides each segment's row by its size, or by the root of that.
Tensor weighted(Weighting weighting, Arg rows, Arg ids) {
  if (weighting == Weighting::none) return rows;
  const Tensor n = cast(maximum(segment_sizes(ids, rows.dim(0)), 1), rows.dtype());
  return rows / along_axis(weighting == Weighting::root ? sqrt(n) : n, 0, rows.rank());
}

Op sorted(std::string name, Combiner combiner, Weighting weighting = Weighting::none) {
  const auto lower = [combiner, weighting](Context& context) {
    const Tensor data = widened(input_of_min_rank(context, 0, 1, "data"));
    const Tensor& ids = context.input(1);
    require_shape(ids, {data.dim(0)}, "segment_ids");
    check_ascending(context, ids);
    const int64_t count = room_for(context, ids);
    Tensor rows = by_segment(combiner, identity_of(combiner, data.dtype()), data, ids, count);
    if (combiner == Combiner::min || combiner == Combiner::max) {
      rows = select(along_axis(segment_sizes(ids, count), 0, rows.rank()) > 0, rows, 0);
    }
    return cast(weighted(weighting, rows, ids), context.input(0).dtype());
  };
  return Op(std::move(name), lower).of_dynamic_size();
}

// Segments of rows that are picked from a table, as in a bag of embeddings.
template <Weighting kWeighting>
Tensor bags(Context& context) {
  const Tensor& data = input_of_min_rank(context, 0, 1, "data");
  const Tensor& indices = input_of_rank(context, 1, 1, "indices");
  const Tensor& ids = context.input(2);
  require_shape(ids, indices.shape(), "segment_ids");
  check_ascending(context, ids);
  check_in_range(context, indices, data.dim(0), "indices");
  const bool is_counted = context.input_count() == 4;
  const int64_t count = is_counted ? host_size(context, 3, "num_segments") : room_for(context, ids);
  if (is_counted) check_in_range(context, ids, count, "segment_ids");
  const Tensor rows = segment_sums(widened(gather(data, indices, 0)), ids, count);
  return cast(weighted(kWeighting, rows, ids), data.dtype());
}

// The gradient of each picked row.
Tensor picked_gradients(Context& context, Weighting weighting) {
  const Tensor& dy = input_of_min_rank(context, 0, 1, "grad");
  const Tensor& indices = input_of_rank(context, 1, 1, "indices");
  const Tensor& ids = context.input(2);
  require_shape(ids, indices.shape(), "segment_ids");
  check_in_range(context, ids, dy.dim(0), "segment_ids");
  check_in_range(context, indices, host_size(context, 3, "output_dim0"), "indices");
  return gather(weighted(weighting, widened(dy), ids), ids, 0);
}

template <Weighting kWeighting>
Tensor bags_grad(Context& context) {
  const Tensor picked = picked_gradients(context, kWeighting);
  return cast(segment_sums(picked, context.input(1), host_size(context, 3, "output_dim0")),
              context.input(0).dtype());
}

// Returns the gradient of only the rows that were picked, and their ascending indices.
template <Weighting kWeighting>
Tensors bags_sparse_grad(Context& context) {
  const Tensor picked = picked_gradients(context, kWeighting);
  const Tensor order = argsort(cast(context.input(1), DType::u32));
  const Tensor indices = in_order(context.input(1), order);
  const Selection distinct = selection_of(~repeats_previous(indices));
  context.trim(0, distinct.count);
  context.trim(1, distinct.count);
  const Tensor rows = segment_sums(gather(picked, order, 0), distinct.ranks, indices.size());
  return {cast(rows, context.input(0).dtype()), in_order(indices, distinct.positions)};
}

using enum Weighting;

const Registration kOps = {
    {"SparseSegmentMeanGrad", bags_grad<mean>, {"output_dim0"}},
    {"SparseSegmentMeanWithNumSegments", bags<mean>, {"num_segments"}},
    {"SparseSegmentSqrtNGrad", bags_grad<root>, {"output_dim0"}},
    {"SparseSegmentSqrtNWithNumSegments", bags<root>, {"num_segments"}},
    {"SparseSegmentSumGrad", bags_grad<none>, {"output_dim0"}},
    {"SparseSegmentSumWithNumSegments", bags<none>, {"num_segments"}},
    Op("SparseSegmentMean", bags<mean>).of_dynamic_size(),
    Op("SparseSegmentMeanGradV2", bags_sparse_grad<mean>, {"dense_output_dim0"}).of_dynamic_size(),
    Op("SparseSegmentSqrtN", bags<root>).of_dynamic_size(),
    Op("SparseSegmentSqrtNGradV2", bags_sparse_grad<root>, {"dense_output_dim0"}).of_dynamic_size(),
    Op("SparseSegmentSum", bags<none>).of_dynamic_size(),
    Op("SparseSegmentSumGradV2", bags_sparse_grad<none>, {"dense_output_dim0"}).of_dynamic_size(),
    sorted("SegmentMax", Combiner::max),
    sorted("SegmentMean", Combiner::sum, mean),
    sorted("SegmentMin", Combiner::min),
    sorted("SegmentProd", Combiner::product),
    sorted("SegmentSum", Combiner::sum),
    // Only XLA has these four. It does not check that their ids are sorted.
    unsorted("SegmentMaxV2", Combiner::max),
    unsorted("SegmentMinV2", Combiner::min),
    unsorted("SegmentProdV2", Combiner::product),
    unsorted("SegmentSumV2", Combiner::sum),
    unsorted("UnsortedSegmentMax", Combiner::max),
    unsorted("UnsortedSegmentMin", Combiner::min),
    unsorted("UnsortedSegmentProd", Combiner::product),
    unsorted("UnsortedSegmentSum", Combiner::sum),
};

}  // namespace

Tensor segment_sums(Arg data, Arg ids, int64_t count) {
  return by_segment(Combiner::sum, Literal({data.dtype(), {}}), data, ids, count);
}

Tensor segment_sizes(Arg ids, int64_t count) {
  return segment_sums(full(ids.builder(), Literal::of_integer(DType::i32, 1), ids.shape()), ids,
                      count);
}

}  // namespace sterling::ops
