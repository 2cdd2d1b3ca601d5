// The register-tiled matrix kernel, and the choice of its tiles.
#pragma once

#include "engine/vulkan/kernels/contraction.h"

namespace sterling::vulkan {

// Rows and columns are handled in quads of four.
struct TileSide {
  int threads;
  int quads_each;

  int quads() const { return threads * quads_each; }
  int size() const { return kLanes * quads(); }
};

// Splits begin at multiples of this, whatever the tiles, so that the tiles do not change the bits.
inline constexpr int kDepthGrain = 16;

struct Tiling {
  TileSide rows;
  TileSide columns;
  int depth;  // how much of it is in shared memory at a time
  int64_t splits = 1;
  bool is_general = false;

  int threads() const { return rows.threads * columns.threads; }
};

Tiling choose_tiling(const Contraction& product, const Capabilities& device, bool is_general);

// The result's access counts the splits in place of the depth.
void plan_tiled_product(Planner& planner, const Contraction& product, const Tiling& tiling);

}  // namespace sterling::vulkan
