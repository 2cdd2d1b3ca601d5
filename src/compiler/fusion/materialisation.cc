#include "compiler/fusion/materialisation.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/fusion/coarseness.h"

namespace sterling::compiler {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Prim;

constexpr int kLoadWeight = 3;
// The most work that is repeated instead of stored: by each of several readers, and for each copy
// that a broadcast makes.
constexpr int kCheapToShare = 28;
constexpr int kCheapToSpread = 8;
// A tensor that no cache holds is dearer to store, in time and in memory.
constexpr int kCheapToShareIfLarge = 44;
constexpr int64_t kElementsOfLargeTensor = 1 << 22;
// A thread computes four elements together, so four copies of a broadcast cost no more than one.
constexpr double kFreeRepeats = 4;

bool keeps_index(Prim prim) { return is_elementwise(prim) || prim == Prim::reshape; }
bool computes(Prim prim) {
  return is_elementwise(prim) || prim == Prim::pad || prim == Prim::gather;
}
bool is_uniform(const Node& node) {
  return node.prim == Prim::constant && node.type.elements() == 1;
}

// Numbers the ways in which a node is read. Two reads are the same if they come from the same
// kernel through the same views.
class Readings {
 public:
  static constexpr int kNone = -1;
  static constexpr int kSeveral = -2;

  int fresh() { return next_++; }

  int through(int reading, const Node& node, const Node& operand) {
    if (keeps_index(node.prim) || reading == kSeveral) return reading;
    if (!is_strided_view(node.prim)) return fresh();
    const ir::StridedView view = strided_view_of(node, operand.type.shape);
    const Ints key = Ints{reading, view.offset} + node.type.shape + view.strides;
    return views_.try_emplace(key, fresh()).first->second;
  }

 private:
  int next_ = 0;
  std::map<std::vector<int64_t>, int> views_;
};

}  // namespace

bool has_loop(const Node& node) { return node.prim == Prim::rem && is_float(node.type.dtype); }

NodeId home_of(const ir::Program& program, NodeId id) {
  while (program[id].prim == Prim::reshape || program[id].prim == Prim::reinterpret) {
    id = program[id].operands[0];
  }
  return id;
}

Materialisation::Materialisation(const ir::Program& program)
    : program_(program),
      is_coarse_(find_coarse_nodes(program, /*is_attention=*/false)),
      once_(program.size()) {
  mark_required();
  const std::vector<int> affordable = mark_repeated();
  std::vector<int> weight_bound(program.size());
  for (NodeId id = 0; id < program.size(); ++id) {
    if (affordable[id] > 0 && is_cheap(id, affordable[id])) once_[id] = false;
    int& bound = weight_bound[id];
    bound = weight_of(id);
    for (NodeId operand : program[id].operands) bound += weight_bound[operand];
    if (!once_[id] && bound > kMaxFusedWeight / 2) bound = cone_of(id).weight;
    if (bound > kMaxFusedWeight / 2) once_[home_of(program, id)] = true;
    if (once_[home_of(program, id)]) bound = kLoadWeight;
  }
}

int Materialisation::weight_of(NodeId id) const {
  const int cost = record_of(program_[id].prim).cost;
  return is_coarse_[id] ? cost / 3 : cost;
}

void Materialisation::mark_required() {
  for (NodeId output : program_.outputs) once_[home_of(program_, output)] = true;
  for (NodeId id = 0; id < program_.size(); ++id) {
    const Node& node = program_[id];
    if (node.prim == Prim::input || node.prim == Prim::constant || is_anchor(node.prim) ||
        has_loop(node)) {
      once_[id] = true;
    }
    if (!has_trait(node.prim, ir::kStoredOperands)) continue;
    for (NodeId operand : node.operands) {
      while (node.prim == Prim::matmul && is_strided_view(program_[operand].prim)) {
        operand = program_[operand].operands[0];
      }
      once_[home_of(program_, operand)] = true;
    }
  }
}

// Marks the work that would be done more than once, and returns the weight up to which
// each marked node may be repeated after all.
std::vector<int> Materialisation::mark_repeated() {
  Readings readings;
  std::vector<int> reading_of(program_.size(), Readings::kNone);
  std::vector<double> repeats(program_.size(), 1);
  std::vector<int> affordable(program_.size());
  for (NodeId id = program_.size() - 1; id >= 0; --id) {
    const Node& node = program_[id];
    if (!once_[id] && computes(node.prim) &&
        (reading_of[id] == Readings::kSeveral || repeats[id] > kFreeRepeats)) {
      once_[id] = true;
      const int to_share =
          node.type.elements() >= kElementsOfLargeTensor ? kCheapToShareIfLarge : kCheapToShare;
      affordable[id] = repeats[id] > kFreeRepeats ? kCheapToSpread : to_share;
    }
    if (once_[id]) {
      reading_of[id] = readings.fresh();
      repeats[id] = 1;
    }
    for (NodeId operand : node.operands) {
      const int reading = readings.through(reading_of[id], node, program_[operand]);
      int& known = reading_of[operand];
      known = known == Readings::kNone || known == reading ? reading : Readings::kSeveral;
      const double growth = static_cast<double>(node.type.elements()) /
                            static_cast<double>(program_[operand].type.elements());
      const bool spreads = node.prim == Prim::broadcast || node.prim == Prim::gather;
      repeats[operand] = std::max(repeats[operand], repeats[id] * (spreads ? growth : 1));
    }
  }
  return affordable;
}

// Whether computing the node again costs no more memory traffic than loading it would.
bool Materialisation::is_cheap(NodeId id, int weight) const {
  const Cone cone = cone_of(id);
  const auto large = std::count_if(cone.leaves.begin(), cone.leaves.end(), [&](Cone::Leaf leaf) {
    return program_[leaf.node].type.elements() * 4 > program_[id].type.elements();
  });
  return cone.weight <= weight && large <= 1;
}

Cone Materialisation::cone_of(NodeId root) const {
  Cone cone;
  std::set<std::pair<NodeId, bool>> seen;
  std::vector<Cone::Leaf> pending = {{root, true}};
  while (!pending.empty()) {
    const auto [id, same_index] = pending.back();
    pending.pop_back();
    const Node& node = program_[id];
    if (is_uniform(node) || !seen.emplace(id, same_index).second) continue;
    if (id != root && once_[id]) {
      cone.leaves.push_back({id, same_index});
      cone.weight += kLoadWeight;
      continue;
    }
    cone.weight += weight_of(id);
    for (NodeId operand : node.operands) {
      pending.push_back(
          {operand, same_index && (keeps_index(node.prim) || node.prim == Prim::reduce)});
    }
  }
  return cone;
}

}  // namespace sterling::compiler
