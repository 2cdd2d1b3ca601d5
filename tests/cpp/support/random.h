#pragma once

#include <array>
#include <initializer_list>

#include "ir/literal.h"

namespace sterling::testing {

inline constexpr std::array kAllDTypes = {
    DType::boolean, DType::i8,  DType::i16, DType::i32,  DType::i64, DType::u8, DType::u16,
    DType::u32,     DType::u64, DType::f16, DType::bf16, DType::f32, DType::f64};
inline constexpr std::array kFloatDTypes = {DType::f16, DType::bf16, DType::f32, DType::f64};

enum class Data : uint8_t {
  whole,     // -3 to 3: sums are exact and ties are common
  ordinary,  // floats within 2 of zero; integers within 100
  edgy,      // ordinary, sprinkled with NaN, infinities, zeros and the ends of the range
  any_bits,
};

// SplitMix64, because the standard distributions differ between libraries.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t bits();
  // Both ends are included.
  int64_t between(int64_t low, int64_t high);
  int below(size_t count) { return static_cast<int>(bits() % count); }
  double real(double low, double high);
  bool one_in(int count) { return below(count) == 0; }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  Literal literal(const Type& type, Data data);
  Literal integers(const Type& type, int64_t low, int64_t high);

 private:
  uint64_t state_;
};

// The values at which arithmetic in `dtype` tends to go wrong, as a vector.
Literal edge_values(DType dtype);
Literal literal_of(const Type& type, const std::vector<double>& values);

}  // namespace sterling::testing
