#include "compiler/kernels/contraction.h"

#include <algorithm>

#include "compiler/kernels/reduce.h"
#include "compiler/kernels/tile.h"

namespace sterling::compiler {
namespace {

// With so few rows or columns, a tile would be nearly empty and has little to share.
constexpr int64_t kThin = 4;
// A tiled kernel does about this many multiply-adds in the time that another moves an element.
constexpr int64_t kProductsPerElement = 16;

// Batch, row and column as one count of outputs, the last of `order` running fastest.
std::vector<Regrouping> as_reduction_groups(const Ints& sizes, const Ints& order) {
  std::vector<Regrouping> groups(sizes.size(), {ParallelReduction::kElement, 1});
  int64_t place = sizes.first(kDepth).product();
  for (int64_t group : order) {
    place /= sizes[group];
    groups[group] = {ParallelReduction::kOutput, place};
  }
  return groups;
}

ParallelReduction reduction_for(const Contraction& product, const std::vector<Regrouping>& groups) {
  return {.name = product.name,
          .outputs = product.sizes.first(kDepth).product(),
          .length = product.sizes[kDepth],
          .totals = {{ir::Combiner::sum, product.dtype}},
          .result = regroup(product.result, groups),
          .sink = product.sink,
          .most_terms = {2 * product.rank + 3, product.rank + 1}};
}

// A large product with few columns, such as the last layer of an image model, may be faster on
// tiles although most of each is empty. A reduction finds and loads its operand for each column.
bool repays_empty_tiles(const Contraction& product, const Capabilities& device) {
  constexpr int64_t kLeastLength = 256;
  const Ints& sizes = product.sizes;
  if (device.is_software || !is_large_for(device, product)) return false;
  const bool is_convolution = product.rank > 0;
  // A filter's gradient, whose depth is the pixels, gains nothing if it has groups.
  if (sizes[kBatch] > 1)
    return is_convolution && sizes[kColumn] == kThin && sizes[kRow] > sizes[kDepth] &&
           sizes[kDepth] > kThin;
  if (std::min(sizes[kRow], sizes[kDepth]) < kLeastLength) return false;
  return device.matrix_units.multiplies(product.dtype)
             ? sizes[kColumn] >= 2
             : is_convolution && sizes[kColumn] >= 3 && size_of(product.dtype) < 8;
}

// Matrix-vector products and depthwise convolutions are bound by memory, as reductions are.
void plan_thin(Planner& planner, const Contraction& product) {
  Ints order = {kBatch, kRow, kColumn};
  std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    const Affine& index = product.result.index;
    return index.finest_stride(static_cast<int>(a)) > index.finest_stride(static_cast<int>(b));
  });
  const std::vector<Regrouping> groups = as_reduction_groups(product.sizes, order);
  const Access left = regroup(product.left.access, groups);
  const Access right = regroup(product.right.access, groups);
  ParallelReduction reduction = reduction_for(product, groups);
  const Access& larger = product.sizes[kRow] >= product.sizes[kColumn] ? left : right;
  reduction.along_rows = larger.index.runs_along(ParallelReduction::kElement);
  reduction.elements = [&](FusedExpression& expression, Ref guard) {
    guard = expression.inside(right, expression.inside(left, guard));
    const Refs factors = {product.left.source(expression, left.index, guard),
                          product.right.source(expression, right.index, guard)};
    const Ref term = expression.map(factors, [](const Scalars& x) { return x[0] * x[1]; });
    const Scalar zero = constant_of(expression.kernel(), Literal({product.dtype, {}}));
    return Refs{expression.choose(guard, term, expression.constant(zero))};
  };
  plan_reduction(planner, reduction);
}

// Gives every access as many bounds as it could have, so that one general kernel serves all
// paddings.
Contraction with_all_bounds(Contraction product) {
  for (Access* access : {&product.left.access, &product.right.access, &product.result}) {
    access->bounds.resize(std::max<size_t>(access->bounds.size(), product.rank), {0, 1});
  }
  return product;
}

}  // namespace

Affine matrix_index(const Ints& sizes, int outer, int inner) {
  const auto count = [&](int group) { return Affine::count(group, sizes[group]); };
  return (count(kBatch) * sizes[outer] + count(outer)) * sizes[inner] + count(inner);
}

void plan_contraction(Planner& planner, const Contraction& contraction) {
  const Ints& sizes = contraction.sizes;
  const bool is_narrow = std::min({sizes[kRow], sizes[kColumn], 2 * sizes[kDepth]}) <= kThin;
  const bool is_thin = planner.is_one_workgroup() ||
                       (is_narrow && !repays_empty_tiles(contraction, planner.device()));
  const bool is_general =
      planner.generalises(sizes.product() / (is_thin ? 1 : kProductsPerElement));
  const Contraction product = is_general ? with_all_bounds(contraction) : contraction;
  if (is_thin) return plan_thin(planner, product);
  const Tiling tiling = choose_tiling(product, planner.device(), is_general);
  if (tiling.splits == 1 && !tiling.is_general) return plan_tiles(planner, product, tiling);

  // Each split of the depth writes its own copy of the result. A second pass adds them in order.
  const ParallelReduction merge =
      reduction_for(product, as_reduction_groups(sizes, {kBatch, kRow, kColumn}));
  const Array partials =
      planner.temporary(register_type(product.dtype), tiling.splits * merge.outputs);
  Contraction part = product;
  part.result =
      element_at({Affine::count(kDepth, tiling.splits), Affine::count(kBatch, sizes[kBatch]),
                  Affine::count(kRow, sizes[kRow]), Affine::count(kColumn, sizes[kColumn])},
                 Ints{tiling.splits} + sizes.first(kDepth));
  part.sink = sink_of({partials});
  plan_tiles(planner, part, tiling);
  plan_merge(planner, merge, {partials}, tiling.splits, is_general);
}

}  // namespace sterling::compiler
