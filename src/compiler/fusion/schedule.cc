#include "compiler/fusion/schedule.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "compiler/fusion/materialisation.h"
#include "compiler/fusion/row_fusion.h"

namespace sterling::compiler {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Prim;

// A matrix kernel repeats its epilogue's code for each element that a thread holds.
constexpr int kMaxWeightAfterAnchor = 96;
// It also runs few threads. Work such as a GELU is several times as fast in a kernel of its own,
// which for a large product is worth another pass over the result.
constexpr int kMaxWeightAfterLargeProduct = 40;
constexpr int64_t kElementsOfLargeProduct = 1 << 20;
// Each reduction of a fusion needs shared memory of its own.
constexpr size_t kMaxReductions = 4;
// How many of the latest fusions that read a value its next reader tries to join.
constexpr size_t kSiblingsTried = 8;

class Scheduler {
 public:
  Scheduler(const ir::Program& program, IsOpaque is_opaque)
      : program_(program),
        is_opaque_(is_opaque),
        materialisation_(program),
        readers_(program.size()),
        written_(program.size()) {
    result_.fusion_of.assign(program.size(), Schedule::kNone);
    result_.is_coarse = materialisation_.coarse_nodes();
  }

  Schedule run() && {
    for (NodeId output : program_.outputs) written_[home_of(program_, output)] = true;
    for (NodeId id = 0; id < program_.size(); ++id) {
      const Prim prim = program_[id].prim;
      if (materialisation_.is_computed_once(id) && prim != Prim::input && prim != Prim::constant)
        place(id);
    }
    for (NodeId id = 0; id < program_.size(); ++id) {
      if (!written_[id] || fusion_of(id) < 0) continue;
      Fusion& fusion = result_.fusions[fusion_of(id)];
      (precedes_reduction(id) ? fusion.side_outputs : fusion.outputs).push_back(id);
    }
    result_.order.resize(states_.size());
    std::iota(result_.order.begin(), result_.order.end(), 0);
    std::stable_sort(result_.order.begin(), result_.order.end(),
                     [&](int a, int b) { return level_of(a) < level_of(b); });
    return std::move(result_);
  }

 private:
  struct State {
    int64_t elements = 0;
    bool has_loop = false;
    bool has_readers = false;  // while it has none, it can move to a later level
  };

  int fusion_of(NodeId id) const { return result_.fusion_of[id]; }
  int level_of(int fusion) const { return result_.fusions[fusion].level; }

  // The first level at which the leaves from outside `fusion` are ready.
  int earliest_level(const Cone& cone, int fusion) const {
    int level = 0;
    for (const Cone::Leaf& leaf : cone.leaves) {
      const int source = fusion_of(leaf.node);
      if (source >= 0 && source != fusion) level = std::max(level, level_of(source) + 1);
    }
    return level;
  }

  bool reduces_alike(const Node& a, const Node& b) const {
    return a.prim == Prim::reduce && b.prim == Prim::reduce &&
           program_[a.operands[0]].type.shape == program_[b.operands[0]].type.shape &&
           a.as<ir::Reduction>().axes == b.as<ir::Reduction>().axes;
  }

  std::optional<Prim> anchor_of(int fusion) const {
    const std::vector<NodeId>& anchors = result_.fusions[fusion].anchors;
    return anchors.empty() ? std::nullopt : std::optional(program_[anchors[0]].prim);
  }

  // Whether `id` is computed while its fusion's reductions read their operands.
  bool precedes_reduction(NodeId id) const {
    return anchor_of(fusion_of(id)) == Prim::reduce &&
           program_[id].type.elements() != states_[fusion_of(id)].elements;
  }

  bool suits(int fusion, const Node& node) const {
    const State& state = states_[fusion];
    const std::vector<NodeId>& anchors = result_.fusions[fusion].anchors;
    if (!is_anchor(node.prim)) {
      if (anchor_of(fusion) == Prim::loop) return false;
      if (!anchors.empty() && is_opaque_ != nullptr && is_opaque_(program_[anchors[0]]))
        return false;
      return state.elements == node.type.elements() && (anchors.empty() || !has_loop(node));
    }
    if (node.prim != Prim::reduce) return false;
    if (anchors.empty()) {
      return !state.has_loop && state.elements == program_[node.operands[0]].type.elements();
    }
    return anchors.size() < kMaxReductions && reduces_alike(node, program_[anchors[0]]);
  }

  int most_weight(int fusion) const {
    const std::optional<Prim> anchor = anchor_of(fusion);
    if (!anchor || anchor == Prim::reduce) return kMaxFusedWeight;
    const bool is_large = states_[fusion].elements >= kElementsOfLargeProduct;
    return is_large && has_trait(*anchor, ir::kSumsProducts) ? kMaxWeightAfterLargeProduct
                                                             : kMaxWeightAfterAnchor;
  }

  bool can_join(int fusion, const Node& node, const Cone& cone) const {
    const State& state = states_[fusion];
    const std::optional<Prim> anchor = anchor_of(fusion);
    if (!suits(fusion, node) || result_.fusions[fusion].weight + cone.weight > most_weight(fusion))
      return false;
    for (const Cone::Leaf& leaf : cone.leaves) {
      if (fusion_of(leaf.node) != fusion) continue;
      // A reduction reads only what precedes the reductions, and other work only what follows them.
      if (!leaf.same_index) return false;
      if (anchor && precedes_reduction(leaf.node) != is_anchor(node.prim)) return false;
    }
    return !state.has_readers || earliest_level(cone, fusion) <= level_of(fusion);
  }

  // Joining the producer of a leaf saves a read, and often a write.
  int find_producer(const Node& node, const Cone& cone) const {
    int best = Schedule::kNone;
    for (const Cone::Leaf& leaf : cone.leaves) {
      const int fusion = fusion_of(leaf.node);
      if (fusion < 0 || !leaf.same_index || !can_join(fusion, node, cone)) continue;
      if (best < 0 || level_of(fusion) > level_of(best)) best = fusion;
    }
    return best;
  }

  // Joining another reader of a large leaf saves a read, as long as neither has to wait longer.
  int find_sibling(const Node& node, const Cone& cone) const {
    for (const Cone::Leaf& leaf : cone.leaves) {
      if (program_[leaf.node].type.elements() < node.type.elements()) continue;
      const std::vector<int>& readers = readers_[leaf.node];
      for (size_t back = 1; back <= std::min(readers.size(), kSiblingsTried); ++back) {
        const int fusion = readers[readers.size() - back];
        if (is_anchor(node.prim) == !result_.fusions[fusion].anchors.empty() &&
            can_join(fusion, node, cone) && earliest_level(cone, fusion) == level_of(fusion)) {
          return fusion;
        }
      }
    }
    return Schedule::kNone;
  }

  void place(NodeId id) {
    const Node& node = program_[id];
    if (node.prim == Prim::loop_result) {
      result_.fusion_of[id] = fusion_of(node.operands[0]);
      return;
    }
    const Cone cone = materialisation_.cone_of(id);
    int fusion = find_producer(node, cone);
    if (fusion < 0) fusion = find_sibling(node, cone);
    if (fusion < 0) {
      fusion = static_cast<int>(states_.size());
      states_.emplace_back();
      result_.fusions.emplace_back();
    }
    result_.fusion_of[id] = fusion;
    if (is_anchor(node.prim)) result_.fusions[fusion].anchors.push_back(id);
    Fusion& joined = result_.fusions[fusion];
    joined.level = std::max(joined.level, earliest_level(cone, fusion));
    joined.weight += cone.weight;
    State& state = states_[fusion];
    state.elements = node.type.elements();
    state.has_loop |= has_loop(node);
    for (const Cone::Leaf& leaf : cone.leaves) {
      const int source = fusion_of(leaf.node);
      if (source == fusion) continue;
      written_[leaf.node] = true;
      joined.reads.push_back(leaf.node);
      readers_[leaf.node].push_back(fusion);
      if (source >= 0) states_[source].has_readers = true;
    }
  }

  const ir::Program& program_;
  IsOpaque is_opaque_;
  Materialisation materialisation_;
  Schedule result_;
  std::vector<State> states_;              // by fusion
  std::vector<std::vector<int>> readers_;  // by node
  std::vector<bool> written_;              // by node
};

}  // namespace

Schedule schedule(const ir::Program& program, IsOpaque is_opaque) {
  Schedule result = Scheduler(program, is_opaque).run();
  merge_row_fusions(program, result);
  return result;
}

}  // namespace sterling::compiler
