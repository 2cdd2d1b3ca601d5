// Which kernels the device offers. They follow from the CPU's kernels in the running TensorFlow,
// so that the device takes the ops and types that the CPU takes, in every version. It adds the half
// types of "ops/widened_forms.h".
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/proto/definitions.h"

namespace sterling::graph {

// The types that the device may have. A CUDA build of TensorFlow keeps the first for its own
// kernels.
inline constexpr const char* kGpu = "GPU";
inline constexpr const char* kGpuBesideCuda = "SGPU";

// If an op has no lowering and is not `is_special`, its kernel falls back to the CPU.
std::vector<KernelDef> plan_kernels(const OpDefs& ops, const std::vector<KernelDef>& existing,
                                    const std::string& device_type,
                                    const std::function<bool(const std::string&)>& is_special);

}  // namespace sterling::graph
