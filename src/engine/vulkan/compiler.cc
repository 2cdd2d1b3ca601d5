#include "engine/vulkan/compiler.h"

#include "engine/vulkan/kernels/anchors.h"
#include "engine/vulkan/kernels/map.h"
#include "engine/vulkan/kernels/reduce.h"
#include "ir/error.h"

namespace sterling::vulkan {
namespace {

using ir::NodeId;
using ir::Prim;

// `nodes` reduce operands of one shape over the same axes, in one pass.
void plan_reduce(const Anchor& first, const std::vector<NodeId>& nodes) {
  const Shape& shape = first.shape(0);
  const Ints& axes = first.node.as<ir::Reduction>().axes;
  const Ints strides = row_major_strides(shape);
  const auto part = [&](int group) {
    Shape sizes = shape;
    for (int d = 0; d < shape.rank(); ++d) {
      if (axes.contains(d) != (group == Reduction::kElement)) sizes[d] = 1;
    }
    return dot(digits(group, sizes), strides);
  };
  const Affine index = part(Reduction::kOutput) + part(Reduction::kElement);
  const int64_t outputs = first.shape().product();
  Reduction reduction{.name = formatted("reduce {} over {}", shape, axes),
                      .outputs = outputs,
                      .length = shape.product() / outputs,
                      .along_rows = index.runs_along(Reduction::kElement),
                      .result = {Affine::count(Reduction::kOutput, outputs)},
                      .sink = first.sink};
  for (NodeId id : nodes) {
    const ir::Node& node = first.expressions.program()[id];
    const Source source = first.expressions.source(node.operands[0]);
    reduction.totals.push_back({node.as<ir::Reduction>().combiner, node.type.dtype,
                                [=](Formula& formula) { return source(formula, index, {}); }});
  }
  plan_reduction(first.planner, reduction);
}

void plan_parts(const Anchor& anchor) {
  std::vector<Part> parts(anchor.node.operands.size());
  for (int i = 0; Part & part : parts) {
    part = {anchor.source(i), anchor.shape(i)};
    ++i;
  }
  plan_concat(anchor.planner, parts, anchor.node.as<ir::Index>().value, anchor.shape(),
              anchor.sink);
}

void plan_anchors(const Anchor& first, const std::vector<NodeId>& nodes) {
  // clang-format off
  switch (first.node.prim) {
    case Prim::concat: return plan_parts(first);
    case Prim::reduce: return plan_reduce(first, nodes);
    case Prim::scan: return plan_scan(first);
    case Prim::scatter: return plan_scatter(first);
    case Prim::matmul: return plan_matmul(first);
    case Prim::conv: return plan_conv(first);
    case Prim::conv_input_grad: return plan_conv_input_grad(first);
    case Prim::conv_filter_grad: return plan_conv_filter_grad(first);
    case Prim::max_pool:
    case Prim::sum_pool: return plan_pool(first);
    case Prim::max_pool_grad:
    case Prim::sum_pool_grad: return plan_pool_grad(first);
    default: throw Unsupported(formatted("no Vulkan kernel for {}", first.name()));
  }
  // clang-format on
}

}  // namespace

Plan plan_program(const ir::Program& program, const Capabilities& device) {
  for (const ir::Node& node : program.nodes) require_indexable(node.type.elements());
  const Schedule fused = schedule(program);
  Planner planner(device);
  Expressions expressions(program, fused, planner);
  for (int number : fused.order) {
    const auto& [anchors, outputs] = fused.fusions[number];
    const Sink sink = expressions.sink(number);
    if (!anchors.empty()) {
      plan_anchors({planner, expressions, program[anchors[0]], sink}, anchors);
      continue;
    }
    const Type& type = program[outputs.at(0)].type;
    const auto no_results = [](Formula&) { return Refs(); };
    plan_map(planner, formatted("map {}", type), type.elements(), Affine::count(0, type.elements()),
             no_results, sink);
  }
  for (NodeId output : program.outputs) {
    const BufferId buffer = expressions.array_of(output).buffer;
    planner.plan().outputs.push_back(buffer);
  }
  return planner.finish();
}

}  // namespace sterling::vulkan
