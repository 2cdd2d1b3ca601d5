// What a program may return. Beside each element that the host engine computes stands its slack: a
// bound on how far a right engine can be from it, given rounding, fused multiply-adds, another
// order of summation and flushed denormals. Slack is carried from node to node, so it grows under
// cancellation, and becomes infinite where rounding may tip a comparison, a floor or an index.
#pragma once

#include <string>
#include <vector>

#include "ir/program.h"

namespace sterling::testing {

struct Expected {
  Literal value;
  std::vector<double> slack;
};

std::vector<Expected> reference(const ir::Program& program, const std::vector<Literal>& inputs);

// Describes the elements that lie outside their slack; empty if none does.
std::string mismatches(const Expected& expected, const Literal& actual);

// The distance between neighbouring values of a float type at `value`.
double ulp_at(DType dtype, double value);
// The error that an element-wise primitive may have on a float type; 0 if it must be exact.
double allowed_ulps(ir::Prim prim, DType dtype);
// Whether a device may take `value` for zero.
bool may_flush(DType dtype, double value);

}  // namespace sterling::testing
