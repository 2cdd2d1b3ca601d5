// Choosing a physical device, and learning what it can do.
#pragma once

#include <functional>
#include <optional>

#include "compiler/capabilities.h"
#include "compiler/kernel_ir/kernel_program.h"
#include "engine/engine.h"
#include "engine/vulkan/driver/heaps.h"
#include "engine/vulkan/driver/instance.h"

namespace sterling::vulkan {

// Device memory that the host can read at full speed.
inline constexpr VkMemoryPropertyFlags kUnifiedMemory =
    VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
    VK_MEMORY_PROPERTY_HOST_COHERENT_BIT | VK_MEMORY_PROPERTY_HOST_CACHED_BIT;

struct Adapter {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  DeviceInfo info;
  compiler::Capabilities capabilities;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  std::vector<VkExtensionProperties> extensions;
  std::vector<Heap> heaps;
  // What a heap may still take by its driver's account. Empty if the driver gives none.
  std::function<uint64_t(uint32_t heap)> budget_left;
  uint32_t queue_family = 0;
  // A download has two ways to overtake queued work: the host reads the device's memory, or another
  // family's queue copies it. Tests name `queue_family` here, and get the one queue again.
  bool has_unified_memory = false;
  std::optional<uint32_t> copy_family;
  // Whether a pipeline may ask that no subgroup has idle lanes.
  bool has_full_subgroups = false;
  bool is_moltenvk = false;
  // About the longest that one submission may take. Desktops reset a GPU that is busy for 2 s.
  double submission_seconds = 0.05;
  bool has_clock = false;
  bool needs_self_test = false;
  // Long enough for a program's first steps to be over. Empty if the tiles are not to be timed.
  std::optional<double> seconds_before_timing_tiles;
  // For tests: stands in for another driver, by changing each kernel before it is built.
  std::function<compiler::KernelProgram(const compiler::KernelProgram&)> miscompile;
};

// Prefers a family without graphics, whose work does not hold up the desktop's.
std::optional<uint32_t> find_compute_family(std::span<const VkQueueFamilyProperties> families);

// Chooses a family, other than `taken`, whose queue can copy while kernels run.
std::optional<uint32_t> find_copy_family(std::span<const VkQueueFamilyProperties> families,
                                         uint32_t taken);

template <typename Properties>
Properties properties_of(const Adapter& adapter, VkStructureType type) {
  Properties wanted{.sType = type};
  VkPhysicalDeviceProperties2 all{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                  .pNext = &wanted};
  vkGetPhysicalDeviceProperties2(adapter.handle, &all);
  return wanted;
}

// The device, its driver and the driver's version, as bytes that no other has.
std::string driver_of(const Adapter& adapter);

// Returns the most capable adapter first, and a software device only if there is no other. If there
// is none, throws an error whose one line says why.
std::vector<Adapter> usable_adapters(bool accept_software);
inline Adapter choose_adapter(bool accept_software) { return usable_adapters(accept_software)[0]; }

}  // namespace sterling::vulkan
