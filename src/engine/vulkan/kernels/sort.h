#pragma once

#include "engine/vulkan/codegen/kernel.h"

namespace sterling::vulkan {

using KeyAt = std::function<Value(Kernel&, Value index)>;

// Sorts `count` distinct uint64 keys into a new array.
Array plan_sort(Planner& planner, int64_t count, const KeyAt& key_at);

// How many of the sorted keys in [begin, end) are below `key`.
Value count_below(Kernel& kernel, const Array& keys, Value begin, Value end, Value key);

}  // namespace sterling::vulkan
