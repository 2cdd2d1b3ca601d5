#include "compiler/kernel_ir/elementwise.h"

#include <bit>
#include <cfloat>
#include <cmath>

#include "compiler/kernel_ir/coarse_math.h"
#include "compiler/kernel_ir/math.h"
#include "ir/error.h"

namespace sterling::compiler {
namespace {

using ir::Prim;

Scalar round_to_float16(Scalar x) {
  if (x.builder->opaque_zero()) return round_to_half(x);
  // Adding a number with the right exponent pushes the unwanted bits off the end.
  const Scalar exponent = lesser(greater(bits(x) & 0x7f800000, (127 - 14) << 23), (127 + 16) << 23);
  const Scalar pusher = bitcast(exponent + (13 << 23), DType::f32);
  const Scalar rounded = (abs(x) + pusher) - pusher;
  return copy_sign(select(rounded > 65504, INFINITY, rounded), x);
}

// A driver's own conversion may truncate, and NVIDIA's does, whatever rounding a kernel asks for.
Scalar round_to_bfloat16(Scalar x) {
  const Scalar pattern = bits(x);
  const Scalar rounded =
      select(is_nan(x), pattern | 0x400000, pattern + 0x7fff + (pattern >> 16 & 1));
  return bitcast(rounded & 0xffff0000, DType::f32);
}

// The same in five steps, of which only three are integer ones, which many GPUs do at half speed.
// The two sums add 32,767 units in the last place, and one more if the last bit that stays is odd.
// They carry NaN and infinity through, but would flush a denormal.
Scalar round_normal_to_bfloat16(Scalar x) {
  const auto masked = [](Scalar value, uint32_t mask) {
    return bitcast(bits(value) & mask, DType::f32);
  };
  const Scalar nudged = multiply_add(masked(x, 0xff810000), 0x1p-16, x);
  return masked(multiply_add(masked(x, 0xff800000), (32767 - 128) * 0x1p-23, nudged), 0xffff0000);
}

Scalar without_denormal(Scalar x) {
  const double least_normal = x.dtype == DType::f64 ? DBL_MIN : double{FLT_MIN};
  return select(abs(x) < least_normal, copy_sign(like(x, 0), x), x);
}

Scalar saturate(Scalar x, DType dtype) {
  const bool is_signed = is_signed_integer(dtype);
  const double above = std::ldexp(1.0, bits_of(dtype) - (is_signed ? 1 : 0));
  const Scalar low = like(x, is_signed ? -above : 0);
  const Scalar inside = convert(select(x < above, greater(x, low), 0), dtype);
  return select(x >= above, constant_of(*x.builder, Literal::highest(dtype)), inside);
}

Scalar cast(Scalar x, DType dtype) {
  const DType held = register_type(dtype);
  if (is_float(x.dtype) && is_integer(dtype)) {
    if (dtype == DType::u64) {
      return select(x < 0, bitcast(saturate(x, DType::i64), dtype), saturate(x, dtype));
    }
    x = saturate(x, dtype == DType::i64 || dtype == DType::u32 ? DType::i64 : DType::i32);
  }
  return narrow(convert(x, held), dtype);
}

// Between float32 and bfloat16 the CPU only moves bits. Other casts go through its arithmetic.
Scalar cast_flushing(const Elementwise& op, Scalar x, const Capabilities& device) {
  if (op.is_operand_flushed && op.operand == DType::f32 && op.result == DType::bf16)
    return narrow_flushed(x, op.result, device);
  const bool widens = op.result == DType::f64 || op.result == DType::boolean;
  const Scalar result = cast(widens ? flush_denormal(x, op.operand, device) : x, op.result);
  return op.operand == DType::f64 ? flush_denormal(result, op.result, device) : result;
}

Scalar extreme(Prim prim, Scalar a, Scalar b) {
  if (a.dtype == DType::boolean) return prim == Prim::min ? a & b : a | b;
  const Scalar b_wins = prim == Prim::min ? b < a : a < b;
  return select(is_float(a.dtype) ? b_wins | is_nan(b) : b_wins, b, a);
}

// Works on magnitudes, since drivers leave negative operands and zero divisors undefined.
Scalar divide_integers(Prim prim, Scalar x, Scalar y) {
  const Scalar top = bits(abs(x));
  const Scalar bottom = greater(bits(abs(y)), 1);
  Scalar result = bitcast(prim == Prim::div ? top / bottom : top % bottom, x.dtype);
  if (is_signed_integer(x.dtype)) {
    result = select((prim == Prim::div ? x ^ y : x) < 0, -result, result);
  }
  return select(equal(y, 0), 0, result);
}

Scalar float_function(Prim prim, Scalar x, Scalar y, const Capabilities& device) {
  // A software device divides and takes roots as the CPU does, which is exactly.
  const auto quotient = [&](Scalar a, Scalar b) {
    if (device.is_software) return a / b;
    return device.fuses_multiply_add ? corrected_quotient(a, b) : rounded_quotient(a, b);
  };
  const auto root = [&] {
    if (device.is_software) return native(Op::sqrt, x);
    return device.fuses_multiply_add ? corrected_sqrt(x) : rounded_sqrt(x);
  };
  // clang-format off
  switch (prim) {
    // NVIDIA's driver flushes the operands of arithmetic, but not of these two.
    case Prim::floor: return native(Op::floor, without_denormal(x));
    case Prim::ceil: return native(Op::ceil, without_denormal(x));
    case Prim::round: return round_to_even(x);
    case Prim::div: return quotient(x, y);
    case Prim::rem: return remainder(x, y);
    case Prim::sqrt: return root();
    case Prim::rsqrt: return quotient(like(x, 1), root());
    case Prim::exp: return exp(x);
    case Prim::expm1: return expm1(x);
    case Prim::log: return log(x);
    case Prim::log1p: return log1p(x);
    case Prim::tanh: return tanh(x);
    case Prim::sin: return sin(x);
    case Prim::cos: return cos(x);
    case Prim::pow: return pow(x, y);
    case Prim::erf: return erf(x);
    case Prim::erfc: return erfc(x);
    default: fail(ErrorCode::internal, "{} is not element-wise", name_of(prim));
  }
  // clang-format on
}

Scalar coarse_function(Prim prim, Scalar x, Scalar y) {
  // clang-format off
  switch (prim) {
    case Prim::div: return coarse::quotient(x, y);
    case Prim::exp: return coarse::exp(x);
    case Prim::tanh: return coarse::tanh(x);
    case Prim::erf: return coarse::erf(x);
    case Prim::erfc: return coarse::erfc(x);
    default: fail(ErrorCode::internal, "{} has no coarse form", name_of(prim));
  }
  // clang-format on
}

// Those whose result may not fit a narrow type.
Scalar arithmetic(const Elementwise& op, Scalar x, Scalar y, const Capabilities& device) {
  // clang-format off
  switch (op.prim) {
    case Prim::neg: return -x;
    case Prim::abs: return abs(x);
    case Prim::bit_not: return ~x;
    case Prim::add: return x + y;
    case Prim::sub: return x - y;
    case Prim::mul: return x * y;
    case Prim::mul_high: return multiply_high(x, y);
    case Prim::shift_left: return x << (y & (bits_of(op.operand) - 1));
    case Prim::shift_right: return x >> (y & (bits_of(op.operand) - 1));
    default: break;
  }
  // clang-format on
  if (op.is_coarse) return coarse_function(op.prim, x, y);
  return is_float(x.dtype) ? float_function(op.prim, x, y, device) : divide_integers(op.prim, x, y);
}

}  // namespace

DType register_type(DType dtype) {
  if (dtype == DType::boolean || size_of(dtype) >= 4) return dtype;
  if (is_half(dtype)) return DType::f32;
  return is_signed_integer(dtype) ? DType::i32 : DType::u32;
}

DType memory_type(DType dtype) {
  return size_of(dtype) >= 4 ? dtype : unsigned_of_size(size_of(dtype));
}

Scalar from_memory(Scalar stored, DType dtype) {
  if (dtype == DType::f16) return float_from_half_bits(stored);
  if (dtype == DType::bf16) return bitcast(stored << 16, DType::f32);
  if (is_signed_integer(dtype)) return narrow(bitcast(stored, register_type(dtype)), dtype);
  return convert(stored, register_type(dtype));
}

Scalar to_memory(Scalar x, DType dtype) {
  if (dtype == DType::f16) return half_bits_from_float(x);
  if (dtype == DType::bf16) return bits(x) >> 16;
  return size_of(dtype) >= 4 ? x : convert(x, DType::u32);
}

Scalar narrow(Scalar x, DType dtype) {
  if (dtype == x.dtype) return x;
  if (dtype == DType::f16) return round_to_float16(x);
  if (dtype == DType::bf16) return round_to_bfloat16(x);
  const int spare = 32 - bits_of(dtype);
  return x << spare >> spare;
}

Scalar narrow_flushed(Scalar x, DType dtype, const Capabilities& device) {
  if (dtype == DType::bf16 && device.fuses_multiply_add) return round_normal_to_bfloat16(x);
  return narrow(x, dtype);
}

Scalar flush_denormal(Scalar x, DType dtype, const Capabilities& device) {
  if (!is_float(dtype) || dtype == DType::f16) return x;
  if (dtype != DType::f64 && device.flushes_float32) return x;
  return without_denormal(x);
}

uint64_t register_bits(const Literal& scalar) {
  if (is_half(scalar.dtype())) return std::bit_cast<uint32_t>(static_cast<float>(scalar.real(0)));
  return is_signed_integer(scalar.dtype()) ? scalar.integer(0) : scalar.bits(0);
}

Scalar constant_of(KernelBuilder& builder, const Literal& scalar) {
  return builder.constant_bits(register_type(scalar.dtype()), register_bits(scalar));
}

Scalar combine(ir::Combiner combiner, Scalar a, Scalar b) {
  if (combiner == ir::Combiner::last) return b;
  if (combiner == ir::Combiner::sum) return a.dtype == DType::boolean ? a | b : a + b;
  if (combiner == ir::Combiner::product) return a.dtype == DType::boolean ? a & b : a * b;
  return extreme(prim_of(combiner), a, b);
}

Scalar apply(const Elementwise& op, const Scalars& operands, const Capabilities& device) {
  const Scalar x = operands.front();
  const Scalar y = operands.back();
  // clang-format off
  switch (op.prim) {
    case Prim::select: return select(x, operands[1], y);
    case Prim::cast: return cast_flushing(op, x, device);
    case Prim::equal: return equal(x, y);
    case Prim::not_equal: return not_equal(x, y);
    case Prim::less: return x < y;
    case Prim::less_equal: return x <= y;
    case Prim::bit_and: return x & y;
    case Prim::bit_or: return x | y;
    case Prim::bit_xor: return x ^ y;
    case Prim::min:
    case Prim::max: return extreme(op.prim, x, y);
    case Prim::bitcast: break;
    default: {
      const Scalar result = arithmetic(op, x, y, device);
      if (is_float(op.result) && (op.prim == Prim::neg || op.prim == Prim::abs)) return result;
      if (!has_trait(op.prim, ir::kFlushes)) return narrow(result, op.result);
      return narrow_flushed(flush_denormal(result, op.result, device), op.result, device);
    }
  }
  // clang-format on
  if (size_of(op.result) >= 4) return bitcast(x, op.result);
  return from_memory(narrow(to_memory(x, op.operand), memory_type(op.result)), op.result);
}

}  // namespace sterling::compiler
