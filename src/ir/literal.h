#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ir/type.h"

namespace sterling {

using Bytes = std::vector<std::byte>;

// A tensor in host memory, row-major.
class Literal {
 public:
  Literal() = default;
  explicit Literal(Type type);  // all zero
  Literal(Type type, std::span<const std::byte> bytes);

  static Literal of_real(DType dtype, double value);
  static Literal of_integer(DType dtype, int64_t value);
  static Literal of_ints(DType dtype, const Ints& values);
  // The ends of a type's range; infinite for floats.
  static Literal lowest(DType dtype);
  static Literal highest(DType dtype);

  const Type& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t size() const { return static_cast<int64_t>(bytes_.size()) / size_of(dtype()); }
  const Bytes& bytes() const { return bytes_; }

  // An element's bit pattern, zero-extended.
  uint64_t bits(int64_t index) const;
  void set_bits(int64_t index, uint64_t bits);
  // An element of any type, as a double. Storing rounds to nearest even, or casts to an integer.
  double real(int64_t index) const;
  void set_real(int64_t index, double value);
  // An element of an integer or bool type. Storing wraps, or rounds into a float type.
  int64_t integer(int64_t index) const;
  void set_integer(int64_t index, int64_t value);
  Ints ints() const;

  bool operator==(const Literal&) const = default;

 private:
  Type type_;
  Bytes bytes_;
};

}  // namespace sterling
