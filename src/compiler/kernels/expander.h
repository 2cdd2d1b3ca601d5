// Expands the nodes that a kernel reads into its fused expressions, down to the values in memory.
#pragma once

#include <set>

#include "compiler/fusion/schedule.h"
#include "compiler/kernels/fused_expression.h"

namespace sterling::compiler {

class Expander {
 public:
  // Gives the program's inputs the plan's first buffers. The inputs of a loop's body may be rows of
  // larger buffers, and so may be unaligned.
  Expander(const ir::Program& program, const Schedule& schedule, Planner& planner, bool is_body);
  // For a composite's body, within the program of `outer`. `buffers` has those of its inputs and
  // its outputs, by node.
  Expander(const ir::Program& body, const Schedule& schedule, const Expander& outer,
           std::map<ir::NodeId, BufferId> buffers);

  const ir::Program& program() const { return program_; }
  // Whether a kernel of the fusion loads the node, and does not compute it.
  bool is_in_memory(ir::NodeId id, int fusion) const;
  // See "fusion/coarseness.h".
  bool is_coarse(ir::NodeId id) const {
    return planner_.device().uses_coarse_math && schedule_.is_coarse[id];
  }
  // For an input, a constant, an output of a fusion, or a reshape of one of them.
  Array array_of(ir::NodeId id);

  // A new array that also receives the value of `id`, if a fusion of this program stores it.
  std::optional<Array> add_destination(ir::NodeId id);

  // Reads an operand of an anchor.
  Source source(ir::NodeId id);
  // Follows `index` down the views of an operand, as far as it stays affine.
  std::pair<ir::NodeId, Affine> through_views(ir::NodeId id, Affine index);
  // An operand as an array of uint32, if it is stored and fills whole vectors of four words.
  std::optional<Array> words_of(ir::NodeId id);
  // Makes `results` the values of a fusion's anchors, for what reads them at this index and guard.
  void provide(int fusion, FusedExpression& expression, const Refs& results, const Affine& index,
               Ref guard);
  // Computes and stores the outputs of a fusion from the results of its anchors.
  Sink sink(int fusion);
  // An order in which to visit the elements of a fusion without anchors.
  Affine order_of(int fusion) const;
  // An element of the operand of each reduction of a fusion. Stores the fusion's side outputs.
  Refs reduced_elements(int fusion, FusedExpression& expression, const Affine& index, Ref guard);

 private:
  struct Place {
    FusedExpression& expression;
    int fusion;
    Ref guard;
  };

  void store(const Place& place, ir::NodeId id, const Affine& index);
  std::optional<Affine> order_for_transpose(ir::NodeId id, int fusion,
                                            std::set<ir::NodeId>& seen) const;
  Ref read(const Place& place, ir::NodeId id, const Affine& index);
  Ref compute(const Place& place, ir::NodeId id, const Affine& index);
  Ref flushed(FusedExpression& expression, Ref value, DType dtype) const;
  static Ref iota(FusedExpression& expression, const ir::Node& node, const Affine& index);
  Ref pad(const Place& place, const ir::Node& node, const Affine& index);
  Ref gather(const Place& place, const ir::Node& node, const Affine& index);

  const ir::Program& program_;
  const Schedule& schedule_;
  Planner& planner_;
  bool is_body_;
  std::map<ir::NodeId, BufferId> buffers_;
  std::multimap<ir::NodeId, Array> more_destinations_;
};

}  // namespace sterling::compiler
