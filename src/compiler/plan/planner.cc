#include "compiler/plan/planner.h"

#include <algorithm>

#include "ir/error.h"

namespace sterling::compiler {
namespace {

// A loop whose length is not stated is a search or a short walk.
double operations_of(const Planner::Launch& launch, const KernelProgram& kernel) {
  constexpr double kUsualIterations = 32;
  if (launch.operations > 0 || launch.flops > 0) return std::max(launch.operations, launch.flops);
  double each_thread = 0;
  std::vector<double> repeats = {1};  // for each open block
  for (const Instruction& instruction : kernel.code) {
    if (instruction.op == Op::when) repeats.push_back(repeats.back());
    if (instruction.op == Op::loop) repeats.push_back(kUsualIterations);
    if (instruction.op == Op::end) repeats.pop_back();
    each_thread += repeats.back();
  }
  return each_thread * launch.threads * static_cast<double>(launch.groups);
}

}  // namespace

bool Planner::generalises(int64_t elements) const {
  // Up to here, a GPU takes no longer over a general kernel than the host does to launch it.
  constexpr int64_t kSmall = int64_t{1} << 22;
  // Beyond this, a few runs of one lose as much time as building a pipeline takes.
  constexpr int64_t kHuge = int64_t{1} << 28;
  if (specialisation_ == Specialisation::always) return false;
  return elements <= (specialisation_ == Specialisation::only_if_large ? kSmall : kHuge);
}

BufferId Planner::add_buffer(size_t bytes) {
  // A buffer that exceeds the whole memory is a batch that is too large, and fails as that.
  if (bytes > device_.max_buffer_bytes && bytes <= device_.memory_bytes) {
    throw Unsupported(
        formatted("a tensor of {} bytes is more than the driver allocates at once", bytes));
  }
  plan_.buffer_bytes.push_back(bytes);
  levels_.emplace_back();
  return static_cast<BufferId>(levels_.size()) - 1;
}

Array Planner::temporary(DType dtype, int64_t elements) {
  require_indexable(elements);
  return {add_buffer(elements * size_of(dtype)), dtype};
}

int Planner::add_kernel(const HashedKernel& code) {
  const auto [entry, is_new] = kernels_.try_emplace(code.hash(), plan_.kernels.size());
  if (is_new) plan_.kernels.push_back(code);
  return entry->second;
}

void Planner::launch(const Launch& launch, const std::function<void(Kernel&)>& body) {
  require_indexable(launch.groups);
  Kernel kernel(device_);
  // The grid may have groups to spare, if it is a rectangle or is shared with a larger dispatch.
  const Scalar groups = kernel.uniform(launch.groups);
  Scalar has_work = kernel.group() < groups;
  for (BufferId guard : guards_) {
    has_work = has_work & kernel.read({guard, DType::boolean, /*is_aligned=*/false}, kernel.u32(0));
  }
  kernel.when(has_work, [&] { body(kernel); });
  size_t bytes = 0;
  for (const Dispatch::Binding& binding : kernel.bindings())
    bytes += plan_.buffer_bytes[binding.buffer];
  const HashedKernel code = kernel.code(launch.threads);
  add_dispatch({.name = launch.name,
                .kernel = add_kernel(code),
                .arguments = kernel.arguments(),
                .bindings = kernel.bindings(),
                .groups = static_cast<uint32_t>(launch.groups),
                .is_batchable = launch.is_batchable,
                .bytes = static_cast<double>(bytes),
                .flops = launch.flops,
                .operations = operations_of(launch, code.program()),
                .may_skip_work = launch.may_skip_work || !guards_.empty()});
}

void Planner::launch_each(Launch each, int64_t count,
                          const std::function<void(Kernel&, Scalar)>& body) {
  require_indexable(count);
  each.groups = ceil_div<int64_t>(count, kMaxGroupThreads);
  launch(each, [&](Kernel& kernel) {
    const Scalar first = kernel.group() * kMaxGroupThreads;
    const Scalar index = first + kernel.thread();
    kernel.when(index < kernel.uniform(count), [&] { body(kernel, index); });
  });
}

void Planner::add_dispatch(Dispatch dispatch) {
  for (const Dispatch::Binding& binding : dispatch.bindings) {
    const Levels& levels = levels_[binding.buffer];
    dispatch.level =
        std::max(dispatch.level, binding.is_written ? levels.writable : levels.readable);
  }
  for (const Dispatch::Binding& binding : dispatch.bindings) {
    int& readable = levels_[binding.buffer].readable;
    if (binding.is_written) readable = std::max(readable, dispatch.level + 1);
  }
  plan_.dispatches.push_back(std::move(dispatch));
}

void Planner::allow_overwriting() {
  if (!device_.has_buffer_addresses)
    throw Unsupported("a kernel cannot write over another's result");
  const Dispatch& dispatch = plan_.dispatches.back();
  for (const Dispatch::Binding& binding : dispatch.bindings) {
    if (binding.is_written) levels_[binding.buffer].writable = dispatch.level + 1;
  }
}

Plan Planner::finish() {
  sort_by_level(plan_.dispatches);
  return std::move(plan_);
}

}  // namespace sterling::compiler
