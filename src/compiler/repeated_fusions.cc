#include "compiler/repeated_fusions.h"

#include <algorithm>

namespace sterling::compiler {
namespace {

using ir::NodeId;
using ir::Prim;

// The other anchors' generators do more to a plan than add dispatches and temporaries.
bool can_be_copied(const ir::Program& program, const Fusion& fusion) {
  if (fusion.anchors.empty()) return true;
  const Prim prim = program[fusion.anchors[0]].prim;
  return prim == Prim::reduce || prim == Prim::concat || prim == Prim::matmul ||
         prim == Prim::conv || prim == Prim::conv_input_grad || prim == Prim::conv_filter_grad;
}

struct Walk {
  Expander& expander;
  int fusion;
  RepeatedFusions::Form form;
  std::vector<BufferId> buffers;
  std::unordered_map<NodeId, NodeId> numbers;

  int buffer_of(NodeId id) {
    const BufferId buffer = expander.array_of(id).buffer;
    const auto found = std::find(buffers.begin(), buffers.end(), buffer);
    const auto number = static_cast<int>(found - buffers.begin());
    if (found == buffers.end()) buffers.push_back(buffer);
    return number;
  }

  NodeId visit(NodeId id) {
    if (const auto known = numbers.find(id); known != numbers.end()) return known->second;
    const ir::Node& given = expander.program()[id];
    ir::Node node = expander.is_in_memory(id, fusion)
                        ? ir::Node{Prim::input, given.type, {}, ir::Index{buffer_of(id)}}
                        : given;
    for (NodeId& operand : node.operands) operand = visit(operand);
    // Whether a value in memory needs flushing depends on the primitive that made it.
    form.roles.push_back(has_trait(given.prim, ir::kFlushes) ? 1 : 0);
    form.roles.push_back(expander.is_coarse(id) ? 1 : 0);
    form.nodes.push_back(std::move(node));
    return numbers[id] = static_cast<NodeId>(form.nodes.size()) - 1;
  }

  void add_roles(const std::vector<NodeId>& ids, bool are_stored) {
    form.roles.push_back(std::ssize(ids));
    for (NodeId id : ids) {
      const NodeId number = visit(id);
      form.roles.insert(form.roles.end(), {number, are_stored ? buffer_of(id) : -1});
    }
  }
};

}  // namespace

size_t RepeatedFusions::FormHash::operator()(const Form& form) const {
  size_t hash = 0;
  for (const ir::Node& node : form.nodes)
    hash = (hash * 0x9e3779b97f4a7c15 + static_cast<size_t>(node.prim)) * 31 + node.type.bytes();
  return hash;
}

void RepeatedFusions::plan(int number, const std::function<void()>& record) {
  const Fusion& fusion = schedule_.fusions[number];
  if (!can_be_copied(expander_.program(), fusion)) return record();
  Walk walk{expander_, number};
  walk.add_roles(fusion.anchors, /*are_stored=*/false);
  walk.add_roles(fusion.outputs, /*are_stored=*/true);
  walk.add_roles(fusion.side_outputs, /*are_stored=*/true);
  for (size_t count : fusion.passes) walk.form.roles.push_back(static_cast<int64_t>(count));
  if (const auto known = originals_.find(walk.form); known != originals_.end())
    return copy(known->second, walk.buffers);

  const Plan& plan = planner_.plan();
  const size_t first = plan.dispatches.size();
  const auto first_temporary = static_cast<BufferId>(plan.buffer_bytes.size());
  const size_t constants = plan.constants.size();
  record();
  // A buffer that the walk did not meet would be mistaken for a temporary.
  bool is_complete = plan.constants.size() == constants;
  for (const Dispatch& dispatch : std::span(plan.dispatches).subspan(first)) {
    for (const Dispatch::Binding& binding : dispatch.bindings) {
      is_complete &= binding.buffer >= first_temporary ||
                     std::count(walk.buffers.begin(), walk.buffers.end(), binding.buffer) > 0;
    }
  }
  if (!is_complete) return;
  originals_.emplace(std::move(walk.form),
                     Original{std::move(walk.buffers), first, plan.dispatches.size()});
}

void RepeatedFusions::copy(const Original& original, const std::vector<BufferId>& buffers) {
  std::unordered_map<BufferId, BufferId> replacements;
  for (size_t i = 0; i < buffers.size(); ++i) replacements[original.buffers[i]] = buffers[i];
  for (size_t i = original.first_dispatch; i < original.end_dispatch; ++i) {
    Dispatch dispatch = planner_.plan().dispatches[i];
    dispatch.level = 0;
    for (Dispatch::Binding& binding : dispatch.bindings) {
      const auto [entry, is_temporary] = replacements.try_emplace(binding.buffer);
      if (is_temporary)
        entry->second = planner_.add_buffer(planner_.plan().buffer_bytes[binding.buffer]);
      binding.buffer = entry->second;
    }
    planner_.add_dispatch(std::move(dispatch));
  }
}

}  // namespace sterling::compiler
