// Keeps a staged program's memory near what its order needs.
//
// Left to itself, MLX evaluates a graph breadth first, and allocates every result when it queues
// the kernel, long before earlier results are freed. So the stages are handed over in waves, which
// fixes their order, and a wave that would exceed a budget first waits for earlier ones to end.
// Far from the peak nothing waits.
#pragma once

#include <set>

#include "engine/mlx/staged_program.h"

namespace sterling::mlx {

// `replaced_inputs` are those that the program updates, which are freed after their last reader.
// Gives no waves if all that the program allocates fits the budget.
std::vector<Wave> plan_waves(const StagedProgram& program, const std::set<int>& replaced_inputs);

}  // namespace sterling::mlx
