// The products of an attention kernel, for one tile of scores at a time. Each thread holds four
// queries by four keys of the tile, as a quad of keys for each query.
#pragma once

#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>

#include "compiler/kernels/tile.h"
#include "ir/attention.h"

namespace sterling::compiler {

using Quads = std::vector<Scalars>;

// How the threads share a tile: queries are its rows, and keys its columns.
inline constexpr TileSide kAttentionSide = {ir::kAttentionTile / kLanes, 1};
inline constexpr Tiling kAttentionTiling = {kAttentionSide, kAttentionSide, 0};

struct AttentionProducts {
  std::vector<Contraction> scores;
  // Their left operands are the weights, so their rows are the side that a workgroup owns, and
  // their depth is the side that it walks.
  std::vector<Contraction> sums;
  bool is_over_queries = false;

  int owned() const { return is_over_queries ? kColumn : kRow; }
  int walked() const { return is_over_queries ? kRow : kColumn; }

  // Which batch and which tile of the owned side a workgroup takes, as one number. Under a causal
  // mask the last queries and the first keys have the most work. They go first, for a few batches
  // at once, so that no long workgroup is left to run alone at the end.
  Scalar share_of_workgroup(Kernel& kernel) const {
    const Ints& sizes = scores[0].sizes;
    const Divisor batches = kernel.divisor(std::gcd<int64_t>(sizes[kBatch], 8));
    const Divisor tiles = kernel.divisor(ceil_div<int64_t>(sizes[owned()], ir::kAttentionTile));
    const Scalar rest = batches.quotient(kernel.group());
    const Scalar batch = tiles.quotient(rest) * batches.number + batches.remainder(kernel.group());
    const Scalar turn = tiles.remainder(rest);
    return batch * tiles.number + (is_over_queries ? turn : tiles.number - 1 - turn);
  }
};

// All of a workgroup's threads must make each call together.
class TileProducts {
 public:
  virtual ~TileProducts() = default;
  // `corner` has the tile's counts of the batch, the queries and the keys. This comes before the
  // first tile, whether that is skipped or not.
  virtual void begin(const Scalars& /*corner*/) {}
  // One result for each product.
  virtual std::vector<Quads> scores(const Scalars& corner) = 0;
  // One set of weights for each sum. Weights outside the scores must be zero.
  virtual void add_to_sums(std::span<const Quads> weights, const Scalars& corner) = 0;
  virtual void write_sum(size_t number) = 0;
};

std::unique_ptr<TileProducts> products_in_registers(Kernel& kernel,
                                                    const AttentionProducts& products);
// Null if the device's matrix units do not take these products.
std::unique_ptr<TileProducts> products_on_matrix_units(Kernel& kernel,
                                                       const AttentionProducts& products);

// How many times kAttentionTile columns cover a sum's width: 1, 2 or 4.
inline int column_blocks(const Contraction& sum) {
  return static_cast<int>(
      std::bit_ceil(ceil_div<uint64_t>(sum.sizes[kColumn], ir::kAttentionTile)));
}

// A power of two in the range, which covers the product's depth if it can.
inline int depth_for(const Contraction& product, int least, int most) {
  return std::clamp(static_cast<int>(std::bit_ceil<uint64_t>(product.sizes[kDepth])), least, most);
}

}  // namespace sterling::compiler
