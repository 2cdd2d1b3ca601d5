#include "compiler/kernels/attention/totals.h"

#include <cmath>

namespace sterling::compiler {
namespace {

using ir::Combiner;
using ir::kAttentionTile;

Scalar total_of_quad(Combiner combiner, const Scalars& x) {
  return combine(combiner, combine(combiner, x[0], x[1]), combine(combiner, x[2], x[3]));
}

}  // namespace

TotalsOverKeys::TotalsOverKeys(Kernel& kernel, const Shape& rows, Combiner combiner, Sink sink)
    : kernel_(kernel), rows_(rows), combiner_(combiner), sink_(std::move(sink)) {
  while (totals_.size() < kLanes)
    totals_.emplace_back(constant_of(kernel, identity_of(combiner, DType::f32)));
}

void TotalsOverKeys::add(const Quads& weights) const {
  for (int query = 0; query < kLanes; ++query) {
    const Scalar part = total_of_quad(combiner_, weights[query]);
    totals_[query].set(combine(combiner_, totals_[query].get(), part));
  }
}

SharedArray TotalsOverKeys::make_exchange(Kernel& kernel) {
  return {kernel, DType::f32, 1, kAttentionTile * kAttentionSide.workers};
}

// It leaves each query's result at the start of `exchange`.
void TotalsOverKeys::write(const SharedArray& exchange, const Scalars& corner) const {
  const Scalar thread = kernel_.thread();
  const auto [queries, keys] = workers_of(thread, kAttentionTiling);
  for (int query = 0; query < kLanes; ++query)
    exchange.set(keys * kAttentionTile + queries * kLanes + query, {totals_[query].get()});
  kernel_.barrier();
  const Scalar query = corner[kRow] + thread;
  kernel_.when((thread < kAttentionTile) & (query < kernel_.uniform(rows_[kRow])), [&] {
    Scalar total = exchange.get(thread)[0];
    for (int worker = 1; worker < kAttentionSide.workers; ++worker)
      total = combine(combiner_, total, exchange.get(thread + worker * kAttentionTile)[0]);
    exchange.set(thread, {total});
    FusedExpression expression(kernel_, rows_);
    const Affine index =
        Affine::count(kBatch, rows_[kBatch]) * rows_[kRow] + Affine::count(kRow, rows_[kRow]);
    sink_(expression, {expression.parameter()}, index, {});
    Instance(expression, {corner[kBatch], query}, {{total}}).run_stores();
  });
}

SoftmaxTotals::SoftmaxTotals(Kernel& kernel, const Shape& rows, bool is_coarse, Sink maximum,
                             Sink total)
    : kernel_(kernel),
      is_coarse_(is_coarse),
      maxima_(kernel, rows, Combiner::max, std::move(maximum)),
      totals_(kernel, rows, Combiner::sum, std::move(total)) {}

void SoftmaxTotals::add(const Quads& logits) const {
  Quads powers(kLanes);
  for (int query = 0; query < kLanes; ++query) {
    const Scalar shift = raise(query, total_of_quad(Combiner::max, logits[query]));
    for (Scalar logit : logits[query]) powers[query].push_back(exponential(logit - shift));
  }
  totals_.add(powers);
}

void SoftmaxTotals::add_alike(Scalar logit, Scalar count) const {
  const Scalar keys = workers_of(kernel_.thread(), kAttentionTiling).second;
  kernel_.when(equal(keys, 0) & (count > 0), [&] {
    for (int query = 0; query < kLanes; ++query) {
      const Scalar powers = exponential(logit - raise(query, logit)) * convert(count, DType::f32);
      totals_.of_query(query).set(totals_.of_query(query).get() + powers);
    }
  });
}

void SoftmaxTotals::write(const Scalars& corner) const {
  const SharedArray exchange = TotalsOverKeys::make_exchange(kernel_);
  maxima_.write(exchange, corner);
  kernel_.barrier();
  const Scalar queries = workers_of(kernel_.thread(), kAttentionTiling).first;
  for (int query = 0; query < kLanes; ++query) {
    // A row whose maximum is not finite gets NaN here, as it does by the definition.
    const Scalar of_row = exchange.get(queries * kLanes + query)[0];
    const Variable& total = totals_.of_query(query);
    total.set(total.get() * exponential(maxima_.of_query(query).get() - of_row));
  }
  kernel_.barrier();
  totals_.write(exchange, corner);
}

Scalar SoftmaxTotals::raise(int query, Scalar maximum) const {
  const Scalar before = maxima_.of_query(query).get();
  const Scalar now = combine(Combiner::max, before, maximum);
  maxima_.of_query(query).set(now);
  // A device's exp(0) need not be exactly 1, and its error would build up over the tiles.
  const Variable& total = totals_.of_query(query);
  total.set(select(equal(before, now), total.get(), total.get() * exponential(before - now)));
  // Logits of -infinity add nothing, even before the first that is finite.
  return select(equal(now, -HUGE_VAL), 0, now);
}

Scalar SoftmaxTotals::exponential(Scalar x) const {
  return apply({ir::Prim::exp, DType::f32, DType::f32, is_coarse_}, {x}, kernel_.device());
}

TileMaxima::TileMaxima(Kernel& kernel, const Array& maxima)
    : kernel_(kernel),
      maxima_(maxima),
      subgroup_size_(std::clamp(kernel.device().shuffle_lanes, 8U, 32U)),
      subgroups_(kernel, subgroup_size_),
      of_subgroups_(kernel, DType::f32, 1, kMaxGroupThreads / subgroup_size_) {}

void TileMaxima::write(const Quads& weights, Scalar tile) {
  Scalars of_queries;
  for (const Scalars& quad : weights) of_queries.push_back(total_of_quad(Combiner::max, quad));
  const Scalar own = subgroups_.reduce(Combiner::max, total_of_quad(Combiner::max, of_queries));
  kernel_.when(equal(subgroups_.lane(), 0), [&] { of_subgroups_.set(subgroups_.number(), {own}); });
  kernel_.barrier();
  kernel_.when(equal(kernel_.thread(), 0), [&] {
    Scalar maximum = of_subgroups_.get(kernel_.u32(0))[0];
    for (uint32_t number = 1; number < kMaxGroupThreads / subgroup_size_; ++number)
      maximum = combine(Combiner::max, maximum, of_subgroups_.get(kernel_.u32(number))[0]);
    kernel_.write(maxima_, tile, {maximum});
  });
}

void TileMaxima::write_known(Scalar maximum, Scalar tile) const {
  kernel_.when(equal(kernel_.thread(), 0), [&] { kernel_.write(maxima_, tile, {maximum}); });
}

}  // namespace sterling::compiler
