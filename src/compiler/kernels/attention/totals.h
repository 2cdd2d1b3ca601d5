// The reductions of an attention kernel, which take one tile of weights at a time. They give the
// results of the same names in "ir/attention.h".
//
// All of a workgroup's threads must make each call together. Weights outside the scores must be the
// reduction's identity. A `corner` has the workgroup's counts of the batch and the queries.
#pragma once

#include "compiler/kernel_ir/subgroups.h"
#include "compiler/kernels/attention/tile_products.h"

namespace sterling::compiler {

// A thread keeps a total for each of its four queries.
class TotalsOverKeys {
 public:
  // `rows` has the sizes of the batch and the queries.
  TotalsOverKeys(Kernel& kernel, const Shape& rows, ir::Combiner combiner, Sink sink);

  const Variable& of_query(int query) const { return totals_[query]; }
  void add(const Quads& weights) const;
  // One thread for each query combines the totals of those that share it, in `exchange`.
  void write(const SharedArray& exchange, const Scalars& corner) const;

  static SharedArray make_exchange(Kernel& kernel);

 private:
  Kernel& kernel_;
  Shape rows_;
  ir::Combiner combiner_;
  Sink sink_;
  std::vector<Variable> totals_;
};

// An online softmax: a thread sums exp(logit - its maximum so far), and scales that sum down
// whenever the maximum grows.
class SoftmaxTotals {
 public:
  // `is_coarse` is for the exponential: see "coarse_math.h".
  SoftmaxTotals(Kernel& kernel, const Shape& rows, bool is_coarse, Sink maximum, Sink total);

  void add(const Quads& logits) const;
  // Gives every query `count` more keys, all with this logit.
  void add_alike(Scalar logit, Scalar count) const;
  void write(const Scalars& corner) const;

 private:
  // Takes in a query's new maximum, and returns what to subtract from its logits.
  Scalar raise(int query, Scalar maximum) const;
  Scalar exponential(Scalar x) const;

  Kernel& kernel_;
  bool is_coarse_;
  TotalsOverKeys maxima_;
  TotalsOverKeys totals_;
};

class TileMaxima {
 public:
  TileMaxima(Kernel& kernel, const Array& maxima);

  // `tile` counts all tiles. The threads must pass a barrier between two calls.
  void write(const Quads& weights, Scalar tile);
  void write_known(Scalar maximum, Scalar tile) const;

 private:
  Kernel& kernel_;
  Array maxima_;
  uint32_t subgroup_size_;
  Subgroups subgroups_;
  SharedArray of_subgroups_;
};

}  // namespace sterling::compiler
