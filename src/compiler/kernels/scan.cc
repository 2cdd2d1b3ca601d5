// A scan in chunks, each of which a thread or a subgroup walks from start to end. If a line has
// several chunks, a reduction first totals each, and those totals are scanned in turn.
#include "compiler/kernel_ir/subgroups.h"
#include "compiler/kernels/anchors.h"
#include "compiler/kernels/reduce.h"

namespace sterling::compiler {
namespace {

// Lines up to this length are one chunk of one thread, since more passes would cost more.
constexpr int64_t kShortLine = 128;
// Keep rounding errors small, and stay far below the iterations at which lavapipe ends a loop.
constexpr int64_t kMostSteps = 1024;
// How many steps issue their loads together.
constexpr int kStepsAtOnce = 4;

struct Scan {
  ir::Combiner combiner;
  DType dtype;
  Shape shape;  // outer, the scanned axis, inner
  Source source;
  Sink sink;

  Literal identity() const { return identity_of(combiner, dtype); }
};

struct Geometry {
  // Along memory, a subgroup shares a chunk, and each of its threads takes four elements of a step.
  // Across it, a thread takes one element each of up to four lines.
  bool along_rows;
  int64_t team = 1;
  int width;
  int64_t length;  // of a chunk
  Shape chunks;

  Geometry(const Shape& shape, const Capabilities& device)
      : along_rows(shape[2] == 1 && shape[1] > kShortLine),
        width(along_rows ? kLanes : lanes_for(shape[2])) {
    if (along_rows) team = device.shuffle_lanes > 0 ? std::min(device.shuffle_lanes, 32U) : 32;
    const int64_t threads_each = shape[0] * (along_rows ? team : shape[2] / width);
    const int64_t enough = int64_t{device.cores} * (device.is_software ? 16 : 512);
    const int64_t steps = ceil_div(shape[1], step());
    const int64_t wanted = ceil_div(steps, ceil_div(enough, threads_each));
    const int64_t fewest = along_rows ? 4 * kStepsAtOnce : 8 * kStepsAtOnce;
    const int64_t each = round_up<int64_t>(std::clamp(wanted, fewest, kMostSteps), kStepsAtOnce);
    length = shape[1] <= kShortLine ? shape[1] : std::min(shape[1], each * step());
    chunks = shape.with(1, ceil_div(shape[1], length));
  }

  int64_t step() const { return along_rows ? team * kLanes : 1; }
  int64_t walkers() const { return chunks.product() / (along_rows ? 1 : width); }
};

class ScanKernel {
 public:
  ScanKernel(Kernel& kernel, const Scan& scan, const Geometry& geometry)
      : kernel_(kernel), scan_(scan), geometry_(geometry), member_(kernel.u32(0)) {
    Scalar team = kernel.thread();
    if (geometry.along_rows) {
      subgroups_.emplace(kernel, geometry.team);
      team = subgroups_->number();
      member_ = subgroups_->lane();
    }
    const Scalar wanted = kernel.group() * (kMaxGroupThreads / geometry.team) + team;
    const Scalar last = kernel.uniform(geometry.walkers() - 1);
    // Walkers to spare repeat the last chunk, since all threads must reach the shuffles.
    is_real_ = wanted <= last;
    const Divisor inner = kernel.divisor(geometry.along_rows ? 1 : scan.shape[2] / geometry.width);
    const Divisor chunks = kernel.divisor(geometry.chunks[1]);
    const Scalar rest = inner.quotient(lesser(wanted, last));
    chunk_ = {chunks.quotient(rest), chunks.remainder(rest),
              inner.remainder(lesser(wanted, last)) * geometry.width};
  }

  // `carries` has the total up to the end of each chunk, if a line has several.
  void emit(const std::optional<Array>& carries) {
    std::vector<Variable> totals;
    for (Scalar total : totals_before(carries)) totals.emplace_back(total);

    const int lane_group = geometry_.along_rows ? 1 : 2;
    FusedExpression reading(kernel_, scan_.shape, lane_group, geometry_.width);
    FusedExpression writing(kernel_, scan_.shape, lane_group, geometry_.width);
    const Affine index = index_in(scan_.shape);
    const Ref element =
        read_or(reading, scan_.source, {index}, reading.inside(1), scan_.identity());
    scan_.sink(writing, {writing.parameter()}, index, writing.inside(1));

    const Scalar length = kernel_.uniform(geometry_.length);
    const Scalar start = chunk_[1] * length + member_ * kLanes;
    const Scalar stride = kernel_.u32(kStepsAtOnce * geometry_.step());
    kernel_.loop(kernel_.u32(0), length, stride, [&](Scalar offset) {
      const auto counts = [&](int step) {
        return Scalars{chunk_[0], start + offset + step * geometry_.step(), chunk_[2]};
      };
      std::vector<Scalars> elements(kStepsAtOnce);
      for (int step = 0; step < kStepsAtOnce; ++step)
        elements[step] = Instance(reading, counts(step)).lanes(element);
      StartedInstances results;
      for (int step = 0; step < kStepsAtOnce; ++step) {
        results.add(writing, counts(step), is_real_,
                    {geometry_.along_rows ? step_along(elements[step], totals[0])
                                          : step_across(elements[step], totals)});
      }
      results.run_stores();
    });
  }

 private:
  static Affine index_in(const Shape& shape) {
    return dot({Affine::count(0, shape[0]), Affine::count(1, shape[1]), Affine::count(2, shape[2])},
               row_major_strides(shape));
  }

  Scalars totals_before(const std::optional<Array>& carries) {
    const int lines = geometry_.along_rows ? 1 : geometry_.width;
    if (!carries) return Scalars(lines, constant_of(kernel_, scan_.identity()));
    FusedExpression expression(kernel_, geometry_.chunks, 2, lines);
    const Ref carry = read_or(expression, source_of(*carries), {index_in(geometry_.chunks)},
                              expression.inside(1), scan_.identity());
    return Instance(expression, {chunk_[0], chunk_[1] - 1, chunk_[2]}).lanes(carry);
  }

  Scalars step_across(Scalars x, const std::vector<Variable>& totals) const {
    for (size_t line = 0; line < x.size(); ++line)
      totals[line].set(x[line] = combine(scan_.combiner, totals[line].get(), x[line]));
    return x;
  }

  Scalars step_along(Scalars x, const Variable& total) {
    const auto join = [&](Scalar a, Scalar b) { return combine(scan_.combiner, a, b); };
    const auto from_below = [&](Scalar value, int64_t distance) {
      return subgroups_->shuffle(value, (member_ - distance) % geometry_.team);
    };
    Scalar so_far = join(join(join(x[0], x[1]), x[2]), x[3]);
    for (int64_t distance = 1; distance < geometry_.team; distance *= 2)
      so_far = select(member_ < distance, so_far, join(from_below(so_far, distance), so_far));
    Scalar before = select(member_ < 1, total.get(), join(total.get(), from_below(so_far, 1)));
    for (Scalar& element : x) element = before = join(before, element);
    total.set(subgroups_->shuffle(before, kernel_.u32(geometry_.team - 1)));
    return x;
  }

  Kernel& kernel_;
  const Scan& scan_;
  const Geometry& geometry_;
  std::optional<Subgroups> subgroups_;
  Scalar member_;
  Scalar is_real_;
  Scalars chunk_;  // its coordinates
};

Array plan_totals(Planner& planner, const Scan& scan, const Geometry& geometry) {
  const int64_t count = geometry.chunks.product();
  const Coordinates chunk = digits(ParallelReduction::kOutput, geometry.chunks);
  const Affine position =
      chunk[1] * geometry.length + Affine::count(ParallelReduction::kElement, geometry.length);
  const Access access = element_at({chunk[0], position, chunk[2]}, scan.shape);
  const auto elements = [&](FusedExpression& expression, Ref guard) {
    return Refs{read_or(expression, scan.source, access, guard, scan.identity())};
  };
  const Array totals = planner.temporary(register_type(scan.dtype), count);
  plan_reduction(planner, {.name = "scan (totals)",
                           .outputs = count,
                           .length = geometry.length,
                           .along_rows = geometry.along_rows,
                           .totals = {{scan.combiner, scan.dtype}},
                           .elements = elements,
                           .result = {Affine::count(ParallelReduction::kOutput, count)},
                           .sink = sink_of({totals})});
  return totals;
}

void plan_chunked(Planner& planner, const Scan& scan) {
  const Geometry geometry(scan.shape, planner.device());
  std::optional<Array> carries;
  if (geometry.chunks[1] > 1) {
    const Array totals = plan_totals(planner, scan, geometry);
    carries = planner.temporary(totals.dtype, geometry.chunks.product());
    plan_chunked(planner, {scan.combiner, totals.dtype, geometry.chunks, source_of(totals),
                           sink_of({*carries})});
  }
  planner.launch({.name = "scan",
                  .groups = ceil_div<int64_t>(geometry.walkers() * geometry.team, kMaxGroupThreads),
                  .operations = kOperationsPerElement * static_cast<double>(scan.shape.product())},
                 [&](Kernel& kernel) { ScanKernel(kernel, scan, geometry).emit(carries); });
}

}  // namespace

void plan_scan(const Anchor& anchor) {
  const auto& [combiner, axes] = anchor.node.as<ir::Reduction>();
  const Shape& shape = anchor.shape();
  const auto axis = static_cast<int>(axes[0]);
  const Shape lines = {shape.first(axis).product(), shape[axis], shape.from(axis + 1).product()};
  plan_chunked(anchor.planner, {combiner, anchor.dtype(), lines, anchor.source(0), anchor.sink});
}

}  // namespace sterling::compiler
