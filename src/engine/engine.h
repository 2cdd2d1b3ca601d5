// What the plug-in asks of a device. An engine owns memory and runs programs asynchronously, in the
// order in which they are given. `download` and `synchronize` wait for the device. Other calls wait
// only when the engine must catch up, as when its queue is full or memory is tight. Any thread may
// call any method.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/program.h"

namespace sterling {

// Bytes on the device. No reader ever sees them change, though an update may reuse their memory
// (see "vulkan/queue/storage.h"). They may be dropped while queued work still reads them.
class Storage {
 public:
  explicit Storage(size_t size) : size_(size) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  size_t size() const { return size_; }

  // The only holder may donate the bytes to one run. If the run returns, the holder must never read
  // them again, as an output may have their memory. If it throws, they are unchanged.
  void set_donated(bool is_donated) const { is_donated_ = is_donated; }
  bool is_donated() const { return is_donated_; }

 private:
  size_t size_;
  mutable bool is_donated_ = false;
};

// An empty tensor has a null buffer.
using Buffer = std::shared_ptr<const Storage>;

struct BufferRange {
  Buffer buffer;
  size_t offset = 0;
  size_t size = 0;
};

struct Download {
  BufferRange source;
  std::byte* destination = nullptr;
};

class Executable {
 public:
  virtual ~Executable() = default;
  // Takes one buffer for each input of the program, and returns one for each output.
  virtual std::vector<Buffer> run(std::span<const Buffer> inputs) const = 0;
  // How the engine runs the program, as text for people. Empty if there is nothing to add to the
  // IR.
  virtual std::string describe() const { return {}; }
};

struct DeviceInfo {
  std::string engine;
  std::string name;
  std::string vendor;
  bool is_software = false;
  uint64_t memory_bytes = 0;
  // Whether the side of a conditional that is not taken costs next to nothing. See
  // "passes/guards.h".
  bool skips_guarded_work = false;
  bool is_integrated = false;
  uint64_t max_buffer_bytes = UINT64_MAX;
};

struct EngineCounters {
  uint64_t dispatches = 0;
  uint64_t compiles = 0;
  uint64_t bytes_in_use = 0;
  uint64_t peak_bytes = 0;
  // On MLX only.
  uint64_t cached_bytes = 0;          // freed, but kept for reuse
  uint64_t generated_dispatches = 0;  // those of `dispatches` that ran Sterling's own kernels
  uint64_t retired_kernels = 0;
  // On Vulkan only: what the longest submission would take on "compiler/plan/plan.h"'s reference.
  double longest_submission_seconds = 0;
};

// Totals over the calls of all kernels with one description.
struct KernelTime {
  std::string description;
  uint64_t calls = 0;
  double seconds = 0;
  double bytes = 0;  // of the buffers that they read and write
  double flops = 0;  // in matrix products
};

class Engine {
 public:
  virtual ~Engine() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual EngineCounters counters() const = 0;

  // `data` may be reused as soon as the call returns.
  virtual Buffer upload(std::span<const std::byte> data) = 0;
  // Waits once for all of the downloads. Work that was queued after their values may still be
  // running when it returns.
  virtual void download(std::span<const Download> downloads) = 0;
  // How far along the queue a download of the buffer must wait. Adding a buffer to a download makes
  // the wait no longer unless its position is greater than all the others'. This default and the
  // next suit an engine whose downloads wait for all queued work. Neither call waits.
  virtual uint64_t position_in_queue(const Buffer& /*buffer*/) const { return 0; }
  // Asked after a download: whether all queued work is known to have finished.
  virtual bool is_drained() const { return true; }
  // Concatenates the ranges' bytes into one buffer.
  virtual Buffer join(std::span<const BufferRange> ranges) = 0;
  // Throws Unsupported for a program that this device cannot run.
  virtual std::unique_ptr<Executable> compile(const ir::Program& program) = 0;
  // A quick test that throws Unsupported for most of the programs that `compile` would refuse.
  virtual void require_support(const ir::Program& /*program*/) {}
  virtual void synchronize() = 0;
  // Also ends whatever the engine does in the background. Other calls still work afterwards.
  virtual void before_exit() { synchronize(); }
  // The code that `compile` generates for the program, as text for people. Empty if there is none.
  virtual std::string describe_kernels(const ir::Program& /*program*/) { return {}; }

  // From now on, work that would take memory use past `bytes` fails as out of memory.
  virtual void limit_memory(uint64_t /*bytes*/) {}
  virtual void reset_peak_bytes() {}
  // Whether programs compiled from now on must give the same bits in every run.
  virtual void set_deterministic(bool /*is_on*/) {}

  // While profiling is on, kernels run one at a time and are timed, if the engine can do that.
  virtual void set_profiling(bool /*is_on*/) {}
  // Returns the times that were gathered since the last call, the longest first.
  virtual std::vector<KernelTime> take_kernel_times() { return {}; }
};

using Engines = std::vector<std::unique_ptr<Engine>>;

}  // namespace sterling
