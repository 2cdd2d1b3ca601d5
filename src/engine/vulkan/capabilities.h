#pragma once

#include <cstdint>

namespace sterling::vulkan {

// What the kernel generators need to know about a device.
struct Capabilities {
  bool is_software = false;
  bool has_float64 = false;
  // Whether a module may ask that NaN, infinity and -0 be honoured.
  bool preserves_special_float32 = false;
  bool preserves_special_float64 = false;
  uint32_t shared_bytes = 0;
  uint32_t max_groups_x = 0;
  // Multiprocessors, or an estimate. It guides tile sizes and never changes what is computed.
  uint32_t cores = 0;
};

// The smallest uniform buffer range that Vulkan allows a device.
inline constexpr uint32_t kMaxArgumentBytes = 16384;
inline constexpr uint32_t kMaxGroupThreads = 256;

}  // namespace sterling::vulkan
