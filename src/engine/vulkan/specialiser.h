// Keeps a program whose shapes change from stalling on the driver's compiler. A new shape starts on
// general kernels, whose pipelines the earlier shapes have built. A thread builds its specialised
// pipelines meanwhile, and the executable changes to those if it runs again. The bits are the same.
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "engine/vulkan/executable.h"

namespace sterling::vulkan {

class Specialiser {
 public:
  explicit Specialiser(std::shared_ptr<EngineState> state) : state_(std::move(state)) {}
  Specialiser(const Specialiser&) = delete;
  Specialiser& operator=(const Specialiser&) = delete;
  ~Specialiser() { stop(); }

  // `program` has been through the passes.
  std::unique_ptr<Executable> compile(ir::Program program, const compiler::Capabilities& device);
  // Waits for the pipelines that are being built, and starts no more.
  void stop();

 private:
  struct Job;
  class Provisional;

  // Whether specialised pipelines are so likely to exist that a plan with them is worth trying.
  bool has_caught_up();
  void add(const std::shared_ptr<Job>& job);
  void work();
  // Returns whether any pipeline was missing.
  bool build_pipelines(const Job& job);

  std::shared_ptr<EngineState> state_;
  std::atomic<bool> is_stopping_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::weak_ptr<Job>> jobs_;
  int jobs_without_builds_ = 0;  // in a row
  std::thread thread_;
};

}  // namespace sterling::vulkan
