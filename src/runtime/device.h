// An engine as the plug-in uses it: values move between it and the host only when they must.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "runtime/engine_set.h"
#include "runtime/pacer.h"
#include "runtime/value.h"

namespace sterling::runtime {

struct Stats {
  EngineCounters engine;
  uint64_t launches = 0;
  uint64_t declined_clusters = 0;
  uint64_t host_syncs = 0;
  uint64_t uploaded_bytes = 0;
  uint64_t downloaded_bytes = 0;
  std::map<std::string, uint64_t> fallbacks;
};

// What one thread has asked of all devices so far.
struct Demand {
  double work = 0;  // as ir::work_of counts it
  uint64_t launches = 0;
  uint64_t uploaded_bytes = 0;
  uint64_t downloaded_bytes = 0;
};
Demand demand_of_this_thread();

// Any thread may call any method.
class Device {
 public:
  // Work that runs out of memory is tried once more, after a call of `free_caches`.
  Device(EngineSet& engines, int ordinal, bool defers_checks, void (*free_caches)())
      : engines_(engines),
        ordinal_(ordinal),
        defers_checks_(defers_checks),
        free_caches_(free_caches) {}

  Engine& engine() const { return engines_.at(ordinal_); }
  // Whether raising a failed check may be put off until a download.
  bool defers_checks() const { return defers_checks_; }
  Stats stats() const;
  double launched_work() const { return static_cast<double>(launched_work_); }
  void count_fallback(const std::string& op);
  void count_declined_cluster() { ++declined_clusters_; }

  // When a cluster's check fails, the original nodes run instead. For the rest of that TensorFlow
  // step they wait for their checks, so that the faulty node raises its own error.
  void note_failed_step(int64_t step) { failed_step_ = step; }
  bool has_failed(int64_t step) const { return failed_step_ == step; }

  // Small values stay on the host until a program reads them.
  DataPtr store(std::span<const std::byte> bytes);
  // Concatenates the pieces, without downloading any.
  Value join(std::span<const Piece> pieces);
  std::unique_ptr<Executable> compile(const ir::Program& program) const;
  // `work` is the program's ir::work_of. If it returns, nothing may read the `donated` inputs
  // again.
  std::vector<DataPtr> launch(const Executable& executable, std::span<const DataPtr> inputs,
                              double work, std::span<const size_t> donated = {});

  // Copies the pieces end to end, and throws if a check that they depend on has failed.
  void read(std::span<const Piece> pieces, std::byte* destination);
  // Waits for the outcome of the checks, and throws the first failure.
  void settle(const PendingChecks& pending);
  // Learns the outcome of the checks without raising it.
  void resolve(const PendingChecks& pending);
  void synchronize();

 private:
  template <typename Work>
  auto with_room(Work work) const;
  Buffer upload(std::span<const std::byte> bytes);
  Buffer buffer_of(Data& data);
  void note_if_tiny(const DataPtr& data);
  // Waits once, to do the `downloads` and bring `wanted` to the host. The latest tiny results come
  // along, except those that would make the wait longer.
  void fetch(std::vector<DataPtr> wanted, std::vector<Download> downloads);
  void fetch_only(std::vector<DataPtr> wanted, std::vector<Download> downloads);
  std::vector<DataPtr> take_tiny_results(uint64_t last_position);

  EngineSet& engines_;
  int ordinal_;
  bool defers_checks_;
  void (*free_caches_)();
  Pacer pacer_;
  std::atomic<int64_t> failed_step_ = INT64_MIN;
  std::atomic<uint64_t> launches_ = 0;
  std::atomic<uint64_t> launched_work_ = 0;
  std::atomic<uint64_t> declined_clusters_ = 0;
  std::atomic<uint64_t> host_syncs_ = 0;
  std::atomic<uint64_t> uploaded_bytes_ = 0;
  std::atomic<uint64_t> downloaded_bytes_ = 0;

  mutable std::mutex mutex_;
  std::map<std::string, uint64_t> fallbacks_;
  std::vector<std::weak_ptr<Data>> tiny_results_;  // not yet prefetched, oldest first
};

}  // namespace sterling::runtime
