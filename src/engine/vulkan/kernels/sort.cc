// A merge sort in which every thread finds the place of one key: first within its workgroup's
// run, by counting, and then among ever more neighbouring runs, by bisection.
#include "engine/vulkan/kernels/sort.h"

#include <algorithm>

namespace sterling::vulkan {
namespace {

using spirv::Variable;

constexpr int64_t kFirstRun = kMaxGroupThreads;
constexpr int kRunsPerMerge = 8;

Array plan_first_runs(Planner& planner, int64_t count, const KeyAt& key_at) {
  const Array runs = planner.temporary(DType::u64, count);
  planner.launch("sort", kFirstRun, ceil_div(count, kFirstRun), [&](Kernel& kernel) {
    const Value start = kernel.group() * kFirstRun;
    const Value length = lesser(kernel.uniform(count) - start, kFirstRun);
    const Value key = key_at(kernel, start + lesser(kernel.thread(), length - 1));
    const spirv::SharedArray run(kernel, DType::u64, 1, kFirstRun);
    run.set(kernel.thread(), {key});
    kernel.barrier();
    kernel.when(kernel.thread() < length, [&] {
      const Variable place(start);
      kernel.loop(kernel.u32(0), length, kernel.u32(1), [&](Value other) {
        const Value is_below = run.get(other)[0] < key;
        place.set(place.get() + convert(is_below, DType::u32));
      });
      kernel.write(runs, place.get(), {key});
    });
  });
  return runs;
}

Array plan_merge(Planner& planner, const Array& runs, int64_t count, int64_t run) {
  const Array merged = planner.temporary(DType::u64, count);
  planner.launch_each("sort (merge)", count, [&](Kernel& kernel, Value index) {
    const int64_t span = std::min(run * kRunsPerMerge, int64_t{1} << 31);
    const Value key = kernel.read(runs, index);
    const Value start = index & kernel.uniform(-span);
    const Value total = kernel.uniform(count);
    const Value end = lesser(total, start + kernel.uniform(span));
    const Value length = kernel.uniform(run);
    const Variable place(start);
    kernel.loop(start, end, length, [&](Value begin) {
      const Value below = count_below(kernel, runs, begin, lesser(begin + length, end), key);
      place.set(place.get() + below);
    });
    kernel.write(merged, place.get(), {key});
  });
  return merged;
}

}  // namespace

Array plan_sort(Planner& planner, int64_t count, const KeyAt& key_at) {
  Array runs = plan_first_runs(planner, count, key_at);
  for (int64_t run = kFirstRun; run < count; run *= kRunsPerMerge) {
    runs = plan_merge(planner, runs, count, run);
  }
  return runs;
}

Value count_below(Kernel& kernel, const Array& keys, Value begin, Value end, Value key) {
  const Variable low(begin);
  const Variable high(end);
  kernel.loop_while(
      [&] {
        const Value from = low.get();
        return from < high.get();
      },
      [&] {
        const Value from = low.get();
        const Value to = high.get();
        const Value middle = (from + to) >> 1;
        const Value is_below = kernel.read(keys, middle) < key;
        low.set(select(is_below, middle + 1, from));
        high.set(select(is_below, to, middle));
      });
  return low.get() - begin;
}

}  // namespace sterling::vulkan
