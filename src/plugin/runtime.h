#pragma once

#include <memory>

#include "graph/definitions.h"
#include "plugin/device.h"
#include "plugin/memory.h"
#include "plugin/unit_cache.h"

namespace sterling::plugin {

// All that the plug-in holds while it offers a device.
struct Runtime {
  static constexpr size_t kMostUnits = 4096;

  Runtime(std::unique_ptr<Engine> engine, bool defers_checks, graph::OpDefs op_defs)
      : device(std::move(engine), defers_checks), memory(device), ops(std::move(op_defs)) {}

  Device device;
  Memory memory;
  UnitCache units{kMostUnits};
  graph::OpDefs ops;
};

// TensorFlow's callbacks carry no state, so there is one runtime. It is never destroyed, because
// TensorFlow frees tensors until the process ends.
void start_runtime(std::unique_ptr<Engine> engine);
bool has_runtime();
Runtime& runtime();

}  // namespace sterling::plugin
