#pragma once

#include <memory>

#include "engine/engine.h"

namespace sterling::host {

// The interpreter behind the Engine interface.
std::unique_ptr<Engine> open_engine();

}  // namespace sterling::host
