#include "engine/mlx/backend.h"

#include <mlx/config.h>
#include <mlx/memory.h>
#include <mlx/ops.h>
#include <mlx/transforms.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <numeric>

#include "engine/mlx/module/cpu_math.h"
#include "engine/mlx/module/owner_thread.h"
#include "engine/mlx/module/pending_rows.h"
#include "engine/mlx/module/procedure.h"
#include "engine/mlx/module/stages.h"

namespace sterling::mlx {
namespace {

// What buffers and executables share with their backend, which they may outlive.
struct Session : Context {
  OwnerThread thread{[this] {
    if (queue) queue->flush();
  }};
};

// Holds an object that only the owner thread may touch, and has that thread destroy it.
template <typename T>
class Owned {
 public:
  Owned(std::shared_ptr<Session> session, std::shared_ptr<T> object)
      : session_(std::move(session)), object_(std::move(object)) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    session_->thread.post([object = std::move(object_)] {});
  }

  const std::shared_ptr<Session>& session() const { return session_; }
  const std::shared_ptr<T>& object() const { return object_; }

 private:
  std::shared_ptr<Session> session_;
  std::shared_ptr<T> object_;
};

class MlxStorage : public Storage, public Owned<Slot> {
 public:
  MlxStorage(size_t size, std::shared_ptr<Session> session, std::shared_ptr<Slot> slot)
      : Storage(size), Owned(std::move(session), std::move(slot)) {}
  MlxStorage(size_t size, const std::shared_ptr<Session>& session,
             const std::shared_ptr<PendingRows>& update)
      : Storage(size), Owned(session, update->result), update_(std::in_place, session, update) {}

  PendingRows* pending_rows() const {
    return update_ && !update_->object()->are_written ? update_->object().get() : nullptr;
  }

 private:
  std::optional<Owned<PendingRows>> update_;
};

std::shared_ptr<Slot> slot_of(const Buffer& buffer) {
  return buffer ? static_cast<const MlxStorage&>(*buffer).object() : nullptr;
}

struct Callable {
  std::vector<Type> input_types;
  std::vector<Type> output_types;
  Routine routine;
};

class MlxExecutable : public Executable, public Owned<Callable> {
 public:
  using Owned::Owned;

  std::vector<Buffer> run(std::span<const Buffer> inputs) const override {
    Slots sources;
    std::vector<size_t> donated;
    for (const Buffer& input : inputs) {
      if (input && input->is_donated()) donated.push_back(sources.size());
      sources.push_back(slot_of(input));
    }
    Slots results;
    std::vector<Buffer> outputs;
    for (const Type& type : object()->output_types) {
      const size_t size = type.bytes();
      results.push_back(std::make_shared<Slot>());
      outputs.push_back(size == 0 ? nullptr
                                  : std::make_shared<MlxStorage>(size, session(), results.back()));
    }
    session()->thread.post([&session = *session(), callable = object(),
                            sources = std::move(sources), donated = std::move(donated),
                            results = std::move(results)] {
      EvalQueue& queue = *session.queue;
      ++session.launches;
      queue.launch(results, [&] {
        Arrays arrays;
        for (const Type& type : callable->input_types) {
          const auto& source = sources.at(arrays.size());
          arrays.push_back(source ? retyped(source->value(), type, queue.stream())
                                  : array_of({}, type));
        }
        // Once only the graph holds an array, MLX reuses or frees its memory after its last reader.
        // A slot with a third holder, besides its buffer and `sources`, awaits a sparse update.
        for (size_t input : donated) {
          if (sources[input].use_count() > 2) continue;
          *sources[input] = Slot::lost(std::make_exception_ptr(
              std::logic_error("a value was read after it had been donated")));
        }
        return callable->routine(std::move(arrays), session);
      });
    });
    return outputs;
  }
};

class MlxBackend : public Backend {
 public:
  MlxBackend() {
    session_->thread.call([this] {
      describe(kDevice);
      session_->device_bytes = info_.memory_bytes;
      bound_cache();
      session_->queue = std::make_unique<EvalQueue>(mx::new_stream(kDevice));
      if (info_.is_software) flush_denormals_on(session_->queue->stream());
      // TF32 and Winograd convolution are on by default, and cost float32 three to four of its
      // seven digits. The settings apply to this thread alone, so a program that uses MLX itself is
      // not affected. They are made last, when nothing else can throw, since only this thread may
      // undo them.
      settings_.emplace(mx::config::ConfigDict{{"MLX_ENABLE_TF32", 0}, {"MLX_CONV_WINOGRAD", 0}});
    });
  }

  MlxBackend(const MlxBackend&) = delete;
  MlxBackend& operator=(const MlxBackend&) = delete;

  ~MlxBackend() override {
    session_->thread.post([this] {
      session_->queue->finish();
      settings_.reset();
      mx::clear_streams();
    });
    session_->thread.stop();
  }

  const DeviceInfo& info() const override { return info_; }
  uint64_t max_buffer_bytes() const override { return max_buffer_bytes_; }
  void set_fusion(bool enabled) override { fusion_ = enabled; }

  EngineCounters counters() const override {
    return {session_->dispatches,    compiles_,
            mx::get_active_memory(), mx::get_peak_memory(),
            mx::get_cache_memory(),  session_->generated_dispatches};
  }

  void limit_memory(uint64_t bytes) override {
    session_->memory_limit = bytes;
    session_->thread.call([this] { bound_cache(); });
  }
  void reset_peak_bytes() override { mx::reset_peak_memory(); }

  Buffer upload(std::span<const std::byte> data) override {
    if (data.empty()) return nullptr;
    auto slot = std::make_shared<Slot>();
    try {
      slot->array = array_of(data, words(data.size(), std::gcd(data.size(), kWord)));
    } catch (...) {
      std::rethrow_exception(current_failure());
    }
    return std::make_shared<MlxStorage>(data.size(), session_, std::move(slot));
  }

  void download(std::span<const Download> downloads) override {
    std::vector<Buffer> buffers;
    for (const Download& each : downloads) buffers.push_back(each.source.buffer);
    write_pending_rows(buffers);
    session_->thread.call([&] {
      Slots slots;
      for (const Download& each : downloads) {
        if (each.source.size > 0) slots.push_back(slot_of(each.source.buffer));
      }
      session_->queue->finish(slots);
      bound_cache();
      for (const auto& [source, destination] : downloads) {
        if (source.size == 0) continue;
        const mx::array& value = slot_of(source.buffer)->value();
        std::memcpy(destination, value.data<std::byte>() + source.offset, source.size);
      }
    });
  }

  Buffer join(std::span<const BufferRange> ranges) override {
    struct Part {
      std::shared_ptr<Slot> slot;
      size_t whole, start, stop;
    };
    std::vector<Part> parts;
    size_t total = 0;
    size_t word = kWord;
    for (const auto& [buffer, offset, size] : ranges) {
      if (size == 0) continue;
      write_pending_rows({&buffer, 1});
      parts.push_back({slot_of(buffer), buffer->size(), offset, offset + size});
      word = std::gcd(std::gcd(word, buffer->size()), std::gcd(offset, size));
      total += size;
    }
    if (total == 0) return nullptr;
    if (total / word > INT32_MAX) throw std::bad_alloc();
    auto result = std::make_shared<Slot>();
    session_->thread.post([&queue = *session_->queue, parts = std::move(parts), word, result] {
      queue.launch({result}, [&]() -> Arrays {
        const mx::Stream stream = queue.stream();
        const auto index = [&](size_t offset) { return shape_of(words(offset, word).shape); };
        Arrays pieces;
        for (const Part& part : parts) {
          const mx::array whole = retyped(part.slot->value(), words(part.whole, word), stream);
          pieces.push_back(mx::slice(whole, index(part.start), index(part.stop), stream));
        }
        return {mx::contiguous(mx::concatenate(pieces, stream), false, stream)};
      });
    });
    return std::make_shared<MlxStorage>(total, session_, std::move(result));
  }

  std::unique_ptr<Executable> compile(const ir::Program& program) override {
    ++compiles_;
    Callable callable{program.inputs, {}, routine_of(program, fusion_)};
    for (ir::NodeId id : program.outputs) callable.output_types.push_back(program[id].type);
    return std::make_unique<MlxExecutable>(session_,
                                           std::make_shared<Callable>(std::move(callable)));
  }

  std::unique_ptr<Executable> load(StagedProgram program,
                                   std::shared_ptr<KernelLedger> ledger) override {
    ++compiles_;
    Callable callable{program.input_types, program.output_types};
    callable.routine = routine_of(std::move(program), fusion_, ledger);
    return std::make_unique<MlxExecutable>(session_,
                                           std::make_shared<Callable>(std::move(callable)));
  }

  Buffer with_pending_rows(const Buffer& table, int64_t row_count, const Buffer& rows,
                           const Buffer& contents) override {
    auto update = std::make_shared<PendingRows>();
    update->table = slot_of(table);
    update->row_count = row_count;
    update->rows = slot_of(rows);
    update->contents = slot_of(contents);
    update->result = std::make_shared<Slot>();
    return std::make_shared<MlxStorage>(table->size(), session_, update);
  }

  void write_pending_rows(std::span<const Buffer> buffers) override {
    std::set<PendingRows*> updates;
    for (const Buffer& buffer : buffers) {
      if (!buffer) continue;
      if (PendingRows* update = static_cast<const MlxStorage&>(*buffer).pending_rows())
        updates.insert(update);
    }
    if (!updates.empty()) session_->thread.call([&] { write_rows(updates, *session_); });
  }

  void synchronize() override {
    session_->thread.call([this] {
      if (const auto failure = session_->queue->finish({})) std::rethrow_exception(failure);
    });
  }

 private:
  static constexpr size_t kWord = 4;
  // On other systems MLX's GPU is CUDA, whose faults legalization does not work around.
#ifdef __APPLE__
  static constexpr auto kDevice = mx::Device::gpu;
#else
  static constexpr auto kDevice = mx::Device::cpu;
#endif

  // MLX keeps freed buffers for reuse, by default until they fill the Mac's memory. A steady step
  // needs no more of them than its own peak, and what is in use comes first under a limit.
  void bound_cache() const {
    constexpr uint64_t kLeastCacheBytes = 256 << 20;
    const uint64_t peak = mx::get_peak_memory();
    const uint64_t bytes = std::min(std::max(peak, kLeastCacheBytes), session_->room());
    mx::set_cache_limit(bytes);
    if (mx::get_cache_memory() > bytes + bytes / 8) mx::clear_cache();
  }

  void describe(mx::Device device) {
    const auto& facts = mx::device_info(device);
    const auto fact = [&]<typename T>(const char* name, const T& otherwise) {
      const auto found = facts.find(name);
      const T* value = found == facts.end() ? nullptr : std::get_if<T>(&found->second);
      return value != nullptr ? *value : otherwise;
    };
    const bool is_software = device != mx::Device::gpu;
    const auto memory = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    const std::string name = fact("device_name", std::string("unknown"));
    info_ = {.engine = "mlx",
             .name = is_software ? "MLX on the CPU (" + name + ")" : name,
             .vendor = is_software ? "" : "Apple",
             .is_software = is_software,
             .memory_bytes = fact("max_recommended_working_set_size", memory)};
    max_buffer_bytes_ = fact("max_buffer_length", memory / 2);
  }

  std::shared_ptr<Session> session_ = std::make_shared<Session>();
  std::optional<mx::config::ScopedUpdate> settings_;
  DeviceInfo info_;
  uint64_t max_buffer_bytes_ = 0;
  std::atomic<bool> fusion_ = false;
  std::atomic<uint64_t> compiles_ = 0;
};

}  // namespace
}  // namespace sterling::mlx

sterling::mlx::Backend* sterling_open_mlx() { return new sterling::mlx::MlxBackend; }
