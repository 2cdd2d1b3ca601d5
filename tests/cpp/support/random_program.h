#pragma once

#include "support/sample.h"

namespace sterling::testing {

// A few dozen nodes drawn from all primitives and dtypes, with shared values and several outputs.
Sample random_program(uint64_t seed);

}  // namespace sterling::testing
