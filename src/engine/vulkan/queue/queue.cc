#include "engine/vulkan/queue/queue.h"

#include <algorithm>

#include "engine/out_of_memory.h"

namespace sterling::vulkan {
namespace {

constexpr size_t kCommandsPerBatch = 48;
constexpr double kSecondsWorthSubmitting = 200e-6;

}  // namespace

Queue::Queue(const std::shared_ptr<const LogicalDevice>& device)
    : device_(device), pool_(std::make_shared<MemoryPool>(device)), budget_(device->adapter()) {
  for (size_t i = 0; i < kBatches; ++i) batches_.emplace_back(*device, budget_);
  batch().begin();
}

Queue::~Queue() { vkDeviceWaitIdle(device_->handle()); }

std::unique_lock<std::recursive_mutex> Queue::lock() {
  std::unique_lock held(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  return held;
}

Buffer Queue::allocate(size_t size) {
  std::optional<Block> block = pool_->take(size);
  if (!block && pool_->resting_bytes() > 0) {
    barrier();
    block = pool_->take(size);
  }
  if (!block && pool_->grow(size)) block = pool_->take(size);
  if (!block) {
    synchronize();
    pool_->shrink();
    if (pool_->grow(size)) block = pool_->take(size);
  }
  if (!block) {
    throw out_of_memory(device_->adapter().info, size, pool_->bytes_in_use(), pool_->limit());
  }
  return std::make_shared<DeviceStorage>(pool_, *block, size);
}

void Queue::before_reading(const Buffer& buffer) {
  if (!buffer) return;
  const DeviceStorage& storage = DeviceStorage::of(buffer);
  storage.restore_if_overwritten();
  if (storage.written_in_epoch() == epoch_) barrier();
}

void Queue::after_writing(const Buffer& buffer) {
  const uint64_t number = submitted_ + (has_unsubmitted_work() ? 1 : 0);
  DeviceStorage::of(buffer).set_written_in(epoch_, number);
  last_writer_.store(number, std::memory_order_relaxed);
}

void Queue::barrier() {
  if (batch().commands() > commands_before_epoch_) batch().barrier();
  end_epoch();
}

void Queue::end_epoch() {
  ++epoch_;
  commands_before_epoch_ = batch().commands();
  pool_->recycle();
}

void Queue::submit() {
  if (!has_unsubmitted_work()) return;
  unsubmitted_seconds_ = 0;
  longest_submission_seconds_ = std::max(longest_submission_seconds(), batch().work().seconds);
  keeping_failure([&] {
    batch().submit(submitted_ + 1);
    ++submitted_;
    wait_for_room(1);
    batch().begin();
  });
  end_epoch();
}

void Queue::keep_busy(double seconds) {
  if (!has_unsubmitted_work()) return;
  unsubmitted_seconds_ += seconds;
  if (batch().commands() >= kCommandsPerBatch || unsubmitted_seconds_ >= kSecondsWorthSubmitting) {
    submit();
  }
}

void Queue::before_work(double seconds) {
  if (seconds >= kSecondsWorthSubmitting && unsubmitted_seconds_ > 0) submit();
}

void Queue::wait_for(uint64_t number) {
  uint64_t known = finished_;
  keeping_failure([&] {
    for (uint64_t next = known + 1; next <= number; ++next)
      batches_[(next - 1) % kBatches].wait_for(next);
  });
  // Another thread may have waited for a later batch meanwhile.
  while (known < number && !finished_.compare_exchange_weak(known, number)) {
  }
}

void Queue::wait_for_room(size_t count) {
  if (submitted_ + count > kBatches) wait_for(submitted_ + count - kBatches);
}

void Queue::synchronize() {
  submit();
  wait_for(submitted_);
  end_epoch();
}

std::vector<Batch*> Queue::upcoming_batches(size_t most) {
  submit();
  // The device works through one half of the batches while the host fills the other.
  std::vector<Batch*> upcoming;
  for (size_t i = 0; i < std::min(most, kBatches / 2); ++i)
    upcoming.push_back(&batches_[(submitted_ + i) % kBatches]);
  wait_for_room(upcoming.size());
  return upcoming;
}

void Queue::make_room_for(const Work& work) {
  if (batch().commands() >= kCommandsPerBatch || !batch().has_argument_room() ||
      !budget_.has_room(batch().work(), work)) {
    submit();
  }
}

void Queue::dispatch(std::span<const DispatchCommand> dispatches,
                     std::span<const std::byte> table) {
  const auto add = [&](const DispatchCommand& piece) {
    make_room_for(piece.work);
    if (piece.follows_barrier) barrier();
    batch().dispatch(piece, table);
  };
  for (const DispatchCommand& next : dispatches) budget_.cut(next, std::cref(add));
  dispatches_ += dispatches.size();
}

}  // namespace sterling::vulkan
