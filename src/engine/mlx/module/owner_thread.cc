#include "engine/mlx/module/owner_thread.h"

#include <future>
#include <system_error>
#include <utility>

namespace sterling::mlx {
namespace {

constexpr size_t kStackBytes = size_t{512} << 20;  // address space; pages are touched as needed
constexpr size_t kMostTasks = 4096;

}  // namespace

OwnerThread::OwnerThread(Task when_idle) : when_idle_(std::move(when_idle)) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  const auto start = [](void* self) -> void* {
    static_cast<OwnerThread*>(self)->serve();
    return nullptr;
  };
  const int status = pthread_create(&thread_, &attributes, start, this);
  pthread_attr_destroy(&attributes);
  if (status != 0)
    throw std::system_error(status, std::generic_category(), "cannot start a thread");
}

void OwnerThread::post(Task task) {
  std::unique_lock lock(mutex_);
  if (stopping_) {
    lock.unlock();
    return task();
  }
  has_room_.wait(lock, [&] { return tasks_.size() < kMostTasks; });
  tasks_.push_back(std::move(task));
  has_work_.notify_one();
}

void OwnerThread::call(const Task& task) {
  const auto packaged = std::make_shared<std::packaged_task<void()>>(task);
  std::future<void> done = packaged->get_future();
  post([packaged] { (*packaged)(); });
  done.get();
}

void OwnerThread::stop() {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(stopping_, true)) return;
  }
  has_work_.notify_one();
  pthread_join(thread_, nullptr);
}

void OwnerThread::serve() {
  for (;;) {
    std::deque<Task> batch;
    {
      std::unique_lock lock(mutex_);
      has_work_.wait(lock, [&] { return stopping_ || !tasks_.empty(); });
      if (tasks_.empty()) return;
      batch.swap(tasks_);
    }
    has_room_.notify_all();
    for (; !batch.empty(); batch.pop_front()) batch.front()();
    when_idle_();
  }
}

}  // namespace sterling::mlx
