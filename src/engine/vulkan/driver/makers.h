// What Vulkan does not report about a GPU, but follows from who made it and its driver.
#pragma once

#include <string_view>

#include "compiler/capabilities.h"
#include "engine/vulkan/driver/instance.h"

namespace sterling::vulkan {

inline constexpr uint32_t kAmd = 0x1002;
inline constexpr uint32_t kApple = 0x106b;
inline constexpr uint32_t kIntel = 0x8086;
inline constexpr uint32_t kNvidia = 0x10de;

// The last two fields tell a maker's generations apart.
struct Make {
  uint32_t vendor = 0;
  VkDriverId driver{};
  uint32_t least_subgroup_size = 0;
  bool has_fast_mixed_sign_dot_product = false;
};

// False where a driver offers matrix units that are known to be wrong or slow.
bool has_sound_matrix_units(const Make& make);

// Whether it is a GPU on which the compiler's cost model for tiles was fitted.
bool fits_the_cost_model(std::string_view device_name);

// Sets what the device's arithmetic is known to do, and how large a tile its cores hold.
void fit_to_make(const Make& make, compiler::Capabilities& capabilities);

}  // namespace sterling::vulkan
