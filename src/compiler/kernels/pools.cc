// Pools and their gradients, as reductions over a window's taps.
#include "compiler/indexing/windows.h"
#include "compiler/kernels/anchors.h"
#include "compiler/kernels/map.h"
#include "compiler/kernels/reduce.h"
#include "ir/error.h"

namespace sterling::compiler {
namespace {

using ir::Prim;

constexpr int kOutput = ParallelReduction::kOutput;
constexpr int kElement = ParallelReduction::kElement;
// One thread searches a whole window, and lavapipe ends a loop after 65,535 iterations.
constexpr int64_t kMaxTapsSearched = 65000;

Access pooled_element(const Shape& x, const Shape& y, const ir::Window& window) {
  const Coordinates at = digits(kOutput, y);
  return under_window(x, window, between(at, 0, y.rank() - 1), digits(kElement, window.size),
                      at.back());
}

// The tap that wins each window of max_pool_grad, or the number of taps if all are padding.
Array plan_winners(const Anchor& anchor) {
  const auto& window = anchor.node.as<ir::Window>();
  const int64_t taps = window.size.product();
  if (taps > kMaxTapsSearched) throw Unsupported(formatted("window {} is too large", window.size));
  const int64_t count = anchor.shape(1).product();
  const int width = anchor.planner.generalises(count) ? 1 : lanes_for(count);
  const Array winners = anchor.planner.temporary(taps < 256 ? DType::u8 : DType::u32, count);
  anchor.planner.launch_each(
      {"max_pool_grad (winners)"}, count / width, [&](Kernel& kernel, Scalar i) {
        FusedExpression expression(kernel, {count, taps}, kOutput, width);
        const Access access = pooled_element(anchor.shape(0), anchor.shape(1), window);
        const Ref is_real = expression.inside(access, expression.inside(kElement));
        const Ref element = anchor.source(0)(expression, access.index, is_real);
        const Scalar none = kernel.uniform(taps);
        std::vector<std::pair<Variable, Variable>> leaders;
        for (int lane = 0; lane < width; ++lane) {
          leaders.emplace_back(Variable(none), Variable(constant_of(kernel, anchor.zero())));
        }
        kernel.loop(kernel.u32(0), none, kernel.u32(1), [&](Scalar tap) {
          Instance instance(expression, {i * width, tap});
          for (int lane = 0; lane < width; ++lane) {
            const auto& [winner, best] = leaders[lane];
            const Scalar value = instance.lane(element, lane);
            const Scalar is_first = equal(winner.get(), none);
            const Scalar wins = (is_first | (value > best.get())) & instance.lane(is_real, lane);
            winner.set(select(wins, tap, winner.get()));
            best.set(select(wins, value, best.get()));
          }
        });
        Scalars lanes;
        for (const auto& leader : leaders) lanes.push_back(leader.first.get());
        kernel.write(winners, i * width, lanes);
      });
  return winners;
}

}  // namespace

void plan_unreached_zeros(const Anchor& anchor) {
  if (phases_cover_input(anchor.node.as<ir::Window>())) return;
  plan_fill(anchor.planner, anchor.zero(), anchor.shape().product(), anchor.sink);
  anchor.planner.allow_overwriting();
}

void plan_pool(const Anchor& anchor) {
  const auto& window = anchor.node.as<ir::Window>();
  const auto combiner = anchor.node.prim == Prim::max_pool ? ir::Combiner::max : ir::Combiner::sum;
  const auto elements = [&](FusedExpression& expression, Ref guard) {
    const Access access = pooled_element(anchor.shape(0), anchor.shape(), window);
    return Refs{read_or(expression, anchor.source(0), access, guard,
                        identity_of(combiner, anchor.dtype()))};
  };
  const int64_t outputs = anchor.shape().product();
  plan_reduction(anchor.planner, {.name = anchor.name(),
                                  .outputs = outputs,
                                  .length = window.size.product(),
                                  .totals = {{combiner, anchor.dtype()}},
                                  .elements = elements,
                                  .result = {Affine::count(kOutput, outputs)},
                                  .sink = anchor.sink});
}

void plan_pool_grad(const Anchor& anchor) {
  const auto& window = anchor.node.as<ir::Window>();
  const Shape& x = anchor.shape();
  const bool is_max = anchor.node.prim == Prim::max_pool_grad;
  const int dy = is_max ? 1 : 0;
  const std::vector<PhaseSet> sets = phase_sets(x, window);
  const Array winners = is_max && !sets.empty() ? plan_winners(anchor) : Array{};
  plan_unreached_zeros(anchor);
  for (const PhaseSet& set : sets) {
    const int rank = window.rank();
    const Shape outputs = Ints{x[0]} + set.periods + set.phases + Ints{x.back()};
    const Coordinates at = digits(kOutput, outputs);
    const PhaseSet::Meeting meeting =
        set.meeting(window, between(at, 1, 1 + rank), between(at, 1 + rank, 1 + 2 * rank),
                    digits(kElement, set.taps));
    const auto in_image = [&](const Coordinates& position, const Shape& image) {
      return element_at(Coordinates{at.front()} + position + Coordinates{at.back()}, image);
    };
    const auto elements = [&](FusedExpression& expression, Ref guard) {
      const Access access = in_image(meeting.output, anchor.shape(dy));
      const Ref gradient = read_or(expression, anchor.source(dy), access, guard, anchor.zero());
      if (!is_max) return Refs{gradient};
      const Ref winner = expression.load(winners, access.index, expression.inside(access, guard));
      const Ref tap = expression.value_of(dot(meeting.tap, row_major_strides(window.size)));
      return Refs{expression.map({winner, tap, gradient}, [](const Scalars& v) {
        return select(equal(v[0], v[1]), v[2], 0);
      })};
    };
    plan_reduction(anchor.planner, {.name = anchor.name(),
                                    .outputs = outputs.product(),
                                    .length = set.taps.product(),
                                    .totals = {{ir::Combiner::sum, anchor.dtype()}},
                                    .elements = elements,
                                    .result = in_image(meeting.input, x),
                                    .sink = anchor.sink});
  }
}

}  // namespace sterling::compiler
