// Choosing a physical device, and learning what it can do.
#pragma once

#include "engine/engine.h"
#include "engine/vulkan/capabilities.h"
#include "engine/vulkan/runtime/instance.h"

namespace sterling::vulkan {

struct Adapter {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  DeviceInfo info;
  Capabilities capabilities;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  std::vector<VkExtensionProperties> extensions;
  uint64_t max_allocation_bytes = 0;
  uint32_t queue_family = 0;
};

// The most capable usable device. Otherwise throws an error whose one line says why there is none.
Adapter choose_adapter(bool accept_software);

}  // namespace sterling::vulkan
