// Counts what a program from STERLING_DUMP would cost on Metal, with generated kernels and without.
// It builds the graph that a Mac would, with MLX's real compiler, and never evaluates it.
//
//   metal_costs *_cluster.txt
#include <mlx/export.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>

#include "compiler/fusion/materialisation.h"
#include "engine/mlx/legalize.h"
#include "engine/mlx/module/owner_thread.h"
#include "engine/mlx/module/pending_rows.h"
#include "engine/mlx/module/procedure.h"
#include "engine/mlx/module/stages.h"
#include "engine/mlx/sparse_updates.h"
#include "engine/mlx/staging.h"
#include "metal/graph_costs.h"
#include "program_reader.h"

namespace sterling::mlx {
namespace {

class IdleQueue : public EvalQueue {
 public:
  IdleQueue() : EvalQueue(mx::Stream(0, mx::Device::gpu)) {}
  void start(Arrays /*arrays*/) override {}
  void wait_for(mx::array& /*started*/) override {}
  std::optional<std::string> attempt(const Arrays& /*inputs*/, const Arrays& /*outputs*/) override {
    return std::nullopt;
  }
};

// As on a Mac that has run the program before.
class TrustingLedger : public KernelLedger {
 public:
  Standing standing_of(const std::string& /*kernel*/) override { return Standing::trusted; }
  void trust(const std::string& /*kernel*/) override {}
  void retire(const std::string& /*kernel*/, const std::string& /*reason*/) override {}
};

// The bytes of an input that a stage leaves unread, because it only gathers from it.
double unread_bytes(const ir::Program& legal, int input) {
  auto unread = static_cast<double>(legal.inputs[input].bytes());
  for (const ir::Node& node : legal.nodes) {
    if (node.prim == ir::Prim::reshape || node.prim == ir::Prim::reinterpret) continue;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const ir::Node& home = legal[compiler::home_of(legal, node.operands[i])];
      if (home.prim != ir::Prim::input || home.as<ir::Index>().value != input) continue;
      if (node.prim != ir::Prim::gather || i > 0) return 0;
      unread -= static_cast<double>(node.type.bytes());
    }
  }
  return std::max(unread, 0.0);
}

// MLX's graph does not show that a generated kernel reads only some rows of a table.
double unread_bytes(const StagedProgram& program) {
  double bytes = 0;
  for (const Stage& stage : program.stages) {
    if (!stage.generated) continue;
    for (const MetalDispatch& dispatch : stage.generated->dispatches) {
      for (int buffer : dispatch.reads)
        bytes += buffer < std::ssize(stage.arguments) ? unread_bytes(stage.legal, buffer) : 0;
    }
  }
  return bytes;
}

// A step writes the rows that the one before it left pending, so each step pays for one such write.
Routine with_row_writes(Routine split, std::vector<SparseUpdate> updates) {
  return [split = std::move(split), updates = std::move(updates)](const Arrays& inputs,
                                                                  Context& context) {
    Arrays outputs = split(inputs, context);
    for (const SparseUpdate& update : updates) {
      mx::array& table = outputs[update.tables[0]];
      table = with_rows_written(inputs[update.input], update.row_count, outputs[update.rows], table,
                                context.queue->stream());
    }
    return outputs;
  };
}

void report(const ir::Program& given, bool generates_kernels) {
  const auto [program, updates] = after_passes(given, generates_kernels, false);
  const StagedProgram staged =
      generates_kernels ? Stager(UINT64_MAX).stage(program) : StagedProgram();
  const Routine routine = with_row_writes(
      generates_kernels ? routine_of(staged, /*may_fuse=*/true, std::make_shared<TrustingLedger>())
                        : routine_of(legalized(program, UINT64_MAX), /*may_fuse=*/true),
      updates);
  Context context{std::make_unique<IdleQueue>()};
  Arrays inputs;
  for (const Type& type : program.inputs)
    inputs.emplace_back(shape_of(type.shape), dtype_of(type.dtype), nullptr, Arrays());
  GraphCosts costs = costs_of(routine(inputs, context));
  costs.bytes -= unread_bytes(staged);
  std::vector<double> milliseconds(9);
  for (double& time : milliseconds) {
    const auto start = std::chrono::steady_clock::now();
    routine(inputs, context);
    time =
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(milliseconds.begin(), milliseconds.end());
  const std::string line = formatted(
      "  kernels {:3} {:6} dispatches ({} hidden copies) {:7.3f} GB {:4} compiles {:7.1f} ms on "
      "the host, {} sparse updates",
      generates_kernels ? "on" : "off", costs.dispatches, costs.hidden_copies, costs.bytes / 1e9,
      costs.compiles, milliseconds[milliseconds.size() / 2], updates.size());
  std::puts(line.c_str());
}

// Without Metal, MLX builds a custom kernel's graph only inside a function that it exports.
void report_both(const ir::Program& program) {
  const auto work = [&](const mx::Args& arguments) {
    for (bool generates_kernels : {false, true}) report(program, generates_kernels);
    return arguments;
  };
  mx::export_function([](const mx::ExportCallbackInput&) {}, work, {mx::array(0)});
}

}  // namespace
}  // namespace sterling::mlx

int main(int argc, char** argv) try {
  sterling::mlx::OwnerThread thread([] {});  // for its large stack
  for (const char* path : std::span(argv + 1, argc - 1)) {
    std::ifstream file(path);
    thread.call([&] { sterling::mlx::report_both(sterling::read_dumped_program(file)); });
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "metal_costs: %s\n", error.what());
  return 1;
}
