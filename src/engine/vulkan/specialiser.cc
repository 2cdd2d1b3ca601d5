#include "engine/vulkan/specialiser.h"

#include <algorithm>
#include <utility>

#include "compiler/compiler.h"
#include "ir/error.h"

namespace sterling::vulkan {
namespace {

using compiler::Specialisation;

constexpr int kQuietJobsToCatchUp = 8;

}  // namespace

struct Specialiser::Job {
  ir::Program program;
  compiler::Capabilities device;
  std::atomic<bool> is_done = false;

  compiler::Plan general_plan() const {
    return plan_program(program, device, Specialisation::only_if_huge);
  }
  compiler::Plan specialised_plan() const {
    return plan_program(program, device, Specialisation::only_if_large);
  }
};

class Specialiser::Provisional : public Executable {
 public:
  Provisional(std::shared_ptr<EngineState> state, std::shared_ptr<Job> job,
              const compiler::Plan& general)
      : state_(std::move(state)), job_(std::move(job)), current_(load(state_, general)) {}

  std::vector<Buffer> run(std::span<const Buffer> inputs) const override {
    return best()->run(inputs);
  }
  std::string describe() const override {
    const std::lock_guard lock(mutex_);
    return current_->describe();
  }

 private:
  std::shared_ptr<const Executable> best() const {
    const std::lock_guard lock(mutex_);
    if (job_ && job_->is_done) {
      try {
        current_ = load(state_, std::exchange(job_, nullptr)->specialised_plan());
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the general kernels still serve
      }
    }
    return current_;
  }

  std::shared_ptr<EngineState> state_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Job> job_;
  mutable std::shared_ptr<const Executable> current_;
};

std::unique_ptr<Executable> Specialiser::compile(ir::Program program,
                                                 const compiler::Capabilities& device) {
  const auto job = std::make_shared<Job>();
  job->program = std::move(program);
  job->device = device;
  if (has_caught_up()) {
    const compiler::Plan plan = job->specialised_plan();
    if (state_->pipelines.has_all(plan.kernels)) return load(state_, plan);
  }
  auto executable = std::make_unique<Provisional>(state_, job, job->general_plan());
  add(job);
  return executable;
}

void Specialiser::stop() {
  std::unique_lock lock(mutex_);
  is_stopping_ = true;
  changed_.notify_all();
  std::thread thread = std::move(thread_);
  lock.unlock();
  if (thread.joinable()) thread.join();
}

bool Specialiser::has_caught_up() {
  const std::lock_guard lock(mutex_);
  return jobs_without_builds_ >= kQuietJobsToCatchUp;
}

void Specialiser::add(const std::shared_ptr<Job>& job) {
  const std::lock_guard lock(mutex_);
  if (is_stopping_) return;
  if (!thread_.joinable()) thread_ = std::thread([this] { work(); });
  jobs_.push_back(job);
  changed_.notify_all();
}

void Specialiser::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return is_stopping_ || !jobs_.empty(); });
    if (is_stopping_) return;
    const std::shared_ptr<Job> job = jobs_.front().lock();
    jobs_.pop_front();
    if (!job) continue;
    lock.unlock();
    bool has_built = true;
    try {
      has_built = build_pipelines(*job);
      job->is_done = !is_stopping_;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it stays on general kernels
    }
    lock.lock();
    jobs_without_builds_ = has_built ? 0 : jobs_without_builds_ + 1;
  }
}

// A few at a time, which leaves cores to the program and lets the process end soon.
bool Specialiser::build_pipelines(const Job& job) {
  std::vector<compiler::HashedKernel> missing = job.specialised_plan().kernels;
  std::erase_if(missing, [&](const auto& kernel) {
    return state_->pipelines.has_all({&kernel, 1});
  });
  const size_t at_once = std::max(std::thread::hardware_concurrency() / 4, 1U);
  for (size_t first = 0; first < missing.size() && !is_stopping_; first += at_once)
    state_->pipelines.get(
        std::span(missing).subspan(first, std::min(at_once, missing.size() - first)));
  return !missing.empty();
}

}  // namespace sterling::vulkan
