#pragma once

#include <memory>

#include "engine/engine.h"

namespace sterling::vulkan {

// Opens the most capable usable device, or throws an error whose one line says why there is none.
std::unique_ptr<Engine> open_engine(bool accept_software);

}  // namespace sterling::vulkan
