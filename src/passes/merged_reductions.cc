#include "passes/merged_reductions.h"

#include <algorithm>
#include <set>

#include "passes/rewrite.h"

namespace sterling::passes {
namespace {

using ir::Combiner;
using ir::Node;
using ir::Prim;
using ir::Tensor;

bool can_merge(const ir::Program& program, const Node& reduction, const Node& inner) {
  const auto& [combiner, axes] = reduction.as<ir::Reduction>();
  if (inner.prim == Prim::matmul) {
    const int batch_rank = inner.type.shape.rank() - 2;
    return combiner == Combiner::sum &&
           std::all_of(axes.begin(), axes.end(), [&](int64_t axis) { return axis < batch_rank; });
  }
  // Sums would round differently, and a kernel counts one result's elements in 32 bits.
  return inner.prim == Prim::reduce && inner.as<ir::Reduction>().combiner == combiner &&
         (combiner == Combiner::min || combiner == Combiner::max) &&
         program[inner.operands[0]].type.elements() <= INT32_MAX;
}

Ints axes_but(const Ints& dropped, int rank) {
  Ints kept = Ints::range(0, rank);
  std::erase_if(kept, [&](int64_t axis) { return dropped.contains(axis); });
  return kept;
}

// Takes [batch..., depth, lines], and joins the `summed` axes of the batch to the depth.
Tensor deepened(const Tensor& x, const Ints& summed) {
  const Ints kept = axes_but(summed, x.rank() - 2);
  const Tensor sorted = transpose(x, kept + summed + Ints{x.rank() - 2, x.rank() - 1});
  const int64_t depth = sorted.shape().between(kept.rank(), x.rank() - 1).product();
  return reshape(sorted, sorted.shape().first(kept.rank()) + Ints{depth, x.dim(-1)});
}

Tensor flipped(const Tensor& x) { return move_axis(x, x.rank() - 1, x.rank() - 2); }

Tensor merged(const ir::Reduction& outer, const Tensor& inner) {
  const Node& node = inner.node();  // it is read only before any node is added
  const Tensor first{&inner.builder(), node.operands[0]};
  if (node.prim == Prim::matmul) {
    const Tensor second{&inner.builder(), node.operands[1]};
    return matmul(flipped(deepened(flipped(first), outer.axes)), deepened(second, outer.axes));
  }
  Ints axes = node.as<ir::Reduction>().axes;
  const Ints kept = axes_but(axes, first.rank());
  for (int64_t axis : outer.axes) axes.push_back(kept[axis]);
  return reduce(outer.combiner, first, axes);
}

}  // namespace

ir::Program with_merged_reductions(ir::Program program) {
  std::vector<int> readers(program.size());
  for (ir::NodeId output : program.outputs) ++readers[output];
  for (const Node& node : program.nodes) {
    for (ir::NodeId operand : node.operands) ++readers[operand];
  }
  std::set<const Node*> merging;
  for (const Node& node : program.nodes) {
    // A node takes part in one merge at most, as the merge changes what it is.
    if (node.prim == Prim::reduce && readers[node.operands[0]] == 1 &&
        !merging.contains(&program[node.operands[0]]) &&
        can_merge(program, node, program[node.operands[0]])) {
      merging.insert(&node);
    }
  }
  if (merging.empty()) return program;
  return rewritten(program, [&](const Node& node, const ir::Tensors& operands) {
    return merging.contains(&node) ? merged(node.as<ir::Reduction>(), operands[0])
                                   : rebuilt(node, operands);
  });
}

}  // namespace sterling::passes
