#include "runtime/device.h"

#include <algorithm>

#include "runtime/waits.h"

namespace sterling::runtime {
namespace {

constexpr size_t kSmallBytes = 1024;  // a value up to this size keeps its host copy
constexpr size_t kTinyBytes = 64;     // a result up to this size joins any download
constexpr size_t kMostPrefetched = 64;
constexpr size_t kMostTinyResults = 1024;

thread_local Demand own_demand;

bool needs_download(const Piece& piece) {
  return piece.value.data && !piece.value.data->is_on_host();
}

PendingChecks pending_checks_of(std::span<const Piece> pieces) {
  PendingChecks pending;
  for (const Piece& piece : pieces) pending.merge(piece.value.pending);
  return pending;
}

std::vector<DataPtr> unknown_witnesses(const PendingChecks& pending) {
  std::vector<DataPtr> witnesses;
  for (const auto& check : pending.checks()) {
    if (!check->witness()->is_on_host()) witnesses.push_back(check->witness());
  }
  return witnesses;
}

// Skips the part of `destination` that belongs to a piece which is not on the host.
void copy_from_host(std::span<const Piece> pieces, std::byte* destination) {
  for (const Piece& piece : pieces) {
    if (!piece.value.data) {
      std::fill_n(destination, piece.size, std::byte{0});
    } else if (piece.value.data->is_on_host()) {
      std::copy_n(piece.value.data->host_bytes().data() + piece.offset, piece.size, destination);
    }
    destination += piece.size;
  }
}

// Marks buffers as donated while it lives.
class Donation {
 public:
  Donation(const std::vector<Buffer>& buffers, std::span<const size_t> donated) {
    // One holder is the Data, and the other is `buffers`. An engine's output may be one of its
    // inputs, so a second Data could be a third.
    for (size_t input : donated) {
      if (buffers[input].use_count() == 2) storages_.push_back(buffers[input].get());
    }
    for (const Storage* storage : storages_) storage->set_donated(true);
  }
  Donation(const Donation&) = delete;
  Donation& operator=(const Donation&) = delete;
  ~Donation() {
    for (const Storage* storage : storages_) storage->set_donated(false);
  }

 private:
  std::vector<const Storage*> storages_;
};

}  // namespace

Demand demand_of_this_thread() { return own_demand; }

template <typename Work>
auto Device::with_room(Work work) const {
  try {
    return work();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::resource_exhausted) throw;
  }
  free_caches_();
  return work();
}

Stats Device::stats() const {
  Stats stats{engines_.counters(ordinal_),
              launches_,
              declined_clusters_,
              host_syncs_,
              uploaded_bytes_,
              downloaded_bytes_};
  const std::lock_guard lock(mutex_);
  stats.fallbacks = fallbacks_;
  return stats;
}

void Device::count_fallback(const std::string& op) {
  const std::lock_guard lock(mutex_);
  ++fallbacks_[op];
}

DataPtr Device::store(std::span<const std::byte> bytes) {
  if (bytes.empty()) return nullptr;
  // What the driver cannot allocate at once stays on the host, where the ops that use it run.
  const DeviceInfo& info = engine().info();
  const bool stays = bytes.size() > info.max_buffer_bytes && bytes.size() <= info.memory_bytes;
  if (bytes.size() > kSmallBytes && !stays) return std::make_shared<Data>(upload(bytes));
  return std::make_shared<Data>(Bytes(bytes.begin(), bytes.end()));
}

Value Device::join(std::span<const Piece> pieces) {
  if (pieces.size() == 1 && pieces[0].value.data &&
      pieces[0].value.data->size() == pieces[0].size) {
    return pieces[0].value;
  }
  // Each run of pieces that the host has is one upload.
  std::vector<BufferRange> ranges;
  for (auto first = pieces.begin(); first != pieces.end();) {
    if (needs_download(*first)) {
      ranges.push_back({buffer_of(*first->value.data), first->offset, first->size});
      ++first;
      continue;
    }
    const std::span run(first, std::find_if(first, pieces.end(), needs_download));
    size_t size = 0;
    for (const Piece& piece : run) size += piece.size;
    Bytes bytes(size);
    copy_from_host(run, bytes.data());
    if (run.size() == pieces.size()) return {store(bytes), pending_checks_of(pieces)};
    ranges.push_back({upload(bytes), 0, size});
    first += std::ssize(run);
  }
  const auto joined = std::make_shared<Data>(with_room([&] { return engine().join(ranges); }));
  note_if_tiny(joined);
  return {joined, pending_checks_of(pieces)};
}

std::unique_ptr<Executable> Device::compile(const ir::Program& program) const {
  return with_room([&] { return engine().compile(program); });
}

std::vector<DataPtr> Device::launch(const Executable& executable, std::span<const DataPtr> inputs,
                                    double work, std::span<const size_t> donated) {
  pacer_.admit(work, [this] { engine().synchronize(); });
  std::vector<Buffer> buffers;
  buffers.reserve(inputs.size());
  for (const DataPtr& input : inputs) buffers.push_back(input ? buffer_of(*input) : nullptr);
  const Donation donation(buffers, donated);
  std::vector<DataPtr> outputs;
  for (Buffer& buffer : with_room([&] { return executable.run(buffers); })) {
    outputs.push_back(buffer ? std::make_shared<Data>(std::move(buffer)) : nullptr);
  }
  // The last noted are prefetched first. A program's results precede its variables' new values and
  // are likelier to be read, so they are noted last.
  std::for_each(outputs.rbegin(), outputs.rend(), [&](const auto& each) { note_if_tiny(each); });
  ++launches_;
  launched_work_ += static_cast<uint64_t>(work);
  ++own_demand.launches;
  own_demand.work += work;
  return outputs;
}

void Device::read(std::span<const Piece> pieces, std::byte* destination) {
  const PendingChecks pending = pending_checks_of(pieces);
  std::vector<DataPtr> wanted = unknown_witnesses(pending);
  std::vector<Download> downloads;
  std::byte* place = destination;
  for (const Piece& piece : pieces) {
    if (needs_download(piece) && piece.value.data->size() <= kSmallBytes) {
      wanted.push_back(piece.value.data);
    } else if (needs_download(piece)) {
      downloads.push_back({{buffer_of(*piece.value.data), piece.offset, piece.size}, place});
    }
    place += piece.size;
  }
  fetch(std::move(wanted), std::move(downloads));
  pending.raise_known_failure();
  copy_from_host(pieces, destination);
}

void Device::settle(const PendingChecks& pending) {
  resolve(pending);
  pending.raise_known_failure();
}

void Device::resolve(const PendingChecks& pending) { fetch(unknown_witnesses(pending), {}); }

void Device::synchronize() {
  ++host_syncs_;
  wait_for_device([&] { engine().synchronize(); });
  pacer_.restart();
}

Buffer Device::upload(std::span<const std::byte> bytes) {
  uploaded_bytes_ += bytes.size();
  own_demand.uploaded_bytes += bytes.size();
  return with_room([&] { return engine().upload(bytes); });
}

Buffer Device::buffer_of(Data& data) {
  const std::lock_guard lock(data.mutex_);
  if (!data.buffer_) {
    data.buffer_ = data.spread_ ? data.spread_()->buffer_ : upload(data.host_);
    data.spread_ = nullptr;
  }
  return data.buffer_;
}

void Device::note_if_tiny(const DataPtr& data) {
  if (!data || data->size() > kTinyBytes) return;
  const std::lock_guard lock(mutex_);
  if (tiny_results_.size() == kMostTinyResults) {
    std::erase_if(tiny_results_, [](const auto& result) { return result.expired(); });
    const auto kept = static_cast<ptrdiff_t>(std::min(tiny_results_.size(), kMostTinyResults / 2));
    tiny_results_.erase(tiny_results_.begin(), tiny_results_.end() - kept);
  }
  tiny_results_.push_back(data);
}

std::vector<DataPtr> Device::take_tiny_results(uint64_t last_position) {
  const Engine& queue = engine();
  std::vector<DataPtr> results;
  std::vector<DataPtr> later;
  const std::lock_guard lock(mutex_);
  for (; !tiny_results_.empty() && results.size() < kMostPrefetched; tiny_results_.pop_back()) {
    DataPtr data = tiny_results_.back().lock();
    if (!data || data->is_on_host()) continue;
    // A result has its buffer from the start, so reading that needs no lock.
    const bool is_later = queue.position_in_queue(data->buffer_) > last_position;
    (is_later ? later : results).push_back(std::move(data));
  }
  tiny_results_.assign(later.rbegin(), later.rend());
  return results;
}

void Device::fetch(std::vector<DataPtr> wanted, std::vector<Download> downloads) {
  if (wanted.empty() && downloads.empty()) return;
  uint64_t position = 0;
  for (const DataPtr& data : wanted)
    position = std::max(position, engine().position_in_queue(buffer_of(*data)));
  for (const Download& each : downloads)
    position = std::max(position, engine().position_in_queue(each.source.buffer));
  if (std::vector<DataPtr> with_tiny = take_tiny_results(position); !with_tiny.empty()) {
    with_tiny.insert(with_tiny.end(), wanted.begin(), wanted.end());
    try {
      return fetch_only(std::move(with_tiny), downloads);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // A prefetched result may have been lost for lack of memory. Only its own reader should get
      // that error, so the download is tried again without prefetching.
    }
  }
  fetch_only(std::move(wanted), std::move(downloads));
}

void Device::fetch_only(std::vector<DataPtr> wanted, std::vector<Download> downloads) {
  std::sort(wanted.begin(), wanted.end());
  wanted.erase(std::unique(wanted.begin(), wanted.end()), wanted.end());

  std::vector<Bytes> copies(wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    copies[i].resize(wanted[i]->size());
    downloads.push_back({{buffer_of(*wanted[i]), 0, copies[i].size()}, copies[i].data()});
  }
  ++host_syncs_;
  wait_for_device([&] { engine().download(downloads); });
  if (engine().is_drained()) pacer_.restart();
  for (const Download& download : downloads) {
    downloaded_bytes_ += download.source.size;
    own_demand.downloaded_bytes += download.source.size;
  }

  for (size_t i = 0; i < wanted.size(); ++i) {
    const std::lock_guard lock(wanted[i]->mutex_);
    if (wanted[i]->is_on_host()) continue;  // another thread was quicker, and may be reading it
    wanted[i]->host_ = std::move(copies[i]);
    wanted[i]->is_on_host_.store(true, std::memory_order_release);
  }
}

}  // namespace sterling::runtime
