// Fusion: decides which nodes share a kernel. Element-wise work and views are computed where they
// are read. Every other primitive is the *anchor* of a kernel, which also takes on the element-wise
// work that follows its result, its *epilogue*. For example:
//
//   a = x * 2            read only by the product, but many times, so it is stored: fusion 0
//   b = matmul(a, w)     the anchor of fusion 1
//   c = max(b + bias, 0) its epilogue. `b` stays in registers, and only `c` is stored
//   d = sum(c * c)       the anchor of fusion 2, which squares each element as it reads it
//   e = max(c)           a reduction over the same axes, so it joins fusion 2 and shares its loads
#pragma once

#include <vector>

#include "ir/program.h"

namespace sterling::compiler {

struct Fusion {
  // None for plain element-wise work; several for reductions over the same axes. In a row fusion a
  // reduction may read those before it, and so may the side outputs (see "row_fusion.h").
  std::vector<ir::NodeId> anchors;
  // The nodes that it stores. Each has as many elements as an anchor, unless the anchor is a loop.
  std::vector<ir::NodeId> outputs;
  // Nodes as large as a reduction's operand, which the kernel stores while it reads that operand.
  std::vector<ir::NodeId> side_outputs;
  // The nodes that it loads: inputs, constants, and what other fusions store.
  std::vector<ir::NodeId> reads;
  int level = 0;   // it reads only from fusions of lower levels
  int weight = 0;  // about the instructions for one element
  // For a row fusion: how many anchors each pass along the row computes.
  std::vector<size_t> passes;
};

struct Schedule {
  static constexpr int kNone = -1;

  std::vector<Fusion> fusions;
  std::vector<int>
      order;  // of the fusions, each after those it reads from; merged ones are left out
  // By node: the only fusion that computes it, or kNone if it is computed wherever it is read.
  std::vector<int> fusion_of;
  std::vector<bool> is_coarse;  // by node; see "coarseness.h"
};

// Tells the anchors that an engine runs with a library's kernel, which can take on no epilogue.
using IsOpaque = bool (*)(const ir::Node& anchor);

Schedule schedule(const ir::Program& program, IsOpaque is_opaque = nullptr);

}  // namespace sterling::compiler
