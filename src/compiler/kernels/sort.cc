// A merge sort in which every thread finds the place of one element: first within a short run, by
// counting, and then among ever more neighbouring runs, by bisection.
#include "compiler/kernels/sort.h"

#include <algorithm>

#include "compiler/kernels/anchors.h"
#include "compiler/kernels/map.h"

namespace sterling::compiler {
namespace {

constexpr int64_t kFirstRun = 64;
constexpr int kRunsPerMerge = 8;

// The part of its row, at most `width` long, among which an element finds its place.
struct Span {
  Scalar row;
  Scalar begin;
  Scalar end;

  Span(Kernel& kernel, Scalar index, int64_t length, int64_t width) {
    const Divisor rows = kernel.divisor(length);
    width = std::min(width, int64_t{1} << 31);
    const Scalar start = rows.remainder(index) & kernel.uniform(-width);
    row = rows.quotient(index) * rows.number;
    begin = row + start;
    end = begin + lesser(rows.number - start, kernel.uniform(width));
  }
};

}  // namespace

Array plan_sort(Planner& planner, int64_t rows, int64_t length, const KeyAt& key_at) {
  const int64_t count = rows * length;
  Array runs = planner.temporary(DType::u64, count);
  planner.launch_each({"sort"}, count, [&](Kernel& kernel, Scalar index) {
    const Span span(kernel, index, length, kFirstRun);
    const auto element_at = [&](Scalar i) { return join_words(i - span.row, key_at(kernel, i)); };
    const Scalar element = element_at(index);
    const Variable place(span.begin);
    kernel.loop(span.begin, span.end, kernel.u32(1), [&](Scalar other) {
      const Scalar is_below = element_at(other) < element;
      place.set(place.get() + convert(is_below, DType::u32));
    });
    kernel.write(runs, place.get(), {element});
  });

  // A general sort merges at least once, so that a longer row needs no new kernel.
  const int64_t merged_length =
      planner.generalises(count) ? std::max(length, kFirstRun + 1) : length;
  for (int64_t run = kFirstRun; run < merged_length; run *= kRunsPerMerge) {
    const Array merged = planner.temporary(DType::u64, count);
    planner.launch_each({"sort (merge)"}, count, [&](Kernel& kernel, Scalar index) {
      const Span span(kernel, index, length, run * kRunsPerMerge);
      const Scalar element = kernel.read(runs, index);
      const Scalar step = kernel.uniform(run);
      const Variable place(span.begin);
      kernel.loop(span.begin, span.end, step, [&](Scalar begin) {
        const Scalar below =
            count_below(kernel, runs, begin, lesser(begin + step, span.end), element);
        place.set(place.get() + below);
      });
      kernel.write(merged, place.get(), {element});
    });
    runs = merged;
  }
  return runs;
}

Scalar count_below(Kernel& kernel, const Array& sorted, Scalar begin, Scalar end, Scalar element) {
  const Variable low(begin);
  const Variable high(end);
  kernel.loop_while(
      [&] {
        const Scalar from = low.get();
        return from < high.get();
      },
      [&] {
        const Scalar from = low.get();
        const Scalar to = high.get();
        const Scalar middle = (from + to) >> 1;
        const Scalar is_below = kernel.read(sorted, middle) < element;
        low.set(select(is_below, middle + 1, from));
        high.set(select(is_below, to, middle));
      });
  return low.get() - begin;
}

void plan_argsort(const Anchor& anchor) {
  const Shape& shape = anchor.shape();
  const Array sorted = plan_sort(anchor.planner, shape[0], shape[1], [&](Kernel& kernel, Scalar i) {
    return kernel.read(anchor.array(0), i);
  });
  const Affine index = Affine::count(0, shape.product());
  const auto positions = [&](FusedExpression& expression) {
    return Refs{expression.map({expression.load(sorted, index, {})},
                               [](const Scalars& x) { return convert(x[0], DType::i32); })};
  };
  plan_map(anchor.planner, "sort (positions)", shape.product(), index, positions, anchor.sink);
}

}  // namespace sterling::compiler
