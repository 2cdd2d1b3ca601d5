#include "graph/cluster/cluster_writer.h"

#include <algorithm>
#include <utility>

#include "graph/cluster/inner_graph.h"
#include "graph/cluster/list_placement.h"
#include "graph/proto/node_writer.h"

namespace sterling::graph {
namespace {

constexpr int kOutside = -1;

class Writer {
 public:
  Writer(const Graph& graph, const std::vector<Cluster>& clusters, bool has_list_kernels)
      : graph_(graph),
        clusters_(clusters),
        cluster_of_(graph.size(), kOutside),
        is_clustered_(graph.size()),
        results_(clusters.size()),
        awaited_(clusters.size()) {
    for (int cluster = 0; cluster < std::ssize(clusters); ++cluster) {
      const std::vector<int>& nodes = clusters[cluster].nodes;
      for (int id : nodes) {
        cluster_of_[id] = cluster;
        is_clustered_[id] = true;
      }
      devices_.push_back(device_of(cluster));
      is_all_on_device_.push_back(std::all_of(nodes.begin(), nodes.end(), [&](int id) {
        return can_run_on_device(graph[id]) && (has_list_kernels || !needs_list_kernel(graph[id]));
      }));
    }
  }

  std::string run() {
    output_ = without_field(graph_.bytes(), /*node*/ 1);
    for (int id = 0; id < graph_.size(); ++id) write_original(id);
    for (int cluster = 0; cluster < std::ssize(clusters_); ++cluster) write_cluster(cluster);
    return std::move(output_);
  }

 private:
  static std::string part(int cluster, std::string_view what = "") {
    return formatted("sterling/cluster_{}{}", cluster, what);
  }

  int outermost(int cluster) const {
    return cluster == kOutside || clusters_[cluster].outer == kOutside ? cluster
                                                                       : clusters_[cluster].outer;
  }
  bool holds(int cluster, int id) const {
    return cluster_of_[id] == cluster || outermost(cluster_of_[id]) == cluster;
  }
  // The outermost cluster that an edge leaves on its way from node `id` to a node of `user`.
  int cluster_left(int id, int user) const {
    const int cluster = cluster_of_[id];
    if (outermost(cluster) != outermost(user)) return outermost(cluster);
    return cluster == user || cluster == outermost(cluster) ? kOutside : cluster;
  }

  // The GPU that a node moves to, if any. A cluster's original nodes move, and so does a constant
  // that only one cluster uses. Cold nodes stay, since they may have no kernel for a GPU.
  std::optional<std::string_view> new_device(int id) const {
    const Node& node = graph_[id];
    const bool follows_users = is_copied(node) && !node.users.empty() && can_run_on_device(node);
    const int cluster = outermost(cluster_of_[follows_users ? node.users[0] : id]);
    const auto is_inside = [&](int user) { return holds(cluster, user); };
    if (cluster == kOutside || !is_all_on_device_[cluster] ||
        clusters_[cluster].admission->is_cold[id] ||
        (follows_users && !std::all_of(node.users.begin(), node.users.end(), is_inside))) {
      return std::nullopt;
    }
    return devices_[cluster];
  }

  std::string original_name(Edge edge) const {
    const bool is_cast =
        new_device(edge.node) && bool_element_output(graph_[edge.node]) == edge.port;
    return is_cast ? graph_.name_of({edge.node}) + "/as_bool" : graph_.name_of(edge);
  }

  void write_cast(const std::string& name, const std::string& input, DataType from, DataType to,
                  std::string_view device, const std::set<std::string>& controls) {
    std::vector<std::string> inputs = {input};
    inputs.insert(inputs.end(), controls.begin(), controls.end());
    NodeWriter(name, "Cast", device)
        .inputs(inputs)
        .type("SrcT", from)
        .type("DstT", to)
        .add_to(output_);
  }

  // The name by which a node refers to `edge`. `user` is that node's cluster, or kOutside.
  std::string input_name(Edge edge, int user) {
    const int cluster = cluster_left(edge.node, user);
    if (cluster == kOutside) return original_name(edge);
    std::vector<Edge>& results = results_[cluster];
    const auto index = std::find(results.begin(), results.end(), edge) - results.begin();
    if (index == std::ssize(results)) results.push_back(edge);
    return part(cluster, formatted("/result_{}", index));
  }

  std::string control_name(int id, int user) {
    const int cluster = cluster_left(id, user);
    if (cluster == kOutside) return '^' + graph_.name_of({id});
    awaited_[cluster].insert(id);
    return '^' + part(cluster, "/done");
  }

  // Before a graph's first run, TensorFlow computes on the host whatever follows from constants,
  // even if it would never run. Its optimizer has left only the large results, such as a causal
  // mask.
  bool would_be_folded(int id) const {
    const Node& node = graph_[id];
    const auto is_constant = [&](Edge edge) {
      while (graph_[edge.node].op == "Identity") edge = graph_[edge.node].inputs[0];
      return graph_[edge.node].op == "Const";
    };
    return is_clustered_[id] && computes_on_device(node) && !node.def.op->is_stateful &&
           !node.inputs.empty() && std::all_of(node.inputs.begin(), node.inputs.end(), is_constant);
  }

  // TensorFlow folds nothing beyond a Merge. The Identity skips it in the calls that skip the node.
  std::string write_unfoldable(int id, const std::string& input,
                               const std::set<std::string>& controls) {
    const std::string name = graph_.name_of({id}) + "/unfoldable";
    const std::string_view device = new_device(id).value_or(graph_[id].device);
    const DataType type = graph_.type_of(graph_[id].inputs[0]);
    std::vector<std::string> inputs = {input};
    inputs.insert(inputs.end(), controls.begin(), controls.end());
    NodeWriter(name + "/if_needed", "Identity", device)
        .inputs(inputs)
        .type("T", type)
        .add_to(output_);
    NodeWriter(name, "Merge", device)
        .inputs({name + "/if_needed"})
        .type("T", type)
        .integer("N", 1)
        .add_to(output_);
    return name;
  }

  void write_original(int id) {
    const Node& node = graph_[id];
    const int cluster = cluster_of_[id];
    std::vector<std::string> inputs;
    std::set<std::string> controls;
    for (Edge input : node.inputs) inputs.push_back(input_name(input, cluster));
    for (int control : node.controls) controls.insert(control_name(control, cluster));
    const bool is_first = std::none_of(node.predecessors.begin(), node.predecessors.end(),
                                       [&](int before) { return holds(cluster, before); });
    if (cluster != kOutside && is_first) controls.insert('^' + part(cluster, "/declined"));
    if (would_be_folded(id)) inputs[0] = write_unfoldable(id, inputs[0], controls);
    inputs.insert(inputs.end(), controls.begin(), controls.end());
    NodeWriter writer(node.bytes);
    if (const std::optional<std::string_view> device = new_device(id)) {
      move_to_device(node, *device, writer);
      if (const std::optional<int> input = bool_element_input(node)) {
        const std::string name = graph_.name_of({id}) + "/as_float";
        write_cast(name, std::exchange(inputs[*input], name), DataType::boolean, DataType::f32,
                   *device, controls);
      }
      if (const std::optional<int> port = bool_element_output(node)) {
        write_cast(original_name({id, *port}), graph_.name_of({id, *port}), DataType::f32,
                   DataType::boolean, *device, controls);
      }
    }
    writer.inputs(inputs).add_to(output_);
  }

  std::string_view device_of(int cluster) const {
    const std::vector<int>& nodes = clusters_[cluster].nodes;
    const auto computes = [&](int id) { return computes_on_device(graph_[id]); };
    return graph_[*std::find_if(nodes.begin(), nodes.end(), computes)].device;
  }

  void write_cluster(int cluster) {
    device_ = devices_[cluster];
    const int outer = clusters_[cluster].outer;
    const InnerGraph inner(graph_, clusters_[cluster], is_clustered_);
    std::vector<std::string> inputs;
    std::map<Role, std::vector<DataType>> types;
    bool follows_outer_node = false;
    for (const auto& [role, edge] : inner.arguments()) {
      inputs.push_back(input_name(edge, cluster));
      types[role].push_back(graph_.type_of(edge));
      follows_outer_node |= holds(outer, edge.node);
    }
    std::set<std::string> controls;
    for (int id : clusters_[cluster].nodes) {
      for (int control : graph_[id].controls) {
        if (!holds(cluster, control)) controls.insert(control_name(control, cluster));
        follows_outer_node |= !holds(cluster, control) && holds(outer, control);
      }
    }
    if (outer != kOutside && !follows_outer_node) controls.insert('^' + part(outer, "/declined"));
    inputs.insert(inputs.end(), controls.begin(), controls.end());
    std::vector<DataType> result_types;
    for (Edge result : results_[cluster]) result_types.push_back(graph_.type_of(result));

    NodeWriter(part(cluster), kClusterOp, device_)
        .inputs(inputs)
        .integer("variable_count", std::ssize(types[Role::variable]))
        .types("key_types", types[Role::key])
        .types("host_types", types[Role::on_host])
        .types("tensor_types", types[Role::tensor])
        .types("result_types", result_types)
        .text("graph", inner.serialized(results_[cluster]))
        .add_to(output_);
    write_branching(cluster);
    for (int index = 0; index < std::ssize(result_types); ++index) write_result(cluster, index);
  }

  std::string write(const std::string& name, std::string_view op, DataType type,
                    const std::vector<std::string>& inputs) {
    NodeWriter node(name, op, device_);
    node.inputs(inputs).type("T", type);
    if (op == "Merge") node.integer("N", 2);
    if (op == "Bitcast") node.type("type", type == DataType::i32 ? DataType::f32 : DataType::i32);
    node.add_to(output_);
    return name;
  }

  void write_branching(int cluster) {
    const std::string fork = write(part(cluster, "/fork"), "Switch", DataType::i32,
                                   {part(cluster, ":1"), part(cluster)});
    write(part(cluster, "/declined"), "Identity", DataType::i32, {fork});
    if (awaited_[cluster].empty()) return;
    std::set<std::string> controls;
    for (int id : awaited_[cluster]) controls.insert(control_name(id, cluster));
    std::vector<std::string> inputs = {fork};
    inputs.insert(inputs.end(), controls.begin(), controls.end());
    const std::string slow = write(part(cluster, "/finished"), "Identity", DataType::i32, inputs);
    write(part(cluster, "/done"), "Merge", DataType::i32, {fork + ":1", slow});
  }

  // Switch and Merge keep an int32 in host memory, so an int32 result is bitcast to float32 on its
  // way through them.
  void write_result(int cluster, int index) {
    const std::string name = part(cluster, formatted("/result_{}", index));
    const Edge result = results_[cluster][index];
    const bool is_disguised = graph_.type_of(result) == DataType::i32;
    const DataType type = is_disguised ? DataType::f32 : graph_.type_of(result);
    std::string fast = part(cluster, formatted(":{}", ClusterSignature::kFirstResult + index));
    std::string slow = input_name(result, cluster);
    if (is_disguised) {
      fast = write(name + "/fast", "Bitcast", DataType::i32, {fast});
      slow = write(name + "/slow", "Bitcast", DataType::i32, {slow});
    }
    fast = write(name + "/if_ran", "Switch", type, {fast, part(cluster)}) + ":1";
    const std::string merged =
        write(is_disguised ? name + "/merged" : name, "Merge", type, {fast, slow});
    if (is_disguised) write(name, "Bitcast", type, {merged});
  }

  const Graph& graph_;
  const std::vector<Cluster>& clusters_;
  std::vector<int> cluster_of_;  // each node's innermost
  std::vector<bool> is_clustered_;
  std::vector<std::string_view> devices_;  // by cluster, as are the next three
  std::vector<bool> is_all_on_device_;
  std::vector<std::vector<Edge>> results_;
  std::vector<std::set<int>> awaited_;  // the nodes on which others have control edges
  std::string output_;
  std::string_view device_;
};

}  // namespace

std::string with_clusters(const Graph& graph, const std::vector<Cluster>& clusters,
                          bool has_list_kernels) {
  return Writer(graph, clusters, has_list_kernels).run();
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (int id : graph.order()) {
    text += formatted("{} = {}", graph[id].name, graph[id].op);
    for (Edge input : graph[id].inputs) text += ' ' + graph.name_of(input);
    for (int control : graph[id].controls) text += " ^" + graph.name_of({control});
    text += '\n';
  }
  return text;
}

}  // namespace sterling::graph
