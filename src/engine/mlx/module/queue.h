#pragma once

#include <exception>
#include <memory>
#include <optional>

#include "engine/mlx/module/translate.h"

namespace sterling::mlx {

// Whether some queued work has failed. All slots that the work fills share one Outcome.
struct Outcome {
  std::exception_ptr failure;
};

// Holds a value, or will hold it once the owner thread has launched its work.
struct Slot {
  static Slot lost(const std::exception_ptr& failure);

  bool is_lost() const { return outcome && outcome->failure; }
  // Throws if the value was lost.
  const mx::array& value() const;

  std::optional<mx::array> array;  // row-major
  std::shared_ptr<Outcome> outcome;
};
using Slots = std::vector<std::shared_ptr<Slot>>;

// Hands lazy graphs to MLX in batches, and tracks which results a failure has spoiled. MLX reports
// a failure once, to whoever asks first, and the other results then look valid. Only the owner
// thread may use the queue.
class EvalQueue {
 public:
  explicit EvalQueue(mx::Stream stream) : stream_(stream) {}
  virtual ~EvalQueue() = default;

  mx::Stream stream() const { return stream_; }
  // Fills `outputs` with what `build` returns, or with its failure.
  void launch(const Slots& outputs, const std::function<Arrays()>& build);
  // For a `build` whose graph would grow too deep: starts these arrays now. Throws on failure.
  virtual void start(Arrays arrays);
  // For a `build` that would hold too much memory: waits for an array that it has started, and for
  // all that was started with it. Throws on failure.
  virtual void wait_for(mx::array& started);
  // Runs work that may fail to build, and waits for it. It first waits for `inputs` and all earlier
  // work, so that a failure is its own and spoils nothing else. Returns the failure's message, or
  // throws if the failure is another's or memory ran out.
  virtual std::optional<std::string> attempt(const Arrays& inputs, const Arrays& outputs);
  // As `attempt`, when all earlier work has been waited for.
  virtual std::optional<std::string> run_alone(const Arrays& outputs);
  // Starts everything launched so far.
  void flush();
  // Waits for everything launched so far, and makes `to_read` ready for the host. Returns a new
  // failure of the device, which is also left in the slots that it spoils.
  std::exception_ptr finish(const Slots& to_read = {});

 private:
  // Returns false if memory ran out.
  bool schedule(const Slots& slots);
  void fail_unconfirmed_work();

  mx::Stream stream_;
  std::vector<std::weak_ptr<Slot>> unscheduled_;
  int unscheduled_launches_ = 0;
  // Shared by all work since the device last confirmed that all was well.
  std::shared_ptr<Outcome> unconfirmed_ = std::make_shared<Outcome>();
};

// Whether the exception being handled says that memory ran out.
bool is_out_of_memory();
// The exception being handled, with MLX's ways of saying "out of memory" as std::bad_alloc.
std::exception_ptr current_failure();

}  // namespace sterling::mlx
