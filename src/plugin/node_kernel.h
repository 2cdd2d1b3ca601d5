#pragma once

#include <optional>
#include <string>

#include "graph/lowered_node.h"
#include "plugin/kernel_call.h"
#include "plugin/random_stream.h"
#include "plugin/unit_cache.h"

namespace sterling::plugin {

// The kernel of one node. It runs the node's lowering, or else the CPU's kernel.
class NodeKernel {
 public:
  explicit NodeKernel(graph::NodeDef node);

  const graph::NodeDef& node() const { return node_; }
  const std::string& op() const { return node_.op->name; }
  void compute(KernelCall& call) const;

 private:
  bool run_lowered(KernelCall& call, Unit::Place place) const;
  UnitCache::Entry trace(const KernelCall& call, const std::vector<bool>& is_fill) const;

  graph::NodeDef node_;
  std::optional<graph::LoweredNode> lowered_;
  std::shared_ptr<const RandomStream> stream_;
  std::string signature_;
  int64_t instance_;
  int variable_count_ = 0;
  bool locks_exclusively_ = false;
};

}  // namespace sterling::plugin
