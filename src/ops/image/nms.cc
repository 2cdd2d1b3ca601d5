// Non-maximum suppression. Each iteration of a loop keeps the best box that is left, and lowers the
// scores of the boxes that it overlaps.
#include <algorithm>
#include <array>
#include <cmath>

#include "ir/loop.h"
#include "ops/reduction/ordering.h"

namespace sterling::ops {
namespace {

// The loop cannot end early, so beyond this many iterations the CPU is quicker.
constexpr int64_t kMostIterations = 4096;
constexpr double kRemoved = -HUGE_VAL;

struct Boxes {
  std::array<Tensor, 2> low;  // y, then x
  std::array<Tensor, 2> high;

  // The last axis of `corners` holds y and x of any two opposite corners.
  explicit Boxes(Arg corners) {
    for (int d = 0; d < 2; ++d) {
      const Tensor a = take(corners, corners.rank() - 1, d);
      const Tensor b = take(corners, corners.rank() - 1, d + 2);
      low[d] = minimum(a, b);
      high[d] = maximum(a, b);
    }
  }
  Tensor area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
};

Tensor intersection_over_union(const Boxes& a, const Boxes& b) {
  const auto overlap = [&](int d) {
    return maximum(minimum(a.high[d], b.high[d]) - maximum(a.low[d], b.low[d]), 0);
  };
  const Tensor shared = overlap(0) * overlap(1);
  return select((a.area() > 0) & (b.area() > 0), shared / (a.area() + b.area() - shared), 0);
}

// How much each box overlaps the chosen one of its row.
using Similarity = Tensor (*)(Arg geometry, Arg chosen);

Tensor overlap_of_boxes(Arg boxes, Arg chosen) {
  const int rows = chosen.rank() - 1;
  const Tensor each_row =
      broadcast_to(boxes, chosen.shape().first(rows) + boxes.shape().from(rows));
  return intersection_over_union(Boxes(boxes), Boxes(gather(each_row, chosen, rows, rows)));
}

Tensor overlap_from_table(Arg overlaps, Arg chosen) { return flatten(gather(overlaps, chosen, 1)); }

// The position of each row's best float32 score. One reduction finds it, since a key has the
// score's rank above the position, which counts down so that ties go to the first.
Tensor first_of_best(Arg scores) {
  const int last = scores.rank() - 1;
  const Tensor keys = (cast(rank_key(scores), DType::u64) << 32) |
                      cast(~cast(positions(scores, last), DType::u32), DType::u64);
  return cast(~cast(reduce(Combiner::max, keys, {last}, true), DType::u32), DType::i32);
}

struct Suppression {
  Tensor geometry;
  Tensor overlap_threshold;
  Tensor score_threshold;
  std::optional<Tensor> sigma;  // if positive, an overlap lowers a score and removes nothing
  Similarity similarity = overlap_of_boxes;

  // The kept boxes, best first along the last axis. Once a row has no boxes left, its remaining
  // scores are kRemoved.
  struct Kept {
    Tensor indices;
    Tensor scores;
  };

  Kept run(Arg scores, int64_t most) const {
    const int last = scores.rank() - 1;
    const int64_t iterations = std::min(most, scores.dim(last));
    if (iterations > kMostIterations)
      throw Unsupported(formatted("keeping {} boxes takes too long", iterations));
    LoopBuilder loop(scores.builder(), iterations);
    const Tensor left = loop.carry(select(scores > score_threshold, scores, kRemoved));
    const Tensor chosen = first_of_best(left);
    const Tensor best = in_order(left, chosen);
    const Tensor overlap = similarity(loop.invariant(geometry), chosen);
    Tensor next = select(overlap > loop.invariant(overlap_threshold), kRemoved, left);
    if (sigma) {
      const Tensor lowered = left * exp(loop.invariant(-0.5 / *sigma) * overlap * overlap);
      next = select(loop.invariant(*sigma > 0),
                    select(lowered > loop.invariant(score_threshold), lowered, kRemoved), next);
    }
    const Tensors rows = loop.finish({select(equal(positions(left, last), chosen), kRemoved, next)},
                                     {take(chosen, last, 0), take(best, last, 0)})
                             .stacked;
    return {move_axis(rows[0], 0, last), move_axis(rows[1], 0, last)};
  }
};

Tensor count_of(Arg kept) { return sum(cast(kept, DType::i32), {kept.rank() - 1}); }

Tensor real_scalar(const Context& context, int index, std::string_view what) {
  return cast(scalar_input(context, index, what), DType::f32);
}

Tensor iou_threshold(Context& context, int index) {
  const Tensor threshold = context.has_attr("iou_threshold")
                               ? context.builder().constant(Literal::of_real(
                                     DType::f32, context.attr<double>("iou_threshold")))
                               : real_scalar(context, index, "iou_threshold");
  check_scalar(context, (threshold >= 0) & (threshold <= 1), threshold,
               "iou_threshold must be in [0, 1]");
  return threshold;
}

// Returns the indices and, depending on the op's version, the scores and the count.
Tensors suppress_one_list(Context& context, const Suppression& suppression, bool returns_scores) {
  const Tensor& scores = context.input(1);
  require_shape(scores, {suppression.geometry.dim(0)}, "scores");
  const int64_t most = host_size(context, 2, "max_output_size", 0);
  const Suppression::Kept kept = suppression.run(widened(scores), most);
  const Tensor is_real = kept.scores > kRemoved;
  Tensors outputs = {select(is_real, kept.indices, 0)};
  if (returns_scores) outputs.push_back(cast(select(is_real, kept.scores, 0), scores.dtype()));

  const bool returns_count = context.has_attr("pad_to_max_output_size");
  for (int i = 0; i < std::ssize(outputs); ++i) {
    if (returns_count && context.attr<bool>("pad_to_max_output_size")) {
      outputs[i] = padded_to(outputs[i], 0, most);
    } else {
      context.trim(i, count_of(is_real));
    }
  }
  if (returns_count) outputs.push_back(count_of(is_real));
  return outputs;
}

// Each version of the op adds an input.
Tensors suppress_boxes(Context& context) {
  const Tensor boxes = widened(input_of_rank(context, 0, 2, "boxes"));
  require_shape(boxes, {boxes.dim(0), 4}, "boxes");
  Suppression suppression{boxes, iou_threshold(context, 3), scalar_like(boxes, kRemoved)};
  if (context.input_count() > 4) {
    suppression.score_threshold = real_scalar(context, 4, "score_threshold");
  }
  if (context.input_count() > 5) {
    const Tensor sigma = real_scalar(context, 5, "soft_nms_sigma");
    check_scalar(context, sigma >= 0, sigma, "soft_nms_sigma must not be negative");
    suppression.sigma = sigma;
  }
  return suppress_one_list(context, suppression, suppression.sigma.has_value());
}

Tensors suppress_by_overlaps(Context& context) {
  const Tensor& overlaps = input_of_rank(context, 0, 2, "overlaps");
  require_shape(overlaps, {overlaps.dim(0), overlaps.dim(0)}, "overlaps");
  return suppress_one_list(context,
                           {overlaps,
                            real_scalar(context, 3, "overlap_threshold"),
                            real_scalar(context, 4, "score_threshold"),
                            {},
                            overlap_from_table},
                           false);
}

// Suppresses within each class, and then keeps each image's best.
Tensors suppress_by_class(Context& context) {
  const Tensor& scores = input_of_rank(context, 1, 3, "scores");
  const int64_t images = scores.dim(0);
  const int64_t count = scores.dim(1);
  const int64_t classes = scores.dim(2);
  const int64_t box_sets = input_of_rank(context, 0, 4, "boxes").dim(2) == 1 ? 1 : classes;
  require_shape(context.input(0), {images, count, box_sets, 4}, "boxes");
  const int64_t per_class = host_size(context, 2, "max_output_size_per_class", 1);
  int64_t total = host_size(context, 3, "max_total_size", 1);
  if (context.attr<bool>("pad_per_class")) total = std::min(total, per_class * classes);

  const Tensor boxes = move_axis(context.input(0), 2, 1);
  const Suppression suppression{boxes, iou_threshold(context, 4),
                                real_scalar(context, 5, "score_threshold")};
  const Suppression::Kept kept = suppression.run(move_axis(scores, 2, 1), per_class);
  const int64_t iterations = kept.scores.dim(2);
  const Shape candidates = {images, classes * iterations};
  const Tensor all_scores = reshape(kept.scores, candidates);
  const Tensor order =
      slice_axis(sorting_order(all_scores, true), 1, 0, std::min(total, candidates[1]));
  const Tensor best_scores = in_order(all_scores, order);
  const Tensor best_classes = order / iterations;
  const Tensor rows = in_order(reshape(kept.indices, candidates), order) +
                      best_classes * (box_sets == 1 ? 0 : count);
  Tensor best_boxes = gather(reshape(boxes, {images, box_sets * count, 4}), rows, 1, 1);
  if (context.attr<bool>("clip_boxes")) best_boxes = clamp(best_boxes, 0, 1);

  const Tensor is_real = best_scores > kRemoved;
  const auto padded = [&](Arg x) {
    const Shape shape = is_real.shape() + Ints::filled(x.rank() - 2, 1);
    return padded_to(select(reshape(is_real, shape), cast(x, DType::f32), 0), 1, total);
  };
  return {padded(best_boxes), padded(best_scores), padded(best_classes), count_of(is_real)};
}

const CostlyRegistration kOps = {
    {"CombinedNonMaxSuppression",
     suppress_by_class,
     {"max_output_size_per_class", "max_total_size"}},
    Op("NonMaxSuppression", suppress_boxes, {"max_output_size"}).of_dynamic_size(),
    Op("NonMaxSuppressionV2", suppress_boxes, {"max_output_size"}).of_dynamic_size(),
    Op("NonMaxSuppressionV3", suppress_boxes, {"max_output_size"}).of_dynamic_size(),
    Op("NonMaxSuppressionV4", suppress_boxes, {"max_output_size"}).of_dynamic_size(),
    Op("NonMaxSuppressionV5", suppress_boxes, {"max_output_size"}).of_dynamic_size(),
    Op("NonMaxSuppressionWithOverlaps", suppress_by_overlaps, {"max_output_size"})
        .of_dynamic_size(),
};

}  // namespace
}  // namespace sterling::ops
