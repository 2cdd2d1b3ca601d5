// The IR's element types and element-wise primitives, on a kernel's scalars. A type narrower than
// 32 bits is held in a 32-bit value that it can represent exactly.
#pragma once

#include "compiler/capabilities.h"
#include "compiler/kernel_ir/operators.h"
#include "ir/program.h"

namespace sterling::compiler {

DType register_type(DType dtype);
// The type of an element in memory, which for narrow types is their bits.
DType memory_type(DType dtype);
Scalar from_memory(Scalar stored, DType dtype);
Scalar to_memory(Scalar x, DType dtype);
// Wraps or rounds a value of the register type to one that `dtype` can represent.
Scalar narrow(Scalar x, DType dtype);
// The same for a value that is not denormal, which can be faster.
Scalar narrow_flushed(Scalar x, DType dtype, const Capabilities& device);

// TensorFlow's CPU kernels treat denormals as zero, both in operands and in results. `x` is a
// `dtype` in its register type; a value that cannot be denormal there is given back as it is.
Scalar flush_denormal(Scalar x, DType dtype, const Capabilities& device);

uint64_t register_bits(const Literal& scalar);
Scalar constant_of(KernelBuilder& builder, const Literal& scalar);
Scalar combine(ir::Combiner combiner, Scalar a, Scalar b);

struct Elementwise {
  ir::Prim prim;
  DType operand;  // the type of the last operand
  DType result;
  bool is_coarse = false;  // see "coarse_math.h"
  bool is_operand_flushed = false;
};
Scalar apply(const Elementwise& op, const Scalars& operands, const Capabilities& device);

}  // namespace sterling::compiler
