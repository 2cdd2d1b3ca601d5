#include "compiler/kernels/attention/attention.h"

#include "compiler/fusion/coarseness.h"
#include "compiler/kernels/anchors.h"
#include "compiler/kernels/attention/constant_mask.h"
#include "compiler/kernels/attention/totals.h"
#include "ir/error.h"

namespace sterling::compiler {
namespace {

using ir::kAttentionTile;
using ir::NodeId;
using Result = ir::Attention::Result;

// The schedule of a body: fusion 0 has the scores as its anchors, and each result is the anchor of
// a fusion of its own. All else is computed where it is read.
constexpr int kScoresFusion = 0;

Schedule schedule_of(const ir::Program& body, const ir::Attention& attention) {
  Schedule schedule{.fusions = {{.anchors = attention.scores}},
                    .fusion_of = std::vector(body.nodes.size(), Schedule::kNone),
                    .is_coarse = find_coarse_nodes(body, /*is_attention=*/true)};
  for (NodeId output : body.outputs) {
    schedule.fusion_of[output] = static_cast<int>(schedule.fusions.size());
    schedule.fusions.push_back({.anchors = {output}, .outputs = {output}});
  }
  return schedule;
}

struct Composite {
  const ir::Program& body;
  const ir::Attention& parts;
  const Schedule& schedule;
  Expander& expander;
  AttentionProducts products;
  std::optional<Array> tiles_needed;
  std::optional<ConstantMask> mask;  // for the softmax, which comes before those tiles are known

  int64_t tiles(int group) const { return ceil_div<int64_t>(parts.shape[group], kAttentionTile); }
  Sink sink(NodeId result) const { return expander.sink(schedule.fusion_of[result]); }

  // The guard for the tiles that reach past the scores.
  Ref inside(FusedExpression& expression) const {
    Ref guard;
    for (int group : {kRow, kColumn}) {
      if (parts.shape[group] % kAttentionTile != 0) guard = expression.inside(group, guard);
    }
    return guard;
  }
};

// The counts of a thread's first score for one of its four queries.
Scalars counts_of_quad(Kernel& kernel, const Scalars& corner, int query) {
  const auto [queries, keys] = workers_of(kernel.thread(), kAttentionTiling);
  return {corner[kBatch], corner[kRow] + queries * kLanes + query, corner[kColumn] + keys * kLanes};
}

// Tells all threads whether the composite's mask shows any of a tile. Threads that find a score put
// the tile's number in a shared word, which therefore needs no clearing between tiles. Successive
// tiles use different words, so that a thread that is ahead cannot overwrite what others still
// read.
class MaskTest {
 public:
  MaskTest(Kernel& kernel, const Composite& composite)
      : kernel_(kernel),
        expression_(kernel, composite.parts.shape, kColumn, kLanes),
        latest_(kernel, DType::u32, 1, 2) {
    const auto [condition, hides_where_true, filling] = *composite.mask;
    const Ref guard = composite.inside(expression_);
    const Affine index = matrix_index(composite.parts.shape, kRow, kColumn);
    const Ref is_shown = expression_.map(
        {composite.expander.source(condition)(expression_, index, guard)},
        [hides = hides_where_true](const Scalars& x) { return hides ? ~x[0] : x[0]; });
    is_shown_ = expression_.choose(guard, is_shown,
                                   expression_.constant(kernel.constant_bits(DType::boolean, 0)));

    FusedExpression single(kernel, {1});
    const Ref value = composite.expander.source(filling)(single, 0, {});
    filling_ = Instance(single, {kernel.u32(0)}).lanes(value)[0];

    kernel.when(kernel.thread() < 2,
                [&] { latest_.set(kernel.thread(), {kernel.u32(UINT32_MAX)}); });
    kernel.barrier();
  }

  Scalar filling() const { return filling_; }

  Scalar shows_any(const Scalars& corner, Scalar tile) {
    Scalar any = kernel_.constant_bits(DType::boolean, 0);
    for (int query = 0; query < kLanes; ++query) {
      Instance instance(expression_, counts_of_quad(kernel_, corner, query));
      for (Scalar is_shown : instance.lanes(is_shown_)) any = any | is_shown;
    }
    kernel_.when(any, [&] { latest_.set(tile % 2, {tile}); });
    kernel_.barrier();
    return equal(latest_.get(tile % 2)[0], tile);
  }

 private:
  Kernel& kernel_;
  FusedExpression expression_;
  SharedArray latest_;
  Ref is_shown_;
  Scalar filling_;
};

class AttentionKernel {
 public:
  AttentionKernel(Kernel& kernel, const Composite& composite)
      : kernel_(kernel),
        composite_(composite),
        products_(products_on_matrix_units(kernel, composite.products)),
        expression_(kernel, composite.parts.shape, kColumn, kLanes),
        index_(matrix_index(composite.parts.shape, kRow, kColumn)),
        guard_(composite.inside(expression_)) {
    if (!products_) products_ = products_in_registers(kernel, composite.products);
    Refs scores(composite.parts.scores.size());
    for (Ref& parameter : scores) parameter = expression_.parameter();
    composite.expander.provide(kScoresFusion, expression_, scores, index_, guard_);

    const ir::Attention& parts = composite.parts;
    const Shape rows = parts.shape.first(2);
    if (parts.totals) {
      add_weights_to_combine(*parts.totals);
      totals_.emplace(kernel, rows, combiner_of(*parts.totals), composite.sink(parts.totals->node));
    }
    if (parts.softmax) {
      const auto& [maximum, total] = *parts.softmax;
      add_weights_to_combine(maximum);
      softmax_.emplace(kernel, rows, composite.expander.is_coarse(total.weights),
                       composite.sink(maximum.node), composite.sink(total.node));
    }
    if (parts.tile_maxima) {
      add_weights_to_combine(*parts.tile_maxima);
      tile_maxima_.emplace(kernel, composite.expander.array_of(parts.tile_maxima->node));
    }
    for (const Result& result : parts.sums)
      add_weights(result, kernel.constant_bits(DType::f32, 0));
  }

  void emit() {
    const Divisor owned_tiles = kernel_.divisor(composite_.tiles(composite_.products.owned()));
    const Scalar share = composite_.products.share_of_workgroup(kernel_);
    Scalars corner(3, kernel_.u32(0));
    corner[kBatch] = owned_tiles.quotient(share);
    corner[composite_.products.owned()] = owned_tiles.remainder(share) * kAttentionTile;
    products_->begin(corner);
    if (composite_.mask) {
      add_shown_tiles(corner);
    } else {
      for_each_tile(corner, [&](const Scalars& at, Scalar number) {
        if (!composite_.tiles_needed) return add_tile(at, number);
        kernel_.when(kernel_.read(*composite_.tiles_needed, number), [&] { add_tile(at, number); });
      });
    }
    if (totals_) totals_->write(TotalsOverKeys::make_exchange(kernel_), corner);
    if (softmax_) softmax_->write(corner);
    for (size_t i = 0; i < composite_.parts.sums.size(); ++i) products_->write_sum(i);
  }

 private:
  ir::Combiner combiner_of(const Result& result) const {
    return composite_.body[result.node].as<ir::Reduction>().combiner;
  }

  void add_weights_to_combine(const Result& result) {
    add_weights(result, constant_of(kernel_, identity_of(combiner_of(result), DType::f32)));
  }

  void add_weights(const Result& result, Scalar outside) {
    const Ref weight = composite_.expander.source(result.weights)(expression_, index_, guard_);
    weights_.push_back(expression_.choose(guard_, weight, expression_.constant(outside)));
  }

  // `visit` is given each tile's corner, and its number among all tiles.
  void for_each_tile(Scalars corner, const std::function<void(const Scalars&, Scalar)>& visit) {
    const Scalar end = kernel_.uniform(composite_.parts.shape[composite_.products.walked()]);
    kernel_.loop(kernel_.u32(0), end, kernel_.u32(kAttentionTile), [&](Scalar start) {
      corner[composite_.products.walked()] = start;
      const Scalar row =
          corner[kBatch] * kernel_.uniform(composite_.tiles(kRow)) + corner[kRow] / kAttentionTile;
      visit(corner,
            row * kernel_.uniform(composite_.tiles(kColumn)) + corner[kColumn] / kAttentionTile);
    });
  }

  // The keys of the hidden tiles are only counted, and join the softmax together at the end.
  void add_shown_tiles(const Scalars& corner) {
    MaskTest mask(kernel_, composite_);
    const Scalar keys = kernel_.uniform(composite_.parts.shape[kColumn]);
    const Variable hidden_keys(kernel_.u32(0));
    for_each_tile(corner, [&](const Scalars& at, Scalar number) {
      const Scalar is_shown = mask.shows_any(at, number);
      kernel_.when(is_shown, [&] { add_tile(at, number); });
      kernel_.when(~is_shown, [&] {
        hidden_keys.set(hidden_keys.get() + lesser(keys - at[kColumn], kAttentionTile));
        if (tile_maxima_) tile_maxima_->write_known(mask.filling(), number);
      });
    });
    softmax_->add_alike(mask.filling(), hidden_keys.get());
  }

  void add_tile(const Scalars& corner, Scalar number) {
    const std::vector<Quads> scores = products_->scores(corner);
    std::vector<Quads> weights(weights_.size());
    for (int query = 0; query < kLanes; ++query) {
      std::vector<Scalars> parameters;
      for (const Quads& quads : scores) parameters.push_back(quads[query]);
      Instance instance(expression_, counts_of_quad(kernel_, corner, query), parameters);
      for (size_t i = 0; i < weights.size(); ++i) weights[i].push_back(instance.lanes(weights_[i]));
    }

    auto next = weights.begin();
    if (totals_) totals_->add(*next++);
    if (softmax_) softmax_->add(*next++);
    if (tile_maxima_) tile_maxima_->write(*next++, number);
    products_->add_to_sums({next, weights.end()}, corner);
  }

  Kernel& kernel_;
  const Composite& composite_;
  std::unique_ptr<TileProducts> products_;
  FusedExpression expression_;
  Affine index_;
  Ref guard_;
  std::optional<TotalsOverKeys> totals_;
  std::optional<SoftmaxTotals> softmax_;
  std::optional<TileMaxima> tile_maxima_;
  Refs weights_;  // of those three, and then of the sums
};

void require_few_iterations(const Composite& composite) {
  constexpr int64_t kLeastDepth = 8;
  int64_t each_tile = 1;
  for (const Contraction& product : composite.products.scores)
    each_tile += ceil_div(product.sizes[kDepth], kLeastDepth) + 1;
  each_tile += std::ssize(composite.products.sums) * (kAttentionTile / kLeastDepth + 1);
  if (each_tile * composite.tiles(composite.products.walked()) > kMostSoftwareIterations)
    throw Unsupported("the attention is too long for a software device");
}

}  // namespace

void plan_attention(Planner& planner, const Expander& outer, const ir::Program& body,
                    const std::vector<BufferId>& operands, const std::vector<BufferId>& results) {
  if (!planner.device().fuses_attention) throw Unsupported("fused attention is off");
  const ir::Attention parts(body);
  const Schedule schedule = schedule_of(body, parts);
  std::map<NodeId, BufferId> buffers;
  for (NodeId id = 0; id < body.size(); ++id) {
    if (body[id].prim == ir::Prim::input) buffers[id] = operands[body[id].as<ir::Index>().value];
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (!buffers.emplace(body.outputs[i], results[i]).second)
      throw Unsupported("two results of an attention are the same");
  }
  Expander expander(body, schedule, outer, std::move(buffers));

  Composite composite{body, parts, schedule, expander, {.is_over_queries = parts.is_over_queries}};
  if (!body.inputs.back().shape.empty()) {
    require_indexable(body.inputs.back().elements());
    composite.tiles_needed = Array{operands.back(), DType::boolean, /*is_aligned=*/false};
  } else if (parts.softmax) {
    composite.mask = find_constant_mask(body, parts.softmax->maximum.weights);
  }
  double depth = 0;
  for (NodeId id : parts.scores) {
    composite.products.scores.push_back(contraction_of_matmul({planner, expander, body[id]}));
    depth += static_cast<double>(composite.products.scores.back().sizes[kDepth]);
  }
  for (const Result& sum : parts.sums) {
    composite.products.sums.push_back(
        contraction_of_matmul({planner, expander, body[sum.node], composite.sink(sum.node)}));
    depth += static_cast<double>(body[sum.node].type.shape.back());
  }
  if (planner.device().runs_on_cpu) require_few_iterations(composite);

  const std::string name =
      formatted("attention {}: {} of scores, {} over {}", parts.shape, parts.scores.size(),
                parts.sums.empty() ? "totals" : "sums", parts.is_over_queries ? "queries" : "keys");
  const auto scores = static_cast<double>(parts.shape.product());
  constexpr double kOperationsPerScore = 100;  // an exponential, a mask and perhaps random bits
  planner.launch({.name = name,
                  .groups = parts.shape[kBatch] * composite.tiles(composite.products.owned()),
                  .is_batchable = false,
                  .flops = 2 * depth * scores,
                  .operations = (2 * depth + kOperationsPerScore) * scores,
                  .may_skip_work = composite.tiles_needed || composite.mask},
                 [&](Kernel& kernel) { AttentionKernel(kernel, composite).emit(); });
}

}  // namespace sterling::compiler
