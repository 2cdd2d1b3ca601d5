// The rewrites that a program goes through before an engine compiles it, in a fixed order.
#pragma once

#include <optional>

#include "ir/program.h"

namespace sterling::passes {

// What the passes need to know about an engine.
struct Target {
  bool has_float64 = true;
  // Whether Sterling's compiler makes the kernels, and so can run a small loop, or attention, as
  // one kernel.
  bool fuses_loops = false;
  // Whether results must repeat bit for bit on an engine whose scatters add in no fixed order.
  bool needs_ordered_scatters = false;
  // Whether the device can skip the work of a guarded loop.
  bool skips_guarded_work = false;
  // Whether attention is fused at any size, or never. Unset, the setting or else the size decides.
  std::optional<bool> fuses_attention;
  // The device's, or 0 if they are not known.
  uint32_t cores = 0;
  uint64_t memory_bytes = 0;
};

// Throws Unsupported if the target cannot run the program.
ir::Program run_pipeline(const ir::Program& program, const Target& target);

}  // namespace sterling::passes
