// Finds the functions whose last float32 digits nobody sees, because their results are only rounded
// to a half type. Those may be computed by "kernel_ir/coarse_math.h". A half-precision sigmoid is
//
//   cast(1 / (1 + exp(-x)), half)
//
// Adding positive numbers and dividing do not magnify a relative error, so exp and the quotient are
// coarse. In cast(exp(x) - 1, half) the difference does, so exp is not.
#pragma once

#include "ir/program.h"

namespace sterling::compiler {

// By node. In the body of an attention, all functions of half-precision scores are coarse, since
// the scores' own rounding has changed them far more.
std::vector<bool> find_coarse_nodes(const ir::Program& program, bool is_attention);

}  // namespace sterling::compiler
