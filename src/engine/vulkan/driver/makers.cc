#include "engine/vulkan/driver/makers.h"

namespace sterling::vulkan {

bool has_sound_matrix_units(const Make& make) {
  // Before Xe2, whose subgroups start at 16, Intel's are far slower than its plain arithmetic.
  if (make.vendor == kIntel) return make.least_subgroup_size >= 16;
  // AMD's own drivers also offer them before RDNA3, which has the first such hardware.
  if (make.vendor == kAmd && make.driver != VK_DRIVER_ID_MESA_RADV)
    return make.has_fast_mixed_sign_dot_product;
  return true;
}

bool fits_the_cost_model(std::string_view device_name) {
  return device_name.starts_with("NVIDIA H100") || device_name.starts_with("NVIDIA H200");
}

void fit_to_make(const Make& make, compiler::Capabilities& capabilities) {
  // Vulkan does not tell what a driver does by default. NVIDIA's has been seen to do both.
  capabilities.flushes_float32 = make.driver == VK_DRIVER_ID_NVIDIA_PROPRIETARY;
  capabilities.fuses_multiply_add = make.driver == VK_DRIVER_ID_NVIDIA_PROPRIETARY;

  // At its narrowest, a lane of Intel's has 128 registers for its sums, operands and addresses.
  if (make.vendor == kIntel) capabilities.most_sums_per_thread = 32;
  // Nor has it room for held panels, and on RDNA3 several lanes each keep a copy of their elements.
  capabilities.holds_panels = make.vendor != kIntel && make.vendor != kAmd;
  if (make.vendor != kAmd) return;
  capabilities.most_sums_per_thread = 64;
  // Up to Vega, subgroups are always 64 wide. A core there hides latency from two of them on each
  // of its four SIMDs, so 512 threads share its 64 KB, and each may have 128 registers.
  if (make.least_subgroup_size == 64 || make.driver == VK_DRIVER_ID_MOLTENVK) {
    capabilities.most_sums_per_thread = 32;
    capabilities.most_shared_bytes_per_thread = 128;
    capabilities.overlaps_epilogue_loads = false;
  }
}

}  // namespace sterling::vulkan
