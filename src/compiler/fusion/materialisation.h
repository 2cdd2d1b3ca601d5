// Decides which values are materialised, that is computed once, and which are computed again at
// each place that reads them.
#pragma once

#include <vector>

#include "ir/program.h"

namespace sterling::compiler {

// A bound on one kernel's fused work, in units of about an instruction.
inline constexpr int kMaxFusedWeight = 600;

// Whether an element-wise node's code has a loop. Such a node must not be fused into a long loop.
bool has_loop(const ir::Node& node);
// The node whose buffer holds the bytes of `id`.
ir::NodeId home_of(const ir::Program& program, ir::NodeId id);

// The work between a node and the materialised values that it is computed from, its leaves.
struct Cone {
  struct Leaf {
    ir::NodeId node;
    // Whether element i of the root, or of a reduction's operand, reads only element i of the leaf.
    bool same_index;
  };

  std::vector<Leaf> leaves;
  int weight = 0;
};

class Materialisation {
 public:
  explicit Materialisation(const ir::Program& program);

  bool is_computed_once(ir::NodeId id) const { return once_[id]; }
  const std::vector<bool>& coarse_nodes() const { return is_coarse_; }
  Cone cone_of(ir::NodeId root) const;

 private:
  int weight_of(ir::NodeId id) const;
  void mark_required();
  std::vector<int> mark_repeated();
  bool is_cheap(ir::NodeId id, int weight) const;

  const ir::Program& program_;
  std::vector<bool> is_coarse_;
  std::vector<bool> once_;
};

}  // namespace sterling::compiler
