#pragma once

#include <mlx/scheduler.h>

namespace sterling::mlx {

// Runs `task` on a CPU stream, after the work that is already there.
//
// MLX's own way, CommandEncoder::dispatch, can hang when it is compiled into another library. It
// wakes MLX through libstdc++'s table of waiting threads, and each library has its own copy of
// that.
inline void enqueue_on_cpu(::mlx::core::Stream stream, std::function<void()> task) {
  ::mlx::core::scheduler::enqueue(stream, std::move(task));
}

}  // namespace sterling::mlx
