// How a contraction is cut into tiles, one for each workgroup.
#pragma once

#include "compiler/kernels/contraction.h"

namespace sterling::compiler {

// Rows and columns are shared out among workers in quads of four.
struct TileSide {
  int workers;
  int quads_each;

  int quads() const { return workers * quads_each; }
  int lines_each() const { return kLanes * quads_each; }
  int size() const { return kLanes * quads(); }
};

// Splits begin at multiples of this, whatever the tiles, so that the tiles do not change the bits.
inline constexpr int kDepthGrain = 32;

struct Tiling {
  TileSide rows;
  TileSide columns;
  int depth;  // how much of it is in shared memory at a time
  // A worker is one thread, or a subgroup if it multiplies on matrix units.
  int worker_threads = 1;
  int64_t splits = 1;
  bool is_general = false;

  bool uses_matrix_units() const { return worker_threads > 1; }
  int threads() const { return rows.workers * columns.workers * worker_threads; }
  const TileSide& side(int group) const { return group == kRow ? rows : columns; }
  int64_t groups(const Ints& sizes) const;
  // How many times a workgroup fills its shared memory.
  int64_t iterations(const Ints& sizes) const;
  // Whether the tiles reach past the end of a group.
  bool overruns(const Ints& sizes, int group) const;
};

// Whether the product keeps each core busy for longer than a kernel takes to start.
bool is_large_for(const Capabilities& device, const Contraction& product);

Tiling choose_tiling(const Contraction& product, const Capabilities& device, bool is_general);

// The product on which an engine times the tiles: deep, and several of any tile for each core.
Ints timed_sizes(const Capabilities& device);
// The kinds of tile among which that product chooses.
std::vector<int> tile_kinds(DType dtype, const Capabilities& device);

}  // namespace sterling::compiler
