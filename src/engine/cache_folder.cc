#include "engine/cache_folder.h"

#include <cstdlib>

namespace sterling {

std::filesystem::path cache_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache != '\0') return std::filesystem::path(cache) / "sterling";
  const char* home = std::getenv("HOME");
  if (home == nullptr) return {};
#ifdef __APPLE__
  return std::filesystem::path(home) / "Library/Caches/sterling";
#else
  return std::filesystem::path(home) / ".cache/sterling";
#endif
}

}  // namespace sterling
