// Math functions that are good to a few ulps over their whole range, with IEEE's special values.
// A driver's own have loose error bounds or none, so these use only basic arithmetic.
#pragma once

#include <limits>

#include "compiler/kernel_ir/pairs.h"

namespace sterling::compiler {

inline Scalar is_finite(Scalar x) { return abs(x) < std::numeric_limits<double>::infinity(); }
// The bits of `x`, with all but the sign cleared.
inline Scalar sign_bit(Scalar x) { return bits(x) & bits(like(x, -0.0)); }
Scalar copy_sign(Scalar magnitude, Scalar sign);
Scalar round_to_even(Scalar x);
// Devices divide by way of a reciprocal, which must not leave the normal range. That of `y` times
// this power of two does not.
Scalar scale_for_reciprocal(Scalar y);
// The device's own quotient and root, corrected by one Newton step. That gains the last bit only if
// the device fuses multiply_add.
Scalar corrected_quotient(Scalar x, Scalar y);
Scalar corrected_sqrt(Scalar x);
// As C's fmod, exactly. It contains a loop.
Scalar remainder(Scalar x, Scalar y);

Scalar exp(Scalar x);
Scalar expm1(Scalar x);
Scalar log(Scalar x);
Scalar log1p(Scalar x);
Scalar tanh(Scalar x);
Scalar pow(Scalar x, Scalar y);
// Good to well under an ulp, so that a result that the type can hold comes out exactly.
Scalar exp_of_pair(const Pair& x);

// In rounded_division.cc. They are correctly rounded on any device, and take denormals for zero.
Scalar rounded_quotient(Scalar x, Scalar y);
Scalar rounded_sqrt(Scalar x);

// In trigonometry.cc.
Scalar sin(Scalar x);
Scalar cos(Scalar x);

// In error_function.cc.
Scalar erf(Scalar x);
Scalar erfc(Scalar x);
// The first terms of the power series of erf, for |x| up to 1.
Scalar erf_series(Scalar x, int terms);

}  // namespace sterling::compiler
