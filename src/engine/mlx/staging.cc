#include "engine/mlx/staging.h"

#include <algorithm>
#include <set>

#include "compiler/compiler.h"
#include "compiler/fusion/materialisation.h"
#include "compiler/fusion/outline.h"
#include "compiler/plan/ordering.h"
#include "engine/mlx/legalize.h"
#include "engine/mlx/waves.h"
#include "ir/error.h"
#include "ir/printer.h"
#include "passes/ordered_scatter.h"

namespace sterling::mlx {
namespace {

using compiler::Region;
using compiler::Specialisation;
using ir::NodeId;
using ir::Prim;

// Each batch is a kernel to compile, which two fusions do not repay.
constexpr size_t kSmallestBatch = 3;
// A larger fusion takes far longer than its launch, and a batch would only hold its memory longer.
constexpr double kMostBatchedBytes = 16 << 20;
// From this size on, writing a variable over its old value is worth a launch of its own.
constexpr size_t kLeastBytesInPlace = 2 << 20;

bool is_mlx_product(const ir::Node& node) {
  return (node.prim == Prim::matmul || node.prim == Prim::conv) && is_float(node.type.dtype);
}

// Spells convolutions and their gradients in the products that MLX has. The compiler then fuses the
// padding and gathering that this adds.
ir::Tensor as_mlx_products(const ir::Node& node, const ir::Tensors& operands) {
  const auto* window = std::get_if<ir::Window>(&node.attributes);
  if (window == nullptr || !has_trait(node.prim, ir::kSumsProducts) || !is_float(node.type.dtype)) {
    return passes::rebuilt(node, operands);
  }
  // A depthwise filter's gradient has no product in it, only sums.
  const bool is_depthwise = window->groups > 1 && window->groups == operands[0].dim(-1);
  if (node.prim == Prim::conv_filter_grad && is_depthwise) return passes::rebuilt(node, operands);
  return legalize_window(node, operands);
}

// An input may be a slice that is aligned only for its own type, which MLX's ops allow for.
bool widens_an_input(const ir::Program& program) {
  return std::any_of(program.nodes.begin(), program.nodes.end(), [&](const ir::Node& node) {
    if (node.prim != Prim::reinterpret) return false;
    const ir::Node& home = program[compiler::home_of(program, node.operands[0])];
    return home.prim == Prim::input && size_of(node.type.dtype) > size_of(home.type.dtype);
  });
}

// Whether MLX fuses the whole program into one kernel that is as exact as a generated one.
bool is_plain_arithmetic(const ir::Program& program) {
  // These are the limits of MLX's compiler.
  constexpr size_t kMostArrays = 24;
  constexpr int kMostDepth = 11;
  std::vector<int> depths;
  size_t arrays = program.outputs.size();
  for (const ir::Node& node : program.nodes) {
    const bool is_array = node.prim == Prim::input || node.prim == Prim::constant;
    arrays += is_array ? 1 : 0;
    int depth = 0;
    for (NodeId operand : node.operands) depth = std::max(depth, depths[operand] + 1);
    if (depths.emplace_back(depth) > kMostDepth) return false;
    const bool is_plain =
        is_array || has_trait(node.prim, ir::kRoundsCorrectly) || node.prim == Prim::div ||
        node.prim == Prim::sqrt || node.prim == Prim::neg || node.prim == Prim::select ||
        node.prim == Prim::reshape || node.prim == Prim::broadcast ||
        (node.prim == Prim::cast && is_float(program[node.operands[0]].type.dtype));
    if (!is_plain || (!is_float(node.type.dtype) && node.type.dtype != DType::boolean))
      return false;
  }
  return arrays <= kMostArrays;
}

// One or more fusions on their way to becoming a stage.
struct Part {
  std::vector<int> fusions;
  Region region;
  std::optional<compiler::Plan> plan;  // unless it is MLX's, or the compiler has refused it
  int level = 0;                       // it reads only from parts of lower levels
};

class Staging {
 public:
  Staging(const ir::Program& given, Specialisation specialisation, uint64_t max_buffer_bytes,
          MetalPlanner& planner)
      : program_(passes::rewritten(given, as_mlx_products)),
        schedule_(compiler::schedule(program_, is_mlx_product)),
        specialisation_(specialisation),
        max_buffer_bytes_(max_buffer_bytes),
        planner_(planner),
        result_{.input_types = program_.inputs},
        value_count_(static_cast<int>(program_.inputs.size())) {
    for (const auto& [input, output] : given.updates) {
      replaced_inputs_.insert(static_cast<int>(input));
      new_values_.insert(compiler::home_of(program_, program_.outputs[output]));
    }
  }

  StagedProgram run() && {
    for (const Part& part : batched(in_frugal_order(single_fusions()))) add_stage(part);
    for (NodeId output : program_.outputs) {
      const NodeId home = compiler::home_of(program_, output);
      if (program_[home].prim == Prim::constant && !values_.contains(home)) {
        result_.stages.push_back({.legal = {{}, {program_[home]}, {0}}});
        values_[home] = value_count_++;
      }
      result_.outputs.push_back(value_of(home));
      result_.output_types.push_back(program_[output].type);
    }
    result_.waves = plan_waves(result_, replaced_inputs_);
    return std::move(result_);
  }

 private:
  const ir::Node* anchor_of(const Part& part) const {
    const std::vector<NodeId>& anchors = schedule_.fusions[part.fusions[0]].anchors;
    return anchors.empty() ? nullptr : &program_[anchors[0]];
  }

  // A generated kernel's outputs are always new, but MLX's own ops write over an input that nothing
  // else needs. Several results, as Adam has, would cost MLX more than one pass.
  bool is_better_in_place(const Region& region) const {
    const NodeId written = region.writes.at(0);
    return region.writes.size() == 1 && new_values_.contains(written) &&
           program_[written].type.bytes() >= kLeastBytesInPlace &&
           is_plain_arithmetic(region.program);
  }

  Part part_of(const std::vector<int>& fusions) const {
    Part part{fusions, compiler::outline(program_, schedule_, fusions)};
    if (const ir::Node* anchor = anchor_of(part); anchor != nullptr && is_mlx_product(*anchor))
      return part;
    if (widens_an_input(part.region.program) || is_better_in_place(part.region)) return part;
    try {
      part.plan = compiler::plan_program(part.region.program, device_, specialisation_);
    } catch (const Unsupported&) {  // NOLINT(bugprone-empty-catch): MLX's ops then run it
    }
    return part;
  }

  // By level. Work that only the outputs wait for, such as an optimizer's updates, comes last.
  std::vector<Part> single_fusions() const {
    std::vector<Part> parts;
    std::vector<int> levels(schedule_.fusions.size());
    std::vector<bool> is_read(schedule_.fusions.size());
    for (int fusion : schedule_.order) {
      for (NodeId read : parts.emplace_back(part_of({fusion})).region.reads) {
        const int source = schedule_.fusion_of[read];
        if (source == compiler::Schedule::kNone) continue;
        levels[fusion] = std::max(levels[fusion], levels[source] + 1);
        is_read[source] = true;
      }
    }
    for (Part& part : parts)
      part.level = is_read[part.fusions[0]] ? levels[part.fusions[0]] : std::ssize(parts);
    std::stable_sort(parts.begin(), parts.end(),
                     [](const Part& a, const Part& b) { return a.level < b.level; });
    return parts;
  }

  // The compiler orders a plan in which each part is a dispatch, and each node a buffer.
  std::vector<Part> in_frugal_order(std::vector<Part> parts) const {
    compiler::Plan plan;
    for (const ir::Node& node : program_.nodes)
      plan.buffer_bytes.push_back(node.operands.empty() ? 0 : node.type.bytes());
    for (NodeId output : program_.outputs)
      plan.outputs.push_back(compiler::home_of(program_, output));
    for (int number = 0; const Part& part : parts) {
      compiler::Dispatch dispatch{.kernel = number++, .level = part.level};
      for (NodeId id : part.region.reads) dispatch.bindings.push_back({0, id, false});
      for (NodeId id : part.region.writes) dispatch.bindings.push_back({0, id, true});
      plan.dispatches.push_back(std::move(dispatch));
    }
    compiler::order_by_live_bytes(plan);
    std::vector<Part> ordered;
    for (const compiler::Dispatch& dispatch : plan.dispatches)
      ordered.emplace_back(std::move(parts[dispatch.kernel])).level = dispatch.level;
    return ordered;
  }

  static bool is_batchable(const Part& part) {
    return part.plan && part.plan->dispatches.size() == 1 &&
           part.plan->dispatches[0].is_batchable &&
           part.plan->dispatches[0].bytes <= kMostBatchedBytes;
  }

  // Joins the parts of one level that run the same kernel, as far as Metal can bind their buffers.
  std::vector<Part> batched(std::vector<Part> parts) const {
    struct Batch {
      std::vector<Part> members;
      std::set<NodeId> reads;
      size_t other_buffers = 0;
    };
    std::vector<Batch> batches;
    std::map<std::pair<int, Hash>, size_t> open;  // by level and kernel
    for (Part& part : parts) {
      size_t place = batches.size();
      const std::vector<NodeId>& reads = part.region.reads;
      const size_t others = is_batchable(part) ? part.plan->buffer_bytes.size() - reads.size() : 0;
      if (is_batchable(part)) {
        size_t& latest =
            open.try_emplace({part.level, part.plan->kernels[0].hash()}, place).first->second;
        if (latest < place) {
          std::set<NodeId> all_reads = batches[latest].reads;
          all_reads.insert(reads.begin(), reads.end());
          if (all_reads.size() + batches[latest].other_buffers + others > kMostBoundBuffers)
            latest = place;
        }
        place = latest;
      }
      batches.resize(std::max(batches.size(), place + 1));
      batches[place].reads.insert(reads.begin(), reads.end());
      batches[place].other_buffers += others;
      batches[place].members.push_back(std::move(part));
    }

    parts.clear();
    for (Batch& batch : batches) {
      std::vector<int> fusions;
      for (Part& member : batch.members) {
        fusions.push_back(member.fusions[0]);
        if (batch.members.size() < kSmallestBatch) parts.push_back(std::move(member));
      }
      if (fusions.size() >= kSmallestBatch) parts.push_back(part_of(fusions));
    }
    return parts;
  }

  int value_of(NodeId id) const {
    return program_[id].prim == Prim::input ? program_[id].as<ir::Index>().value : values_.at(id);
  }

  void add_stage(const Part& part) {
    const ir::Node* anchor = anchor_of(part);
    // Atomics add one update at a time, which is too inexact to test a kernel against.
    const bool is_scatter = anchor != nullptr && anchor->prim == Prim::scatter;
    const ir::Program& program = part.region.program;
    Stage stage{.legal = legalized(is_scatter ? passes::with_ordered_scatters(program) : program,
                                   max_buffer_bytes_)};
    for (NodeId read : part.region.reads) stage.arguments.push_back(value_of(read));
    for (NodeId written : part.region.writes) values_[written] = value_count_++;
    try {
      if (part.plan) stage.generated = planner_.plan(*part.plan);
    } catch (const Unsupported&) {  // NOLINT(bugprone-empty-catch): MLX's ops then run it
    }
    if (!stage.generated && anchor != nullptr && anchor->prim == Prim::loop) {
      stage.body = std::make_shared<const StagedProgram>(
          Staging(*anchor->as<ir::Loop>().body, Specialisation::always, max_buffer_bytes_, planner_)
              .run());
    }
    result_.stages.push_back(std::move(stage));
  }

  compiler::Capabilities device_ = metal_capabilities();
  ir::Program program_;
  compiler::Schedule schedule_;
  Specialisation specialisation_;
  uint64_t max_buffer_bytes_;
  MetalPlanner& planner_;
  StagedProgram result_;
  int value_count_;
  std::map<NodeId, int> values_;
  std::set<int> replaced_inputs_;
  std::set<NodeId> new_values_;  // of those inputs
};

}  // namespace

compiler::Capabilities metal_capabilities() {
  return {.flushes_float32 = true,
          .fuses_multiply_add = true,
          .has_buffer_addresses = false,
          .shared_bytes = 32768,
          .max_groups_x = MetalKernel::kGroupsPerRow,
          // MLX does not tell. A count on the high side keeps more loops in one kernel, which
          // matters here because each iteration that is not costs the host a graph to build.
          .cores = 32,
          .shuffle_lanes = 32};
}

std::string to_string(const StagedProgram& program) {
  std::string text;
  std::map<std::string, const MetalKernel*> kernels;
  for (const Stage& stage : program.stages) {
    text += formatted("stage in {}:\n{}", stage.generated ? "generated kernels" : "MLX's ops",
                      to_string(stage.legal));
    if (stage.body)
      text += formatted("its loop's body:\n{}end of the body\n", to_string(*stage.body));
    for (size_t i = 0; stage.generated && i < stage.generated->dispatches.size(); ++i) {
      const MetalDispatch& dispatch = stage.generated->dispatches[i];
      text += formatted("runs {} in {} threadgroups\n", dispatch.kernel->name, dispatch.groups);
      kernels[dispatch.kernel->name] = dispatch.kernel.get();
    }
    text += "\n";
  }
  for (const Wave& wave : program.waves)
    text += formatted("a wave up to stage {}, after {} have ended\n", wave.end, wave.waves_ended);
  for (const auto& [name, kernel] : kernels) text += formatted("{}:\n{}\n", name, kernel->body);
  return text;
}

StagedProgram Stager::stage(const ir::Program& program) {
  return Staging(program, specialisation_for(policy_.outlook_of(program)), max_buffer_bytes_,
                 planner_)
      .run();
}

}  // namespace sterling::mlx
