// Every environment variable that the plug-in reads. docs/settings.md describes them for users.
// A variable that is empty counts as unset. A value that has no meaning throws
// std::invalid_argument, with a message that names the variable.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace sterling::os::settings {

// STERLING_ENGINE, which is "auto" if unset. Opening the engine checks it.
std::string engine();
// STERLING_CLUSTERS. A value that has no meaning only gets a warning.
bool makes_clusters();
// STERLING_FUSED_ATTENTION
std::optional<bool> fused_attention();
// STERLING_MEMORY_LIMIT_MB
std::optional<uint64_t> memory_limit_bytes();
// STERLING_DUMP
std::filesystem::path dump_folder();
// STERLING_WATCH, which `sterling verify` and `sterling explain` set for the program that they
// start.
std::string observer();
// Whether STERLING_VERIFY is set. The Python package reads its value.
bool asks_for_guard();

// STERLING_MLX_FUSION
std::optional<bool> mlx_fusion();
// STERLING_MLX_KERNELS
std::optional<bool> mlx_kernels();

// STERLING_VULKAN_DEVICES: numbers below `device_count`. Empty if unset.
std::vector<size_t> vulkan_devices(size_t device_count);
// STERLING_VULKAN_MATRIX_UNITS
std::optional<bool> vulkan_matrix_units();
// STERLING_VULKAN_SELF_TEST
std::optional<bool> vulkan_self_test();
// STERLING_VULKAN_TILE_TIMING
std::optional<bool> vulkan_tile_timing();
// STERLING_VULKAN_VALIDATE. Any value but 1 means off.
bool validates_vulkan();
// STERLING_VULKAN_DUMP
std::filesystem::path vulkan_dump_folder();

// TF_PLUGGABLE_DEVICE_LIBRARY_PATH, from which TensorFlow loads further plug-ins.
std::filesystem::path plugin_path();
// XDG_CACHE_HOME, or else the system's usual place for the user. Empty if neither is set.
std::filesystem::path user_cache_folder();

}  // namespace sterling::os::settings
