// The kernels of each primitive that is not computed where it is read.
#pragma once

#include "compiler/kernels/contraction.h"
#include "compiler/kernels/expander.h"

namespace sterling::compiler {

// A node to plan, and where its result goes.
struct Anchor {
  Planner& planner;
  Expander& expander;
  const ir::Node& node;
  Sink sink;

  DType dtype() const { return node.type.dtype; }
  const Shape& shape() const { return node.type.shape; }
  const Shape& shape(int operand) const {
    return expander.program()[node.operands[operand]].type.shape;
  }
  Source source(int operand) const { return expander.source(node.operands[operand]); }
  Array array(int operand) const { return expander.array_of(node.operands[operand]); }
  Literal zero() const { return Literal({dtype(), {}}); }
  std::string name() const { return std::string(name_of(node.prim)); }
};

Contraction contraction_of_matmul(const Anchor& anchor);
void plan_matmul(const Anchor& anchor);
void plan_conv(const Anchor& anchor);
void plan_conv_input_grad(const Anchor& anchor);
void plan_conv_filter_grad(const Anchor& anchor);

void plan_pool(const Anchor& anchor);
void plan_pool_grad(const Anchor& anchor);

void plan_concat(const Anchor& anchor);
void plan_argsort(const Anchor& anchor);
void plan_scan(const Anchor& anchor);
void plan_scatter(const Anchor& anchor);
// A scatter as a Plan::SparseUpdate, which may have to follow all other dispatches.
void plan_sparse_update(const Anchor& anchor, const Array& result, bool is_last);

// For a gradient with respect to a window's input: writes zero where no window reaches.
void plan_unreached_zeros(const Anchor& anchor);

}  // namespace sterling::compiler
