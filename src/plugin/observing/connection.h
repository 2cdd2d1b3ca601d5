// This process's side of the talk with the process that checks or explains it.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "os/process.h"
#include "plugin/observing/sample.h"
#include "runtime/program_cache.h"

namespace sterling::plugin {

// Any thread may call any method. If the other end goes away, one warning says so.
class Connection {
 public:
  using Answer = std::function<Message(const Message& question)>;

  // Tells the other end of the device. Throws if it cannot be reached.
  explicit Connection(const std::string& address);

  // False once the other end has gone, and in a forked child, which must not speak for its parent.
  bool is_open() const { return !is_broken_ && os::process_id() == owner_; }
  // Sends the message. Given `answer`, it then answers questions until the other end is done.
  void send(const Message& message, const Answer& answer = nullptr);
  // Throws, once, if the judge has asked for the program to be stopped.
  void raise_any_fault();

 private:
  int64_t owner_ = os::process_id();
  std::mutex mutex_;
  Channel channel_;
  std::atomic<bool> is_broken_ = false;
  std::atomic<bool> must_stop_ = false;
  std::string fault_;  // written once, before `must_stop_` is set
};

// Answers one of the judge's questions about the sample. _checking/judging/program_under_test.py
// asks them.
Message answer_about(const Sample& sample, const Message& question, runtime::ProgramCache& programs,
                     TensorReader& reader);

// Shows the sample as a message of this `kind`. `step` counts its kernel's calls, from 1. Only a
// "call" brings the tensors along.
Message announcement(const std::string& kind, const Sample& sample, int64_t step,
                     TensorReader& reader);

}  // namespace sterling::plugin
