#pragma once

#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

namespace sterling::mlx {

// Runs tasks in order on one thread. MLX's streams and compile cache belong to the thread that made
// them, its arrays are not thread-safe, and its compiler recurses too deeply for a default stack.
class OwnerThread {
 public:
  using Task = std::function<void()>;

  // `when_idle` runs whenever the tasks run out. It must not throw.
  explicit OwnerThread(Task when_idle);
  OwnerThread(const OwnerThread&) = delete;
  OwnerThread& operator=(const OwnerThread&) = delete;
  ~OwnerThread() { stop(); }

  // Waits only while the thread is far behind. `task` must not throw, and is destroyed on the
  // thread.
  void post(Task task);
  // Waits for `task`, and throws what it throws.
  void call(const Task& task);
  // Finishes the tasks posted so far. Later ones run at once, on the thread that posts them.
  void stop();

 private:
  void serve();

  Task when_idle_;
  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_room_;
  std::deque<Task> tasks_;
  bool stopping_ = false;
  pthread_t thread_{};
};

}  // namespace sterling::mlx
