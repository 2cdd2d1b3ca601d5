#include "engine/vulkan/vulkan_engine.h"

#include <algorithm>
#include <functional>

#include "compiler/compiler.h"
#include "compiler/plan/specialisation_policy.h"
#include "compiler/stages.h"
#include "engine/vulkan/executable.h"
#include "engine/vulkan/first_use.h"
#include "engine/vulkan/queue/transfers.h"
#include "engine/vulkan/specialiser.h"
#include "engine/vulkan/tile_timer.h"
#include "ir/error.h"
#include "os/settings.h"
#include "passes/pipeline.h"

namespace sterling::vulkan {
namespace {

class VulkanEngine : public Engine {
 public:
  VulkanEngine(Adapter adapter, std::optional<compiler::Specialisation> specialisation)
      : state_(std::make_shared<EngineState>(std::move(adapter))),
        specialisation_(specialisation) {}

  const DeviceInfo& info() const override { return state_->device->adapter().info; }

  EngineCounters counters() const override {
    return {.dispatches = queue().dispatches(),
            .compiles = state_->pipelines.built(),
            .bytes_in_use = queue().pool().bytes_in_use(),
            .peak_bytes = queue().pool().peak_bytes(),
            .longest_submission_seconds = queue().longest_submission_seconds()};
  }

  Buffer upload(std::span<const std::byte> data) override {
    const auto lock = queue().lock();
    return vulkan::upload(queue(), data);
  }

  void download(std::span<const Download> downloads) override {
    state_->downloader.download(downloads);
  }

  uint64_t position_in_queue(const Buffer& buffer) const override {
    return std::max(DeviceStorage::of(buffer).written_in_batch(), queue().finished());
  }

  bool is_drained() const override { return queue().is_drained(); }

  Buffer join(std::span<const BufferRange> ranges) override {
    const auto lock = queue().lock();
    return vulkan::join(queue(), ranges);
  }

  std::unique_ptr<Executable> compile(const ir::Program& program) override {
    const Standing& standing = first_use_.standing_for(program);
    require_sound_primitives(program, standing.faults);
    const compiler::Capabilities device = tile_timer_.with_times(standing.capabilities);
    ir::Program prepared = after_passes(program);
    const compiler::Outlook outlook = policy_.outlook_of(program);
    if (!specialisation_ && outlook == compiler::Outlook::changing_shapes)
      return specialiser_.compile(std::move(prepared), device);
    const compiler::Plan plan = plan_of(prepared, device, outlook);
    std::unique_ptr<Executable> executable = load(state_, plan);
    tile_timer_.notice(plan, device);
    return executable;
  }

  void require_support(const ir::Program& program) override {
    require_sound_primitives(program, first_use_.standing_for(program).faults);
    after_passes(program);
  }

  std::string describe_kernels(const ir::Program& program) override {
    const ir::Program prepared = after_passes(program);
    const compiler::Capabilities device =
        tile_timer_.with_times(first_use_.standing_for(program).capabilities);
    return compiler::describe_stages(prepared,
                                     plan_of(prepared, device, policy_.outlook_of(program)));
  }

  void synchronize() override {
    auto lock = queue().lock();
    queue().submit();
    const uint64_t last = queue().submitted();
    lock.unlock();
    queue().wait_for(last);
  }

  void before_exit() override {
    specialiser_.stop();
    tile_timer_.stop();
    synchronize();
  }

  void limit_memory(uint64_t bytes) override { queue().pool().set_limit(bytes); }
  void reset_peak_bytes() override { queue().pool().reset_peak_bytes(); }

  void set_profiling(bool is_on) override {
    const auto lock = queue().lock();
    state_->is_profiling = is_on && adapter().has_clock;
  }

  std::vector<KernelTime> take_kernel_times() override {
    const auto lock = queue().lock();
    std::vector<KernelTime> times;
    for (auto& [description, time] : state_->kernel_times) times.push_back(std::move(time));
    state_->kernel_times.clear();
    std::sort(times.begin(), times.end(),
              [](const KernelTime& a, const KernelTime& b) { return a.seconds > b.seconds; });
    return times;
  }

 private:
  Queue& queue() const { return state_->queue; }
  const Adapter& adapter() const { return state_->device->adapter(); }

  std::unique_ptr<Executable> compile_probe(const ir::Program& probe,
                                            const compiler::Capabilities& capabilities,
                                            compiler::Specialisation specialisation) const {
    const ir::Program prepared = after_passes(probe, /*fuses_attention=*/true);
    return load(state_, compiler::plan_program(prepared, capabilities, specialisation));
  }

  ir::Program after_passes(const ir::Program& program,
                           std::optional<bool> fuses_attention = std::nullopt) const {
    const compiler::Capabilities& device = adapter().capabilities;
    return passes::run_pipeline(program, {.has_float64 = device.has_float64,
                                          .fuses_loops = true,
                                          .skips_guarded_work = info().skips_guarded_work,
                                          .fuses_attention = fuses_attention,
                                          .cores = device.cores,
                                          .memory_bytes = device.memory_bytes});
  }

  compiler::Plan plan_of(const ir::Program& prepared, const compiler::Capabilities& device,
                         compiler::Outlook outlook) const {
    return compiler::plan_program(prepared, device,
                                  specialisation_.value_or(specialisation_for(outlook)));
  }

  std::shared_ptr<EngineState> state_;
  std::optional<compiler::Specialisation> specialisation_;
  compiler::SpecialisationPolicy policy_;
  FirstUse first_use_{*this, adapter(), std::bind_front(&VulkanEngine::compile_probe, this)};
  Specialiser specialiser_{state_};
  TileTimer tile_timer_{state_};
};

std::vector<Adapter> chosen_by_setting(const std::vector<Adapter>& usable) {
  std::vector<Adapter> adapters;
  for (size_t number : os::settings::vulkan_devices(usable.size()))
    adapters.push_back(usable[number]);
  return adapters.empty() ? usable : adapters;
}

}  // namespace

Engines open_engines(bool accept_software) {
  Engines engines;
  std::exception_ptr failure;
  for (Adapter& each : chosen_by_setting(usable_adapters(accept_software))) {
    try {
      engines.push_back(std::make_unique<VulkanEngine>(std::move(each), std::nullopt));
    } catch (const Error&) {
      failure = std::current_exception();  // the other GPUs stay usable if one is full
    }
  }
  if (engines.empty()) std::rethrow_exception(failure);
  return engines;
}

std::unique_ptr<Engine> open_engine(bool accept_software) {
  return std::make_unique<VulkanEngine>(choose_adapter(accept_software), std::nullopt);
}

std::unique_ptr<Engine> open_engine_on(Adapter adapter, compiler::Specialisation specialisation) {
  return std::make_unique<VulkanEngine>(std::move(adapter), specialisation);
}

}  // namespace sterling::vulkan
