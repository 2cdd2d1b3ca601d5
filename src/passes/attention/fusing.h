// Replaces each reduction and product that reads attention's scores by a composite, which computes
// the scores again for itself (see "ir/attention.h"). Nothing is then left that needs them stored.
// A training step becomes:
//
//   composite   computes again   gives
//   1           Q K'             each row's maximum and sum of exponentials; which tiles are masked
//   2           Q K'             the output
//   3           Q K' and dO V'   each row's sum for the softmax's gradient
//   4           Q K' and dO V'   the gradient of Q
//   5           Q K' and dO V'   the gradients of K and V
//
// Each holds the program's own element-wise work, so masks, biases and dropout need no cases.
// A softmax of another form than `find_softmax` knows has its maximum in a composite of its own.
#pragma once

#include "passes/attention/policy.h"

namespace sterling::passes {

ir::Program with_fused_attention(ir::Program program, const AttentionPolicy& policy);

}  // namespace sterling::passes
