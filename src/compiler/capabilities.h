// What the compiler knows about a device. An engine fills it in.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>

#include "ir/type.h"

namespace sterling::compiler {

// Hardware that multiplies rows x depth by depth x columns of a half type, into float32 sums.
struct MatrixUnits {
  bool has_float16 = false;
  bool has_bfloat16 = false;
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int subgroup_size = 0;

  bool multiplies(DType dtype) const {
    return (dtype == DType::f16 && has_float16) || (dtype == DType::bf16 && has_bfloat16);
  }
};

// Products choose among this many tiles, which "kernels/tiling.cc" lists.
inline constexpr int kRegisterTileKinds = 6;
inline constexpr int kTileKinds = 10;
// How long each tile took for the product of `timed_sizes`, or 0 if it has not been timed.
using TileSeconds = std::array<double, kTileKinds>;

// What the kernel generators need to know about a device.
struct Capabilities {
  bool is_software = false;
  // Still true where a test has a software device pretend to be a GPU.
  bool runs_on_cpu = false;
  bool has_float64 = false;
  // Whether a kernel may ask that NaN, infinity and -0 be honoured.
  bool preserves_special_float32 = false;
  bool preserves_special_float64 = false;
  // Whether float32 arithmetic treats denormals as zero by itself. Otherwise kernels see to it.
  bool flushes_float32 = false;
  // Whether Op::multiply_add is known to round only once.
  bool fuses_multiply_add = false;
  // Whether a kernel may ask for float16 arithmetic that rounds to even and keeps subnormals.
  bool rounds_to_float16 = false;
  // Whether it must then ask the same for float64, as on AMD's GPUs.
  bool ties_float64_to_float16 = false;
  // Whether a kernel can reach any part of any buffer through its arguments. If not, each dispatch
  // gets new buffers to write, so plans have no batches, no unrolled loops and no overwriting.
  bool has_buffer_addresses = true;
  uint32_t shared_bytes = 0;
  uint32_t max_groups_x = 0;
  // Multiprocessors, or an estimate. It guides tiles and splits, and so the order of sums.
  uint32_t cores = 0;
  // The size of the device's subgroups if they are always whole and can shuffle, or else 0.
  uint32_t shuffle_lanes = 0;
  MatrixUnits matrix_units;
  uint64_t memory_bytes = 0;
  uint64_t max_buffer_bytes = UINT64_MAX;
  // About how many multiply-adds take as long as moving one float32.
  int products_per_element = 48;
  // A tile that takes more for each thread spills registers, or leaves too few threads on a core.
  int most_sums_per_thread = 128;
  int most_shared_bytes_per_thread = INT32_MAX;
  // Whether a thread has the registers to load for several quads of a tile's epilogue at once.
  bool overlaps_epilogue_loads = true;
  // Whether it has those to keep a panel of matrices through a loop, or to fetch a deeper one.
  bool holds_panels = true;
  TileSeconds tile_seconds{};

  // Faster forms that an engine turns off if they fail its self-test.
  std::bitset<kTileKinds> retired_tiles;
  bool uses_winograd = true;
  bool uses_depthwise_blocks = true;
  bool fuses_attention = true;
  bool uses_coarse_math = true;
};

// Every device takes this many bytes of arguments, and workgroups of this many threads.
inline constexpr uint32_t kMaxArgumentBytes = 16384;
inline constexpr uint32_t kMaxGroupThreads = 256;
// lavapipe ends all of a thread's loops once they have made 65,535 iterations between them.
inline constexpr int64_t kMostSoftwareIterations = 60000;

}  // namespace sterling::compiler
