#include <algorithm>

#include "graph/cluster/assumptions.h"
#include "graph/cluster/clustering.h"
#include "graph/cluster/known_values.h"
#include "graph/proto/kernel_plan.h"
#include "graph/trace/list_ops.h"
#include "graph/trace/lowered_node.h"
#include "graph/trace/offsets.h"
#include "graph/trace/padded_rows.h"
#include "graph/trace/structural_ops.h"
#include "ops/ragged/measuring.h"

namespace sterling::graph {
namespace {

constexpr int64_t kMostCopiedElements = 64;

// As in data[:step]. A cluster that held such a slice would compile a new program for every step.
constexpr const char* kFromArgument =
    "its slice bounds depend on a function argument, so each new value would recompile";

bool only_routes(const Node& node) {
  return is_one_of(node.op, {"Const", "Enter", "Exit", "Identity", "LoopCond", "Merge",
                             "NextIteration", "NoOp", "Switch"});
}

// What earlier rounds of admission have decided.
struct Decisions {
  Guard assumed;
  // Nodes of data-dependent size whose results, if padded, would reach a node that cannot take
  // them.
  std::set<int> unpadded;
};

class Admitter {
 public:
  Admitter(const Graph& graph, const Surroundings& surroundings,
           const std::vector<std::string>& turned_down, Ambition ambition, Decisions& decisions)
      : graph_(graph),
        shape_of_(surroundings.shape_of),
        turned_down_(turned_down),
        is_bold_(ambition == Ambition::bold),
        decisions_(decisions),
        known_(graph, shape_of_),
        result_{.ambition = ambition,
                .takes_costly_branches = is_bold_ && surroundings.skips_guarded_work,
                .refusals = std::vector<std::string>(graph.size()),
                .needed = std::vector<std::vector<Edge>>(graph.size()),
                .assumed = decisions.assumed,
                .is_cold = std::vector<bool>(graph.size())} {}

  // It adds to the decisions whatever the next round should do otherwise.
  Admission run() {
    for (int id : graph_.order()) {
      const Node& node = graph_[id];
      result_.is_cold[id] = is_cold(node);
      known_.visit(id, !volatile_inputs(id).empty());
      if (result_.is_cold[id]) continue;
      const char* const problem = note_needed_values(id);
      if (problem != nullptr) result_.measured.erase(id);
      result_.refusals[id] = refusal(id, problem);
      if (!result_.refusals[id].empty()) result_.measured.erase(id);
      note_sizes(id, problem != nullptr && problem != kFromArgument);
      if (node.op == "ReadVariableOp") read_variables_.insert(variable_of(node));
    }
    result_.is_foldable = known_.foldable();
    return std::move(result_);
  }

 private:
  bool is_cold(const Node& node) const {
    return std::any_of(node.guard.begin(), node.guard.end(), [&](Condition condition) {
      condition.side = 1 - condition.side;
      return result_.assumed.contains(condition);
    });
  }

  std::vector<int> volatile_inputs(int id) const {
    std::vector<int> inputs;
    for (int i = 0; Edge input : graph_[id].inputs) {
      if (result_.volatile_values.contains(input)) inputs.push_back(i);
      ++i;
    }
    return inputs;
  }

  bool has_padded_segments(const Node& node) const {
    const std::optional<Edge> measured = segments_counted_from(graph_, node);
    return measured && padding_sources_.contains(*measured);
  }

  // Returns why the values that tracing needs will not be known, or null if they will.
  const char* note_needed_values(int id) {
    constexpr const char* kFromData =
        "a shape, a list index or a loop's iteration count depends on tensor values";
    const Node& node = graph_[id];
    const ListOp* list_op = find_list_op(node);
    const ops::Lowering* lowering = list_op == nullptr ? find_lowering(node.op) : nullptr;
    const bool is_slice = lowering != nullptr && lowering->takes_offsets;
    std::vector<Edge>& needed = result_.needed[id];
    bool has_moving_offsets = false;
    for (int input : traced_inputs(node)) {
      const Edge edge = node.inputs[input];
      const bool may_count = node.op == "LoopCond" || (list_op && list_op->index_input == input);
      if (may_count  ? known_.is_scheduled(edge)
          : is_slice ? known_.is_steady(edge)
                     : known_.foldable()[edge.node]) {
        needed.push_back(edge);
      } else if (is_bold_ && lowering != nullptr && node.guard.empty() &&
                 known_.is_measurable(edge)) {
        needed.push_back(edge);
        result_.measured.insert(id);
      } else if (is_bold_ && is_slice && LoweredNode(node.def, *lowering).takes_offsets(input)) {
        has_moving_offsets = true;
      } else if (!is_bold_ ||
                 (may_count ? node.def.flag(kResizeAttribute)
                            : input != kSegmentCountInput || !has_padded_segments(node))) {
        return known_.foldable()[edge.node] ? kFromArgument : kFromData;
      }
    }
    if (is_bold_ && lowering != nullptr && lowering->has_dynamic_size &&
        (known_.is_measurable({id}) || ops::find_measure(node.op) != nullptr)) {
      if (known_.is_measurable({id})) needed = node.inputs;
      result_.measured.insert(id);
    }
    if (has_moving_offsets) {
      const std::optional<std::vector<Edge>> more = known_.fixing_size_of(node);
      const auto folds = [&](int input) { return known_.foldable()[node.inputs[input].node]; };
      if (!more) return folds(kBeginInput) && folds(kEndInput) ? kFromArgument : kFromData;
      needed.insert(needed.end(), more->begin(), more->end());
    }
    const bool changes_length = is_one_of(node.op, {"TensorListPopBack", "TensorListPushBack"}) ||
                                (list_op != nullptr && node.def.flag(kResizeAttribute));
    return changes_length && known_.is_in_open_loop(node) ? kFromData : nullptr;
  }

  Edge variable_of(const Node& node) const {
    Edge handle = node.inputs[0];
    while (is_one_of(graph_[handle.node].op, {"Enter", "Identity", "Switch"})) {
      handle = graph_[handle.node].inputs[0];
    }
    return handle;
  }

  bool has_traceable_types(const Node& node) const {
    const bool takes_any = only_routes(node) || node.op == "Assert";
    const auto is_traceable = [&](DataType type) {
      return dtype_of(type) || type == DataType::resource ||
             (type == DataType::variant && (only_routes(node) || find_list_op(node) != nullptr)) ||
             (type == DataType::string && takes_any);
    };
    const std::vector<DataType> inputs = node.def.input_types();
    const std::vector<DataType> outputs = node.def.output_types();
    const bool passes_handles = std::count(outputs.begin(), outputs.end(), DataType::resource) > 0;
    return std::all_of(inputs.begin(), inputs.end(), is_traceable) &&
           std::all_of(outputs.begin(), outputs.end(), is_traceable) &&
           (!passes_handles || only_routes(node));
  }

  static bool takes_complex(const Node& node) {
    if (only_routes(node)) return true;
    return find_list_op(node) == nullptr &&
           LoweredNode(node.def, *find_lowering(node.op)).takes_its_types();
  }

  bool uses_value_index(int id) const {
    return std::any_of(graph_[id].users.begin(), graph_[id].users.end(), [&](int user) {
      return std::count(graph_[user].inputs.begin(), graph_[user].inputs.end(), Edge{id, 1}) > 0;
    });
  }

  bool can_take_padding(const Node& node, const ops::Lowering* lowering,
                        const std::vector<int>& inputs) const {
    const auto is_padded = [&](int input) { return padding_sources_.contains(node.inputs[input]); };
    // A costly op is worth padding a value that comes from outside the cluster.
    return is_bold_ && takes_padded_rows(node, inputs) &&
           ((lowering != nullptr && lowering->takes_padded_rows) ||
            std::all_of(inputs.begin(), inputs.end(), is_padded));
  }

  std::string refusal(int id, const char* unknown_value) const {
    const Node& node = graph_[id];
    const std::vector<int> padded = volatile_inputs(id);
    const bool is_measured = result_.measured.contains(id);
    if (node.inputs.empty() && node.controls.empty()) return "it has no inputs";
    // Control-flow and list nodes may join a cluster even from the CPU: TensorFlow puts them there
    // because it lacks a kernel, not because the user asked.
    const bool may_move = only_routes(node) || find_list_op(node) != nullptr;
    const ops::Lowering* lowering = find_lowering(node.op);
    if (!may_move && lowering == nullptr) return "its op has no lowering";
    if (lowering != nullptr && lowering->has_dynamic_size && !is_measured &&
        (!is_bold_ || decisions_.unpadded.contains(id)))
      return "the size of its output depends on tensor values";
    if (lowering != nullptr && lowering->runs_alone && padded.empty() && !is_measured)
      return "some input values would need the CPU's kernel, so it must run by itself";
    const bool is_plain_copy =
        node.op == "Identity" && node.guard.empty() && dtype_of(graph_.type_of({id}));
    if ((!may_move || is_plain_copy) && !is_on_device(node)) return "it is not placed on the GPU";
    if (!has_traceable_types(node)) return "it has a dtype that clusters do not support";
    if (node.def.has_complex_values() && !takes_complex(node))
      return "its op has no lowering for complex numbers";
    if (!turned_down_[id].empty()) return "the GPU cannot run it: " + turned_down_[id];
    if (!padded.empty() && !can_take_padding(node, lowering, padded))
      return "the size of an input depends on tensor values";
    if (unknown_value != nullptr) return unknown_value;
    if (node.op == "Merge" && graph_.variable_at(id) == nullptr &&
        (!graph_.first_branch_of(id) || uses_value_index(id))) {
      return "it does not merge the two branches of a plain tf.cond";
    }
    if (node.op == "AssignVariableOp" && !read_variables_.contains(variable_of(node))) {
      return "it assigns a variable that has not been read yet, and so may be initialising it";
    }
    return "";
  }

  // The nodes of data-dependent size from which the node's padded inputs stem.
  std::set<int> padding_sources_of(const Node& node) const {
    std::vector<Edge> inputs = node.inputs;
    if (has_padded_segments(node)) inputs.push_back(segments_counted_from(graph_, node).value());
    std::set<int> sources;
    for (Edge input : inputs) {
      const auto found = padding_sources_.find(input);
      if (found != padding_sources_.end())
        sources.insert(found->second.begin(), found->second.end());
    }
    return sources;
  }

  // A size that follows from data may differ on every call, and a cluster that saw it would be
  // compiled each time. Such a value is volatile. Unless it can be padded, the nodes after it stay
  // outside clusters until TensorFlow knows the shapes again.
  void note_sizes(int id, bool has_size_from_data) {
    const Node& node = graph_[id];
    const bool is_admitted = result_.refusals[id].empty();
    std::set<int> sources = padding_sources_of(node);
    if (!is_admitted) decisions_.unpadded.insert(sources.begin(), sources.end());
    if (node.def.op == nullptr) return;
    const ops::Lowering* lowering = find_lowering(node.op);
    if (lowering != nullptr && lowering->has_dynamic_size && !result_.measured.contains(id))
      sources.insert(id);
    const bool is_opaque = !only_routes(node) && find_list_op(node) == nullptr &&
                           !node.def.op->is_stateful && !node.inputs.empty() &&
                           !node.op.starts_with("Optional");
    const bool ends_padding = is_admitted && lowering != nullptr && lowering->takes_padded_rows;
    const bool is_suspect =
        !ends_padding && (!sources.empty() || !volatile_inputs(id).empty() ||
                          (lowering != nullptr ? has_size_from_data : is_opaque));
    const std::vector<DataType> types = node.def.output_types();
    for (int port = 0; port < std::ssize(types); ++port) {
      if (!dtype_of(types[port])) continue;
      const std::optional<Shape> shape = shape_of_(node, port);
      if (!is_suspect && shape) steady_sizes_.insert(shape->begin(), shape->end());
      const auto is_steady = [&](int64_t size) {
        return size >= 0 || (size < -1 && steady_sizes_.contains(size));
      };
      if (!is_suspect || (shape && std::all_of(shape->begin(), shape->end(), is_steady))) continue;
      result_.volatile_values.insert({id, port});
      if (is_admitted) padding_sources_[{id, port}] = sources;
    }
  }

  const Graph& graph_;
  const ShapeOracle& shape_of_;
  const std::vector<std::string>& turned_down_;
  bool is_bold_;
  Decisions& decisions_;
  KnownValues known_;
  Admission result_;
  std::map<Edge, std::set<int>> padding_sources_;  // for each padded value
  std::set<int64_t> steady_sizes_;
  std::set<Edge> read_variables_;
};

}  // namespace

// A partial device name, which user code may give, does not show that TensorFlow has placed the
// node.
bool is_on_device(const Node& node) {
  return node.device.starts_with("/job:") &&
         (node.device.find(formatted("/device:{}:", kGpu)) != std::string_view::npos ||
          node.device.find(formatted("/device:{}:", kGpuBesideCuda)) != std::string_view::npos);
}

Admission admit(const Graph& graph, const Surroundings& surroundings,
                const std::vector<std::string>& turned_down, Ambition ambition) {
  std::set<std::string_view> tasks;
  for (int id = 0; id < graph.size(); ++id) {
    const std::string_view device = graph[id].device;
    if (device.starts_with("/job:")) tasks.insert(device.substr(0, device.find("/device:")));
  }
  if (tasks.size() > 1) throw Unsupported("the graph spans several tasks");
  for (Decisions decisions;;) {
    const Decisions before = decisions;
    Admission admission = Admitter(graph, surroundings, turned_down, ambition, decisions).run();
    if (decisions.unpadded != before.unpadded) continue;
    if (ambition == Ambition::bold) decisions.assumed.merge(branches_to_assume(graph, admission));
    if (decisions.assumed == before.assumed) return admission;
  }
}

bool is_copied(const Node& node) {
  return node.op == "Const" && node.controls.empty() &&
         node.def.tensor_shape("value").product() <= kMostCopiedElements;
}

std::vector<int> traced_inputs(const Node& node) {
  if (node.op == "LoopCond") return {0};
  std::vector<int> inputs;
  if (const ListOp* op = find_list_op(node)) {
    inputs = op->fixed_inputs;
    if (op->index_input >= 0) inputs.push_back(op->index_input);
  } else if (const ops::Lowering* lowering = find_lowering(node.op)) {
    const LoweredNode lowered(node.def, *lowering);
    const bool has_measure = ops::find_measure(node.op) != nullptr;
    const std::vector<const OpDef::Argument*> arguments = node.def.input_arguments();
    for (int i = 0; i < std::ssize(arguments); ++i) {
      // All inputs of a ragged op but its contents decide its sizes.
      const bool is_content =
          is_one_of(arguments[i]->name, {"default_value", "params_dense_values", "values"});
      if (lowered.needs_host_value(i) || (has_measure && !is_content)) inputs.push_back(i);
    }
  }
  return inputs;
}

}  // namespace sterling::graph
