// Which kernels the device offers. They follow from the CPU's kernels in the running TensorFlow,
// so that the device takes the ops and types that the CPU takes, in every version.
#pragma once

#include <vector>

#include "graph/definitions.h"
#include "ops/registry.h"

namespace sterling::graph {

inline constexpr const char* kDeviceType = "GPU";

// At most one kernel for each op. One without a lowering runs its nodes on the CPU.
std::vector<KernelDef> plan_kernels(const OpDefs& ops, const std::vector<KernelDef>& existing,
                                    const ops::Registry& lowerings);

}  // namespace sterling::graph
