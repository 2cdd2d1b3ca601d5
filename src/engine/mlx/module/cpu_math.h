#pragma once

#include "engine/mlx/module/translate.h"

namespace sterling::mlx {

// Applies a function of the C library to a float32 array on a CPU stream. MLX's CPU back end is
// far rougher than its Metal one (exp is 60 ulps off, and erf(1e-8) is 0), and tests of the engine
// should not need looser limits there.
mx::array mapped_on_cpu(float (*function)(float), const mx::array& x, mx::Stream stream);

}  // namespace sterling::mlx
