#pragma once

#include <map>

#include "engine/vulkan/codegen/scalars.h"
#include "engine/vulkan/plan.h"

namespace sterling::vulkan {

struct Array {
  BufferId buffer;
  DType dtype;
};

// Division by a number that is known when the kernel is planned, as a multiplication. Dividends
// must be below 2^31.
struct Divisor {
  Value number;
  Value multiplier;
  Value shift;

  Value quotient(Value x) const { return (multiply_high(x, multiplier) + x) >> shift; }
  Value remainder(Value x) const { return x - quotient(x) * number; }
};

// A shader with the arguments of one dispatch. Sizes are arguments and not constants, so that one
// pipeline serves many shapes.
class Kernel : public spirv::Shader {
 public:
  explicit Kernel(const Capabilities& device);

  const Capabilities& device() const { return device_; }
  Value thread() { return built_in(spv::BuiltInLocalInvocationId, 0); }
  Value group();

  // A uint32. Negative numbers wrap, which sums undo.
  Value uniform(int64_t number);
  Value uniform(const Literal& scalar);
  Divisor divisor(int64_t number);

  Values read(const Array& array, Value index, int width);
  Value read(const Array& array, Value index) { return read(array, index, 1)[0]; }
  void write(const Array& array, Value index, const Values& values);

  Step into_step(uint32_t threads);

 private:
  Value uniform64(uint64_t bits);
  Value address(BufferId buffer, bool is_written);

  const Capabilities& device_;
  Step step_;
  std::map<BufferId, Value> addresses_;
};

// Collects the steps of a plan, and works out their levels.
class Planner {
 public:
  explicit Planner(const Capabilities& device) : device_(device) {}

  const Capabilities& device() const { return device_; }
  Plan& plan() { return plan_; }
  BufferId add_buffer(size_t bytes);
  Array temporary(DType dtype, int64_t elements);

  void launch(std::string name, uint32_t threads, int64_t groups,
              const std::function<void(Kernel&)>& body);
  // One thread for each index below `count`.
  void launch_each(std::string name, int64_t count,
                   const std::function<void(Kernel&, Value index)>& body);
  // Steps that write one buffer normally write different parts. This lets later steps write over
  // what the last one wrote.
  void allow_overwriting();

  Plan finish();

 private:
  struct Levels {
    int readable = 0;
    int writable = 0;
  };

  const Capabilities& device_;
  Plan plan_;
  std::vector<Levels> levels_;  // by buffer
};

// Indices are 32 bits wide; throws Unsupported if `count` elements need more.
void require_indexable(int64_t count);

}  // namespace sterling::vulkan
