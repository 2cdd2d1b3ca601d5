#include "ir/type.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "ir/error.h"

namespace sterling {
namespace {

struct DTypeFacts {
  std::string_view name;
  int size;
};

constexpr std::array<DTypeFacts, 13> kDTypes = {{
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
}};

}  // namespace

std::string_view name_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].name; }

int size_of(DType dtype) { return kDTypes[static_cast<size_t>(dtype)].size; }

DType unsigned_of_size(int bytes) {
  constexpr std::array kByLog2 = {DType::u8, DType::u16, DType::u32, DType::u64};
  return kByLog2.at(std::countr_zero(static_cast<unsigned>(bytes)));
}

bool Ints::contains(int64_t value) const { return std::find(begin(), end(), value) != end(); }

Ints Ints::with(int index, int64_t value) const {
  Ints result = *this;
  result.at(index) = value;
  return result;
}

Ints Ints::inserting(int index, int64_t value) const {
  return first(index) + Ints{value} + from(index);
}

Ints Ints::erasing(int index) const { return first(index) + from(index + 1); }

int64_t Ints::product() const {
  if (contains(0)) return 0;
  int64_t result = 1;
  for (int64_t factor : *this) {
    require(!__builtin_mul_overflow(result, factor, &result), "shape {} has too many elements",
            *this);
  }
  return result;
}

Ints Ints::range(int64_t start, int64_t stop) {
  Ints result(std::max<int64_t>(stop - start, 0));
  std::iota(result.begin(), result.end(), start);
  return result;
}

Ints Ints::filled(int count, int64_t value) {
  Ints result;
  result.assign(count, value);
  return result;
}

Ints operator+(Ints front, const Ints& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Ints row_major_strides(const Shape& shape) {
  Ints strides = Ints::filled(shape.rank(), 1);
  for (int i = shape.rank() - 2; i >= 0; --i) strides[i] = strides[i + 1] * shape[i + 1];
  return strides;
}

std::string to_string(const Ints& ints) {
  std::string text = "[";
  for (int i = 0; i < ints.rank(); ++i) text += (i > 0 ? "," : "") + std::to_string(ints[i]);
  return text + "]";
}

size_t Type::bytes() const {
  int64_t result = 0;
  require(!__builtin_mul_overflow(elements(), size_of(dtype), &result),
          "shape {} has too many elements", shape);
  return result;
}

std::string to_string(const Type& type) { return to_string(type.dtype) + to_string(type.shape); }

}  // namespace sterling
