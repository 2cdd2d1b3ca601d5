// The rules by which slack passes through each primitive; see "support/reference.h".
#pragma once

#include "support/reference.h"

namespace sterling::testing {

using Reals = std::vector<double>;
using Operands = std::vector<const Expected*>;

Literal evaluate_node(ir::Node node, const std::vector<Literal>& operands);
Reals slack_of(const ir::Node& node, const Operands& operands, const Literal& result);

// Zero between equal values or two NaNs, and infinite between a NaN and a number.
double distance(double a, double b);
double smallest_normal(DType dtype);
double largest_finite(DType dtype);

}  // namespace sterling::testing
