#include "engine/mlx/metal/expressions.h"

#include "ir/error.h"

namespace sterling::mlx {
namespace {

using compiler::Op;

// clang-format off
std::string_view symbol_of(Op op, bool is_logical) {
  switch (op) {
    case Op::bit_not: return is_logical ? "!" : "~";
    case Op::bit_and: return is_logical ? "&&" : "&";
    case Op::bit_or: return is_logical ? "||" : "|";
    case Op::bit_xor: return is_logical ? "!=" : "^";
    case Op::add: return "+";
    case Op::neg:
    case Op::sub: return "-";
    case Op::mul: return "*";
    case Op::div: return "/";
    case Op::rem: return "%";
    case Op::shift_left: return "<<";
    case Op::shift_right: return ">>";
    case Op::equal: return "==";
    case Op::not_equal: return "!=";
    case Op::less: return "<";
    case Op::less_equal: return "<=";
    default: return "";
  }
}

// MLX leaves Metal's math functions fast, so the inexact ones are asked for by their precise names.
std::string_view function_of(Op op) {
  switch (op) {
    case Op::mul_high: return "mulhi";
    case Op::multiply_add: return "fma";
    case Op::abs: return "fabs";
    case Op::floor: return "floor";
    case Op::ceil: return "ceil";
    case Op::round: return "rint";
    case Op::sqrt: return "precise::sqrt";
    case Op::rsqrt: return "precise::rsqrt";
    case Op::exp2: return "precise::exp2";
    case Op::is_nan: return "isnan";
    default: return "";
  }
}
// clang-format on

bool may_overflow(Op op) {
  return op == Op::neg || op == Op::add || op == Op::sub || op == Op::mul || op == Op::shift_left;
}

std::string applied(std::string_view symbol, const std::vector<std::string>& x) {
  return x.size() == 1 ? formatted("{}{}", symbol, x[0])
                       : formatted("{} {} {}", x[0], symbol, x[1]);
}

// As in C++, the overflow of a signed integer is undefined, and the kernel IR promises that it
// wraps.
std::string wrapping(std::string_view symbol, DType dtype, std::vector<std::string> operands) {
  for (std::string& operand : operands) {
    operand = formatted("as_type<{}>({})", metal_type(unsigned_of_size(size_of(dtype))), operand);
  }
  return formatted("as_type<{}>({})", metal_type(dtype), applied(symbol, operands));
}

}  // namespace

std::string_view metal_type(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::boolean: return "bool";
    case DType::u8: return "uchar";
    case DType::u16: return "ushort";
    case DType::u32: return "uint";
    case DType::u64: return "ulong";
    case DType::i32: return "int";
    case DType::i64: return "long";
    case DType::f32: return "float";
    default: throw Unsupported(formatted("a Metal kernel cannot compute in {}", dtype));
  }
  // clang-format on
}

// By its bits, which keeps every float exact, NaN and the infinities too.
std::string metal_constant(DType dtype, uint64_t bits) {
  if (dtype == DType::boolean) return bits != 0 ? "true" : "false";
  const std::string_view suffix = size_of(dtype) == 8 ? "ul" : "u";
  if (is_unsigned_integer(dtype)) return formatted("{}{}", bits, suffix);
  return formatted("as_type<{}>({:#x}{})", metal_type(dtype), bits, suffix);
}

std::string metal_expression(const compiler::Instruction& instruction, DType from,
                             const std::vector<std::string>& operands) {
  const Op op = instruction.op;
  const std::vector<std::string>& x = operands;
  if (const std::string_view symbol = symbol_of(op, from == DType::boolean); !symbol.empty()) {
    return is_signed_integer(from) && may_overflow(op) ? wrapping(symbol, from, x)
                                                       : applied(symbol, x);
  }
  if (const std::string_view function = function_of(op); !function.empty()) {
    std::string list = x[0];
    for (size_t i = 1; i < x.size(); ++i) list += ", " + x[i];
    return formatted("metal::{}({})", function, list);
  }
  // clang-format off
  switch (op) {
    case Op::select: return formatted("{} ? {} : {}", x[0], x[1], x[2]);
    case Op::convert: return formatted("{}({})", metal_type(instruction.dtype), x[0]);
    case Op::bitcast: return formatted("as_type<{}>({})", metal_type(instruction.dtype), x[0]);
    case Op::join_words: return formatted("ulong({}) | ulong({}) << 32", x[0], x[1]);
    case Op::from_half: return formatted("float(as_type<half>(ushort({})))", x[0]);
    case Op::to_half: return formatted("uint(as_type<ushort>(half({})))", x[0]);
    case Op::shuffle: return formatted("metal::simd_shuffle({}, ushort({}))", x[0], x[1]);
    default: throw Unsupported(formatted("kernel op {} has no Metal form", static_cast<int>(op)));
  }
  // clang-format on
}

}  // namespace sterling::mlx
