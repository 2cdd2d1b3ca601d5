#include "engine/mlx/staging.h"

#include <algorithm>
#include <set>

#include "compiler/compiler.h"
#include "compiler/fusion/materialisation.h"
#include "compiler/fusion/outline.h"
#include "engine/mlx/legalize.h"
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
        value_count_(static_cast<int>(program_.inputs.size())) {}

  StagedProgram run() && {
    for (const Part& part : batched(single_fusions())) add_stage(part);
    for (NodeId output : program_.outputs) {
      const NodeId home = compiler::home_of(program_, output);
      if (program_[home].prim == Prim::constant && !values_.contains(home)) {
        result_.stages.push_back({.legal = {{}, {program_[home]}, {0}}});
        values_[home] = value_count_++;
      }
      result_.outputs.push_back(value_of(home));
      result_.output_types.push_back(program_[output].type);
    }
    return std::move(result_);
  }

 private:
  const ir::Node* anchor_of(const Part& part) const {
    const std::vector<NodeId>& anchors = schedule_.fusions[part.fusions[0]].anchors;
    return anchors.empty() ? nullptr : &program_[anchors[0]];
  }

  Part part_of(const std::vector<int>& fusions) const {
    Part part{fusions, compiler::outline(program_, schedule_, fusions)};
    if (const ir::Node* anchor = anchor_of(part); anchor != nullptr && is_mlx_product(*anchor))
      return part;
    if (widens_an_input(part.region.program)) return part;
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
      part.level = is_read[part.fusions[0]] ? levels[part.fusions[0]] : INT32_MAX;
    std::stable_sort(parts.begin(), parts.end(),
                     [](const Part& a, const Part& b) { return a.level < b.level; });
    return parts;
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
  for (const auto& [name, kernel] : kernels) text += formatted("{}:\n{}\n", name, kernel->body);
  return text;
}

StagedProgram Stager::stage(const ir::Program& program) {
  return Staging(program, specialisation_for(policy_.outlook_of(program)), max_buffer_bytes_,
                 planner_)
      .run();
}

}  // namespace sterling::mlx
