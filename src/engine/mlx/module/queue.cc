#include "engine/mlx/module/queue.h"

#include <mlx/transforms.h>

namespace sterling::mlx {
namespace {

// Bounds the depth of the lazy graph, and how long the device waits for work.
constexpr int kLaunchesPerBatch = 32;

}  // namespace

// Metal's allocator throws "[metal::malloc] ..." or "[malloc] ...".
bool is_out_of_memory() {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return true;
  } catch (const std::exception& error) {
    return std::string_view(error.what()).find("malloc]") != std::string_view::npos;
  } catch (...) {
    return false;
  }
}

std::exception_ptr current_failure() {
  return is_out_of_memory() ? std::make_exception_ptr(std::bad_alloc()) : std::current_exception();
}

Slot Slot::lost(const std::exception_ptr& failure) {
  return {std::nullopt, std::make_shared<Outcome>(Outcome{failure})};
}

const mx::array& Slot::value() const {
  if (is_lost()) std::rethrow_exception(outcome->failure);
  return array.value();
}

void EvalQueue::launch(const Slots& outputs, const std::function<Arrays()>& build) {
  try {
    const Arrays arrays = build();
    for (size_t i = 0; i < outputs.size(); ++i) {
      *outputs[i] = {arrays[i], unconfirmed_};
      unscheduled_.push_back(outputs[i]);
    }
  } catch (...) {
    for (const auto& output : outputs) *output = Slot::lost(current_failure());
  }
  if (++unscheduled_launches_ >= kLaunchesPerBatch) flush();
}

void EvalQueue::flush() {
  Slots slots;
  for (const auto& weak : unscheduled_) {
    if (auto slot = weak.lock()) slots.push_back(std::move(slot));
  }
  unscheduled_.clear();
  unscheduled_launches_ = 0;
  if (slots.empty() || schedule(slots)) return;
  // Only the results that do not fit are lost, so that the user can go on with a smaller batch.
  for (const auto& slot : slots) {
    if (!schedule({slot})) *slot = Slot::lost(std::make_exception_ptr(std::bad_alloc()));
  }
}

bool EvalQueue::schedule(const Slots& slots) {
  try {
    Arrays arrays;
    for (const auto& slot : slots) {
      if (!slot->is_lost()) arrays.push_back(*slot->array);
    }
    start(std::move(arrays));
    return true;
  } catch (...) {
    return !is_out_of_memory();  // any other failure is in the slots already
  }
}

void EvalQueue::start(Arrays arrays) {
  try {
    mx::async_eval(std::move(arrays));
  } catch (...) {
    if (!is_out_of_memory()) fail_unconfirmed_work();
    throw;
  }
}

void EvalQueue::wait_for(mx::array& started) {
  try {
    started.wait();
  } catch (...) {
    fail_unconfirmed_work();
    throw;
  }
}

std::optional<std::string> EvalQueue::attempt(const Arrays& inputs, const Arrays& outputs) {
  start(inputs);
  try {
    mx::synchronize(stream_);
  } catch (...) {
    fail_unconfirmed_work();
    throw;
  }
  return run_alone(outputs);
}

std::optional<std::string> EvalQueue::run_alone(const Arrays& outputs) {
  try {
    mx::eval(outputs);
    mx::synchronize(stream_);
    return std::nullopt;
  } catch (const std::exception& error) {
    if (is_out_of_memory()) throw;
    // This is how a command buffer says it.
    if (std::string_view(error.what()).find("Insufficient Memory") != std::string_view::npos)
      throw std::bad_alloc();
    return error.what();
  }
}

std::exception_ptr EvalQueue::finish(const Slots& to_read) {
  const std::shared_ptr<Outcome> outcome = unconfirmed_;
  flush();
  try {
    mx::synchronize(stream_);
    for (const auto& slot : to_read) {
      if (slot->array && !slot->is_lost()) slot->array->wait();
    }
    unconfirmed_ = std::make_shared<Outcome>();
  } catch (...) {
    fail_unconfirmed_work();
  }
  return outcome->failure;
}

void EvalQueue::fail_unconfirmed_work() {
  unconfirmed_->failure = current_failure();
  unconfirmed_ = std::make_shared<Outcome>();
}

}  // namespace sterling::mlx
