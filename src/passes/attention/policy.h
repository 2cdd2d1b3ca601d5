// Decides by its size whether attention is fused. Computing the scores again takes longer than
// storing them, so it has to save much memory.
#pragma once

#include "ir/program.h"

namespace sterling::passes {

struct AttentionPolicy {
  bool fuses_any_size = false;
  // The device's, or 0 if they are not known.
  uint32_t cores = 0;
  uint64_t memory_bytes = 0;

  bool is_worth_fusing(const ir::Program& program, const ir::Node& scores) const;
};

}  // namespace sterling::passes
