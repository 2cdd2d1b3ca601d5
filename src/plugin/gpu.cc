#include "plugin/gpu.h"

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "engine/select.h"
#include "engine/vulkan/vulkan_engine.h"
#include "os/process.h"
#include "os/settings.h"
#include "plugin/python/interpreter.h"
#include "plugin/tensorflow/tf_api.h"

namespace sterling::plugin {
namespace {

std::span<Gpu* const> all_gpus;
thread_local int current_ordinal = 0;
runtime::EngineSet* all_engines = nullptr;

// A driver must not be unloaded under queued work. A forked child has no queue of its own.
void finish_queued_work() {
  if (!all_engines->is_in_use()) return;
  for (const Gpu* each : all_gpus) {
    try {
      each->device.engine().before_exit();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "sterling: %s\n", error.what());
    }
  }
}

runtime::EngineSet* open_engine_set(const std::string& setting) {
  if (setting == "auto" || setting == "vulkan") {
    const std::string obstacle = call_python("sterling._private_drivers", "load");
    if (!obstacle.empty()) throw Error(ErrorCode::failed_precondition, obstacle);
  }
  runtime::EngineSet::Driver driver{.open = [setting] { return open_engines(setting); }};
  Engines opened = driver.open();
  // A forked child cannot start Metal, on which MoltenVK runs too, if its parent has used Metal.
#ifndef __APPLE__
  if (opened[0]->info().engine == "vulkan") driver.close = vulkan::close_driver;
#endif
  return new runtime::EngineSet(std::move(opened), std::move(driver));
}

}  // namespace

void open_gpus(const std::string& setting) {
  // TensorFlow 2.16 aborts the process when a download fails.
  const bool defers_checks = !std::string_view(tf.TF_Version()).starts_with("2.16.");
  const std::optional<uint64_t> limit = os::settings::memory_limit_bytes();
  all_engines = open_engine_set(setting);
  static const auto* const ops =
      new graph::OpDefs(graph::parse_op_list(take_contents(tf.TF_GetAllOpList())));
  static auto* const made = new std::vector<Gpu*>;
  for (int ordinal = 0; ordinal < all_engines->size(); ++ordinal) {
    if (limit) all_engines->limit_memory(ordinal, *limit);
    made->push_back(new Gpu(ordinal, *all_engines, defers_checks, *ops));
  }
  all_gpus = *made;
  runtime::set_interrupt_policy([] {
    // On Python's main thread, the call itself is interrupted and gives nothing.
    return call_python("sterling._patches.interruptible_loops", "effect_of_ctrl_c") != "unknown";
  });
  os::call_in_forked_children([] { all_engines->after_fork_in_child(); });
  // Waiting in `atexit` alone is too late for a driver that compiles kernels as it runs them,
  // because parts of its compiler have been destroyed by then.
  when_python_ends(finish_queued_work);
  os::call_at_exit(finish_queued_work);
}

runtime::EngineSet& engines() { return *all_engines; }

std::span<Gpu* const> gpus() { return all_gpus; }

Gpu& current_gpu() { return *all_gpus[current_ordinal]; }

CurrentGpu::CurrentGpu(int ordinal) : former_(std::exchange(current_ordinal, ordinal)) {}

CurrentGpu::~CurrentGpu() { current_ordinal = former_; }

runtime::Stats total_stats() {
  runtime::Stats total;
  for (const Gpu* each : all_gpus) {
    const runtime::Stats stats = each->device.stats();
    total.engine.dispatches += stats.engine.dispatches;
    total.engine.compiles += stats.engine.compiles;
    total.engine.bytes_in_use += stats.engine.bytes_in_use;
    total.engine.peak_bytes += stats.engine.peak_bytes;
    total.engine.cached_bytes += stats.engine.cached_bytes;
    total.engine.generated_dispatches += stats.engine.generated_dispatches;
    total.engine.retired_kernels += stats.engine.retired_kernels;
    total.launches += stats.launches;
    total.declined_clusters += stats.declined_clusters;
    total.host_syncs += stats.host_syncs;
    total.uploaded_bytes += stats.uploaded_bytes;
    total.downloaded_bytes += stats.downloaded_bytes;
    for (const auto& [op, count] : stats.fallbacks) total.fallbacks[op] += count;
  }
  return total;
}

}  // namespace sterling::plugin
