#include "passes/pipeline.h"

#include "os/settings.h"
#include "passes/attention/fusing.h"
#include "passes/float64_bits.h"
#include "passes/guards.h"
#include "passes/loop_concats.h"
#include "passes/loop_hoisting.h"
#include "passes/merged_reductions.h"
#include "passes/ordered_scatter.h"

namespace sterling::passes {

ir::Program run_pipeline(const ir::Program& program, const Target& target) {
  ir::Program result = with_hoisted_loop_work(program);
  // This runs after hoisting, so that a concat which leaves its loop stays a concat.
  if (target.fuses_loops) result = with_loop_concats_as_selects(std::move(result));
  if (target.needs_ordered_scatters) result = with_ordered_scatters(result);
  // This follows the passes that may add float64 nodes.
  if (!target.has_float64) result = without_float64(result);
  // No pass that rewrites the bodies of loops may follow, as it would break a composite's form.
  if (const std::optional<bool> wish =
          target.fuses_attention ? target.fuses_attention : os::settings::fused_attention();
      target.fuses_loops && wish.value_or(true)) {
    result = with_fused_attention(std::move(result),
                                  {wish.has_value(), target.cores, target.memory_bytes});
  }
  // This follows attention, which takes the sums over grouped heads as they were written.
  result = with_merged_reductions(std::move(result));
  // This runs last, because no work is hoisted out of a guarded loop.
  if (target.skips_guarded_work) result = with_guarded_branches(std::move(result));
  result.updates = program.updates;
  return result;
}

}  // namespace sterling::passes
