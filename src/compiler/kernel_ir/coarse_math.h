// Float32 functions for results that end in a half type. Their relative error is about 1e-5 at
// most, a fiftieth of float16's ulp, and they take a third of the instructions of "math.h".
#pragma once

#include "compiler/kernel_ir/operators.h"

namespace sterling::compiler::coarse {

// What depends on `y` alone is shared by all quotients with that divisor.
Scalar quotient(Scalar x, Scalar y);
Scalar exp(Scalar x);
Scalar tanh(Scalar x);
Scalar erf(Scalar x);
Scalar erfc(Scalar x);

}  // namespace sterling::compiler::coarse
