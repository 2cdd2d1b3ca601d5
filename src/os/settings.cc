#include "os/settings.h"

#include <atomic>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

#include "os/paths.h"

namespace sterling::os::settings {
namespace {

std::string value_of(const char* name) {
#ifdef _WIN32
  const wchar_t* value = _wgetenv(path_of(name).c_str());
  return value != nullptr ? text_of(value) : "";
#else
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
#endif
}

[[noreturn]] void reject(const char* name, const std::string& requirement) {
  throw std::invalid_argument(std::string(name) + " is \"" + value_of(name) + "\", but must " +
                              requirement);
}

std::optional<uint32_t> whole_number(const std::string& text) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && *end == '\0' ? std::optional(number) : std::nullopt;
}

std::optional<bool> flag(const char* name) {
  const std::string value = value_of(name);
  if (value.empty()) return std::nullopt;
  if (value != "0" && value != "1") reject(name, "be 0 or 1");
  return value == "1";
}

}  // namespace

std::string engine() {
  const std::string value = value_of("STERLING_ENGINE");
  return value.empty() ? "auto" : value;
}

bool makes_clusters() {
  const std::string value = value_of("STERLING_CLUSTERS");
  static std::atomic_flag has_warned;
  if (!value.empty() && value != "on" && value != "off" && !has_warned.test_and_set()) {
    std::fprintf(stderr, "sterling: STERLING_CLUSTERS must be on or off, not \"%s\"\n",
                 value.c_str());
  }
  return value != "off";
}

std::optional<uint64_t> memory_limit_bytes() {
  constexpr const char* kName = "STERLING_MEMORY_LIMIT_MB";
  if (value_of(kName).empty()) return std::nullopt;
  const uint64_t megabytes = whole_number(value_of(kName)).value_or(0);
  if (megabytes == 0) reject(kName, "be a whole number above 0");
  return megabytes << 20;
}

std::filesystem::path dump_folder() { return path_of(value_of("STERLING_DUMP")); }

std::string observer() { return value_of("STERLING_WATCH"); }

bool asks_for_guard() { return !value_of("STERLING_VERIFY").empty(); }

std::optional<bool> fused_attention() { return flag("STERLING_FUSED_ATTENTION"); }

std::optional<bool> mlx_fusion() { return flag("STERLING_MLX_FUSION"); }

std::optional<bool> mlx_kernels() { return flag("STERLING_MLX_KERNELS"); }

std::vector<size_t> vulkan_devices(size_t device_count) {
  constexpr const char* kName = "STERLING_VULKAN_DEVICES";
  std::vector<size_t> numbers;
  std::istringstream words(value_of(kName));
  for (std::string word; std::getline(words >> std::ws, word, ',');) {
    const size_t number = whole_number(word).value_or(device_count);
    if (number >= device_count)
      reject(kName, "list numbers from 0 to " + std::to_string(device_count - 1));
    numbers.push_back(number);
  }
  return numbers;
}

std::optional<bool> vulkan_matrix_units() { return flag("STERLING_VULKAN_MATRIX_UNITS"); }

std::optional<bool> vulkan_self_test() { return flag("STERLING_VULKAN_SELF_TEST"); }

std::optional<bool> vulkan_tile_timing() { return flag("STERLING_VULKAN_TILE_TIMING"); }

bool validates_vulkan() { return value_of("STERLING_VULKAN_VALIDATE") == "1"; }

std::filesystem::path vulkan_dump_folder() { return path_of(value_of("STERLING_VULKAN_DUMP")); }

std::filesystem::path plugin_path() {
  return path_of(value_of("TF_PLUGGABLE_DEVICE_LIBRARY_PATH"));
}

std::filesystem::path user_cache_folder() {
  if (const std::string cache = value_of("XDG_CACHE_HOME"); !cache.empty()) return path_of(cache);
#ifdef _WIN32
  return path_of(value_of("LOCALAPPDATA"));
#else
  const std::filesystem::path home = value_of("HOME");
  if (home.empty()) return {};
#ifdef __APPLE__
  return home / "Library/Caches";
#else
  return home / ".cache";
#endif
#endif
}

}  // namespace sterling::os::settings
