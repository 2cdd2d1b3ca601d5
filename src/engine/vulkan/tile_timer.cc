#include "engine/vulkan/tile_timer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "compiler/compiler.h"
#include "compiler/kernels/tiling.h"
#include "engine/self_test.h"
#include "engine/vulkan/queue/transfers.h"
#include "ir/tensor_ops.h"
#include "os/cache_folder.h"

namespace sterling::vulkan {
namespace {

using compiler::Capabilities;
using Executables = std::vector<std::unique_ptr<Executable>>;

constexpr double kFlopsWorthTiming = 1e8;
// The user's program waits during the rounds, so a slow device makes fewer.
constexpr int kFewestRounds = 3;
constexpr int kMostRounds = 15;
constexpr double kSecondsForRounds = 0.5;

ir::Program timed_product(DType dtype, const Capabilities& device) {
  const Ints sizes = compiler::timed_sizes(device);
  ir::Builder builder;
  const ir::Tensor left = builder.input({dtype, {sizes[compiler::kRow], sizes[compiler::kDepth]}});
  const ir::Tensor right =
      builder.input({dtype, {sizes[compiler::kDepth], sizes[compiler::kColumn]}});
  return builder.finish({matmul(left, right)});
}

// Has the engine time each dispatch, apart from any profile of the user's. Hold the queue's lock.
class PrivateProfile {
 public:
  explicit PrivateProfile(EngineState& state)
      : state_(state),
        was_profiling_(std::exchange(state.is_profiling, true)),
        earlier_times_(std::exchange(state.kernel_times, {})) {}
  PrivateProfile(const PrivateProfile&) = delete;
  PrivateProfile& operator=(const PrivateProfile&) = delete;
  ~PrivateProfile() {
    state_.is_profiling = was_profiling_;
    state_.kernel_times = std::move(earlier_times_);
  }

  double take_seconds() {
    double seconds = 0;
    for (const auto& [description, time] : std::exchange(state_.kernel_times, {}))
      seconds += time.seconds;
    return seconds;
  }

 private:
  EngineState& state_;
  bool was_profiling_;
  std::map<std::string, KernelTime> earlier_times_;
};

// The executables take turns, so that a change in the GPU's clock rate affects all alike.
std::vector<double> median_seconds(EngineState& state, const ir::Program& product,
                                   const Executables& executables) {
  // The user's program gets no memory meanwhile, so it cannot run short because of these inputs.
  const auto lock = state.queue.lock();
  std::vector<Buffer> inputs;
  inputs.reserve(product.inputs.size());
  for (const Type& type : product.inputs)
    inputs.push_back(upload(state.queue, Bytes(type.bytes())));

  PrivateProfile profile(state);
  std::vector<std::vector<double>> times(executables.size());
  double spent = 0;
  for (int round = 0; round < kFewestRounds || (round < kMostRounds && spent < kSecondsForRounds);
       ++round) {
    for (size_t i = 0; i < executables.size(); ++i) {
      executables[i]->run(inputs);
      spent += times[i].emplace_back(profile.take_seconds());
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& each : times) {
    std::sort(each.begin(), each.end());
    medians.push_back(each[each.size() / 2]);
  }
  return medians;
}

std::filesystem::path store_folder(const Adapter& adapter) {
  const std::filesystem::path cache = os::cache_folder();
  return cache.empty() || !adapter.seconds_before_timing_tiles ? "" : cache / "tiles";
}

}  // namespace

TileTimer::TileTimer(std::shared_ptr<EngineState> state)
    : state_(std::move(state)),
      store_(store_folder(state_->device->adapter()), driver_of(state_->device->adapter())),
      key_(machine_of(state_->device->adapter().info)),
      seconds_(state_->device->adapter().capabilities.tile_seconds) {
  const std::string stored = store_.find(key_);
  if (stored.size() == sizeof seconds_) std::memcpy(seconds_.data(), stored.data(), stored.size());
}

Capabilities TileTimer::with_times(Capabilities device) {
  const std::lock_guard lock(mutex_);
  device.tile_seconds = seconds_;
  return device;
}

void TileTimer::notice(const compiler::Plan& plan, const Capabilities& device) {
  const auto is_large = [](const compiler::Dispatch& each) {
    return each.flops >= kFlopsWorthTiming;
  };
  if (!state_->device->adapter().seconds_before_timing_tiles ||
      std::none_of(plan.dispatches.begin(), plan.dispatches.end(), is_large)) {
    return;
  }
  const std::lock_guard lock(mutex_);
  // Without matrix units, float16 has the tiles of float32, and so is left out.
  for (DType dtype : {DType::f32, DType::f16}) {
    const std::vector<int> kinds = compiler::tile_kinds(dtype, device);
    const auto is_due = [&](int kind) { return seconds_[kind] == 0 && !is_arranged_[kind]; };
    if (is_stopping_ || kinds.size() < 2 || std::none_of(kinds.begin(), kinds.end(), is_due))
      continue;
    for (int kind : kinds) is_arranged_.set(kind);
    threads_.emplace_back([=, this] {
      try {
        time_tiles(dtype, device);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next process tries
      }
    });
  }
}

void TileTimer::stop() {
  std::unique_lock lock(mutex_);
  is_stopping_ = true;
  stopping_.notify_all();
  std::vector<std::thread> threads = std::move(threads_);
  lock.unlock();
  for (std::thread& thread : threads) thread.join();
}

void TileTimer::time_tiles(DType dtype, const Capabilities& device) {
  const double delay = state_->device->adapter().seconds_before_timing_tiles.value_or(0);
  if (!rest(std::chrono::duration<double>(delay))) return;
  const ir::Program product = timed_product(dtype, device);
  const std::vector<int> kinds = compiler::tile_kinds(dtype, device);
  Executables executables;
  for (int kind : kinds) {
    Capabilities forcing = device;
    forcing.retired_tiles.set().reset(kind);
    executables.push_back(
        load(state_, compiler::plan_program(product, forcing, compiler::Specialisation::always)));
    if (!rest({})) return;
  }
  const std::vector<double> medians = median_seconds(*state_, product, executables);

  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < kinds.size(); ++i) seconds_[kinds[i]] = medians[i];
  store_.keep(key_, {reinterpret_cast<const char*>(seconds_.data()), sizeof seconds_});
}

bool TileTimer::rest(std::chrono::duration<double> time) {
  std::unique_lock lock(mutex_);
  return !stopping_.wait_for(lock, time, [&] { return is_stopping_; });
}

}  // namespace sterling::vulkan
