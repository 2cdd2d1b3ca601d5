// Arithmetic on a kernel's scalars, one instruction each. Float operations round one by one.
#pragma once

#include <variant>

#include "compiler/kernel_ir/builder.h"

namespace sterling::compiler {

// A value, or a number that takes the type of the value beside it.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor): conversion is the purpose
  Operand(Scalar value) : value_(value) {}
  Operand(double number) : value_(number) {}
  template <std::integral Integer>
  Operand(Integer number) : value_(static_cast<int64_t>(number)) {}
  // NOLINTEND(google-explicit-constructor)

  Scalar beside(const Operand& other) const;
  bool is_integer(int64_t number) const;

 private:
  std::variant<Scalar, double, int64_t> value_;
};

inline Scalar like(Scalar peer, const Operand& number) { return number.beside(peer); }

Scalar operator-(Scalar x);
Scalar operator~(Scalar x);  // logical for bool, as are & | ^
Scalar operator+(const Operand& a, const Operand& b);
Scalar operator-(const Operand& a, const Operand& b);
Scalar operator*(const Operand& a, const Operand& b);
// For floats, as inexact as the device likes. "math.h" has the accurate quotient.
Scalar operator/(const Operand& a, const Operand& b);
Scalar operator%(const Operand& a, const Operand& b);  // of unsigned integers
Scalar operator&(const Operand& a, const Operand& b);
Scalar operator|(const Operand& a, const Operand& b);
Scalar operator^(const Operand& a, const Operand& b);
Scalar operator<<(const Operand& a, const Operand& b);
Scalar operator>>(const Operand& a, const Operand& b);
Scalar operator<(const Operand& a, const Operand& b);
Scalar operator<=(const Operand& a, const Operand& b);
inline Scalar operator>(const Operand& a, const Operand& b) { return b < a; }
inline Scalar operator>=(const Operand& a, const Operand& b) { return b <= a; }
Scalar equal(const Operand& a, const Operand& b);
Scalar not_equal(const Operand& a, const Operand& b);
Scalar is_nan(Scalar x);

Scalar select(Scalar condition, const Operand& if_true, const Operand& if_false);
// These give `a` if either is NaN.
inline Scalar lesser(const Operand& a, const Operand& b) { return select(b < a, b, a); }
inline Scalar greater(const Operand& a, const Operand& b) { return select(a < b, b, a); }
// a * b + c, which the device may or may not round once.
Scalar multiply_add(Scalar a, const Operand& b, const Operand& c);
Scalar multiply_high(Scalar a, Scalar b);

// By value. A float must be in range of the integer type that it becomes.
Scalar convert(Scalar x, DType dtype);
Scalar bitcast(Scalar x, DType dtype);
Scalar join_words(Scalar low, Scalar high);  // into a uint64
// The bits, as an unsigned integer.
inline Scalar bits(Scalar x) { return bitcast(x, unsigned_of_size(size_of(x.dtype))); }
// An op of one float, such as Op::floor or Op::sqrt, as the device computes it.
Scalar native(Op function, Scalar x);
Scalar abs(Scalar x);
// Between a float32 and the float16 in the low bits of a uint32. The value must fit exactly.
Scalar float_from_half_bits(Scalar half);
Scalar half_bits_from_float(Scalar x);
// The float16 nearest to a float32, as a float32. Only for a builder that has an opaque zero.
Scalar round_to_half(Scalar x);

}  // namespace sterling::compiler
