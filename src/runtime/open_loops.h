// Runs a program that has open-ended loops, which no engine takes.
//
// The work before, between and after those loops runs as programs of its own. A loop runs as a
// counted one of a few iterations, a burst, over and over. The host queues several bursts, reads
// the loop's flag, and queues more while it is true. Iterations beyond the end change nothing, so
// the results do not depend on when the host looks.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/device.h"

namespace sterling::runtime {

class Computation;

// A loop calls `should_stop` after a Ctrl-C, and ends with a `cancelled` error if it returns true.
void set_interrupt_policy(bool (*should_stop)());

class OpenLoops {
 public:
  // Returns null if the program has no open-ended loop.
  static std::unique_ptr<OpenLoops> of(Device& device, const ir::Program& program);

  // Throws Unsupported if the engine does.
  void compile() const;
  // Throws if one of the checks that the inputs depend on has failed: the loop might never end.
  std::vector<DataPtr> run(std::span<const DataPtr> inputs, const PendingChecks& pending) const;
  std::string describe() const;
  std::string describe_kernels() const;

 private:
  struct Burst {
    std::shared_ptr<const Computation> computation;
    int64_t iterations = 0;
  };
  // A stretch of ordinary work, or a loop.
  struct Step {
    std::vector<ir::NodeId> reads;
    std::vector<ir::NodeId> writes;  // -1 for a loop's result that nothing reads
    Burst burst;                     // a stretch is a burst of no iterations
    Burst long_burst;                // for a light loop that has already run for long
    bool runs_ahead = false;         // whether iterations beyond the loop's end cost little
    bool has_large_body = false;
  };

  OpenLoops(Device& device, const ir::Program& program);
  Step loop_step(ir::NodeId id) const;
  Burst burst_of(ir::Loop loop, int64_t iterations) const;
  std::vector<DataPtr> run_loop(const Step& step, std::vector<Value> operands,
                                const PendingChecks& pending) const;

  Device& device_;
  const ir::Program& program_;
  std::vector<Step> steps_;
  std::vector<size_t> last_steps_;  // by node: the last step that reads it
};

}  // namespace sterling::runtime
