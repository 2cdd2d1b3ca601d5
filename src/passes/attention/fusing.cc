#include "passes/attention/fusing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/attention.h"
#include "ir/loop.h"
#include "ir/tensor_ops.h"
#include "passes/attention/body.h"
#include "passes/attention/masking.h"
#include "passes/attention/softmax.h"

namespace sterling::passes {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Prim;
using ir::Tensor;
using ir::Tensors;

// The sums of two products of this width are as many as a thread's registers hold.
constexpr int64_t kMostSharedWidth = 128;
// With fewer tiles along the keys, few are wholly masked, and the test for them is wasted.
constexpr int64_t kFewestTilesToSkip = 3;

Tensor is_all_finite(const Tensor& x) { return reduce_all(ir::Combiner::min, abs(x) < HUGE_VAL); }

// Rebuilds a program with composites in place of one product's consumers.
class Fusing {
 public:
  Fusing(const ir::Program& program, ScoreReaders readers)
      : program_(program),
        readers_(std::move(readers)),
        softmax_(find_softmax(program, readers_)),
        values_(program.size()) {
    const int64_t keys = count_of(readers_.weights.begin()->second[2]);
    if (keys >= kFewestTilesToSkip * ir::kAttentionTile) masking_ = find_masking(program, readers_);
  }

  ir::Program run() && {
    Tensors inputs;
    for (const Type& type : program_.inputs) inputs.push_back(builder_.input(type));
    std::map<NodeId, Group> groups;  // by their last consumer
    for (const Consumer& consumer : readers_.consumers) groups[consumer.node] = {&consumer};
    for (NodeId id : order_with_shared_composite(groups)) {
      const Node& node = program_[id];
      if (softmax_ && id == softmax_->total->node) continue;  // it came with the maximum
      if (softmax_ && id == softmax_->maximum->node) {
        add_softmax_totals();
      } else if (const auto group = groups.find(id); group != groups.end()) {
        add_composite(group->second);
      } else if (node.prim == Prim::input) {
        values_[id] = inputs[node.as<ir::Index>().value];
      } else {
        values_[id] = builder_.add(node.prim, node.type, values_of(node.operands), node.attributes);
      }
    }
    return builder_.finish(values_of(program_.outputs));
  }

 private:
  using Group = std::vector<const Consumer*>;

  // The gradients of the keys and of the values can share their scores, if neither needs the other.
  // Returns the other nodes in an order in which whatever reads the earlier follows the later.
  std::vector<NodeId> order_with_shared_composite(std::map<NodeId, Group>& groups) const {
    std::vector<NodeId> order(program_.size());
    std::iota(order.begin(), order.end(), 0);
    Group pair;
    for (const Consumer& each : readers_.consumers) {
      if (each.is_over_queries && count_of(each.result[2]) <= kMostSharedWidth && pair.size() < 2)
        pair.push_back(&each);
    }
    if (pair.size() < 2) return order;
    const NodeId first = pair[0]->node;
    const NodeId second = pair[1]->node;
    std::vector<bool> needs_first(program_.size());
    needs_first[first] = true;
    for (NodeId id = first + 1; id <= second; ++id) {
      for (NodeId operand : program_[id].operands) {
        if (needs_first[operand]) needs_first[id] = true;
      }
    }
    if (needs_first[second]) return order;
    groups.erase(first);
    groups[second] = pair;
    std::stable_partition(order.begin() + first, order.begin() + second + 1,
                          [&](NodeId id) { return !needs_first[id]; });
    std::erase(order, first);
    return order;
  }

  Tensors values_of(const std::vector<NodeId>& ids) const {
    Tensors tensors;
    for (NodeId id : ids) tensors.push_back(values_[id]);
    return tensors;
  }

  void add_composite(const Group& group) {
    AttentionBody body(program_);
    Tensors results;
    for (const Consumer* consumer : group)
      results.push_back(body.result_of(*consumer, readers_.weights.at(consumer->weights)));
    const bool finds_tiles = masking_ && group[0]->node == masking_->total;
    if (finds_tiles) {
      const NodeId id = masking_->exponent;
      results.push_back(tile_maxima(cast(body.weights(id, readers_.weights.at(id)), DType::f32)));
    }
    results = finish(body, group, results);
    if (finds_tiles) note_greatest_exponents(results.back());
  }

  void add_softmax_totals() {
    AttentionBody body(program_);
    const NodeId id = softmax_->maximum->weights;
    const Tensor logits = body.weights(id, readers_.weights.at(id));
    Tensors results = softmax_totals(logits);
    const bool finds_tiles = masking_ && softmax_->total->node == masking_->total;
    if (finds_tiles) results.push_back(tile_maxima(logits));
    results = finish(body, {softmax_->maximum, softmax_->total}, results);
    // The kernel knows a row's maximum only at its end, so this is a bound on a tile's exponents.
    if (finds_tiles) note_greatest_exponents(results.back() - tile_minima_of_rows(results[0]));
  }

  void note_greatest_exponents(const Tensor& by_tile) {
    unmasked_tiles_ = ~(by_tile < kVanishingExponent);
  }

  // Adds the composite, whose first results are the group's. Gives all as values of the program.
  Tensors finish(AttentionBody& body, const Group& group, const Tensors& results) {
    Tensors operands = values_of(body.reads());
    operands.push_back(tiles_needed(group, body.factors()));
    body.builder().input(operands.back().type());
    const ir::Loop loop{.body = std::make_shared<ir::Program>(body.builder().finish(results)),
                        .count = 1,
                        .kind = ir::Loop::Kind::attention};
    Tensors values = add_loop(builder_, loop, operands);
    for (size_t i = 0; i < values.size(); ++i) values[i] = reshape(values[i], results[i].shape());
    for (size_t i = 0; i < group.size(); ++i) {
      const NodeId id = group[i]->node;
      values_[id] = restored(values[i], group[i]->result, program_[id].type.shape);
    }
    return values;
  }

  // Zero times infinity is NaN, so nothing is skipped while any factor is not finite.
  Tensor tiles_needed(const Group& group, const std::set<NodeId>& factors) {
    const auto ignores_masked_tiles = [&](const Consumer* consumer) {
      const auto* reduction = std::get_if<ir::Reduction>(&program_[consumer->node].attributes);
      return masking_->vanishing.contains(consumer->weights) &&
             (reduction == nullptr || reduction->combiner == ir::Combiner::sum);
    };
    if (!unmasked_tiles_ || !std::all_of(group.begin(), group.end(), ignores_masked_tiles))
      return builder_.constant(Literal::of_integer(DType::boolean, 1));
    const Tensor& total = values_[masking_->total];
    Tensor may_skip = reduce_all(ir::Combiner::min, (total > 0) & (total < HUGE_VAL));
    for (NodeId factor : factors) may_skip = may_skip & is_all_finite(values_[factor]);
    return *unmasked_tiles_ | ~may_skip;
  }

  const ir::Program& program_;
  ScoreReaders readers_;
  std::optional<Softmax> softmax_;
  std::optional<Masking> masking_;
  ir::Builder builder_;
  Tensors values_;
  std::optional<Tensor> unmasked_tiles_;
};

}  // namespace

ir::Program with_fused_attention(ir::Program program, const AttentionPolicy& policy) {
  for (NodeId id = 0; id < program.size(); ++id) {
    if (!can_be_scores(program, program[id])) continue;
    if (!policy.is_worth_fusing(program, program[id])) continue;
    if (std::optional<ScoreReaders> readers = find_score_readers(program, id)) {
      program = Fusing(program, std::move(*readers)).run();
      id = -1;  // the nodes have new numbers
    }
  }
  for (Node& node : program.nodes) {
    if (!is_loop_of(ir::Loop::Kind::counted, node)) continue;
    auto& loop = std::get<ir::Loop>(node.attributes);
    loop.body = std::make_shared<ir::Program>(with_fused_attention(*loop.body, policy));
  }
  return program;
}

}  // namespace sterling::passes
