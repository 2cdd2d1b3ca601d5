#pragma once

#include <mlx/memory.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <set>

#include "engine/mlx/module/queue.h"

namespace sterling::mlx {

class CustomKernel;

// What a backend's programs share as they run. Only the owner thread may use it, but for the
// atomics.
struct Context {
  // What the limit leaves, and what the device's memory does too.
  uint64_t room_under_limit() const {
    const uint64_t limit = memory_limit;
    return limit - std::min<uint64_t>(limit, mx::get_active_memory());
  }
  uint64_t room() const {
    return std::min(room_under_limit(),
                    device_bytes - std::min<uint64_t>(device_bytes, mx::get_active_memory()));
  }

  std::unique_ptr<EvalQueue> queue;
  std::map<std::string, std::weak_ptr<CustomKernel>> kernels;  // by name
  std::set<std::string> built_kernels;                         // which have run without an error
  uint64_t launches = 0;
  std::atomic<uint64_t> dispatches = 0;
  std::atomic<uint64_t> generated_dispatches = 0;
  uint64_t device_bytes = UINT64_MAX;
  std::atomic<uint64_t> memory_limit = UINT64_MAX;
};

// Builds the lazy graph of a program from its row-major inputs, and returns its row-major outputs.
// An input that nothing else refers to is freed or reused after its last reader.
// Only the owner thread may call or destroy one that has been called.
using Routine = std::function<Arrays(Arrays inputs, Context& context)>;

}  // namespace sterling::mlx
