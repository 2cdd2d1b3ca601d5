#include "passes/attention/score_readers.h"

#include <algorithm>
#include <set>

#include "ir/attention.h"

namespace sterling::passes {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Prim;

class Search {
 public:
  Search(const ir::Program& program, NodeId product, const Layout& layout)
      : program_(program), product_(product), found_{.weights = {{product, layout}}} {}

  std::optional<ScoreReaders> run() && {
    for (NodeId id = product_ + 1; id < program_.size(); ++id) {
      const std::vector<NodeId>& operands = program_[id].operands;
      const auto is_weights = [&](NodeId operand) { return found_.weights.contains(operand); };
      if (std::none_of(operands.begin(), operands.end(), is_weights)) continue;
      if (const std::optional<Layout> layout = layout_of(program_[id])) {
        found_.weights.emplace(id, *layout);
      } else if (const std::optional<Consumer> consumer = as_consumer(id)) {
        found_.consumers.push_back(*consumer);
      } else if (!may_store(operands)) {
        return std::nullopt;
      }
    }
    const auto is_product = [](const Consumer& each) { return each.values.has_value(); };
    const auto is_softmax_total = [&](const Consumer& each) {
      return !each.values && is_exponential(each.weights);
    };
    if (std::ranges::none_of(found_.consumers, is_product) ||
        std::ranges::none_of(found_.consumers, is_softmax_total) || !may_store(program_.outputs)) {
      return std::nullopt;
    }
    return std::move(found_);
  }

 private:
  // Whether the weights are exponentials, perhaps scaled or masked. An activation such as GELU also
  // has an exponential, but further work on the scores follows it.
  bool is_exponential(NodeId id) const {
    const Node& node = program_[id];
    if (node.prim == Prim::exp) return true;
    const bool passes_on = node.prim == Prim::cast || node.prim == Prim::mul ||
                           node.prim == Prim::div || node.prim == Prim::select ||
                           is_strided_view(node.prim);
    const auto is_weights = [&](NodeId operand) { return found_.weights.contains(operand); };
    return passes_on && std::ranges::count_if(node.operands, is_weights) == 1 &&
           is_exponential(*std::ranges::find_if(node.operands, is_weights));
  }

  // For a node that reads weights and has as many elements.
  std::optional<Layout> layout_of(const Node& node) const {
    if (node.prim == Prim::reshape) return found_.weights.at(node.operands[0]);
    if (node.prim == Prim::transpose) {
      const Ints& axes = node.as<ir::Permutation>().axes;
      const Ints places = row_major_strides(node.type.shape);
      Ints strides(axes.size());
      for (int d = 0; d < axes.rank(); ++d) strides[axes[d]] = places[d];
      return restrided(found_.weights.at(node.operands[0]), program_[node.operands[0]].type.shape,
                       strides);
    }
    if (!is_elementwise(node.prim) || node.prim == Prim::rem) return std::nullopt;
    std::optional<Layout> layout;
    for (NodeId operand : node.operands) {
      const auto known = found_.weights.find(operand);
      if (known == found_.weights.end()) continue;
      if (layout && layout != known->second) return std::nullopt;
      layout = known->second;
    }
    return layout;
  }

  std::optional<Consumer> as_consumer(NodeId id) const {
    if (!has_kernel_type(program_[id])) return std::nullopt;
    if (program_[id].prim == Prim::reduce) return as_reduction(id);
    if (program_[id].prim != Prim::matmul) return std::nullopt;
    const std::optional<Consumer> over_keys = as_product(id, /*is_over_queries=*/false);
    return over_keys ? over_keys : as_product(id, /*is_over_queries=*/true);
  }

  std::optional<Consumer> as_reduction(NodeId id) const {
    const Node& node = program_[id];
    const NodeId weights = node.operands[0];
    Ints strides = row_major_strides(node.type.shape);
    for (int64_t axis : node.as<ir::Reduction>().axes)
      strides = strides.inserting(static_cast<int>(axis), 0);
    const std::optional<Layout> layout =
        restrided(found_.weights.at(weights), program_[weights].type.shape, strides);
    if (!layout) return std::nullopt;
    const auto& [batch, queries, keys] = *layout;
    const Digits all_reduced = {{count_of(keys), 0}};
    if (keys != all_reduced || count_of(batch) * count_of(queries) != node.type.elements())
      return std::nullopt;
    return Consumer{.node = id, .weights = weights, .result = {batch, queries, {}}};
  }

  std::optional<Consumer> as_product(NodeId id, bool is_over_queries) const {
    const Node& node = program_[id];
    const bool is_left = found_.weights.contains(node.operands[0]);
    const NodeId weights = node.operands[is_left ? 0 : 1];
    const NodeId values = node.operands[is_left ? 1 : 0];
    const Shape& shape = node.type.shape;
    const int64_t width = shape[shape.rank() - (is_left ? 1 : 2)];
    if (found_.weights.contains(values) || width > ir::kMostHeadSize) return std::nullopt;

    // With the weights on the right, each of the three matrices is the transposed one.
    const auto as_if_left = [&](const Layout& layout) {
      return is_left ? layout : swapped(layout);
    };
    const Layout& layout = found_.weights.at(weights);
    const std::optional<Layout> parts = parted(
        as_if_left(is_over_queries ? swapped(layout) : layout), program_[weights].type.shape);
    if (!parts) return std::nullopt;
    const Layout sides = as_if_left(*parts);
    const auto with_width = [&](const Digits& side, const Shape& matrices) {
      return as_if_left(joined(as_if_left({sides[0], side, in_order(width)}), matrices));
    };
    return Consumer{.node = id,
                    .weights = weights,
                    .is_over_queries = is_over_queries,
                    .result = with_width(sides[1], shape),
                    .values = values,
                    .values_layout = with_width(sides[2], program_[values].type.shape)};
  }

  // The gradient of the scores may be stored, as that of a learned bias needs. The scores are then
  // computed once more for it, but they need not be kept from the forward pass.
  bool may_store(const std::vector<NodeId>& ids) const {
    return std::all_of(ids.begin(), ids.end(), [&](NodeId id) {
      return !found_.weights.contains(id) || follows_later_product(id);
    });
  }

  bool follows_later_product(NodeId start) const {
    const NodeId first = found_.consumers.empty() ? start : found_.consumers[0].node;
    std::set<NodeId> seen;
    for (std::vector<NodeId> pending = {start}; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      const Node& node = program_[id];
      if (id <= first || !seen.insert(id).second) continue;
      if (node.prim == Prim::matmul) return true;
      if (is_elementwise(node.prim) || node.prim == Prim::reshape || node.prim == Prim::transpose)
        pending.insert(pending.end(), node.operands.begin(), node.operands.end());
    }
    return false;
  }

  const ir::Program& program_;
  NodeId product_;
  ScoreReaders found_;
};

}  // namespace

bool can_be_scores(const ir::Program& program, const Node& node) {
  if (node.prim != Prim::matmul || !has_kernel_type(node)) return false;
  const Shape& shape = node.type.shape;
  return program[node.operands[0]].type.shape.back() <= ir::kMostHeadSize && shape.back() > 1 &&
         shape[shape.rank() - 2] > 1;
}

std::optional<ScoreReaders> find_score_readers(const ir::Program& program, NodeId product) {
  const Shape& shape = program[product].type.shape;
  const Layout layout = joined({in_order(shape.first(shape.rank() - 2).product()),
                                in_order(shape[shape.rank() - 2]), in_order(shape.back())},
                               shape);
  std::optional<ScoreReaders> found = Search(program, product, layout).run();
  return found ? found : Search(program, product, swapped(layout)).run();
}

}  // namespace sterling::passes
