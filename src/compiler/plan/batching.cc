#include "compiler/plan/batching.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "compiler/capabilities.h"

namespace sterling::compiler {
namespace {

// A batch needs a pipeline of its own, which two dispatches alone do not repay.
constexpr size_t kSmallestBatch = 3;
// Every member of a batch gets the largest one's grid, and idle workgroups cost a little.
constexpr uint64_t kMaxSpareGroups = 16384;
// Dispatches that are deferred keep their inputs alive, up to this share of all the plan's buffers.
constexpr size_t kHeldShare = 8;
constexpr size_t kHeldAnyway = size_t{16} << 20;

// Arguments are read in vectors of four words.
uint32_t stride_of(const Dispatch& dispatch) {
  return ceil_div<uint32_t>(dispatch.arguments.size(), 4);
}

// How many of `dispatches`, which are alike and sorted from the largest, make a good batch.
size_t batch_length(std::span<const Dispatch> dispatches) {
  const Dispatch& first = dispatches[0];
  const size_t most =
      std::min<size_t>(dispatches.size(), kMaxArgumentBytes / 16 / stride_of(first));
  uint64_t spare = 0;
  size_t length = 1;
  while (first.is_batchable && length < most && dispatches[length].level == first.level &&
         dispatches[length].kernel == first.kernel &&
         dispatches[length].arguments.size() == first.arguments.size()) {
    spare += first.groups - dispatches[length].groups;
    if (spare > kMaxSpareGroups) break;
    ++length;
  }
  return length >= kSmallestBatch ? length : 1;
}

Dispatch joined(std::span<const Dispatch> dispatches) {
  Dispatch batch = dispatches[0];
  const uint32_t words = 4 * stride_of(batch);
  for (const Dispatch& dispatch : dispatches.subspan(1)) {
    const uint32_t start = words * batch.batch_size++;
    batch.bytes += dispatch.bytes;
    batch.operations += dispatch.operations;
    batch.arguments.resize(start);
    batch.arguments.insert(batch.arguments.end(), dispatch.arguments.begin(),
                           dispatch.arguments.end());
    for (const Dispatch::Binding& binding : dispatch.bindings) {
      batch.bindings.emplace_back(binding).word += start;
    }
  }
  return batch;
}

HashedKernel with_stride(const HashedKernel& kernel, uint32_t stride) {
  if (stride == 0) return kernel;
  KernelProgram program = kernel.program();
  program.argument_stride = stride;
  return HashedKernel(std::move(program));
}

}  // namespace

void defer_final_dispatches(Plan& plan) {
  if (plan.dispatches.size() < kSmallestBatch) return;
  std::vector<size_t> uses(plan.kernels.size());
  std::vector<int> writers(plan.buffer_bytes.size());
  for (const Dispatch& dispatch : plan.dispatches) {
    ++uses[dispatch.kernel];
    for (const Dispatch::Binding& binding : dispatch.bindings)
      writers[binding.buffer] += binding.is_written ? 1 : 0;
  }
  std::vector<bool> is_held(plan.buffer_bytes.size());
  for (BufferId output : plan.outputs) is_held[output] = true;
  const size_t total =
      std::accumulate(plan.buffer_bytes.begin(), plan.buffer_bytes.end(), size_t{0});
  size_t allowance = std::max(total / kHeldShare, kHeldAnyway);

  // By buffer: the level of its first reader, or 0 if a reader stays where it is.
  std::vector<int> needed_at(plan.buffer_bytes.size(), plan.dispatches.back().level + 1);
  for (auto dispatch = plan.dispatches.rbegin(); dispatch != plan.dispatches.rend(); ++dispatch) {
    int latest = INT32_MAX;
    size_t held = 0;
    for (const auto& [word, buffer, is_written, offset] : dispatch->bindings) {
      if (is_written) latest = std::min(latest, writers[buffer] == 1 ? needed_at[buffer] - 1 : 0);
      if (!is_written && writers[buffer] > 0 && !is_held[buffer]) held += plan.buffer_bytes[buffer];
    }
    const bool moves = dispatch->is_batchable && uses[dispatch->kernel] >= kSmallestBatch &&
                       latest >= dispatch->level && latest != INT32_MAX && held <= allowance / 16;
    if (moves) {
      dispatch->level = latest;
      allowance -= held;
    }
    for (const Dispatch::Binding& binding : dispatch->bindings) {
      if (binding.is_written) continue;
      needed_at[binding.buffer] = std::min(needed_at[binding.buffer], moves ? dispatch->level : 0);
      if (moves) is_held[binding.buffer] = true;
    }
  }
}

void batch_dispatches(Plan& plan, bool shares_pipelines) {
  if (plan.dispatches.size() < kSmallestBatch) return;
  std::stable_sort(
      plan.dispatches.begin(), plan.dispatches.end(), [](const Dispatch& a, const Dispatch& b) {
        return std::tie(a.level, a.kernel, b.groups) < std::tie(b.level, b.kernel, a.groups);
      });

  std::vector<Dispatch> dispatches;
  std::vector<HashedKernel> kernels;
  std::map<std::pair<int, uint32_t>, int> renumbered;  // by kernel and stride
  for (std::span<const Dispatch> rest = plan.dispatches; !rest.empty();) {
    const size_t length = batch_length(rest);
    const bool is_batch = length > 1 || (shares_pipelines && rest[0].is_batchable);
    const uint32_t stride = is_batch ? stride_of(rest[0]) : 0;
    Dispatch& dispatch = dispatches.emplace_back(joined(rest.first(length)));
    const auto [entry, is_new] = renumbered.try_emplace({dispatch.kernel, stride}, kernels.size());
    if (is_new) kernels.push_back(with_stride(plan.kernels[dispatch.kernel], stride));
    dispatch.kernel = entry->second;
    rest = rest.subspan(length);
  }
  plan.dispatches = std::move(dispatches);
  plan.kernels = std::move(kernels);
}

}  // namespace sterling::compiler
