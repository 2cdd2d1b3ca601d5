#include "graph/trace/lowered_node.h"

#include <algorithm>

#include "ops/widened_forms.h"
#include "os/long_doubles.h"

namespace sterling::graph {
namespace {

const ops::Lowering* form_for(const NodeDef& node, const ops::Lowering& lowering) {
  if (lowering.takes_complex || !node.has_complex_values()) return &lowering;
  const auto form = ops::complex_forms().find(node.op->name);
  return form != ops::complex_forms().end() ? &form->second : nullptr;
}

}  // namespace

LoweredNode::LoweredNode(const NodeDef& node, const ops::Lowering& lowering)
    : op_(node.op->name),
      lowering_(form_for(node, lowering)),
      attributes_(node.decoded_attributes()) {
  const std::vector<std::string>& names = lowering.host_inputs;
  for (const OpDef::Argument* argument : node.input_arguments()) {
    needs_host_value_.push_back(std::count(names.begin(), names.end(), argument->name) > 0);
    takes_offsets_.push_back(lowering_ != nullptr && lowering_->takes_offsets &&
                             is_one_of(argument->name, {"begin", "end"}));
  }
}

ir::Trace LoweredNode::trace(ir::Builder& builder, std::vector<ops::Input> inputs) const {
  if (!takes_its_types()) throw Unsupported("complex values have no lowering");
  [[maybe_unused]] const os::FullLongDoubles for_fitted_coefficients;
  const bool is_widened = std::any_of(inputs.begin(), inputs.end(), [&](const ops::Input& input) {
    return ops::is_widened(op_, input.tensor.dtype());
  });
  ops::Context context(builder, attributes_, std::move(inputs));
  ir::Tensors outputs = is_widened ? lower_widened(*lowering_, context) : lowering_->lower(context);
  ir::Trace trace{std::move(outputs), context.updates(), context.checks(), context.trims()};
  if (lowering_->draws_random) {
    trace.draws = {{.count = context.reserved_steps().value_or(trace.outputs[0].size() *
                                                               ops::kReservedPerNumber)}};
  }
  // A failed check may be reported long after its node ran, so the message names the op.
  for (ir::Check& check : trace.checks) check.message = op_ + ": " + check.message;
  return trace;
}

}  // namespace sterling::graph
