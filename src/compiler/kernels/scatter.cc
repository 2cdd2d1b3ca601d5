// Scatter without atomics, so that it repeats bit for bit. The updates are sorted by row, and each
// element of the result gathers its own range of them. A tree of partial totals keeps a row with
// very many updates from falling to one thread.
#include "compiler/kernels/anchors.h"
#include "compiler/kernels/reduce.h"
#include "compiler/kernels/sort.h"

namespace sterling::compiler {
namespace {

constexpr int64_t kFanOut = 32;
constexpr size_t kGeneralLevels = 3;

class Scatter {
 public:
  explicit Scatter(const Anchor& anchor)
      : anchor_(anchor),
        planner_(anchor.planner),
        combiner_(anchor.node.as<ir::Reduction>().combiner),
        rows_(anchor.shape()[0]),
        columns_(anchor.shape()[1]),
        count_(anchor.shape(1)[0]) {}

  void sort_updates() {
    // Indices out of range go to the row after the last.
    const auto row_of = [&](Kernel& kernel, Scalar number) {
      const Scalar rows = kernel.uniform(rows_);
      const Scalar row = bits(convert(kernel.read(anchor_.array(1), number), DType::i64));
      return select(row < convert(rows, DType::u64), convert(row, DType::u32), rows);
    };
    keys_ = plan_sort(planner_, 1, count_, row_of);
    if (combiner_ != ir::Combiner::last) plan_tree();
  }

  void write_all_rows() {
    const int64_t elements = rows_ * columns_;
    const int width = planner_.generalises(elements) ? 1 : lanes_for(columns_);
    planner_.launch_each({"scatter"}, elements / width, [&](Kernel& kernel, Scalar thread) {
      const Scalar element = thread * width;
      const Scalars merged = gather_updates(kernel, element, width);
      FusedExpression expression(kernel, {elements}, 0, width);
      anchor_.sink(expression, {expression.parameter()}, Affine::count(0, elements), {});
      Instance(expression, {element}, {merged}).run_stores();
    });
  }

  void write_changed_rows(const Array& result, bool is_last) {
    const Array saved_indices = planner_.temporary(DType::i32, count_);
    const Array saved_rows = planner_.temporary(anchor_.dtype(), count_ * columns_);
    for_each_update("scatter (save)", [&](Kernel& kernel, const Place& at) {
      kernel.when(equal(at.column, 0),
                  [&] { kernel.write(saved_indices, at.position, {bitcast(at.row, DType::i32)}); });
      kernel.when(at.is_inside, [&] {
        kernel.write(saved_rows, at.in_updates,
                     kernel.read(anchor_.array(0), at.in_table, at.width));
      });
    });
    for_each_update("scatter (in place)", [&](Kernel& kernel, const Place& at) {
      // The thread of a row's first update applies all of that row's updates. Reading the saved
      // indices also makes this kernel wait until the rows are saved.
      const Scalar before = bits(kernel.read(saved_indices, greater(at.position, 1) - 1));
      kernel.when(at.is_inside & (equal(at.position, 0) | not_equal(before, at.row)), [&] {
        kernel.write(result, at.in_table, gather_updates(kernel, at.in_table, at.width));
      });
    });
    Plan& plan = planner_.plan();
    plan.dispatches.back().is_last = is_last;
    plan.dispatches.back().is_batchable = !is_last;
    plan.outputs.insert(plan.outputs.end(), {saved_indices.buffer, saved_rows.buffer});
    plan.sparse_updates.push_back({anchor_.node.type, count_, anchor_.array(0).buffer,
                                   result.buffer, saved_indices.buffer, saved_rows.buffer});
  }

 private:
  // A thread's few columns of one of the sorted updates.
  struct Place {
    int width;
    Scalar position;
    Scalar row;
    Scalar column;
    Scalar in_updates;
    Scalar in_table;
    Scalar is_inside;
  };

  Scalar row_at(Kernel& kernel, Scalar position) const {
    return convert(kernel.read(keys_, position) >> 32, DType::u32);
  }

  void for_each_update(std::string name, const std::function<void(Kernel&, const Place&)>& body) {
    const int64_t elements = count_ * columns_;
    const int width = planner_.generalises(elements) ? 1 : lanes_for(columns_);
    planner_.launch_each({std::move(name)}, elements / width, [&](Kernel& kernel, Scalar thread) {
      const Divisor columns = kernel.divisor(columns_);
      const Scalar element = thread * width;
      const Scalar position = columns.quotient(element);
      const Scalar column = columns.remainder(element);
      const Scalar row = row_at(kernel, position);
      body(kernel, {width, position, row, column, element,
                    multiply_add(row, columns.number, column), row < kernel.uniform(rows_)});
    });
  }

  // Each level totals the whole runs of kFanOut rows of the one below.
  // A general kernel has levels to spare, which it never reads.
  void plan_tree() {
    const size_t fewest = planner_.generalises(count_ * columns_) ? kGeneralLevels : 0;
    for (int64_t below = count_; below >= kFanOut || levels_.size() < fewest; below /= kFanOut) {
      const int64_t runs = std::max<int64_t>(below / kFanOut, 1);
      const Coordinates at = digits(ParallelReduction::kOutput, {runs, columns_});
      const Affine row = at[0] * kFanOut + Affine::count(ParallelReduction::kElement, kFanOut);
      const auto elements = [&](FusedExpression& expression, Ref guard) {
        guard = expression.inside({row, {{row, below}}}, guard);
        if (!levels_.empty())
          return Refs{expression.load(levels_.back(), row * columns_ + at[1], guard)};
        const Ref number =
            expression.map({expression.load(keys_, row, guard)},
                           [](const Scalars& key) { return convert(key[0], DType::u32); });
        const Affine index = expression.as_count(number, count_) * columns_ + at[1];
        return Refs{expression.load(anchor_.array(2), index, guard)};
      };
      const Array level = planner_.temporary(register_type(anchor_.dtype()), runs * columns_);
      plan_reduction(planner_,
                     {.name = "scatter (totals)",
                      .outputs = runs * columns_,
                      .length = kFanOut,
                      .totals = {{combiner_, anchor_.dtype()}},
                      .elements = elements,
                      .result = {Affine::count(ParallelReduction::kOutput, runs * columns_)},
                      .sink = sink_of({level}),
                      .most_terms = {2, 1}});
      levels_.push_back(level);
    }
  }

  Scalars gather_updates(Kernel& kernel, Scalar element, int width) const {
    const Divisor columns = kernel.divisor(columns_);
    const Scalar row = convert(columns.quotient(element), DType::u64);
    const Scalar column = columns.remainder(element);
    const Scalar count = kernel.uniform(count_);
    Scalar begin = count_below(kernel, keys_, kernel.u32(0), count, row << 32);
    Scalar end = count_below(kernel, keys_, kernel.u32(0), count, (row + 1) << 32);
    if (combiner_ == ir::Combiner::last) begin = select(begin < end, end - 1, end);

    std::vector<Variable> totals;
    for (const Scalar& base : kernel.read(anchor_.array(0), element, width))
      totals.emplace_back(base);
    const auto merge = [&](size_t level, Scalar from, Scalar to) {
      kernel.loop(from, to, kernel.u32(1), [&](Scalar i) {
        const Scalar source = level == 0 ? convert(kernel.read(keys_, i), DType::u32) : i;
        const Scalars next = kernel.read(level == 0 ? anchor_.array(2) : levels_[level - 1],
                                         multiply_add(source, columns.number, column), width);
        for (int lane = 0; lane < width; ++lane) {
          totals[lane].set(combine(combiner_, totals[lane].get(), next[lane]));
        }
      });
    };
    for (size_t level = 0; level < levels_.size(); ++level) {
      // The ragged ends are taken here, and the whole runs between them one level up.
      const Scalar whole_begin = lesser((begin + (kFanOut - 1)) / kFanOut * kFanOut, end);
      const Scalar whole_end = greater(end / kFanOut * kFanOut, whole_begin);
      merge(level, begin, whole_begin);
      merge(level, whole_end, end);
      begin = whole_begin / kFanOut;
      end = whole_end / kFanOut;
    }
    merge(levels_.size(), begin, end);

    Scalars lanes;
    for (const Variable& total : totals) lanes.push_back(total.get());
    return lanes;
  }

  const Anchor& anchor_;
  Planner& planner_;
  ir::Combiner combiner_;
  int64_t rows_;
  int64_t columns_;
  int64_t count_;
  Array keys_{};
  std::vector<Array> levels_;
};

}  // namespace

void plan_scatter(const Anchor& anchor) {
  Scatter scatter(anchor);
  scatter.sort_updates();
  scatter.write_all_rows();
}

void plan_sparse_update(const Anchor& anchor, const Array& result, bool is_last) {
  Scatter scatter(anchor);
  scatter.sort_updates();
  scatter.write_changed_rows(result, is_last);
}

}  // namespace sterling::compiler
