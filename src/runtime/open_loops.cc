#include "runtime/open_loops.h"

#include <algorithm>
#include <atomic>

#include "ir/loop.h"
#include "ir/work.h"
#include "os/interrupts.h"
#include "passes/subprogram.h"
#include "runtime/computation.h"

namespace sterling::runtime {
namespace {

using ir::NodeId;
using ir::Prim;

constexpr int64_t kBurstIterations = 8;
constexpr int64_t kFewestIterationsAhead = 16;
// Work that may go to waste beyond a loop's end, to save one wait. It takes a few milliseconds.
constexpr double kWorkWorthAWait = 2e8;
// A long burst is planned iteration by iteration, so only a small body gets one.
constexpr int64_t kLongBurstIterations = 256;
constexpr int kMostNodesOfLongBurst = 256;
constexpr int kMostNodesOfSmallBody = 512;

std::atomic<bool (*)()> interrupt_policy = nullptr;

bool is_open_ended(const ir::Node& node) { return is_loop_of(ir::Loop::Kind::open_ended, node); }

bool has_open_loop(const ir::Program& program) {
  return std::any_of(program.nodes.begin(), program.nodes.end(), is_open_ended);
}

// The part of a body's work that a guard would not skip.
double light_work_of(const ir::Program& body) {
  double work = 0;
  for (NodeId output : body.outputs) work += static_cast<double>(body[output].type.elements());
  double heavy = 0;
  for (const ir::Node& node : body.nodes) {
    if (has_trait(node.prim, ir::kHeavy)) heavy += work_of(body, node);
  }
  return heavy > kWorkWorthAWait / kFewestIterationsAhead / 2 ? work : ir::work_of(body);
}

}  // namespace

void set_interrupt_policy(bool (*should_stop)()) { interrupt_policy = should_stop; }

std::unique_ptr<OpenLoops> OpenLoops::of(Device& device, const ir::Program& program) {
  return std::unique_ptr<OpenLoops>(has_open_loop(program) ? new OpenLoops(device, program)
                                                           : nullptr);
}

OpenLoops::OpenLoops(Device& device, const ir::Program& program)
    : device_(device), program_(program), last_steps_(program.size()) {
  // A node's stage is the greatest number of open-ended loops on any path to it.
  std::vector<int> stages(program.size());
  for (NodeId id = 0; id < program.size(); ++id) {
    for (NodeId operand : program[id].operands) {
      stages[id] =
          std::max(stages[id], stages[operand] + (is_open_ended(program[operand]) ? 1 : 0));
    }
  }
  // Going backwards shows which values the later steps want.
  std::vector<bool> is_wanted(program.size());
  for (NodeId id : program.outputs) is_wanted[id] = true;
  const auto add = [&](Step step) {
    for (NodeId id : step.reads) is_wanted[id] = true;
    steps_.insert(steps_.begin(), std::move(step));
  };
  for (int stage = *std::max_element(stages.begin(), stages.end()); stage >= 0; --stage) {
    std::vector<bool> is_member(program.size());
    for (NodeId id = 0; id < program.size(); ++id) {
      const ir::Node& node = program[id];
      if (stages[id] != stage || node.prim == Prim::input) continue;
      if (is_open_ended(node)) {
        add(loop_step(id));
      } else {
        is_member[id] = node.prim != Prim::loop_result || !is_open_ended(program[node.operands[0]]);
      }
    }
    if (passes::Subprogram part(program, is_member, is_wanted); !part.writes.empty()) {
      add({std::move(part.reads),
           std::move(part.writes),
           {std::make_shared<Computation>(device, std::move(part.program))}});
    }
  }
  for (size_t i = 0; i < steps_.size(); ++i) {
    for (NodeId id : steps_[i].reads) last_steps_[id] = i;
  }
  for (NodeId id : program.outputs) last_steps_[id] = steps_.size();
}

OpenLoops::Step OpenLoops::loop_step(NodeId id) const {
  const auto& loop = program_[id].as<ir::Loop>();
  Step step{program_[id].operands, std::vector<NodeId>(loop.carried, -1)};
  for (NodeId reader = id; reader < program_.size(); ++reader) {
    const ir::Node& node = program_[reader];
    if (node.prim == Prim::loop_result && node.operands[0] == id) {
      step.writes[node.as<ir::Index>().value] = reader;
    }
  }
  const ir::Program& body = *loop.body;
  if (has_open_loop(body)) {
    // The host waits for the inner loop in each iteration anyway.
    step.burst = {std::make_shared<Computation>(device_, body), 1};
  } else {
    const double waste =
        device_.engine().info().skips_guarded_work ? light_work_of(body) : ir::work_of(body);
    const double affordable = kWorkWorthAWait / std::max(waste, 1.0);
    step.has_large_body = body.size() > kMostNodesOfSmallBody;
    step.runs_ahead = affordable >= kFewestIterationsAhead;
    step.burst =
        burst_of(loop, static_cast<int64_t>(std::clamp<double>(affordable, 1, kBurstIterations)));
    if (body.size() <= kMostNodesOfLongBurst &&
        ir::work_of(body) * kLongBurstIterations <= kWorkWorthAWait) {
      step.long_burst = burst_of(loop, kLongBurstIterations);
    }
  }
  return step;
}

OpenLoops::Burst OpenLoops::burst_of(ir::Loop loop, int64_t iterations) const {
  loop.kind = ir::Loop::Kind::counted;
  loop.count = iterations;
  ir::Builder builder;
  ir::Tensors operands;
  for (const Type& type : loop.body->inputs) operands.push_back(builder.input(type));
  const ir::Program program = builder.finish(ir::add_loop(builder, loop, operands));
  return {std::make_shared<Computation>(device_, program), iterations};
}

void OpenLoops::compile() const {
  for (const Step& step : steps_) step.burst.computation->compile();
}

std::vector<DataPtr> OpenLoops::run(std::span<const DataPtr> inputs,
                                    const PendingChecks& pending) const {
  std::vector<DataPtr> values(program_.size());
  for (NodeId id = 0; id < program_.size(); ++id) {
    if (program_[id].prim == Prim::input) values[id] = inputs[program_[id].as<ir::Index>().value];
  }
  for (size_t number = 0; number < steps_.size(); ++number) {
    const Step& step = steps_[number];
    std::vector<Value> operands;
    for (NodeId id : step.reads) operands.push_back({values[id]});
    for (NodeId id : step.reads) {
      if (last_steps_[id] == number) values[id] = nullptr;
    }
    const std::vector<DataPtr> results = step.burst.iterations == 0
                                             ? step.burst.computation->run(operands, Place::device)
                                             : run_loop(step, std::move(operands), pending);
    for (size_t i = 0; i < results.size(); ++i) {
      if (step.writes[i] >= 0) values[step.writes[i]] = results[i];
    }
  }
  std::vector<DataPtr> outputs;
  for (NodeId id : program_.outputs) outputs.push_back(values[id]);
  return outputs;
}

std::vector<DataPtr> OpenLoops::run_loop(const Step& step, std::vector<Value> operands,
                                         const PendingChecks& pending) const {
  os::InterruptWatch watch;
  std::vector<DataPtr> carried;
  int64_t done = 0;
  for (std::byte goes_on{1}; goes_on != std::byte{0};) {
    // Looking again after half as many iterations more keeps both the waits and the waste few.
    // But a large body's kernels take long even to skip. A loop is seen to have ended only in the
    // iteration after its last, so its looks fall one burst after the usual limits, such as 64.
    const int64_t first = done == 0 ? kFewestIterationsAhead + kBurstIterations : 0;
    const int64_t further = step.has_large_body ? first : done / 2;
    const int64_t ahead = step.runs_ahead ? std::max(further, kFewestIterationsAhead) : 1;
    const bool is_long = step.long_burst.computation && ahead >= step.long_burst.iterations;
    const Burst& burst = is_long ? step.long_burst : step.burst;
    for (const int64_t stop = done + ahead; done < stop; done += burst.iterations) {
      if (const auto should_stop = interrupt_policy.load();
          watch.take_interrupt() && should_stop != nullptr && should_stop()) {
        fail(ErrorCode::cancelled, "a loop was interrupted after {} iterations", done);
      }
      carried = burst.computation->run(operands, Place::device);
      for (size_t i = 0; i < carried.size(); ++i) operands[i] = {carried[i]};
    }
    const Piece flag{{carried[0], pending}, 0, sizeof goes_on};
    device_.read({&flag, 1}, &goes_on);
  }
  return carried;
}

std::string OpenLoops::describe() const {
  std::string text;
  for (const Step& step : steps_) text += step.burst.computation->describe();
  return text;
}

std::string OpenLoops::describe_kernels() const {
  std::string text;
  for (const Step& step : steps_) text += step.burst.computation->describe_kernels();
  return text;
}

}  // namespace sterling::runtime
