#include "compiler/kernels/tile.h"

#include <utility>

namespace sterling::compiler {

Tile::Tile(Kernel& kernel, const Contraction& product, const Tiling& tiling, Scalar number)
    : kernel_(kernel),
      product_(product),
      tiling_(tiling),
      origin_(4),
      result_(kernel, product.sizes.with(kDepth, tiling.splits), kColumn, kLanes,
              tiling.is_general ? Ints{1, 1, 1, 1} : Ints()) {
  DigitReader digits(kernel, number);
  Ref guard;
  for (int group : {kColumn, kRow}) {
    const int64_t lines = product.sizes[group];
    const int size = tiling.side(group).size();
    origin_[group] = digits.next(ceil_div<int64_t>(lines, size)) * size;
    if (tiling.is_general || (group == kColumn && lines % kLanes != 0)) {
      guard = result_.inside(group, guard);
    } else if (group == kRow || tiling.overruns(product.sizes, group)) {
      last_[group] = kernel.uniform(lines - (group == kRow ? 1 : kLanes));
    }
  }
  origin_[kBatch] = digits.next(product.sizes[kBatch]);
  origin_[kDepth] = digits.rest();
  product.sink(result_, {result_.parameter()}, product.result.index,
               result_.inside(product.result, guard));
}

void Tile::walk(const std::function<void(const Scalars&)>& fetch,
                const std::function<void()>& multiply, const std::function<void()>& commit) {
  const int64_t iterations = tiling_.iterations(product_.sizes);
  const Scalar last_iteration = kernel_.uniform(iterations - 1);
  const Scalar begin = origin_[kDepth] * kernel_.uniform(iterations * tiling_.depth);
  // An iteration multiplies what the one before it fetched, and the last fetches its part again.
  // The barriers also keep a driver from moving the loads down to their stores, where they would
  // stall.
  kernel_.loop(kernel_.u32(0), last_iteration + 2, kernel_.u32(1), [&](Scalar iteration) {
    Scalars origin = origin_;
    origin[kDepth] = begin + lesser(iteration, last_iteration) * tiling_.depth;
    fetch(origin);
    kernel_.barrier();
    kernel_.when(iteration > 0, multiply);
    kernel_.barrier();
    commit();
  });
}

void Tile::write(const std::vector<Quad>& quads) {
  StartedInstances started;
  for (const Quad& quad : quads) {
    Scalars counts = origin_;
    counts[kRow] = origin_[kRow] + quad.row;
    counts[kColumn] = origin_[kColumn] + quad.column;
    std::optional<Scalar> is_real;
    for (const auto& [group, last] : last_) {
      is_real = is_real ? *is_real & (counts[group] <= last) : counts[group] <= last;
      counts[group] = lesser(counts[group], last);
    }
    started.add(result_, counts, is_real, {quad.sums});
    if (!kernel_.device().overlaps_epilogue_loads) std::exchange(started, {}).run_stores();
  }
  started.run_stores();
}

// 32 neighbouring threads cover 4 by 8 quads, which keeps their shared reads few.
std::pair<Scalar, Scalar> workers_of(Scalar thread, const Tiling& tiling) {
  const int across = tiling.columns.workers / 8;
  const Scalar row = thread / 8 % 4 + thread / 32 / across * 4;
  return {row, thread % 8 + thread / 32 % across * 8};
}

bool runs_along_depth(const Contraction& product, int group, int lanes) {
  const Affine& index = product.operand(group).access.index;
  return index.runs_along(kDepth) &&
         !(index.runs_along(group) && product.sizes[group] % lanes == 0);
}

void plan_tiles(Planner& planner, const Contraction& product, const Tiling& tiling) {
  const std::string name =
      formatted("{} {} in tiles of {}x{}, {} splits", product.name, product.sizes,
                tiling.rows.size(), tiling.columns.size(), tiling.splits);
  const auto multiply =
      tiling.uses_matrix_units() ? multiply_on_matrix_units : multiply_in_registers;
  // It is not batched, because a batch's arguments would take registers that the tile needs.
  planner.launch({name, tiling.groups(product.sizes), static_cast<uint32_t>(tiling.threads()),
                  /*is_batchable=*/false, 2 * static_cast<double>(product.sizes.product())},
                 [&](Kernel& kernel) { multiply(kernel, product, tiling); });
}

}  // namespace sterling::compiler
