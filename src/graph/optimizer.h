#pragma once

#include <string>

#include "graph/plan.h"

namespace sterling::graph {

struct Optimized {
  std::string graph;   // a serialized GraphDef
  std::string report;  // the clusters, and why each other node is in none; empty in round one
};

// TensorFlow offers a function's graph twice, with its own passes in between. Round one drops
// demands for XLA and asks for functional loops to be inlined. Round two makes the clusters.
Optimized optimize(std::string graph, const OpDefs& ops, const ShapeOracle& shape_of,
                   bool makes_clusters);

}  // namespace sterling::graph
