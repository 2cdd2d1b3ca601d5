#include "engine/vulkan/executable.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ir/error.h"

namespace sterling::vulkan {
namespace {

// Steps that need no barrier between them, and the buffers that begin and end with them.
struct Level {
  std::vector<size_t> steps;
  std::vector<BufferId> first_written;
  std::vector<BufferId> last_used;
};

std::vector<Level> levels_of(const Plan& plan) {
  constexpr int kNever = -1;
  std::vector<Level> levels(plan.steps.empty() ? 0 : plan.steps.back().level + 1);
  std::vector<int> last_use(plan.buffer_bytes.size(), kNever);
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    levels[step.level].steps.push_back(i);
    for (const auto& [word, buffer, is_written] : step.bindings) {
      if (is_written && last_use[buffer] == kNever)
        levels[step.level].first_written.push_back(buffer);
      last_use[buffer] = step.level;
    }
  }
  for (BufferId output : plan.outputs) last_use[output] = kNever;
  for (BufferId buffer = 0; buffer < static_cast<BufferId>(last_use.size()); ++buffer) {
    if (last_use[buffer] != kNever) levels[last_use[buffer]].last_used.push_back(buffer);
  }
  return levels;
}

class VulkanExecutable : public Executable {
 public:
  VulkanExecutable(std::shared_ptr<Runtime> runtime, Plan plan)
      : runtime_(std::move(runtime)), plan_(std::move(plan)), levels_(levels_of(plan_)) {
    std::vector<const Spirv*> modules;
    for (const Step& step : plan_.steps) modules.push_back(&step.code);
    pipelines_ = runtime_->pipelines.get(modules);
    for (Step& step : plan_.steps) step.code = Spirv();

    const auto lock = runtime_->queue.lock();
    for (const auto& [buffer, value] : std::exchange(plan_.constants, {})) {
      constants_.emplace_back(buffer, runtime_->queue.upload(value->bytes()));
    }
  }

  std::vector<Buffer> run(std::span<const Buffer> inputs) const override {
    check_sizes(inputs);
    std::vector<Buffer> buffers(inputs.begin(), inputs.end());
    buffers.resize(plan_.buffer_bytes.size());
    for (const auto& [buffer, value] : constants_) buffers[buffer] = value;

    Queue& queue = runtime_->queue;
    const auto lock = queue.lock();
    for (const Level& level : levels_) run_level(queue, level, buffers);
    queue.keep_busy();

    std::vector<Buffer> outputs;
    outputs.reserve(plan_.outputs.size());
    for (BufferId output : plan_.outputs) outputs.push_back(buffers[output]);
    return outputs;
  }

 private:
  // A kernel trusts its buffers' sizes, and could otherwise read another tensor or fault.
  void check_sizes(std::span<const Buffer> inputs) const {
    ensure(inputs.size() == plan_.input_count, "a program of {} inputs was given {}",
           plan_.input_count, inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const size_t size = inputs[i] ? inputs[i]->size() : 0;
      ensure(size == plan_.buffer_bytes[i], "input {} of a program has {} bytes in place of {}", i,
             size, plan_.buffer_bytes[i]);
    }
  }

  void run_level(Queue& queue, const Level& level, std::vector<Buffer>& buffers) const {
    for (size_t i : level.steps) {
      for (const Step::Binding& binding : plan_.steps[i].bindings) {
        // What is written again was allocated at an earlier level, and needs the barrier as well.
        if (buffers[binding.buffer]) queue.before_reading(buffers[binding.buffer]);
      }
    }
    for (BufferId buffer : level.first_written) {
      buffers[buffer] = queue.allocate(plan_.buffer_bytes[buffer]);
    }
    for (size_t i : level.steps) {
      const Step& step = plan_.steps[i];
      const std::span<uint32_t> arguments =
          queue.dispatch(pipelines_[i], step.grid, step.arguments.size());
      std::copy(step.arguments.begin(), step.arguments.end(), arguments.begin());
      for (const auto& [word, buffer, is_written] : step.bindings) {
        const uint64_t address = DeviceStorage::of(buffers[buffer]).block().address;
        std::memcpy(&arguments[word], &address, sizeof(address));
        if (is_written) queue.after_writing(buffers[buffer]);
      }
    }
    for (BufferId buffer : level.last_used) buffers[buffer] = nullptr;
  }

  std::shared_ptr<Runtime> runtime_;
  Plan plan_;
  std::vector<Level> levels_;
  std::vector<VkPipeline> pipelines_;  // by step
  std::vector<std::pair<BufferId, Buffer>> constants_;
};

}  // namespace

std::unique_ptr<Executable> load(std::shared_ptr<Runtime> runtime, Plan plan) {
  return std::make_unique<VulkanExecutable>(std::move(runtime), std::move(plan));
}

}  // namespace sterling::vulkan
