#include "compiler/kernels/expander.h"

#include <numeric>

#include "compiler/fusion/materialisation.h"
#include "compiler/indexing/views.h"

namespace sterling::compiler {
namespace {

using ir::Node;
using ir::NodeId;
using ir::Prim;

// Smaller tensors stay in the cache, in whatever order they are visited.
constexpr int64_t kElementsWorthOrdering = 1 << 16;

// An order that gives each workgroup one square of a transpose, so that both its loads and its
// stores touch whole runs of memory.
std::optional<Affine> in_squares(const CoalescedView& transposed) {
  constexpr int64_t kSide = 32;
  constexpr int64_t kShortestRun = 8;
  const auto& [shape, view] = transposed;
  const int last = shape.rank() - 1;
  const auto down = static_cast<int>(std::find(view.strides.begin(), view.strides.end(), 1) -
                                     view.strides.begin());
  if (down >= last) return std::nullopt;
  const int64_t height = std::gcd(shape[down], kSide);
  const int64_t width = std::gcd(shape[last], kSide);
  if (std::min(height, width) < kShortestRun) return std::nullopt;
  const Ints strides = row_major_strides(shape);
  const Shape squares = shape.with(down, shape[down] / height).with(last, shape[last] / width);
  return dot(digits(0, squares + Ints{width / kShortestRun, height, kShortestRun}),
             strides.with(down, strides[down] * height).with(last, width) +
                 Ints{kShortestRun, strides[down], 1});
}

// Whether an anchor computes its results, as opposed to moving or choosing its operands' elements.
bool adds_or_multiplies(const Node& anchor) {
  if (const auto* reduction = std::get_if<ir::Reduction>(&anchor.attributes)) {
    return anchor.prim != Prim::scatter && has_trait(prim_of(reduction->combiner), ir::kFlushes);
  }
  return has_trait(anchor.prim, ir::kSumsProducts);
}

}  // namespace

Expander::Expander(const ir::Program& program, const Schedule& schedule, Planner& planner,
                   bool is_body)
    : program_(program), schedule_(schedule), planner_(planner), is_body_(is_body) {
  for (const Type& input : program.inputs) planner.add_buffer(input.bytes());
  planner.plan().input_count = program.inputs.size();
}

Expander::Expander(const ir::Program& body, const Schedule& schedule, const Expander& outer,
                   std::map<NodeId, BufferId> buffers)
    : program_(body),
      schedule_(schedule),
      planner_(outer.planner_),
      is_body_(outer.is_body_),
      buffers_(std::move(buffers)) {}

Array Expander::array_of(NodeId id) {
  const NodeId home = home_of(program_, id);
  const Node& node = program_[home];
  const DType dtype = program_[id].type.dtype;
  // Only stored tensors need 32-bit indices. Others are reached through their coordinates.
  require_indexable(program_[id].type.elements());
  const bool is_aligned = !is_body_ || program_[id].type.elements() % kLanes == 0;
  if (node.prim == Prim::input && !buffers_.contains(home))
    return {node.as<ir::Index>().value, dtype, is_aligned};
  const auto [entry, is_new] = buffers_.try_emplace(home);
  if (is_new) {
    entry->second = planner_.add_buffer(node.type.bytes());
    if (node.prim == Prim::constant) {
      planner_.plan().constants.emplace_back(entry->second, node.as<ir::Constant>().value);
    }
  }
  return {entry->second, dtype, is_aligned};
}

std::optional<Array> Expander::add_destination(NodeId id) {
  const NodeId home = home_of(program_, id);
  const Node& node = program_[home];
  if (schedule_.fusion_of[home] == Schedule::kNone || node.prim == Prim::loop_result) {
    return std::nullopt;
  }
  const bool is_first = !buffers_.contains(home);
  Array array = array_of(home);
  if (is_first) return array;
  array.buffer = planner_.add_buffer(node.type.bytes());
  more_destinations_.emplace(home, array);
  return array;
}

Source Expander::source(NodeId id) {
  return [this, id](FusedExpression& expression, const Affine& index, Ref guard) {
    return read({expression, Schedule::kNone, guard}, id, index);
  };
}

std::pair<NodeId, Affine> Expander::through_views(NodeId id, Affine index) {
  while (is_strided_view(program_[id].prim) && !is_in_memory(id, Schedule::kNone)) {
    const CoalescedView view(program_, program_[id]);
    const std::optional<Coordinates> at = unravel(index, view.shape);
    if (!at) break;
    index = view.operand_index(*at);
    id = program_[id].operands[0];
  }
  return {id, index};
}

std::optional<Array> Expander::words_of(NodeId id) {
  if (!is_in_memory(home_of(program_, id), Schedule::kNone) ||
      program_[id].type.bytes() % (kLanes * sizeof(uint32_t)) != 0) {
    return std::nullopt;
  }
  return Array{array_of(id).buffer, DType::u32};
}

void Expander::provide(int fusion, FusedExpression& expression, const Refs& results,
                       const Affine& index, Ref guard) {
  const std::vector<NodeId>& anchors = schedule_.fusions[fusion].anchors;
  for (size_t i = 0; i < anchors.size(); ++i) {
    const DType dtype = program_[anchors[i]].type.dtype;
    expression.remember(anchors[i], index, guard, [&] {
      const bool flushes = adds_or_multiplies(program_[anchors[i]]);
      return expression.map({results[i]}, [=, &device = planner_.device()](const Scalars& x) {
        return flushes ? narrow_flushed(flush_denormal(x[0], dtype, device), dtype, device)
                       : narrow(x[0], dtype);
      });
    });
  }
}

Sink Expander::sink(int fusion) {
  return [this, fusion](FusedExpression& expression, const Refs& results, const Affine& index,
                        Ref guard) {
    provide(fusion, expression, results, index, guard);
    for (NodeId output : schedule_.fusions[fusion].outputs)
      store({expression, fusion, guard}, output, index);
  };
}

Affine Expander::order_of(int fusion) const {
  const std::vector<NodeId>& outputs = schedule_.fusions[fusion].outputs;
  const int64_t count = program_[outputs.at(0)].type.elements();
  std::set<NodeId> seen;
  for (NodeId output : outputs) {
    if (count < kElementsWorthOrdering || planner_.generalises(count)) break;
    if (const std::optional<Affine> order = order_for_transpose(output, fusion, seen))
      return *order;
  }
  return Affine::count(0, count);
}

std::optional<Affine> Expander::order_for_transpose(NodeId id, int fusion,
                                                    std::set<NodeId>& seen) const {
  const Node& node = program_[id];
  if (!seen.insert(id).second || is_in_memory(id, fusion)) return std::nullopt;
  if (node.prim == Prim::transpose) return in_squares({program_, node});
  if (!is_elementwise(node.prim) && node.prim != Prim::reshape) return std::nullopt;
  for (NodeId operand : node.operands) {
    if (std::optional<Affine> order = order_for_transpose(operand, fusion, seen)) return order;
  }
  return std::nullopt;
}

Refs Expander::reduced_elements(int fusion, FusedExpression& expression, const Affine& index,
                                Ref guard) {
  const Place place{expression, fusion, guard};
  for (NodeId output : schedule_.fusions[fusion].side_outputs) store(place, output, index);
  Refs elements;
  for (NodeId anchor : schedule_.fusions[fusion].anchors) {
    elements.push_back(read(place, program_[anchor].operands[0], index));
  }
  return elements;
}

void Expander::store(const Place& place, NodeId id, const Affine& index) {
  const Ref value = read(place, id, index);
  place.expression.store(array_of(id), index, place.guard, value);
  for (auto [it, end] = more_destinations_.equal_range(id); it != end; ++it) {
    place.expression.store(it->second, index, place.guard, value);
  }
}

bool Expander::is_in_memory(NodeId id, int fusion) const {
  const Node& node = program_[id];
  if (node.prim == Prim::constant) return node.type.elements() > 1;
  const int owner = schedule_.fusion_of[id];
  return node.prim == Prim::input || node.prim == Prim::reinterpret ||
         (owner != Schedule::kNone && owner != fusion);
}

Ref Expander::read(const Place& place, NodeId id, const Affine& index) {
  // Equal constants are one node, but a kernel's code must not depend on which sizes are equal.
  NodeId origin = id;
  while (is_strided_view(program_[origin].prim)) origin = program_[origin].operands[0];
  if (program_[origin].operands.empty() && !is_in_memory(origin, place.fusion) &&
      !is_in_memory(id, place.fusion)) {
    return compute(place, id, index);
  }
  return place.expression.remember(id, index, place.guard, [&] {
    if (!is_in_memory(id, place.fusion)) return compute(place, id, index);
    return place.expression.load(array_of(id), index, place.guard);
  });
}

Ref Expander::compute(const Place& place, NodeId id, const Affine& index) {
  FusedExpression& expression = place.expression;
  const Node& node = program_[id];
  const DType dtype = node.type.dtype;
  switch (node.prim) {
    case Prim::constant:
      return expression.constant(expression.kernel().uniform(*node.as<ir::Constant>().value));
    case Prim::iota:
      return iota(expression, node, index);
    case Prim::reshape:
      return read(place, node.operands[0], index);
    case Prim::pad:
      return pad(place, node, index);
    case Prim::gather:
      return gather(place, node, index);
    default:
      break;
  }
  if (is_strided_view(node.prim)) {
    const CoalescedView view(program_, node);
    return read(place, node.operands[0],
                view.operand_index(expression.coordinates(index, view.shape)));
  }
  Refs operands;
  for (NodeId operand : node.operands) {
    const Ref value = read(place, operand, index);
    const bool needs_flush =
        has_trait(node.prim, ir::kSteepAtZero) && !has_trait(program_[operand].prim, ir::kFlushes);
    operands.push_back(needs_flush ? flushed(expression, value, program_[operand].type.dtype)
                                   : value);
  }
  const Node& last = program_[node.operands.back()];
  const Elementwise op{node.prim, last.type.dtype, dtype, is_coarse(id),
                       has_trait(last.prim, ir::kFlushes)};
  const Capabilities& device = planner_.device();
  return expression.map(operands, [op, &device](const Scalars& x) { return apply(op, x, device); });
}

Ref Expander::flushed(FusedExpression& expression, Ref value, DType dtype) const {
  const Capabilities& device = planner_.device();
  return expression.map(
      {value}, [dtype, &device](const Scalars& x) { return flush_denormal(x[0], dtype, device); });
}

Ref Expander::iota(FusedExpression& expression, const Node& node, const Affine& index) {
  const auto converted = [&](const Affine& affine) {
    return expression.map(
        {expression.value_of(affine)},
        [dtype = node.type.dtype](const Scalars& x) { return convert(x[0], dtype); });
  };
  if (node.type.elements() <= INT32_MAX) return converted(index);
  // The random bits for the dropout of very long attention are counted in 64 bits.
  const auto wide = [&](int64_t number) {
    return expression.kernel().uniform(Literal::of_integer(DType::i64, number));
  };
  Ref sum = expression.constant(wide(index.offset()));
  for (const auto& [digit, stride] : index.terms()) {
    sum = expression.map({sum, converted(Affine(0, {{digit, 1}}))},
                         [by = wide(stride)](const Scalars& x) { return x[0] + x[1] * by; });
  }
  return sum;
}

Ref Expander::pad(const Place& place, const Node& node, const Affine& index) {
  FusedExpression& expression = place.expression;
  Coordinates at = expression.coordinates(index, node.type.shape);
  for (size_t d = 0; d < at.size(); ++d) at[d] = at[d] + -node.as<ir::Padding>().low[d];
  const Access access = element_at(at, program_[node.operands[0]].type.shape);
  const Ref inside = expression.inside(access, place.guard);
  const Ref value = read({expression, place.fusion, inside}, node.operands[0], access.index);
  return expression.choose(inside, value, read(place, node.operands[1], 0));
}

Ref Expander::gather(const Place& place, const Node& node, const Affine& index) {
  FusedExpression& expression = place.expression;
  const Shape& source = program_[node.operands[0]].type.shape;
  Coordinates at = expression.coordinates(index, node.type.shape);
  const Ref wanted = read(place, node.operands[1], at[0] * node.type.shape[2] + at[2]);
  const Scalar last = expression.kernel().uniform(source[2] - 1);
  const Ref row = expression.map({wanted}, [last](const Scalars& x) {
    return convert(lesser(greater(x[0], 0), convert(last, x[0].dtype)), DType::u32);
  });
  at[2] = expression.as_count(row, source[2]);
  return read(place, node.operands[0], dot(at, row_major_strides(source)));
}

}  // namespace sterling::compiler
