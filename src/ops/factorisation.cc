// QR by Householder reflections. Keras initialises every recurrent layer with it.
#include <algorithm>

#include "ir/loop.h"
#include "ops/lowering.h"

namespace sterling::ops {
namespace {

// Applies I - weight v v' to matrices [batch, rows, columns].
Tensor reflected(Arg x, Arg v, Arg weight) { return x - weight * v * sum(v * x, {1}, true); }

// The signs of the factors are the CPU's.
Tensors qr(Context& context) {
  const Tensor& given = input_of_min_rank(context, 0, 2, "input");
  floats_only(given);
  const Shape batch = given.shape().first(given.rank() - 2);
  const int64_t rows = given.dim(-2);
  const int64_t columns = given.dim(-1);
  const int64_t turns = std::min(rows, columns);
  const int64_t inner = context.attr<bool>("full_matrices") ? rows : turns;

  LoopBuilder reducing(context.builder(), turns);
  const Tensor a = reducing.carry(widened(reshape(given, {batch.product(), rows, columns})));
  const Tensor k = reshape(reducing.position(), {1});
  const Tensor column = gather(a, k, 2);
  const Tensor head = gather(column, k, 1);
  const Tensor tail = select(positions(a, 1) > k, column, 0);
  const Tensor tail_energy = sum(square(tail), {1}, true);
  const Tensor length = sqrt(square(head) + tail_energy);
  const Tensor pivot = select(head >= 0, -length, length);
  const Tensor is_done = equal(tail_energy, 0);
  const Tensor v = select(equal(positions(a, 1), k), 1, select(is_done, 0, tail / (head - pivot)));
  const Tensor weight = select(is_done, 0, (pivot - head) / pivot);
  const auto [reduced, reflections] = reducing.finish({reflected(a, v, weight)}, {v, weight});

  const Tensor r = slice_axis(reduced[0], 1, 0, inner);
  const Tensor identity = cast(equal(iota(context.builder(), DType::i32, rows, 1, 3),
                                     iota(context.builder(), DType::i32, inner, 2, 3)),
                               r.dtype());
  LoopBuilder expanding(context.builder(), turns, true);
  const Tensor partial = expanding.carry(broadcast_to(identity, {batch.product(), rows, inner}));
  const Tensor next =
      reflected(partial, expanding.row(reflections[0]), expanding.row(reflections[1]));
  const Tensor q = expanding.finish({next}, {}).carried[0];

  const auto as_given = [&](Arg x) {
    return cast(reshape(x, batch + x.shape().from(1)), given.dtype());
  };
  return {as_given(q), as_given(select(positions(r, 1) <= positions(r, 2), r, 0))};
}

const Registration kOps = {{"Qr", qr}};

}  // namespace
}  // namespace sterling::ops
