#include "engine/vulkan/spirv/arithmetic.h"

#include <spirv/unified1/GLSL.std.450.h>

#include <optional>

#include "ir/error.h"

namespace sterling::spirv {
namespace {

using compiler::Op;

// The opcode for each kind of operand. OpNop stands for none.
struct Opcodes {
  spv::Op real = spv::OpNop;
  spv::Op signed_integer = spv::OpNop;
  spv::Op unsigned_integer = spv::OpNop;
  spv::Op boolean = spv::OpNop;

  spv::Op of(DType dtype) const {
    if (dtype == DType::boolean) return boolean;
    if (is_float(dtype)) return real;
    return is_signed_integer(dtype) ? signed_integer : unsigned_integer;
  }
};

Opcodes on_bits(spv::Op integer, spv::Op boolean = spv::OpNop) {
  return {spv::OpNop, integer, integer, boolean};
}
Opcodes on_any(spv::Op op) { return {op, op, op, op}; }

Opcodes conversions_to(DType dtype) {
  if (is_float(dtype)) return {spv::OpFConvert, spv::OpConvertSToF, spv::OpConvertUToF};
  return {is_signed_integer(dtype) ? spv::OpConvertFToS : spv::OpConvertFToU, spv::OpSConvert,
          spv::OpUConvert};
}

// clang-format off
Opcodes opcodes_of(Op op, DType result) {
  switch (op) {
    case Op::neg: return {spv::OpFNegate, spv::OpSNegate, spv::OpSNegate};
    case Op::bit_not: return on_bits(spv::OpNot, spv::OpLogicalNot);
    case Op::bit_and: return on_bits(spv::OpBitwiseAnd, spv::OpLogicalAnd);
    case Op::bit_or: return on_bits(spv::OpBitwiseOr, spv::OpLogicalOr);
    case Op::bit_xor: return on_bits(spv::OpBitwiseXor, spv::OpLogicalNotEqual);
    case Op::add: return {spv::OpFAdd, spv::OpIAdd, spv::OpIAdd};
    case Op::sub: return {spv::OpFSub, spv::OpISub, spv::OpISub};
    case Op::mul: return {spv::OpFMul, spv::OpIMul, spv::OpIMul};
    case Op::div: return {spv::OpFDiv, spv::OpSDiv, spv::OpUDiv};
    case Op::rem: return {.unsigned_integer = spv::OpUMod};
    case Op::shift_left: return on_bits(spv::OpShiftLeftLogical);
    case Op::shift_right: return {spv::OpNop, spv::OpShiftRightArithmetic, spv::OpShiftRightLogical};
    case Op::equal: return {spv::OpFOrdEqual, spv::OpIEqual, spv::OpIEqual, spv::OpLogicalEqual};
    case Op::not_equal:
      return {spv::OpFUnordNotEqual, spv::OpINotEqual, spv::OpINotEqual, spv::OpLogicalNotEqual};
    case Op::less: return {spv::OpFOrdLessThan, spv::OpSLessThan, spv::OpULessThan};
    case Op::less_equal:
      return {spv::OpFOrdLessThanEqual, spv::OpSLessThanEqual, spv::OpULessThanEqual};
    case Op::is_nan: return {spv::OpIsNan};
    case Op::select: return on_any(spv::OpSelect);
    case Op::convert: return conversions_to(result);
    case Op::bitcast: return on_any(spv::OpBitcast);
    case Op::pack: return on_any(spv::OpCompositeConstruct);
    default: return {};
  }
}

std::optional<GLSLstd450> library_function(Op op) {
  switch (op) {
    case Op::multiply_add: return GLSLstd450Fma;
    case Op::abs: return GLSLstd450FAbs;
    case Op::floor: return GLSLstd450Floor;
    case Op::ceil: return GLSLstd450Ceil;
    case Op::round: return GLSLstd450RoundEven;
    case Op::sqrt: return GLSLstd450Sqrt;
    case Op::rsqrt: return GLSLstd450InverseSqrt;
    case Op::exp2: return GLSLstd450Exp2;
    default: return std::nullopt;
  }
}
// clang-format on

Id call(Function& function, GLSLstd450 callee, Id type, Words operands) {
  operands.insert(operands.begin(), {function.module().math_library(), callee});
  return function.emit(spv::OpExtInst, type, operands);
}

Id multiply_high(Function& function, const Words& factors) {
  const Id word = function.type(DType::u32);
  if (function.dialect() == Dialect::moltenvk) {
    const Id wide = function.type(DType::u64);
    const Id product = function.emit(spv::OpIMul, wide,
                                     {function.emit(spv::OpUConvert, wide, {factors[0]}),
                                      function.emit(spv::OpUConvert, wide, {factors[1]})});
    return function.emit(
        spv::OpUConvert, word,
        {function.emit(spv::OpShiftRightLogical, wide, {product, function.u32(32)})});
  }
  const Id pair = function.module().compound_type(spv::OpTypeStruct, {word, word});
  return function.emit(spv::OpCompositeExtract, word,
                       {function.emit(spv::OpUMulExtended, pair, factors), 1});
}

Id from_half(Function& function, Id word) {
  const Id pair = call(function, GLSLstd450UnpackHalf2x16, function.type(DType::f32, 2), {word});
  return function.emit(spv::OpCompositeExtract, function.type(DType::f32), {pair, 0});
}

Id paired_with_zero(Function& function, Id x) {
  return function.emit(spv::OpCompositeConstruct, function.type(DType::f32, 2),
                       {x, function.module().constant(DType::f32, 0)});
}

// NVIDIA's driver optimizes away a conversion to float16 and straight back. To prevent that, the
// bits are ORed with a zero that the driver cannot see to be zero.
Id round_to_half(Function& function, Id x, Id opaque_zero) {
  function.module().require_exact_float16();
  const Id word = function.type(DType::u32);
  const Id halves =
      function.emit(spv::OpFConvert, function.type(DType::f16, 2), {paired_with_zero(function, x)});
  const Id bits = function.emit(spv::OpBitcast, word, {halves});
  return from_half(function, function.emit(spv::OpBitwiseOr, word, {bits, opaque_zero}));
}

}  // namespace

Id print_arithmetic(Function& function, const compiler::Instruction& instruction, DType from,
                    const Words& operands) {
  const Op op = instruction.op;
  const Id type = function.type(instruction.dtype, instruction.width);
  if (const auto callee = library_function(op)) return call(function, *callee, type, operands);
  switch (op) {
    case Op::mul_high:
      return multiply_high(function, operands);
    case Op::join_words:
      return function.emit(
          spv::OpBitcast, type,
          {function.emit(spv::OpCompositeConstruct, function.type(DType::u32, 2), operands)});
    case Op::from_half:
      return from_half(function, operands[0]);
    case Op::to_half:
      return call(function, GLSLstd450PackHalf2x16, type,
                  {paired_with_zero(function, operands[0])});
    case Op::round_to_half:
      return round_to_half(function, operands[0], operands[1]);
    case Op::lane:
      return function.emit(spv::OpCompositeExtract, type,
                           {operands[0], static_cast<uint32_t>(instruction.literal)});
    default:
      break;
  }
  const spv::Op opcode = opcodes_of(op, instruction.dtype).of(from);
  ensure(opcode != spv::OpNop, "kernel op {} is not defined for {}", static_cast<int>(op), from);
  const Id result = function.emit(opcode, type, operands);
  // Without NoContraction the driver may fuse or reorder the operation, and round differently.
  if (function.dialect() == Dialect::standard && is_float(from) &&
      (op == Op::add || op == Op::sub || op == Op::mul || op == Op::div)) {
    function.module().decorate(result, spv::DecorationNoContraction);
  }
  return result;
}

}  // namespace sterling::spirv
