#include "engine/mlx/sparse_updates.h"

#include <numeric>

#include "compiler/fusion/in_place.h"
#include "compiler/fusion/materialisation.h"
#include "ir/tensor_ops.h"
#include "passes/pipeline.h"

namespace sterling::mlx {
namespace {

using ir::NodeId;
using ir::Prim;
using ir::Tensor;
using ir::Tensors;

Tensors picked(const Tensors& values, const std::vector<NodeId>& ids) {
  Tensors result;
  for (NodeId id : ids) result.push_back(values[id]);
  return result;
}

Tensors copy_nodes(const ir::Program& program, ir::Builder& builder) {
  Tensors inputs;
  for (const Type& type : program.inputs) inputs.push_back(builder.input(type));
  Tensors values;
  for (const ir::Node& node : program.nodes) {
    values.push_back(
        node.prim == Prim::input
            ? inputs[node.as<ir::Index>().value]
            : builder.add(node.prim, node.type, picked(values, node.operands), node.attributes));
  }
  return values;
}

// The rows that a scatter names, sorted, and what they hold after it. The same scatter runs on a
// small table with one row for each update. Rows 7, 2, 7 become 2, 7, 7, and both updates of row 7
// go to its first place, from which the second is then copied.
std::pair<Tensor, Tensor> changed_rows(ir::Combiner how, const Tensor& table, const Tensor& indices,
                                       const Tensor& updates) {
  const Tensor clamped = clamp(indices, 0, table.dim(0) - 1);
  const Tensor order = argsort(cast(clamped, DType::u32));
  const Tensor rows = cast(gather(clamped, order, 0), DType::i32);
  const Tensor place = iota(table.builder(), DType::i32, rows.size());
  const Tensor first_place =
      scan(ir::Combiner::max, select(equal(rows, shifted(rows, 0, 1, -1)), 0, place), 0);
  const Tensor is_in_range = gather(equal(clamped, indices), order, 0);
  const Tensor merged = scatter(how, gather(table, rows, 0), select(is_in_range, first_place, -1),
                                gather(updates, order, 0));
  return {rows, gather(merged, first_place, 0)};
}

// Rows are written as words of up to 4 bytes, which MLX counts in int32.
bool has_countable_words(const Type& table) {
  const size_t row_bytes = table.bytes() / table.shape[0];
  return table.bytes() / std::gcd(row_bytes, sizeof(uint32_t)) <= INT32_MAX;
}

SplitProgram split_sparse_updates(const ir::Program& program) {
  const std::set<NodeId> scatters = compiler::find_sparse_updates(program);
  if (scatters.empty()) return {program, {}};
  ir::Builder builder;
  const Tensors values = copy_nodes(program, builder);
  Tensors outputs = picked(values, program.outputs);
  std::vector<SparseUpdate> updates;
  for (NodeId id : scatters) {
    const ir::Node& node = program[id];
    if (!has_countable_words(node.type)) continue;
    const Tensors operands = picked(values, node.operands);
    const auto [rows, contents] =
        changed_rows(node.as<ir::Reduction>().combiner, operands[0], operands[1], operands[2]);
    SparseUpdate update{
        .input = program[compiler::home_of(program, node.operands[0])].as<ir::Index>().value,
        .row_count = node.type.shape[0],
        .rows = static_cast<int>(outputs.size())};
    for (int output = 0; output < std::ssize(program.outputs); ++output) {
      if (compiler::home_of(program, program.outputs[output]) != id) continue;
      update.tables.push_back(output);
      outputs[output] = contents;
    }
    if (update.tables.empty()) continue;
    outputs.push_back(rows);
    updates.push_back(std::move(update));
  }
  SplitProgram split{builder.finish(outputs), std::move(updates)};
  for (const ir::Program::Update& update : program.updates) {
    if (!scatters.contains(compiler::home_of(program, program.outputs[update.output])))
      split.program.updates.push_back(update);
  }
  return split;
}

}  // namespace

SplitProgram after_passes(const ir::Program& program, bool generates_kernels,
                          bool is_deterministic) {
  SplitProgram split = split_sparse_updates(program);
  // A generated scatter combines repeated rows in a fixed order, but MLX's does so with atomics.
  const bool needs_order = is_deterministic || (!generates_kernels && !split.updates.empty());
  split.program = passes::run_pipeline(split.program, {.has_float64 = false,
                                                       .fuses_loops = generates_kernels,
                                                       .needs_ordered_scatters = needs_order});
  return split;
}

}  // namespace sterling::mlx
