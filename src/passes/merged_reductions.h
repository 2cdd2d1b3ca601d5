// Merges a reduction into the node that makes its operand, where nothing else reads that:
//
//   sum over b of a[b] @ c[b]   becomes one product, whose depth runs through every b. It is the
//                               gradient of weights that a batch of sequences shares.
//   max(max(x, 1), 0)           becomes one reduction, and so does min.
#pragma once

#include "ir/program.h"

namespace sterling::passes {

ir::Program with_merged_reductions(ir::Program program);

}  // namespace sterling::passes
