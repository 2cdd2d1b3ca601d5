#include "graph/cluster/optimizer.h"

#include <algorithm>
#include <atomic>

#include "graph/cluster/cluster_writer.h"
#include "graph/cluster/trial.h"
#include "graph/proto/node_writer.h"
#include "graph/proto/wire.h"
#include "graph/trace/structural_ops.h"

namespace sterling::graph {
namespace {

// Round one sets this attribute on a function's arguments and results, which no pass removes. A
// session's graph has no such nodes and is never clustered, since any of its nodes may be fed or
// fetched.
constexpr std::string_view kSeenOnce = "_sterling_seen";
constexpr std::string_view kMustCompile = "_XlaMustCompile";

std::atomic<int64_t> streams_named = 0;

std::string_view op_of(std::string_view node) { return bytes_field(node, 2); }

bool has_attribute(std::string_view node, std::string_view name) {
  const std::vector<std::string_view> entries = repeated_field(node, /*attr*/ 5);
  return std::any_of(entries.begin(), entries.end(),
                     [&](std::string_view entry) { return bytes_field(entry, /*key*/ 1) == name; });
}

bool is_argument_or_result(std::string_view node) {
  return is_one_of(op_of(node), {"_Arg", "_Retval"});
}

bool is_on_cpu(std::string_view node) {
  return bytes_field(node, /*device*/ 4).find("CPU") != std::string_view::npos;
}

// Maps the name of each argument that is a variable on a GPU to that GPU.
using GpuVariables = std::map<std::string_view, std::string_view>;

GpuVariables gpu_variables_of(std::string_view graph, const OpDefs& ops) {
  GpuVariables variables;
  for (std::string_view node : repeated_field(graph, /*node*/ 1)) {
    if (op_of(node) != "_Arg" || is_on_cpu(node)) continue;
    if (parse_node(node, ops).output_types()[0] == DataType::resource) {
      variables.emplace(bytes_field(node, /*name*/ 1), bytes_field(node, /*device*/ 4));
    }
  }
  return variables;
}

// XLA has no compiler for a plug-in, and on the CPU it cannot reach the GPU's variables.
std::string without_xla(std::string_view node, const GpuVariables& variables) {
  NodeWriter writer(node);
  if (is_on_cpu(node)) {
    if (!has_attribute(node, kMustCompile)) return writer.bytes();
    // A call that demands XLA moves to its variables' GPU, since without XLA the CPU lacks some
    // kernels.
    for (std::string_view input : repeated_field(node, /*input*/ 3)) {
      if (variables.contains(input)) writer.without(kMustCompile).device(variables.at(input));
    }
    return writer.bytes();
  }
  return writer.without(kMustCompile).bytes();
}

// Two kinds of node must run on the CPU. XLA's own ops that call a function, such as a model from
// JAX, need XLA's compiler. DeviceIndex chooses among a function's variants, and on a GPU it would
// choose the one written for CUDA.
std::string on_cpu_if_needed(std::string_view node, const OpDefs& ops) {
  const auto op = op_of(node).starts_with("Xla") ? ops.find(op_of(node)) : ops.end();
  const bool needs_xla = op != ops.end() && op->second.calls_functions();
  if (is_on_cpu(node) || !(needs_xla || op_of(node) == "DeviceIndex")) return std::string(node);
  const std::string_view device = bytes_field(node, /*device*/ 4);
  const std::string_view task = device.substr(0, device.find("/device:"));
  return NodeWriter(node).device(formatted("{}/device:CPU:0", task)).bytes();
}

std::string for_round_two(std::string_view node) {
  NodeWriter writer(node);
  if (is_argument_or_result(node)) writer.flag(kSeenOnce, true);
  // CTC loss builds a While with this attribute, and does not ask for it to be inlined. A loop from
  // tf.while_loop already says whether it should be.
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

// TensorFlow moves each int32 result of a cluster between the host's memory and the GPU's, through
// several threads, even in the calls that skip the cluster. Most calls skip an inner one.
bool has_many_int32_results(const Graph& graph, const std::vector<int>& nodes) {
  constexpr size_t kNodesWorthAResult = 16;
  const std::set<int> members(nodes.begin(), nodes.end());
  std::set<Edge> results;
  for (int id : nodes) {
    for (int user : graph[id].users) {
      if (members.contains(user)) continue;
      for (Edge input : graph[user].inputs) {
        if (input.node == id && graph.type_of(input) == DataType::i32) results.insert(input);
      }
    }
  }
  return results.size() * kNodesWorthAResult > nodes.size();
}

// Where a bold cluster holds more than one cautious cluster would, those become its inner clusters.
void add_inner_clusters(const Graph& graph, Admission& cautious, std::vector<Cluster>& clusters) {
  std::vector<int> outer_of(graph.size(), -1);
  for (int outer = 0; outer < std::ssize(clusters); ++outer) {
    for (int id : clusters[outer].nodes) outer_of[id] = outer;
  }
  // A loop is slow node by node, so it always keeps its cluster.
  const auto is_too_dear = [&](const std::vector<int>& part) {
    const auto is_loop = [&](int id) { return graph[id].op == "LoopCond"; };
    return std::none_of(part.begin(), part.end(), is_loop) && has_many_int32_results(graph, part);
  };
  for (const std::vector<int>& nodes : find_clusters(graph, cautious)) {
    std::map<int, std::vector<int>> parts;
    for (int id : nodes) parts[outer_of[id]].push_back(id);
    for (auto& [outer, part] : parts) {
      if (outer >= 0 && part.size() < clusters[outer].nodes.size() &&
          is_worth_a_cluster(graph, part) && !is_too_dear(part)) {
        clusters.push_back({std::move(part), &cautious, outer});
      }
    }
  }
}

// Admission asks for each shape several times, and each question to TensorFlow takes long.
ShapeOracle remembering(const ShapeOracle& shape_of) {
  auto known = std::make_shared<std::map<std::pair<const Node*, int>, std::optional<Shape>>>();
  return [known, shape_of](const Node& node, int port) {
    const auto [entry, is_new] = known->try_emplace({&node, port});
    if (is_new) entry->second = shape_of(node, port);
    return entry->second;
  };
}

Optimized make_clusters(const std::string& bytes, const OpDefs& ops, Surroundings surroundings,
                        bool has_list_kernels) {
  try {
    const Graph graph(edit_field(bytes, /*node*/ 1, with_named_stream), ops);
    surroundings.shape_of = remembering(surroundings.shape_of);
    const std::vector<std::string> turned_down = try_each_node(graph, surroundings);
    Admission bold = admit(graph, surroundings, turned_down, Ambition::bold);
    Admission cautious = admit(graph, surroundings, turned_down, Ambition::cautious);
    const std::vector<std::vector<int>> found = find_clusters(graph, bold);
    std::vector<Cluster> clusters;
    for (const std::vector<int>& nodes : found) clusters.push_back({nodes, &bold});
    add_inner_clusters(graph, cautious, clusters);
    return {with_clusters(graph, clusters, has_list_kernels), report_on(graph, bold, found)};
  } catch (const Unsupported& refusal) {
    return {bytes, formatted("no clusters: {}\n", refusal.what())};
  }
}

}  // namespace

Optimized optimize(std::string graph, const OpDefs& ops, const Surroundings& surroundings,
                   OptimizerOptions options) {
  const GpuVariables variables = gpu_variables_of(graph, ops);
  graph = edit_field(graph, /*node*/ 1, [&](std::string_view node) {
    return on_cpu_if_needed(without_xla(node, variables), ops);
  });
  bool is_function = false;
  bool is_round_two = false;
  for (std::string_view node : repeated_field(graph, /*node*/ 1)) {
    options.makes_clusters &= op_of(node) != kClusterOp;
    is_function |= is_argument_or_result(node);
    is_round_two |= has_attribute(node, kSeenOnce);
  }
  if (!options.makes_clusters || !is_function) return {graph};
  if (!is_round_two) return {edit_field(graph, /*node*/ 1, for_round_two)};
  return make_clusters(graph, ops, surroundings, options.has_list_kernels);
}

}  // namespace sterling::graph
