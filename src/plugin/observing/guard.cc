// The guard samples calls in rounds. A round takes one call of each kernel, and ends when a thread
// of the guard's own has had them all judged. That thread rests between the judge's questions, for
// as long as the budget demands, so the program never waits for a check.
#include <algorithm>
#include <condition_variable>
#include <deque>
#include <thread>
#include <unordered_map>

#include "plugin/gpu.h"
#include "plugin/observing/connection.h"
#include "plugin/observing/expenses.h"
#include "plugin/observing/observers.h"

namespace sterling::plugin {
namespace {

// A stale result, or a random op that repeats, shows only in a second call.
constexpr int64_t kFirstCalls = 2;
// Samples keep their tensors alive. Beyond two samples, these bound what waits to be judged.
constexpr size_t kMostHeldBytes = size_t{64} << 20;
constexpr size_t kMostSamples = 512;
// Leaves some of the budget for what cannot be timed, such as the caches that a check evicts.
constexpr double kSpentShare = 0.8;

class Guard : public Observer, public std::enable_shared_from_this<Guard> {
 public:
  Guard(double share, const std::string& address)
      : share_(share * kSpentShare), connection_(address) {}

  bool begin_call(const Subject& subject) override {
    connection_.raise_any_fault();
    const std::lock_guard lock(mutex_);
    const bool has_room =
        waiting_.size() < 2 || (held_bytes_ < kMostHeldBytes && waiting_.size() < kMostSamples);
    const auto known = kernels_.find(subject.id);
    return has_room && !is_finishing_ &&
           (known == kernels_.end() || known->second.calls < kFirstCalls ||
            known->second.round < round_);
  }

  void count_call(const Subject& subject, std::optional<Sample>&& sample) override {
    const std::lock_guard lock(mutex_);
    Kernel& kernel = kernels_[subject.id];
    ++kernel.calls;
    ++total_calls_;
    if (!sample || is_finishing_) return;
    if (!has_thread_) std::thread([self = shared_from_this()] { self->work(); }).detach();
    has_thread_ = true;
    kernel.round = round_;
    held_bytes_ += sample->bytes();
    waiting_.emplace_back(std::move(*sample), kernel.calls);
    changed_.notify_all();
  }

  void finish() override {
    if (os::process_id() != owner_) return;  // a forked child has no copy of the thread
    std::unique_lock lock(mutex_);
    is_finishing_ = true;
    changed_.notify_all();
    changed_.wait(lock, [&] { return waiting_.empty(); });
    const Message calls = count_of_calls();
    lock.unlock();
    connection_.send(calls);
  }

 private:
  struct Kernel {
    int64_t calls = 0;
    int64_t round = 0;  // in which it was last sampled
  };

  Message count_of_calls() const {
    return {{"calls", std::to_string(total_calls_), std::to_string(kernels_.size())}};
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [&] { return !waiting_.empty() || is_finishing_; });
      if (waiting_.empty()) return;
      const auto& [sample, step] = waiting_.front();
      const Message calls = count_of_calls();
      lock.unlock();
      connection_.send(calls);
      show(sample, step);
      lock.lock();
      held_bytes_ -= sample.bytes();
      waiting_.pop_front();
      // With nobody to judge them, the kernels that have had their turn get no other.
      if (waiting_.empty() && connection_.is_open()) ++round_;
      changed_.notify_all();
    }
  }

  void show(const Sample& sample, int64_t step) {
    if (!connection_.is_open()) return;
    const CurrentGpu gpu(sample.gpu);
    // Nothing that is compiled for one sample stays, so that memory does not grow.
    runtime::ProgramCache programs(Gpu::kMostProgramBytes, Gpu::kLeastProgramBytes);
    TensorReader reader;
    Expenses& expenses = expenses_.try_emplace(sample.gpu, current_gpu().device).first->second;
    expenses.start();
    connection_.send(announcement("sample", sample, step, reader), [&](const Message& question) {
      pay(expenses);
      return answer_about(sample, question, programs, reader);
    });
    pay(expenses);
  }

  void pay(Expenses& expenses) {
    const Expenses::Seconds rest = expenses.rest_for(share_);
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, rest, [&] { return is_finishing_; });
    expenses.start();
  }

  double share_;
  Connection connection_;
  int64_t owner_ = os::process_id();
  std::unordered_map<int, Expenses> expenses_;  // by GPU; only the guard's thread uses them

  std::mutex mutex_;
  std::condition_variable changed_;
  std::unordered_map<int64_t, Kernel> kernels_;     // by subject
  std::deque<std::pair<Sample, int64_t>> waiting_;  // with their steps; the first is being judged
  size_t held_bytes_ = 0;
  int64_t total_calls_ = 0;
  int64_t round_ = 1;
  bool has_thread_ = false;
  bool is_finishing_ = false;
};

}  // namespace

std::shared_ptr<Observer> make_guard(double share, const std::string& address) {
  return std::make_shared<Guard>(share, address);
}

}  // namespace sterling::plugin
