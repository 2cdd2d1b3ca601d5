#include "compiler/compiler.h"

#include "compiler/fusion/in_place.h"
#include "compiler/fusion/materialisation.h"
#include "compiler/kernels/anchors.h"
#include "compiler/kernels/attention/attention.h"
#include "compiler/kernels/fused_loop.h"
#include "compiler/kernels/map.h"
#include "compiler/kernels/reduce.h"
#include "compiler/kernels/rows.h"
#include "compiler/kernels/unrolled_loop.h"
#include "compiler/plan/batching.h"
#include "compiler/plan/ordering.h"
#include "compiler/plan/overwriting.h"
#include "compiler/repeated_fusions.h"
#include "ir/error.h"

namespace sterling::compiler {
namespace {

using ir::NodeId;
using ir::Prim;

class Compiler {
 public:
  Compiler(const ir::Program& program, Planner& planner, bool is_body)
      : program_(program),
        schedule_(schedule(program)),
        planner_(planner),
        expander_(program, schedule_, planner_, is_body) {}

  // An output may share its buffer with an input, a constant or another output.
  void plan(bool in_place) && {
    if (in_place) {
      last_updates_ = find_sparse_updates(program_);
      early_updates_ = find_early_sparse_updates(program_, schedule_);
    }
    for (NodeId output : program_.outputs) add_output(expander_.array_of(output).buffer);
    if (in_place) propose_overwrites();
    RepeatedFusions repeated(schedule_, expander_, planner_);
    for (int fusion : schedule_.order) repeated.plan(fusion, [&] { plan_fusion(fusion); });
  }

 private:
  void propose_overwrites() {
    Plan& plan = planner_.plan();
    std::set<BufferId> taken;
    for (const auto& [input, output] : program_.updates) {
      const Plan::Overwrite overwrite{static_cast<BufferId>(input), plan.outputs[output]};
      const bool is_returned = std::find(plan.outputs.begin(), plan.outputs.end(),
                                         overwrite.input) != plan.outputs.end();
      if (!is_returned &&
          can_overwrite(program_, schedule_, home_of(program_, program_.outputs[output]), input) &&
          taken.insert(overwrite.output).second) {
        plan.overwrites.push_back(overwrite);
      }
    }
  }

  // Each output has a buffer of its own, which the plan writes.
  static void plan_body(const ir::Program& body, Planner& planner) {
    Compiler compiler(body, planner, /*is_body=*/true);
    for (NodeId output : body.outputs) {
      const std::optional<Array> own = compiler.expander_.add_destination(output);
      compiler.add_output(own ? own->buffer : compiler.plan_copy(output));
    }
    for (int fusion : compiler.schedule_.order) compiler.plan_fusion(fusion);
    for (const auto& copy : compiler.copies_) copy();
  }

  void add_output(BufferId buffer) { planner_.plan().outputs.push_back(buffer); }

  BufferId plan_copy(NodeId id) {
    const int64_t count = program_[id].type.elements();
    const Array from = expander_.array_of(id);
    const Array to = planner_.temporary(from.dtype, count);
    copies_.emplace_back([=, this] {
      const Affine index = Affine::count(0, count);
      const auto value = [&](FusedExpression& expression) {
        return Refs{expression.load(from, index, {})};
      };
      plan_map(planner_, "copy", count, index, value, sink_of({to}));
    });
    return to.buffer;
  }

  void plan_fusion(int number) {
    const Fusion& fusion = schedule_.fusions[number];
    if (!fusion.passes.empty()) return plan_row_fusion(planner_, expander_, fusion, number);
    const Sink sink = expander_.sink(number);
    if (fusion.anchors.empty()) {
      const Type& type = program_[fusion.outputs.at(0)].type;
      return plan_elementwise(planner_, formatted("map {}", type), expander_.order_of(number),
                              sink);
    }
    const Anchor anchor{planner_, expander_, program_[fusion.anchors[0]], sink};
    // clang-format off
    switch (anchor.node.prim) {
      case Prim::concat: return plan_concat(anchor);
      case Prim::reduce: return plan_reduce(anchor, number);
      case Prim::scan: return plan_scan(anchor);
      case Prim::scatter: return plan_any_scatter(anchor, fusion.anchors[0]);
      case Prim::matmul: return plan_matmul(anchor);
      case Prim::conv: return plan_conv(anchor);
      case Prim::conv_input_grad: return plan_conv_input_grad(anchor);
      case Prim::conv_filter_grad: return plan_conv_filter_grad(anchor);
      case Prim::max_pool:
      case Prim::sum_pool: return plan_pool(anchor);
      case Prim::max_pool_grad:
      case Prim::sum_pool_grad: return plan_pool_grad(anchor);
      case Prim::argsort: return plan_argsort(anchor);
      case Prim::loop: return plan_loop(anchor.node, fusion.outputs);
      default: throw Unsupported(formatted("no kernel for {}", anchor.name()));
    }
    // clang-format on
  }

  void plan_any_scatter(const Anchor& anchor, NodeId id) {
    const bool is_last = last_updates_.contains(id);
    if (!is_last && !early_updates_.contains(id)) return plan_scatter(anchor);
    plan_sparse_update(anchor, expander_.array_of(id), is_last);
  }

  // The fusion's anchors reduce operands of one shape over the same axes, in one pass.
  void plan_reduce(const Anchor& first, int fusion) {
    const Shape& shape = first.shape(0);
    const Ints& axes = first.node.as<ir::Reduction>().axes;
    const auto part = [&](int group) {
      Shape sizes = shape;
      for (int d = 0; d < shape.rank(); ++d) {
        if (axes.contains(d) != (group == ParallelReduction::kElement)) sizes[d] = 1;
      }
      return dot(digits(group, sizes), row_major_strides(shape));
    };
    const Affine index = part(ParallelReduction::kOutput) + part(ParallelReduction::kElement);
    const int64_t outputs = first.shape().product();
    ParallelReduction reduction{.name = formatted("reduce {} over {}", shape, axes),
                                .outputs = outputs,
                                .length = shape.product() / outputs,
                                .along_rows = index.runs_along(ParallelReduction::kElement),
                                .result = {Affine::count(ParallelReduction::kOutput, outputs)},
                                .sink = first.sink};
    reduction.elements = [&](FusedExpression& expression, Ref guard) {
      return expander_.reduced_elements(fusion, expression, index, guard);
    };
    for (NodeId id : schedule_.fusions[fusion].anchors) {
      reduction.totals.push_back(
          {program_[id].as<ir::Reduction>().combiner, program_[id].type.dtype});
    }
    plan_reduction(planner_, reduction);
  }

  void plan_loop(const ir::Node& node, const std::vector<NodeId>& wanted) {
    const auto& loop = node.as<ir::Loop>();
    std::vector<BufferId> operands;
    for (NodeId operand : node.operands) operands.push_back(expander_.array_of(operand).buffer);
    std::vector<BufferId> results(loop.body->outputs.size());
    for (int i = 0; i < std::ssize(results); ++i) {
      const Type type = loop.result_type(i);
      results[i] = planner_.temporary(type.dtype, type.elements()).buffer;
    }
    for (NodeId id : wanted)
      results[program_[id].as<ir::Index>().value] = expander_.array_of(id).buffer;
    const bool is_guarded = loop.kind == ir::Loop::Kind::guarded;
    if (loop.kind == ir::Loop::Kind::attention) {
      try {
        return plan_attention(planner_, expander_, *loop.body, operands, results);
      } catch (const Unsupported&) {  // NOLINT(bugprone-empty-catch): its definition runs instead
      }
    } else if (!is_guarded && try_plan_fused(planner_, loop, plan_body, operands, results)) {
      return;
    }
    if (!planner_.device().has_buffer_addresses)
      throw Unsupported("the loop is too large for one kernel");

    // The guards around this loop reach its body as further inputs, after any guard of its own.
    ir::Program guarded = *loop.body;
    std::vector<BufferId> guards;
    if (is_guarded) guards.push_back(static_cast<BufferId>(operands.size()) - 1);
    for (BufferId outer : planner_.guards()) {
      guards.push_back(static_cast<BufferId>(operands.size()));
      operands.push_back(outer);
      guarded.inputs.push_back({DType::boolean, {}});
    }
    // A body that repeats is always specialised, as its shapes seldom change with the count.
    Planner body(planner_.device(),
                 is_guarded ? planner_.specialisation() : Specialisation::always);
    body.set_guards(std::move(guards));
    plan_body(guarded, body);
    plan_unrolled(planner_, loop, body.finish(), operands, results);
  }

  const ir::Program& program_;
  Schedule schedule_;
  Planner& planner_;
  Expander expander_;
  std::vector<std::function<void()>> copies_;
  std::set<NodeId> last_updates_;
  std::set<NodeId> early_updates_;
};

}  // namespace

Plan plan_program(const ir::Program& program, const Capabilities& device,
                  Specialisation specialisation, bool in_place) {
  Planner planner(device, specialisation);
  Compiler(program, planner, /*is_body=*/false).plan(in_place && device.has_buffer_addresses);
  Plan plan = planner.finish();
  if (!device.has_buffer_addresses) return plan;
  order_by_live_bytes(plan);
  delay_overwrites(plan);
  defer_final_dispatches(plan);
  drop_unsafe_overwrites(plan);
  batch_dispatches(plan, /*shares_pipelines=*/specialisation == Specialisation::only_if_huge);
  if (plan.sparse_updates.empty()) return plan;
  const int last_level = plan.dispatches.back().level + 1;
  for (Dispatch& dispatch : plan.dispatches) {
    if (dispatch.is_last) dispatch.level = last_level;
  }
  sort_by_level(plan.dispatches);
  return plan;
}

}  // namespace sterling::compiler
