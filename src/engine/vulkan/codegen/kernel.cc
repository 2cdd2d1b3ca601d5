#include "engine/vulkan/codegen/kernel.h"

#include <algorithm>
#include <bit>

#include "ir/error.h"

namespace sterling::vulkan {

Kernel::Kernel(const Capabilities& device) : device_(device) {
  if (device.preserves_special_float32) module().preserve_special_values(DType::f32);
  if (device.preserves_special_float64) module().preserve_special_values(DType::f64);
}

Value Kernel::group() {
  return built_in(spv::BuiltInWorkgroupId, 1) * device_.max_groups_x +
         built_in(spv::BuiltInWorkgroupId, 0);
}

Value Kernel::uniform(int64_t number) {
  if (4 * step_.arguments.size() == kMaxArgumentBytes) {
    throw Unsupported("a kernel has too many arguments");
  }
  step_.arguments.push_back(static_cast<uint32_t>(number));
  return argument(step_.arguments.size() - 1);
}

Value Kernel::uniform64(uint64_t bits) {
  if (step_.arguments.size() % 2 != 0) uniform(0);
  const Value low = uniform(static_cast<int64_t>(bits));
  const Value high = uniform(static_cast<int64_t>(bits >> 32));
  Value joined;
  at_entry([&] { joined = join_words(low, high); });
  return joined;
}

Value Kernel::uniform(const Literal& scalar) {
  const uint64_t bits = register_bits(scalar);
  const DType dtype = register_type(scalar.dtype());
  const Value word = size_of(dtype) == 8 ? uniform64(bits) : uniform(static_cast<int64_t>(bits));
  return dtype == DType::boolean ? convert(word, dtype) : bitcast(word, dtype);
}

Divisor Kernel::divisor(int64_t number) {
  const auto divisor = static_cast<uint64_t>(number);
  const auto shift = static_cast<int64_t>(std::bit_width(divisor - 1));
  const uint64_t multiplier = (((uint64_t{1} << shift) - divisor) << 32) / divisor + 1;
  return {uniform(number), uniform(static_cast<int64_t>(multiplier)), uniform(shift)};
}

Value Kernel::address(BufferId buffer, bool is_written) {
  const auto [entry, is_new] = addresses_.try_emplace(buffer);
  if (is_new) {
    entry->second = uniform64(0);
    step_.bindings.push_back(
        {static_cast<uint32_t>(step_.arguments.size() - 2), buffer, is_written});
  }
  return entry->second;
}

Values Kernel::read(const Array& array, Value index, int width) {
  Values values = load(address(array.buffer, false), memory_type(array.dtype), index, width);
  for (Value& value : values) value = from_memory(value, array.dtype);
  return values;
}

void Kernel::write(const Array& array, Value index, const Values& values) {
  Values stored;
  for (const Value& value : values) stored.push_back(to_memory(value, array.dtype));
  store(address(array.buffer, true), memory_type(array.dtype), index, stored);
}

Step Kernel::into_step(uint32_t threads) {
  if (module().uses(DType::f64) && !device_.has_float64) {
    throw Unsupported("this device has no float64");
  }
  step_.code = finish(threads);
  return std::move(step_);
}

BufferId Planner::add_buffer(size_t bytes) {
  plan_.buffer_bytes.push_back(bytes);
  levels_.emplace_back();
  return static_cast<BufferId>(levels_.size()) - 1;
}

Array Planner::temporary(DType dtype, int64_t elements) {
  require_indexable(elements);
  return {add_buffer(elements * size_of(dtype)), dtype};
}

void Planner::launch(std::string name, uint32_t threads, int64_t groups,
                     const std::function<void(Kernel&)>& body) {
  require_indexable(groups);
  Kernel kernel(device_);
  // Too many groups for one row of the grid make a rectangle, which has some to spare.
  const auto rows = static_cast<uint32_t>(ceil_div<int64_t>(groups, device_.max_groups_x));
  if (rows == 1) {
    body(kernel);
  } else {
    kernel.when(kernel.group() < kernel.uniform(groups), [&] { body(kernel); });
  }
  Step& step = plan_.steps.emplace_back(kernel.into_step(threads));
  step.name = std::move(name);
  step.grid = {rows == 1 ? static_cast<uint32_t>(groups) : device_.max_groups_x, rows};
  for (const Step::Binding& binding : step.bindings) {
    const Levels& levels = levels_[binding.buffer];
    step.level = std::max(step.level, binding.is_written ? levels.writable : levels.readable);
  }
  for (const Step::Binding& binding : step.bindings) {
    int& readable = levels_[binding.buffer].readable;
    if (binding.is_written) readable = std::max(readable, step.level + 1);
  }
}

void Planner::launch_each(std::string name, int64_t count,
                          const std::function<void(Kernel&, Value)>& body) {
  require_indexable(count);
  launch(std::move(name), kMaxGroupThreads, ceil_div<int64_t>(count, kMaxGroupThreads),
         [&](Kernel& kernel) {
           const Value first = kernel.group() * kMaxGroupThreads;
           const Value index = first + kernel.thread();
           kernel.when(index < kernel.uniform(count), [&] { body(kernel, index); });
         });
}

void Planner::allow_overwriting() {
  const Step& step = plan_.steps.back();
  for (const Step::Binding& binding : step.bindings) {
    if (binding.is_written) levels_[binding.buffer].writable = step.level + 1;
  }
}

Plan Planner::finish() {
  std::stable_sort(plan_.steps.begin(), plan_.steps.end(),
                   [](const Step& a, const Step& b) { return a.level < b.level; });
  return std::move(plan_);
}

void require_indexable(int64_t count) {
  if (count > INT32_MAX) throw Unsupported(formatted("{} elements are too many for Vulkan", count));
}

}  // namespace sterling::vulkan
