#include "support/random.h"

#include <cmath>

#include "ir/error.h"

namespace sterling::testing {

uint64_t Random::bits() {
  uint64_t z = state_ += 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

int64_t Random::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(bits() % static_cast<uint64_t>(high - low + 1));
}

double Random::real(double low, double high) {
  return low + (high - low) * std::ldexp(static_cast<double>(bits() >> 11), -53);
}

Literal Random::integers(const Type& type, int64_t low, int64_t high) {
  Literal result(type);
  for (int64_t i = 0; i < result.size(); ++i) result.set_integer(i, between(low, high));
  return result;
}

Literal Random::literal(const Type& type, Data data) {
  if (type.dtype == DType::boolean) return integers(type, 0, 1);
  if (data == Data::whole) return integers(type, is_unsigned_integer(type.dtype) ? 0 : -3, 3);
  const Literal edges = edge_values(type.dtype);
  Literal result(type);
  for (int64_t i = 0; i < result.size(); ++i) {
    if (data == Data::any_bits) {
      result.set_bits(i, bits());
    } else if (data == Data::edgy && one_in(8)) {
      result.set_bits(i, edges.bits(below(edges.size())));
    } else if (is_float(type.dtype)) {
      result.set_real(i, real(-2, 2));
    } else {
      result.set_integer(i, between(is_signed_integer(type.dtype) ? -100 : 0, 100));
    }
  }
  return result;
}

Literal edge_values(DType dtype) {
  if (dtype == DType::boolean) return Literal::of_ints(dtype, {0, 1});
  if (is_integer(dtype)) {
    const int64_t low = Literal::lowest(dtype).integer(0);
    const int64_t high = Literal::highest(dtype).integer(0);
    const int width = bits_of(dtype);
    return Literal::of_ints(dtype, {0, 1, -1, 2, -2, 3, 7, -7, width - 1, width, width + 1, low,
                                    low + 1, high - 1, high, (1 << 24) + 1, int64_t{1} << 32});
  }
  std::vector<double> values = {NAN};
  for (double magnitude : {0.0, 1e-30, 1e-4, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 255.0, 256.0, 65504.0,
                           8388609.0, 0x1p31, 0x1p32, 0x1p63, 0x1p64, 1e30, HUGE_VAL}) {
    values.push_back(magnitude);
    values.push_back(-magnitude);
  }
  return literal_of({dtype, {std::ssize(values)}}, values);
}

Literal literal_of(const Type& type, const std::vector<double>& values) {
  ensure(type.elements() == std::ssize(values), "{} values cannot fill {}", values.size(), type);
  Literal result(type);
  for (int64_t i = 0; i < result.size(); ++i) result.set_real(i, values[i]);
  return result;
}

}  // namespace sterling::testing
