#include "compiler/kernels/register_tiles.h"

#include <array>
#include <utility>

namespace sterling::compiler {
namespace {

// It spreads the stores of one line's depths over all banks.
constexpr int kPaddingVectors = 8;

Ints general_terms(const Contraction& product, const Tiling& tiling, int group) {
  if (!tiling.is_general) return {};
  return Ints{1, 0, 0, product.rank + 1}.with(group, product.rank + 1);
}

}  // namespace

RegisterPanel::RegisterPanel(Kernel& kernel, const Contraction& product, const Tiling& tiling,
                             int group, const std::optional<SharedArray>& shared)
    : kernel_(kernel),
      group_(group),
      side_(tiling.side(group)),
      threads_(tiling.threads()),
      depth_quads_(tiling.depth / kLanes),
      // One layout serves every general kernel, whose loads are single elements anyway.
      along_depth_(tiling.is_general ? group == kRow : runs_along_depth(product, group, kLanes)),
      slab_(side_.size() + (along_depth_ ? kPaddingVectors / depth_quads_ : 0)),
      expression_(kernel, product.sizes, along_depth_ ? kDepth : group, kLanes,
                  general_terms(product, tiling, group)),
      shared_(shared ? *shared
                     : SharedArray(kernel, register_type(product.dtype), kLanes,
                                   slab_ * depth_quads_)) {
  // A line past the end is never stored, so it may as well repeat the last one.
  const int64_t lines = product.sizes[group];
  Ref guard;
  if (!tiling.is_general && (along_depth_ || lines % kLanes == 0)) {
    last_line_ = kernel.uniform(lines - (along_depth_ ? 1 : kLanes));
  } else {
    guard = expression_.inside(group);
  }
  if (tiling.is_general || tiling.overruns(product.sizes, kDepth)) {
    guard = expression_.inside(kDepth, guard);
  }
  const Contraction::Operand& operand = product.operand(group);
  value_ =
      read_or(expression_, operand.source, operand.access, guard, Literal({product.dtype, {}}));
}

int RegisterPanel::most_vectors(const Tiling& tiling, int group) {
  return tiling.side(group).size() * tiling.depth / kLanes + kPaddingVectors;
}

void RegisterPanel::fetch(const Scalars& origin) {
  fetched_.clear();
  for (int first = 0; first < vectors(); first += threads_) {
    const Slot slot = slot_of(first);
    Scalars counts = origin;
    counts[group_] = origin[group_] + slot.line;
    if (last_line_) counts[group_] = lesser(counts[group_], *last_line_);
    counts[kDepth] = origin[kDepth] + slot.depth;
    fetched_.emplace_back(expression_, counts).start_loads();
  }
}

void RegisterPanel::commit() {
  for (int first = 0; first < vectors(); first += threads_) {
    const Scalars lanes = fetched_[first / threads_].lanes(value_);
    const Slot slot = slot_of(first);
    const auto write = [&] {
      if (!along_depth_) return shared_.set(slot.position, lanes);
      for (int i = 0; i < kLanes; ++i) {
        shared_.set_lane(slot.position + i * side_.quads(), slot.lane, lanes[i]);
      }
    };
    first + threads_ <= vectors() ? write()
                                  : kernel_.when(kernel_.thread() < vectors() - first, write);
  }
}

Scalars RegisterPanel::fragment(Scalar worker, int depth) const {
  Scalars lines;
  for (int quad = 0; quad < side_.quads_each; ++quad) {
    const int offset =
        depth / kLanes * slab_ + depth % kLanes * side_.quads() + quad * side_.workers;
    for (Scalar line : shared_.get(worker + offset)) lines.push_back(line);
  }
  return lines;
}

RegisterPanel::Slot RegisterPanel::slot_of(int first) const {
  const Scalar thread = kernel_.thread();
  if (!along_depth_) {
    const Scalar depth = thread / side_.quads() + first / side_.quads();
    // Threads to spare fetch a depth that exists, and commit nothing.
    return {thread % side_.quads() * kLanes,
            first + threads_ <= vectors() ? depth : depth % (kLanes * depth_quads_),
            thread + first};
  }
  const Scalar slab = thread % depth_quads_;
  const Scalar line = thread / depth_quads_;
  const int first_line = first / depth_quads_;
  return {line + first_line, slab * kLanes, slab * slab_ + line / kLanes + first_line / kLanes,
          line % kLanes};
}

RegisterSums::RegisterSums(Kernel& kernel, const Tiling& tiling, DType dtype) : tiling_(tiling) {
  std::tie(row_worker_, column_worker_) = workers_of(kernel.thread(), tiling);
  const Scalar zero = constant_of(kernel, Literal({dtype, {}}));
  while (std::ssize(totals_) < int64_t{tiling.rows.lines_each()} * tiling.columns.lines_each()) {
    totals_.emplace_back(zero);
  }
}

void RegisterSums::add(const Fragment& rows_at, const Fragment& columns_at) const {
  Scalars sums;
  for (const Variable& total : totals_) sums.push_back(total.get());
  for (int depth = 0; depth < tiling_.depth; ++depth) {
    const Scalars rows = rows_at(row_worker_, depth);
    const Scalars columns = columns_at(column_worker_, depth);
    // To and fro, so that each product shares a factor with the one before it.
    for (size_t i = 0; i < rows.size(); ++i) {
      for (size_t step = 0; step < columns.size(); ++step) {
        const size_t j = i % 2 == 0 ? step : columns.size() - 1 - step;
        Scalar& sum = sums[i * columns.size() + j];
        sum = multiply_add(rows[i], columns[j], sum);
      }
    }
  }
  for (size_t i = 0; i < sums.size(); ++i) totals_[i].set(sums[i]);
}

Tile::Quad RegisterSums::quad(int number) const {
  const int row = number / tiling_.columns.quads_each;
  const int across = number % tiling_.columns.quads_each;
  Scalars sums;
  for (int lane = 0; lane < kLanes; ++lane) sums.push_back(totals_[number * kLanes + lane].get());
  return {row_worker_ * kLanes + (row / kLanes * tiling_.rows.workers * kLanes + row % kLanes),
          column_worker_ * kLanes + across * tiling_.columns.workers * kLanes, sums};
}

void RegisterSums::write(Tile& tile) const {
  std::vector<Tile::Quad> quads;
  for (int number = 0; number < quad_count(); ++number) {
    quads.push_back(quad(number));
    if (quads.size() == Tile::kQuadsAtOnce) tile.write(std::exchange(quads, {}));
  }
}

void multiply_in_registers(Kernel& kernel, const Contraction& product, const Tiling& tiling) {
  Tile tile(kernel, product, tiling, kernel.group());
  std::array panels = {RegisterPanel(kernel, product, tiling, kRow),
                       RegisterPanel(kernel, product, tiling, kColumn)};
  const RegisterSums sums(kernel, tiling, product.dtype);
  tile.walk(panels, [&] { sums.add(fragments_of(panels[0]), fragments_of(panels[1])); });
  sums.write(tile);
}

}  // namespace sterling::compiler
