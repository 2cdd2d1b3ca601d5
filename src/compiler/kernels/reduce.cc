#include "compiler/kernels/reduce.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace sterling::compiler {
namespace {

constexpr int64_t kThreads = kMaxGroupThreads;
// Keeps rounding errors small, and stays far below the 65,535 iterations at which lavapipe ends a
// loop.
constexpr int64_t kMaxIterations = 1024;
// A second pass costs about as much as this many iterations.
constexpr int64_t kIterationsWorthSplitting = 48;
// Sums of columns this deep and this large gain more by reading long runs than a second pass costs.
constexpr int64_t kDepthForWideRuns = 512;
constexpr int64_t kElementsForWideRuns = 1'000'000;
constexpr int64_t kMostIterationsAtOnce = 12;
// With more loads in flight than this, a thread of a Radeon spills registers.
constexpr int kMostLoadsAtOnce = 24;

int64_t power_of_two_from(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

// A team of threads shares each output, or each four, and `splits` workgroups share the elements.
// A general kernel has the same teams and splits, and so adds in the same order.
struct Geometry {
  bool is_general;
  int output_width = 1;
  int element_width = 1;
  int64_t team = 1;
  int64_t blocks = 1;
  int64_t splits = 1;
  int iterations_at_once = 1;  // how many iterations issue their loads together

  Geometry(const ParallelReduction& reduction, const Planner& planner, bool general)
      : is_general(general) {
    const Capabilities& device = planner.device();
    if (reduction.along_rows) element_width = kLanes;
    if (!reduction.along_rows) output_width = lanes_for(reduction.outputs);
    const int64_t teams = reduction.outputs / output_width;
    const int64_t depth = ceil_div<int64_t>(reduction.length, element_width);
    const int64_t enough = planner.is_one_workgroup()
                               ? kThreads
                               : int64_t{device.cores} * (device.is_software ? 16 : 1024);
    // Neighbouring threads should read neighbouring memory.
    const int64_t fewest = reduction.along_rows && depth > 8 && !device.is_software ? 8 : 1;
    const bool repays_splits =
        depth > 64 * kIterationsWorthSplitting ||
        (depth >= kDepthForWideRuns && reduction.outputs * depth >= kElementsForWideRuns);
    const int64_t side_by_side = repays_splits ? 32 : 4;
    const int64_t most = reduction.along_rows
                             ? kThreads
                             : kThreads / std::min(power_of_two_from(teams), side_by_side);
    team = fewest;
    while (team < most && depth / team > 8 && (teams * team < enough || depth / team > 256)) {
      team *= 2;
    }
    blocks = ceil_div(teams, kThreads / team);
    const int64_t iterations = ceil_div(depth, team);
    if (iterations > kIterationsWorthSplitting) {
      splits = std::max(std::min(enough / (blocks * kThreads), iterations / 8),
                        ceil_div(iterations, kMaxIterations));
    }
    if (!is_general && !device.is_software && iterations / splits >= 4) {
      // Several totals, or rounding to half types, leave too few registers for more than two.
      const bool is_light = reduction.totals.size() == 1 && !is_half(reduction.totals[0].dtype);
      iterations_at_once = is_light && iterations / splits >= 16 ? 4 : 2;
      // Few threads cannot hide each other's waits for memory, but have registers to spare.
      if (is_light && 2 * blocks * splits * kThreads <= enough && !planner.is_one_workgroup()) {
        const int64_t rounds = ceil_div<int64_t>(iterations / splits, kMostIterationsAtOnce);
        iterations_at_once =
            static_cast<int>(round_up<int64_t>(ceil_div(iterations / splits, rounds), 4));
      }
    }
    if (is_general) {
      output_width = 1;
      blocks = ceil_div(reduction.outputs, kThreads / team);
    }
  }

  bool has_teams() const { return team > 1 || is_general; }
  bool has_splits() const { return splits > 1 || is_general; }
};

class ReductionKernel {
 public:
  ReductionKernel(Kernel& kernel, const ParallelReduction& reduction, const Geometry& geometry)
      : kernel_(kernel), reduction_(reduction), geometry_(geometry) {
    const int64_t teams = kThreads / geometry.team;
    Scalar team = kernel.thread();
    member_ = kernel.u32(0);
    if (geometry.has_teams()) {
      const int64_t inner = reduction.along_rows ? geometry.team : teams;
      const Scalar low = kernel.thread() & kernel.uniform(inner - 1);
      const Scalar high = kernel.thread() >> kernel.uniform(std::countr_zero<uint64_t>(inner));
      member_ = reduction.along_rows ? low : high;
      team = reduction.along_rows ? high : low;
    }
    Scalar block = kernel.group();
    split_ = kernel.u32(0);
    if (geometry.has_splits()) {
      const Divisor blocks = kernel.divisor(geometry.blocks);
      split_ = blocks.quotient(block);
      block = blocks.remainder(block);
    }
    output_ = multiply_add(block, kernel.uniform(teams), team) * geometry.output_width;
    is_real_ = output_ < kernel.uniform(reduction.outputs);
  }

  // The sink's expression counts the splits as its second group.
  void emit(const Access& result, const Sink& sink, const Ints& most_terms) {
    std::vector<Scalars> totals = accumulate();
    if (geometry_.has_teams()) combine_team(totals);
    kernel_.when(is_real_ & equal(member_, 0), [&] {
      FusedExpression expression(kernel_, {reduction_.outputs, geometry_.splits}, 0,
                                 geometry_.output_width, general(most_terms));
      Refs results(totals.size());
      for (Ref& parameter : results) parameter = expression.parameter();
      sink(expression, results, result.index, expression.inside(result, {}));
      Instance(expression, {output_, split_}, totals).run_stores();
    });
  }

 private:
  Ints general(const Ints& most_terms) const { return geometry_.is_general ? most_terms : Ints(); }

  std::vector<Scalars> accumulate() {
    const int width = geometry_.output_width * geometry_.element_width;
    FusedExpression expression(
        kernel_, {reduction_.outputs, reduction_.length},
        reduction_.along_rows ? ParallelReduction::kElement : ParallelReduction::kOutput, width,
        general(reduction_.most_terms));
    const bool overruns =
        reduction_.along_rows && (geometry_.is_general || reduction_.length % kLanes != 0);
    const Ref guard = overruns ? expression.inside(ParallelReduction::kElement) : Ref();
    Refs elements = reduction_.elements(expression, guard);
    std::vector<std::vector<Variable>> running;
    for (const auto& [combiner, dtype] : reduction_.totals) {
      const Scalar identity = constant_of(kernel_, identity_of(combiner, dtype));
      Ref& element = elements.at(running.size());
      element = expression.choose(guard, element, expression.constant(identity));
      auto& lanes = running.emplace_back();
      while (lanes.size() < static_cast<size_t>(width)) lanes.emplace_back(identity);
    }
    const Scalar place = multiply_add(split_, kernel_.uniform(geometry_.team), member_);
    const Scalar end = select(is_real_, kernel_.uniform(reduction_.length), 0);
    const Scalar step =
        kernel_.uniform(geometry_.splits * geometry_.team * geometry_.element_width);
    const int at_once =
        std::min(geometry_.iterations_at_once,
                 std::max(4, kMostLoadsAtOnce / std::max(expression.load_count(), 1)));
    kernel_.loop(place * geometry_.element_width, end, step * at_once, [&](Scalar position) {
      // An iteration past the end repeats the first, to no effect.
      StartedInstances iterations;
      iterations.add(expression, {output_, position});
      for (int iteration = 1; iteration < at_once; ++iteration) {
        const Scalar next = position + step * iteration;
        iterations.add(expression, {output_, select(next < end, next, position)}, next < end);
      }
      for (auto& [instance, counts] : iterations.instances) {
        for (size_t t = 0; t < running.size(); ++t) {
          for (int i = 0; i < width; ++i) {
            const Scalar so_far = running[t][i].get();
            const Scalar next =
                combine(reduction_.totals[t].combiner, so_far, instance.lane(elements[t], i));
            running[t][i].set(counts ? select(*counts, next, so_far) : next);
          }
        }
        instance.run_stores(counts);
      }
    });

    std::vector<Scalars> totals(running.size());
    for (size_t t = 0; t < running.size(); ++t) {
      for (const Variable& lane : running[t]) {
        if (totals[t].size() < static_cast<size_t>(geometry_.output_width)) {
          totals[t].push_back(lane.get());
        } else {
          totals[t][0] = combine(reduction_.totals[t].combiner, totals[t][0], lane.get());
        }
      }
    }
    return totals;
  }

  void combine_team(std::vector<Scalars>& totals) {
    std::vector<TeamTotal> team;
    for (size_t t = 0; t < totals.size(); ++t)
      team.push_back({reduction_.totals[t].combiner, totals[t]});
    combine_in_teams(kernel_, team, geometry_.team,
                     reduction_.along_rows ? 1 : kThreads / geometry_.team, member_,
                     /*for_all_members=*/false);
    for (size_t t = 0; t < totals.size(); ++t) totals[t] = team[t].lanes;
  }

  Kernel& kernel_;
  const ParallelReduction& reduction_;
  const Geometry& geometry_;
  Scalar member_;
  Scalar split_;
  Scalar output_;
  Scalar is_real_;
};

Affine partial_index(int64_t outputs, int64_t parts) {
  return Affine::count(ParallelReduction::kOutput, outputs) +
         Affine::count(ParallelReduction::kElement, parts) * outputs;
}

void launch(Planner& planner, const ParallelReduction& reduction, const Geometry& geometry,
            const Access& result, const Sink& sink, const Ints& result_terms) {
  const double elements =
      static_cast<double>(reduction.outputs) * static_cast<double>(reduction.length);
  planner.launch({.name = reduction.name,
                  .groups = geometry.blocks * geometry.splits,
                  .operations = kOperationsPerElement * elements},
                 [&](Kernel& kernel) {
                   ReductionKernel(kernel, reduction, geometry).emit(result, sink, result_terms);
                 });
}

void plan_two_passes(Planner& planner, const ParallelReduction& reduction,
                     const Geometry& geometry) {
  std::vector<Array> partials;
  for (const ParallelReduction::Total& total : reduction.totals) {
    partials.push_back(
        planner.temporary(register_type(total.dtype), geometry.splits * reduction.outputs));
  }
  launch(planner, reduction, geometry, {partial_index(reduction.outputs, geometry.splits)},
         sink_of(partials), {1, 1});
  plan_merge(planner, reduction, partials, geometry.splits, geometry.is_general);
}

}  // namespace

void combine_in_teams(Kernel& kernel, std::vector<TeamTotal>& totals, int64_t size, int64_t spacing,
                      Scalar member, bool for_all_members) {
  const auto converted = [](Scalars values, DType dtype) {
    for (Scalar& value : values) value = convert(value, dtype);
    return values;
  };
  const Scalar thread = kernel.thread();
  std::vector<SharedArray> shared;
  for (const auto& [combiner, lanes] : totals) {
    const DType dtype = lanes[0].dtype == DType::boolean ? DType::u32 : lanes[0].dtype;
    shared.emplace_back(kernel, dtype, static_cast<int>(lanes.size()), kThreads)
        .set(thread, converted(lanes, dtype));
  }
  const Scalar distance = kernel.uniform(spacing);
  const Variable half(kernel.uniform(size / 2));
  const auto fold = [&] {
    for (size_t t = 0; t < totals.size(); ++t) {
      Scalars mine = shared[t].get(thread);
      const Scalars theirs = shared[t].get(multiply_add(half.get(), distance, thread));
      for (size_t i = 0; i < mine.size(); ++i)
        mine[i] = combine(totals[t].combiner, mine[i], theirs[i]);
      shared[t].set(thread, mine);
    }
  };
  kernel.loop_while([&] { return half.get() > 0; },
                    [&] {
                      kernel.barrier();
                      kernel.when(member < half.get(), fold);
                      half.set(half.get() >> 1);
                    });
  if (for_all_members) kernel.barrier();
  const Scalar holder = for_all_members ? thread - member * distance : thread;
  for (size_t t = 0; t < totals.size(); ++t)
    totals[t].lanes = converted(shared[t].get(holder), totals[t].lanes[0].dtype);
}

void plan_reduction(Planner& planner, const ParallelReduction& reduction) {
  // A general kernel works through every term for every element.
  const int64_t work =
      reduction.outputs * reduction.length * reduction.most_terms[ParallelReduction::kElement];
  const Geometry geometry(reduction, planner, planner.generalises(work));
  if (geometry.has_splits()) return plan_two_passes(planner, reduction, geometry);
  launch(planner, reduction, geometry, reduction.result, reduction.sink, {});
}

void plan_merge(Planner& planner, ParallelReduction reduction, const std::vector<Array>& partials,
                int64_t parts, bool is_general) {
  reduction.name += " (merge)";
  reduction.length = parts;
  reduction.along_rows = false;
  reduction.elements = [&, index = partial_index(reduction.outputs, parts)](
                           FusedExpression& expression, Ref guard) {
    Refs elements;
    for (const Array& partial : partials)
      elements.push_back(expression.load(partial, index, guard));
    return elements;
  };
  const Geometry geometry(reduction, planner, is_general);
  if (geometry.splits > 1) return plan_two_passes(planner, reduction, geometry);
  const Ints result_terms = {std::exchange(reduction.most_terms, {1, 1})[0], 0};
  launch(planner, reduction, geometry, reduction.result, reduction.sink, result_terms);
}

}  // namespace sterling::compiler
