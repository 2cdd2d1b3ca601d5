#include <algorithm>

#include "ir/error.h"
#include "ir/tensor_ops.h"

namespace sterling::ir {
namespace {

bool accepts(Prim prim, DType dtype) {
  switch (prim) {
    case Prim::neg:
    case Prim::abs:
    case Prim::add:
    case Prim::sub:
    case Prim::mul:
    case Prim::div:
    case Prim::rem:
    case Prim::less:
    case Prim::less_equal:
      return dtype != DType::boolean;
    case Prim::bit_not:
    case Prim::bit_and:
    case Prim::bit_or:
    case Prim::bit_xor:
      return !is_float(dtype);
    case Prim::shift_left:
    case Prim::shift_right:
      return is_integer(dtype);
    case Prim::mul_high:
      return dtype == DType::u32;
    case Prim::min:
    case Prim::max:
    case Prim::equal:
    case Prim::not_equal:
      return true;
    default:
      return is_float(dtype);
  }
}

}  // namespace

Tensor full(Builder& builder, const Literal& scalar, const Shape& shape) {
  return broadcast_to(builder.constant(scalar), shape);
}

Tensor zeros(Builder& builder, const Type& type) {
  return full(builder, Literal({type.dtype, {}}), type.shape);
}

Tensor scalar_like(const Tensor& x, double value) { return Operand(value).beside(x); }

Tensor iota(Builder& builder, DType dtype, int64_t count, int axis, int rank) {
  const DType counter = count > INT32_MAX ? DType::i64 : DType::i32;
  const Tensor line = cast(builder.add(Prim::iota, {counter, {count}}, {}), dtype);
  return reshape(line, Ints::filled(rank, 1).with(axis, count));
}

Tensor Operand::beside(const Operand& other) const {
  if (const auto* tensor = std::get_if<Tensor>(&value_)) return *tensor;
  const auto& peer = std::get<Tensor>(other.value_);
  if (const auto* real = std::get_if<double>(&value_)) {
    return peer.builder().constant(Literal::of_real(peer.dtype(), *real));
  }
  return peer.builder().constant(Literal::of_integer(peer.dtype(), std::get<int64_t>(value_)));
}

std::optional<Shape> try_broadcast_shapes(const Shape& a, const Shape& b) {
  const int rank = std::max(a.rank(), b.rank());
  Shape result = Ints::filled(rank - a.rank(), 1) + a;
  for (int d = 0; d < b.rank(); ++d) {
    int64_t& dim = result[rank - b.rank() + d];
    if (dim != 1 && b[d] != 1 && dim != b[d]) return std::nullopt;
    if (dim == 1) dim = b[d];
  }
  return result;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const std::optional<Shape> result = try_broadcast_shapes(a, b);
  require(result.has_value(), "Incompatible shapes: {} vs. {}", a, b);
  return *result;
}

Tensor unary(Prim prim, const Tensor& x) {
  ensure(accepts(prim, x.dtype()), "{} is not defined for {}", name_of(prim), x.dtype());
  return x.builder().add(prim, x.type(), {x});
}

Tensor binary(Prim prim, const Operand& a, const Operand& b) {
  const Tensor x = a.beside(b);
  const Tensor y = b.beside(a);
  ensure(x.dtype() == y.dtype() && accepts(prim, x.dtype()), "{} is not defined for {} and {}",
         name_of(prim), x.dtype(), y.dtype());
  const Shape shape = broadcast_shapes(x.shape(), y.shape());
  const DType dtype = is_comparison(prim) ? DType::boolean : x.dtype();
  return x.builder().add(prim, {dtype, shape}, {broadcast_to(x, shape), broadcast_to(y, shape)});
}

Tensor select(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  const Tensor x = if_true.beside(if_false);
  const Tensor y = if_false.beside(if_true);
  ensure(condition.dtype() == DType::boolean && x.dtype() == y.dtype(),
         "select is not defined for {}, {} and {}", condition.dtype(), x.dtype(), y.dtype());
  const Shape shape = broadcast_shapes(condition.shape(), broadcast_shapes(x.shape(), y.shape()));
  return x.builder().add(
      Prim::select, {x.dtype(), shape},
      {broadcast_to(condition, shape), broadcast_to(x, shape), broadcast_to(y, shape)});
}

Tensor cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : x.builder().add(Prim::cast, {dtype, x.shape()}, {x});
}

Tensor bitcast(const Tensor& x, DType dtype) {
  ensure(size_of(x.dtype()) == size_of(dtype) && x.dtype() != DType::boolean &&
             dtype != DType::boolean,
         "cannot bitcast {} to {}", x.dtype(), dtype);
  return x.dtype() == dtype ? x : x.builder().add(Prim::bitcast, {dtype, x.shape()}, {x});
}

}  // namespace sterling::ir
