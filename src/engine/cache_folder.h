#pragma once

#include <filesystem>

namespace sterling {

// Where Sterling keeps what it can make again. Empty if the user has no home.
std::filesystem::path cache_folder();

}  // namespace sterling
