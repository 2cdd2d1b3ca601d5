#include <unordered_map>

#include "plugin/gpu.h"
#include "plugin/observing/connection.h"
#include "plugin/observing/observers.h"

namespace sterling::plugin {
namespace {

class Checker : public Observer {
 public:
  Checker(int64_t every, const std::string& address) : every_(every), connection_(address) {}

  // Which call this is can be told only at its end, since other threads call the same kernel.
  bool begin_call(const Subject& /*subject*/) override {
    connection_.raise_any_fault();
    return true;
  }

  void count_call(const Subject& subject, std::optional<Sample>&& sample) override {
    constexpr int64_t kAlwaysChecked = 3;
    std::unique_lock lock(mutex_);
    const int64_t step = ++calls_[subject.id];
    ++total_calls_;
    lock.unlock();
    if (!sample || (step > kAlwaysChecked && step % every_ != 0)) return;
    connection_.send(announcement("call", *sample, step, calls_reader_),
                     [&](const Message& question) {
                       return answer_about(*sample, question, programs_, answers_reader_);
                     });
  }

  void finish() override {
    if (!connection_.is_open()) return;
    const std::lock_guard lock(mutex_);
    connection_.send({{"calls", std::to_string(total_calls_), std::to_string(calls_.size())}});
  }

 private:
  int64_t every_;
  Connection connection_;
  runtime::ProgramCache programs_{Gpu::kMostProgramBytes, Gpu::kLeastProgramBytes};
  // Two, since a call's message lives while the questions about it are answered.
  TensorReader calls_reader_;
  TensorReader answers_reader_;
  std::mutex mutex_;
  std::unordered_map<int64_t, int64_t> calls_;  // by subject
  int64_t total_calls_ = 0;
};

}  // namespace

std::shared_ptr<Observer> make_checker(int64_t every, const std::string& address) {
  return std::make_shared<Checker>(every, address);
}

}  // namespace sterling::plugin
