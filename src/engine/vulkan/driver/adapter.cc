#include "engine/vulkan/driver/adapter.h"

#include <algorithm>
#include <limits>
#include <optional>

#include "engine/vulkan/driver/makers.h"
#include "engine/vulkan/driver/matrix_units.h"
#include "engine/vulkan/vulkan_engine.h"
#include "ir/error.h"
#include "os/settings.h"

namespace sterling::vulkan {
namespace {

std::string vendor_name(uint32_t id) {
  // clang-format off
  switch (id) {
    case kAmd: return "AMD";
    case kApple: return "Apple";
    case kNvidia: return "NVIDIA";
    case kIntel: return "Intel";
    case VK_VENDOR_ID_MESA: return "Mesa";
    default: return formatted("vendor {:#x}", id);
  }
  // clang-format on
}

uint32_t count_cores(const Adapter& adapter) {
  if (has_extension(adapter.extensions, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) {
    return properties_of<VkPhysicalDeviceShaderSMBuiltinsPropertiesNV>(
               adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV)
        .shaderSMCount;
  }
  if (has_extension(adapter.extensions, VK_AMD_SHADER_CORE_PROPERTIES_EXTENSION_NAME)) {
    const auto amd = properties_of<VkPhysicalDeviceShaderCorePropertiesAMD>(
        adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_AMD);
    return amd.shaderEngineCount * amd.shaderArraysPerEngineCount * amd.computeUnitsPerShaderArray;
  }
  if (adapter.info.is_software) return 2;
  return adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 32 : 8;
}

// Only the driver's preferred kind of device memory counts, since another may slow the kernels.
bool has_unified_memory(const VkPhysicalDeviceMemoryProperties& memory) {
  for (uint32_t i = 0; i < memory.memoryTypeCount; ++i) {
    const VkMemoryPropertyFlags flags = memory.memoryTypes[i].propertyFlags;
    if ((flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) != 0)
      return (flags & kUnifiedMemory) == kUnifiedMemory;
  }
  return false;
}

bool offers_full_subgroups(const Adapter& adapter) {
  if (!has_extension(adapter.extensions, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) return false;
  VkPhysicalDeviceSubgroupSizeControlFeatures control{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES};
  VkPhysicalDeviceFeatures2 all{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                .pNext = &control};
  vkGetPhysicalDeviceFeatures2(adapter.handle, &all);
  return control.computeFullSubgroups != 0;
}

uint32_t count_shuffle_lanes(const Adapter& adapter) {
  const auto v11 = properties_of<VkPhysicalDeviceVulkan11Properties>(
      adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
  const bool shuffles = (v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0;
  return shuffles && adapter.has_full_subgroups ? v11.subgroupSize : 0;
}

Make make_of(const Adapter& adapter, VkDriverId driver) {
  Make make{adapter.properties.vendorID, driver};
  if (has_extension(adapter.extensions, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME)) {
    make.least_subgroup_size =
        properties_of<VkPhysicalDeviceSubgroupSizeControlProperties>(
            adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES)
            .minSubgroupSize;
  }
  if (has_extension(adapter.extensions, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)) {
    make.has_fast_mixed_sign_dot_product =
        properties_of<VkPhysicalDeviceShaderIntegerDotProductProperties>(
            adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES)
            .integerDotProduct4x8BitPackedMixedSignednessAccelerated != 0;
  }
  return make;
}

uint64_t max_buffer_bytes(const Adapter& adapter) {
  const uint64_t allocation = properties_of<VkPhysicalDeviceVulkan11Properties>(
                                  adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES)
                                  .maxMemoryAllocationSize;
  if (!has_extension(adapter.extensions, VK_KHR_MAINTENANCE_4_EXTENSION_NAME)) return allocation;
  return std::min<uint64_t>(allocation,
                            properties_of<VkPhysicalDeviceMaintenance4Properties>(
                                adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_4_PROPERTIES)
                                .maxBufferSize);
}

void examine_memory(Adapter& adapter) {
  vkGetPhysicalDeviceMemoryProperties(adapter.handle, &adapter.memory);
  adapter.heaps = heaps_for_tensors(adapter.memory, adapter.info.is_integrated);
  adapter.has_unified_memory = adapter.heaps.size() == 1 && has_unified_memory(adapter.memory);
  adapter.info.max_buffer_bytes = max_buffer_bytes(adapter);
  for (const Heap& heap : adapter.heaps) adapter.info.memory_bytes += heap.bytes;
  if (adapter.info.is_software) {
    adapter.heaps[0].bytes = UINT64_MAX;  // it is the host's memory, whatever size is reported
  } else if (has_extension(adapter.extensions, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME)) {
    adapter.budget_left = std::bind_front(budget_left, adapter.handle);
  }
}

// Whether float16 can have modes that float32 lacks. On AMD's GPUs, float64 then has them too.
void examine_float16(const VkPhysicalDeviceVulkan12Properties& floats,
                     compiler::Capabilities& capabilities) {
  const auto either_is = [&](VkShaderFloatControlsIndependence independence) {
    return floats.denormBehaviorIndependence == independence ||
           floats.roundingModeIndependence == independence;
  };
  capabilities.ties_float64_to_float16 =
      capabilities.has_float64 && either_is(VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY);
  capabilities.rounds_to_float16 =
      floats.shaderRoundingModeRTEFloat16 != 0 && floats.shaderDenormPreserveFloat16 != 0 &&
      floats.shaderSignedZeroInfNanPreserveFloat16 != 0 &&
      !either_is(VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE) &&
      (!capabilities.ties_float64_to_float16 ||
       (floats.shaderRoundingModeRTEFloat64 != 0 && floats.shaderDenormPreserveFloat64 != 0));
}

// Fills in `adapter` from its handle. Returns what the device lacks, if anything.
std::string_view examine(Adapter& adapter) {
  vkGetPhysicalDeviceProperties(adapter.handle, &adapter.properties);
  const VkPhysicalDeviceLimits& limits = adapter.properties.limits;
  adapter.info = {
      .engine = "vulkan",
      .name = adapter.properties.deviceName,
      .vendor = vendor_name(adapter.properties.vendorID),
      .is_software = adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
      .skips_guarded_work = true,
      .is_integrated = adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU};
  if (adapter.properties.apiVersion < VK_API_VERSION_1_2) return "Vulkan 1.2";

  VkPhysicalDeviceVulkan12Features v12{.sType =
                                           VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan11Features v11{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .pNext = &v12};
  VkPhysicalDeviceFeatures2 v10{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                .pNext = &v11};
  vkGetPhysicalDeviceFeatures2(adapter.handle, &v10);
  const auto families =
      enumerate<VkQueueFamilyProperties>(vkGetPhysicalDeviceQueueFamilyProperties, adapter.handle);
  const std::optional<uint32_t> family = find_compute_family(families);
  if (!family) return "a compute queue";
  if (v12.bufferDeviceAddress == 0) return "buffer device addresses";
  if (v10.features.shaderInt64 == 0) return "64-bit integers";
  if (v12.storageBuffer8BitAccess == 0 || v11.storageBuffer16BitAccess == 0) {
    return "8- and 16-bit storage";
  }
  if (std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]) <
      compiler::kMaxGroupThreads)
    return "workgroups of 256 threads";
  if (limits.maxComputeSharedMemorySize < 32768) return "32 KB of shared memory";

  adapter.queue_family = *family;
  adapter.extensions = enumerate<VkExtensionProperties>(vkEnumerateDeviceExtensionProperties,
                                                        adapter.handle, nullptr);
  adapter.has_full_subgroups = offers_full_subgroups(adapter);
  examine_memory(adapter);
  if (!adapter.has_unified_memory) adapter.copy_family = find_copy_family(families, *family);
  if (adapter.info.is_software)
    adapter.submission_seconds = std::numeric_limits<double>::infinity();
  adapter.has_clock = limits.timestampComputeAndGraphics != 0;
  adapter.needs_self_test = os::settings::vulkan_self_test().value_or(!adapter.info.is_software);
  if (adapter.has_clock && !adapter.info.is_software &&
      os::settings::vulkan_tile_timing().value_or(!fits_the_cost_model(adapter.info.name))) {
    adapter.seconds_before_timing_tiles = 15;
  }
  const auto floats = properties_of<VkPhysicalDeviceVulkan12Properties>(
      adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
  adapter.is_moltenvk = floats.driverID == VK_DRIVER_ID_MOLTENVK;
  adapter.capabilities = {
      .is_software = adapter.info.is_software,
      .runs_on_cpu = adapter.info.is_software,
      .has_float64 = v10.features.shaderFloat64 != 0,
      .preserves_special_float32 = floats.shaderSignedZeroInfNanPreserveFloat32 != 0,
      .preserves_special_float64 = floats.shaderSignedZeroInfNanPreserveFloat64 != 0,
      .shared_bytes = limits.maxComputeSharedMemorySize,
      .max_groups_x = limits.maxComputeWorkGroupCount[0],
      .cores = std::max(count_cores(adapter), 1U),
      .shuffle_lanes = count_shuffle_lanes(adapter),
      .memory_bytes = adapter.info.memory_bytes,
      .max_buffer_bytes = adapter.info.max_buffer_bytes};
  if (v12.shaderFloat16 != 0) examine_float16(floats, adapter.capabilities);
  const Make make = make_of(adapter, floats.driverID);
  fit_to_make(make, adapter.capabilities);
  if (os::settings::vulkan_matrix_units().value_or(has_sound_matrix_units(make)))
    adapter.capabilities.matrix_units = find_matrix_units(adapter);
  // Vulkan does not report bandwidth, but cards with this much memory have HBM, which is fast.
  if (adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU &&
      adapter.info.memory_bytes > uint64_t{64} << 30) {
    adapter.capabilities.products_per_element /= 2;
  }
  return {};
}

auto merit(const Adapter& adapter) {
  return std::tuple(!adapter.info.is_software,
                    adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
                    adapter.info.memory_bytes);
}

}  // namespace

std::string driver_of(const Adapter& adapter) {
  const VkPhysicalDeviceProperties& properties = adapter.properties;
  const std::string uuid(std::begin(properties.pipelineCacheUUID),
                         std::end(properties.pipelineCacheUUID));
  return formatted("{} {} {} {}", properties.vendorID, properties.deviceID,
                   properties.driverVersion, uuid);
}

std::optional<uint32_t> find_compute_family(std::span<const VkQueueFamilyProperties> families) {
  std::optional<uint32_t> found;
  for (uint32_t i = 0; i < families.size(); ++i) {
    if ((families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) continue;
    if ((families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT) == 0) return i;
    if (!found) found = i;
  }
  return found;
}

std::optional<uint32_t> find_copy_family(std::span<const VkQueueFamilyProperties> families,
                                         uint32_t taken) {
  std::optional<uint32_t> found;
  for (uint32_t i = 0; i < families.size(); ++i) {
    const VkQueueFlags flags = families[i].queueFlags & ~VkQueueFlags{VK_QUEUE_SPARSE_BINDING_BIT};
    // A family that can only copy has hardware of its own. One that can compute can also copy.
    if (flags == VK_QUEUE_TRANSFER_BIT) return i;
    if (!found && i != taken && (flags & VK_QUEUE_COMPUTE_BIT) != 0) found = i;
  }
  return found;
}

std::vector<std::string> describe_adapters() {
  VkInstance loaded = instance();
  std::vector<std::string> lines;
  for (VkPhysicalDevice handle : enumerate<VkPhysicalDevice>(vkEnumeratePhysicalDevices, loaded)) {
    Adapter adapter{.handle = handle};
    const std::string_view lack = examine(adapter);
    if (!lack.empty()) {
      lines.push_back(formatted("{}: not used, since it lacks {}", adapter.info.name, lack));
      continue;
    }
    const auto driver = properties_of<VkPhysicalDeviceVulkan12Properties>(
        adapter, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
    lines.push_back(formatted("{}: driver {} {}{}", adapter.info.name, driver.driverName,
                              driver.driverInfo,
                              adapter.info.is_software ? "; software, so a last resort" : ""));
  }
  return lines;
}

std::vector<Adapter> usable_adapters(bool accept_software) {
  VkInstance loaded = instance();  // before any vk* function pointer is read
  std::vector<Adapter> usable;
  std::string refusals;
  for (VkPhysicalDevice handle : enumerate<VkPhysicalDevice>(vkEnumeratePhysicalDevices, loaded)) {
    Adapter adapter{.handle = handle};
    const std::string_view lack = examine(adapter);
    const char* separator = refusals.empty() ? "" : "; ";
    if (!lack.empty()) {
      refusals += formatted("{}{} lacks {}", separator, adapter.info.name, lack);
    } else if (adapter.info.is_software && !accept_software) {
      refusals += formatted("{}{} is a software device, which only STERLING_ENGINE=vulkan accepts",
                            separator, adapter.info.name);
    } else {
      usable.push_back(std::move(adapter));
    }
  }
  std::stable_sort(usable.begin(), usable.end(),
                   [](const Adapter& a, const Adapter& b) { return merit(a) > merit(b); });
  while (usable.size() > 1 && usable.back().info.is_software) usable.pop_back();
  if (!usable.empty()) return usable;
  throw Error(ErrorCode::failed_precondition, refusals.empty() ? "Vulkan finds no GPU" : refusals);
}

}  // namespace sterling::vulkan
