// Half types that an op's CPU kernel lacks. XLA takes them, so a program under jit_compile=True may
// use them, and so may one that was written for CUDA. The device computes them in float32.
#pragma once

#include "ops/registry.h"

namespace sterling::ops {

bool is_widened(std::string_view op, DType dtype);

// Calls the lowering on float32 inputs, and rounds its results to the attribute T.
ir::Tensors lower_widened(const Lowering& lowering, Context& context);

}  // namespace sterling::ops
