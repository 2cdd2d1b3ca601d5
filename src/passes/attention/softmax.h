// Finds the two totals of a softmax, which one composite can give together:
//
//   maximum = max(logits)
//   total   = sum(exp(logits - maximum))
#pragma once

#include "passes/attention/score_readers.h"

namespace sterling::passes {

struct Softmax {
  const Consumer* maximum;
  const Consumer* total;
};

// Gives nothing unless all of it is in float32, and exactly as above. The kernel subtracts each
// row's maximum so far, and a half type would round that difference in another way.
std::optional<Softmax> find_softmax(const ir::Program& program, const ScoreReaders& readers);

}  // namespace sterling::passes
