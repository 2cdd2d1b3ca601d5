#include "engine/mlx/waves.h"

#include <algorithm>

namespace sterling::mlx {
namespace {

// The budget exceeds the order's own peak by this much, which is the room for waves to overlap.
constexpr int64_t kLeastSlackBytes = int64_t{8} << 20;
constexpr int64_t kSlackShare = 8;

// What some stages allocate when they are queued, and what is freed when they end.
struct Traffic {
  int64_t taken = 0;
  int64_t freed = 0;
};

int64_t scratch_bytes(const Stage& stage) {
  if (!stage.generated) return 0;
  const MetalPlan& plan = *stage.generated;
  int64_t bytes = 0;
  for (const MetalDispatch& dispatch : plan.dispatches) {
    for (int buffer : dispatch.writes) {
      if (std::count(plan.outputs.begin(), plan.outputs.end(), buffer) == 0)
        bytes += static_cast<int64_t>(plan.buffer_bytes[buffer]);
    }
  }
  return bytes;
}

std::vector<Traffic> traffic_of(const StagedProgram& program,
                                const std::set<int>& replaced_inputs) {
  std::vector<Traffic> traffic;
  std::vector<int64_t> freeable_bytes(program.input_types.size());  // by value
  for (int input : replaced_inputs)
    freeable_bytes[input] = static_cast<int64_t>(program.input_types[input].bytes());
  std::vector<size_t> last_user(freeable_bytes.size());
  for (const Stage& stage : program.stages) {
    for (int value : stage.arguments) last_user[value] = traffic.size();
    const int64_t scratch = scratch_bytes(stage);
    int64_t taken = scratch;
    for (ir::NodeId output : stage.legal.outputs) {
      taken += freeable_bytes.emplace_back(stage.legal[output].type.bytes());
      last_user.push_back(traffic.size());
    }
    traffic.push_back({taken, scratch});
  }
  for (int value : program.outputs) freeable_bytes[value] = 0;
  for (size_t value = 0; value < last_user.size(); ++value)
    traffic[last_user[value]].freed += freeable_bytes[value];
  return traffic;
}

}  // namespace

std::vector<Wave> plan_waves(const StagedProgram& program, const std::set<int>& replaced_inputs) {
  if (program.stages.empty()) return {};
  const std::vector<Traffic> stages = traffic_of(program, replaced_inputs);
  int64_t peak = 0;
  int64_t total = 0;
  for (int64_t live = 0; const Traffic& stage : stages) {
    peak = std::max(peak, live + stage.taken);
    live += stage.taken - stage.freed;
    total += stage.taken;
  }
  const int64_t slack = std::max(kLeastSlackBytes, peak / kSlackShare);
  if (total <= peak + slack) return {};

  std::vector<Wave> waves;
  std::vector<int64_t> freed;  // by wave
  int64_t held = 0;
  for (size_t next = 0, ended = 0; next < stages.size();) {
    // Two such waves fit the slack, so that one runs while the next is queued.
    Traffic wave = stages[next++];
    for (; next < stages.size() && wave.taken + stages[next].taken <= slack / 2; ++next)
      wave = {wave.taken + stages[next].taken, wave.freed + stages[next].freed};
    held += wave.taken;
    while (held > peak + slack && ended < waves.size()) held -= freed[ended++];
    waves.push_back({.end = next, .waves_ended = ended});
    freed.push_back(wave.freed);
  }
  return waves;
}

}  // namespace sterling::mlx
