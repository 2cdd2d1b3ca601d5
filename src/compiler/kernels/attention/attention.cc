#include "compiler/kernels/attention/attention.h"

#include "compiler/fusion/coarseness.h"
#include "compiler/kernels/anchors.h"
#include "compiler/kernels/attention/position_mask.h"
#include "compiler/kernels/attention/tile_products.h"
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
  std::optional<PositionMask> mask;  // for the passes that come before those tiles are known

  int64_t tiles(int group) const { return ceil_div<int64_t>(parts.shape[group], kAttentionTile); }
  Sink sink(NodeId result) const { return expander.sink(schedule.fusion_of[result]); }
};

// Combines each query's weights. A thread keeps a total for each of its four queries.
class RowTotal {
 public:
  RowTotal(Kernel& kernel, const Composite& composite, const Result& result)
      : kernel_(kernel),
        composite_(composite),
        node_(result.node),
        combiner_(composite.body[node_].as<ir::Reduction>().combiner),
        identity_(constant_of(kernel, identity_of(combiner_, composite.body[node_].type.dtype))) {
    while (totals_.size() < kLanes) totals_.emplace_back(identity_);
  }

  Scalar identity() const { return identity_; }

  void add(const Quads& weights) const {
    for (int query = 0; query < kLanes; ++query) {
      const Scalars& x = weights[query];
      const Scalar part =
          combine(combiner_, combine(combiner_, x[0], x[1]), combine(combiner_, x[2], x[3]));
      totals_[query].set(combine(combiner_, totals_[query].get(), part));
    }
  }

  // One thread for each query combines the totals of those that share it.
  void write(const Scalars& corner) const {
    const int workers = kAttentionSide.workers;
    const SharedArray shared(kernel_, DType::f32, 1, kAttentionTile * workers);
    const auto [queries, keys] = workers_of(kernel_.thread(), kAttentionTiling);
    for (int query = 0; query < kLanes; ++query)
      shared.set(keys * kAttentionTile + queries * kLanes + query, {totals_[query].get()});
    kernel_.barrier();
    const Shape rows = composite_.parts.shape.first(2);
    const Scalar query = corner[kRow] + kernel_.thread();
    kernel_.when((kernel_.thread() < kAttentionTile) & (query < kernel_.uniform(rows[kRow])), [&] {
      Scalar total = shared.get(kernel_.thread())[0];
      for (int worker = 1; worker < workers; ++worker)
        total =
            combine(combiner_, total, shared.get(kernel_.thread() + worker * kAttentionTile)[0]);
      FusedExpression expression(kernel_, rows);
      const Affine index =
          Affine::count(kBatch, rows[kBatch]) * rows[kRow] + Affine::count(kRow, rows[kRow]);
      composite_.sink(node_)(expression, {expression.parameter()}, index, {});
      Instance(expression, {corner[kBatch], query}, {{total}}).run_stores();
    });
  }

 private:
  Kernel& kernel_;
  const Composite& composite_;
  NodeId node_;
  ir::Combiner combiner_;
  Scalar identity_;
  std::vector<Variable> totals_;
};

// Tells all threads whether any of a tile's bool weights is true. Threads that find one put the
// tile's number in a shared word, which therefore needs no clearing between tiles. Successive
// tiles use different words, so that a thread that is ahead cannot overwrite what others still
// read.
class AnyInTile {
 public:
  explicit AnyInTile(Kernel& kernel) : kernel_(kernel), latest_(kernel, DType::u32, 1, 2) {
    kernel.when(kernel.thread() < 2,
                [&] { latest_.set(kernel.thread(), {kernel.u32(UINT32_MAX)}); });
    kernel.barrier();
  }

  Scalar operator()(const Quads& weights, Scalar tile) const {
    Scalar any = weights[0][0];
    for (const Scalars& quad : weights) {
      for (Scalar weight : quad) any = any | weight;
    }
    kernel_.when(any, [&] { latest_.set(tile % 2, {tile}); });
    kernel_.barrier();
    return equal(latest_.get(tile % 2)[0], tile);
  }

 private:
  Kernel& kernel_;
  SharedArray latest_;
};

// The counts of a thread's first score for one of its four queries.
Scalars counts_of_quad(Kernel& kernel, const Scalars& corner, int query) {
  const auto [queries, keys] = workers_of(kernel.thread(), kAttentionTiling);
  return {corner[kBatch], corner[kRow] + queries * kLanes + query, corner[kColumn] + keys * kLanes};
}

// Leaves out the product of a tile that the composite's mask hides wholly.
class MaskedScores {
 public:
  MaskedScores(Kernel& kernel, const Composite& composite)
      : kernel_(kernel), expression_(kernel, composite.parts.shape, kColumn, kLanes), any_(kernel) {
    const auto [condition, hides_where_true] = *composite.mask;
    const Ref guard = expression_.inside(kColumn, expression_.inside(kRow));
    const Affine index = matrix_index(composite.parts.shape, kRow, kColumn);
    is_shown_ = expression_.map(
        {composite.expander.source(condition)(expression_, index, guard), guard},
        [hides = hides_where_true](const Scalars& x) { return (hides ? ~x[0] : x[0]) & x[1]; });
  }

  Quads scores(TileProducts& products, const Scalars& corner, Scalar tile) {
    Quads shown;
    for (int query = 0; query < kLanes; ++query) {
      Instance instance(expression_, counts_of_quad(kernel_, corner, query));
      shown.push_back(instance.lanes(is_shown_));
    }
    std::vector<Variable> held;
    while (held.size() < size_t{kLanes} * kLanes)
      held.emplace_back(kernel_.constant_bits(DType::f32, 0));
    kernel_.when(any_(shown, tile), [&] {
      const Quads computed = products.scores(corner)[0];
      for (size_t i = 0; i < held.size(); ++i) held[i].set(computed[i / kLanes][i % kLanes]);
    });
    Quads quads(kLanes);
    for (size_t i = 0; i < held.size(); ++i) quads[i / kLanes].push_back(held[i].get());
    return quads;
  }

 private:
  Kernel& kernel_;
  FusedExpression expression_;
  AnyInTile any_;
  Ref is_shown_;
};

// One value for each tile: whether any of its elements is true.
struct TileFlag {
  AnyInTile any;
  Array array;
};

class AttentionKernel {
 public:
  AttentionKernel(Kernel& kernel, const Composite& composite)
      : kernel_(kernel),
        composite_(composite),
        products_(products_on_matrix_units(kernel, composite.products)),
        expression_(kernel, composite.parts.shape, kColumn, kLanes),
        index_(matrix_index(composite.parts.shape, kRow, kColumn)) {
    if (!products_) products_ = products_in_registers(kernel, composite.products);
    if (composite.mask) masked_.emplace(kernel, composite);
    for (int group : {kRow, kColumn}) {
      if (composite.parts.shape[group] % kAttentionTile != 0)
        guard_ = expression_.inside(group, guard_);
    }
    Refs scores(composite.parts.scores.size());
    for (Ref& parameter : scores) parameter = expression_.parameter();
    composite.expander.provide(kScoresFusion, expression_, scores, index_, guard_);

    for (const Result& result : composite.parts.totals)
      add_weights(result, totals_.emplace_back(kernel, composite, result).identity());
    for (const Result& result : composite.parts.tile_flags) {
      flags_.push_back({AnyInTile(kernel), composite.expander.array_of(result.node)});
      add_weights(result, kernel.constant_bits(DType::boolean, 0));
    }
    for (const Result& result : composite.parts.sums)
      add_weights(result, kernel.constant_bits(DType::f32, 0));
  }

  void emit() {
    const Divisor owned_tiles = kernel_.divisor(composite_.tiles(composite_.products.owned()));
    const Scalar share = composite_.products.share_of_workgroup(kernel_);
    Scalars corner(3, kernel_.u32(0));
    corner[kBatch] = owned_tiles.quotient(share);
    corner[composite_.products.owned()] = owned_tiles.remainder(share) * kAttentionTile;
    products_->begin(corner);
    const Scalar end = kernel_.uniform(composite_.parts.shape[composite_.products.walked()]);
    kernel_.loop(kernel_.u32(0), end, kernel_.u32(kAttentionTile), [&](Scalar start) {
      corner[composite_.products.walked()] = start;
      const Scalar row =
          corner[kBatch] * kernel_.uniform(composite_.tiles(kRow)) + corner[kRow] / kAttentionTile;
      const Scalar number =
          row * kernel_.uniform(composite_.tiles(kColumn)) + corner[kColumn] / kAttentionTile;
      if (!composite_.tiles_needed) return add_tile(corner, number);
      kernel_.when(kernel_.read(*composite_.tiles_needed, number),
                   [&] { add_tile(corner, number); });
    });
    for (const RowTotal& total : totals_) total.write(corner);
    for (size_t i = 0; i < composite_.parts.sums.size(); ++i) products_->write_sum(i);
  }

 private:
  void add_weights(const Result& result, Scalar outside) {
    const Ref weight = composite_.expander.source(result.weights)(expression_, index_, guard_);
    weights_.push_back(expression_.choose(guard_, weight, expression_.constant(outside)));
  }

  void add_tile(const Scalars& corner, Scalar number) {
    const std::vector<Quads> scores =
        masked_ ? std::vector<Quads>{masked_->scores(*products_, corner, number)}
                : products_->scores(corner);
    std::vector<Quads> weights(weights_.size());
    for (int query = 0; query < kLanes; ++query) {
      std::vector<Scalars> parameters;
      for (const Quads& quads : scores) parameters.push_back(quads[query]);
      Instance instance(expression_, counts_of_quad(kernel_, corner, query), parameters);
      for (size_t i = 0; i < weights.size(); ++i) weights[i].push_back(instance.lanes(weights_[i]));
    }

    auto next = weights.begin();
    for (const RowTotal& total : totals_) total.add(*next++);
    for (const TileFlag& flag : flags_) {
      const Scalar any = flag.any(*next++, number);
      kernel_.when(equal(kernel_.thread(), 0), [&] { kernel_.write(flag.array, number, {any}); });
    }
    products_->add_to_sums({next, weights.end()}, corner);
  }

  Kernel& kernel_;
  const Composite& composite_;
  std::unique_ptr<TileProducts> products_;
  FusedExpression expression_;
  Affine index_;
  Ref guard_;
  std::vector<RowTotal> totals_;
  std::vector<TileFlag> flags_;
  std::optional<MaskedScores> masked_;
  Refs weights_;  // of the totals, then the flags, then the sums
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
  } else if (parts.sums.empty() && parts.scores.size() == 1 &&
             !planner.device().matrix_units.multiplies(body[parts.scores[0]].type.dtype)) {
    // On matrix units, asking whether a tile is hidden takes longer than its product.
    composite.mask = find_position_mask(body, parts.scores[0]);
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
