#include "graph/optimizer.h"

#include <algorithm>
#include <atomic>

#include "graph/cluster_writer.h"
#include "graph/node_writer.h"
#include "graph/structural_ops.h"
#include "graph/wire.h"

namespace sterling::graph {
namespace {

// On a function's arguments and results, which no pass removes. A session's graph has none, and is
// never clustered: any of its nodes may be fed or fetched.
constexpr std::string_view kSeenOnce = "_sterling_seen";

std::atomic<int64_t> streams_named = 0;

std::string_view op_of(std::string_view node) { return bytes_field(node, 2); }

bool has_attribute(std::string_view node, std::string_view name) {
  const std::vector<std::string_view> entries = repeated_field(node, /*attr*/ 5);
  return std::any_of(entries.begin(), entries.end(),
                     [&](std::string_view entry) { return bytes_field(entry, /*key*/ 1) == name; });
}

// XLA has no compiler for a plug-in. Calls that are placed on the CPU keep it.
std::string without_xla(std::string_view node) {
  const bool on_cpu = bytes_field(node, /*device*/ 4).find("CPU") != std::string_view::npos;
  return on_cpu ? std::string(node) : NodeWriter(node).without("_XlaMustCompile").bytes();
}

std::string for_round_two(std::string_view node) {
  NodeWriter writer(node);
  if (is_one_of(op_of(node), {"_Arg", "_Retval"})) writer.flag(kSeenOnce, true);
  // CTC loss builds such a loop. Those of tf.while_loop say for themselves whether to be inlined.
  if (op_of(node) == "While" && has_attribute(node, "_input_hostmem")) {
    writer.flag("_lower_using_switch_merge", true);
  }
  return writer.bytes();
}

// A random node and its copy in a cluster draw from one stream.
std::string with_named_stream(std::string_view node) {
  const ops::Lowering* lowering = find_lowering(op_of(node));
  if (lowering == nullptr || !lowering->draws_random) return std::string(node);
  return NodeWriter(node).integer(kStreamAttribute, ++streams_named).bytes();
}

std::string report_on(const Graph& graph, const Admission& admission,
                      const std::vector<std::vector<int>>& clusters) {
  std::string report = formatted("{} nodes, {} clusters\n", graph.size(), clusters.size());
  for (size_t i = 0; i < clusters.size(); ++i) {
    report += formatted("cluster_{}: {} nodes, from {} to {}\n", i, clusters[i].size(),
                        graph[clusters[i].front()].name, graph[clusters[i].back()].name);
  }
  for (int id : graph.order()) {
    const Node& node = graph[id];
    if (admission.refusals[id].empty() || node.predecessors.empty() || node.op == "_Retval")
      continue;
    report += formatted("left out: {} ({}): {}\n", node.name, node.op, admission.refusals[id]);
  }
  return report;
}

Optimized make_clusters(const std::string& bytes, const OpDefs& ops, const ShapeOracle& shape_of) {
  try {
    const Graph graph(edit_field(bytes, /*node*/ 1, with_named_stream), ops);
    Admission admission = admit(graph, shape_of);
    const std::vector<std::vector<int>> clusters = find_clusters(graph, admission);
    return {with_clusters(graph, admission, clusters), report_on(graph, admission, clusters)};
  } catch (const Unsupported& refusal) {
    return {bytes, formatted("no clusters: {}\n", refusal.what())};
  }
}

}  // namespace

Optimized optimize(std::string graph, const OpDefs& ops, const ShapeOracle& shape_of,
                   bool makes_clusters) {
  graph = edit_field(graph, /*node*/ 1, without_xla);
  bool is_round_two = false;
  for (std::string_view node : repeated_field(graph, /*node*/ 1)) {
    makes_clusters &= op_of(node) != kClusterOp;
    is_round_two |= has_attribute(node, kSeenOnce);
  }
  if (!makes_clusters) return {graph};
  if (!is_round_two) return {edit_field(graph, /*node*/ 1, for_round_two)};
  return make_clusters(graph, ops, shape_of);
}

}  // namespace sterling::graph
