// Finds which consumers may skip the tiles that a mask has emptied.
//
// The mask itself is never looked at. The softmax's sum also finds each tile's greatest
// exponent. A later consumer skips the tiles in which every exponential is zero, if zeros there
// make its own weights zero. So causal, padding and window masks are all alike, and a row that is
// wholly masked, whose exponentials are not zero, gets the same result as without skipping.
#pragma once

#include <set>

#include "passes/attention/score_readers.h"

namespace sterling::passes {

// Below this, an exponential is zero in float32 and in both half types.
inline constexpr double kVanishingExponent = -110;

struct Masking {
  ir::NodeId total;     // the softmax's sum
  ir::NodeId exponent;  // the operand of its exponential
  // The weights that are zero wherever the exponential is, if all that they are multiplied by is
  // finite, and the total is not zero.
  std::set<ir::NodeId> vanishing;
};

// Gives nothing if there is no softmax, or nothing that could be a mask goes into it.
std::optional<Masking> find_masking(const ir::Program& program, const ScoreReaders& readers);

}  // namespace sterling::passes
