#include "ops/reduction/ordering.h"

#include <bit>

#include "ir/loop.h"

namespace sterling::ops {

Tensor rank_key(Arg x) {
  if (x.dtype() == DType::boolean) return cast(x, DType::u8);
  const Tensor bits = bitcast(x, unsigned_of_size(size_of(x.dtype())));
  const auto top = static_cast<int64_t>(uint64_t{1} << (bits_of(x.dtype()) - 1));
  if (is_integer(x.dtype())) return is_signed_integer(x.dtype()) ? bits ^ top : bits;
  const auto infinity = static_cast<int64_t>(Literal::highest(x.dtype()).bits(0));
  const Tensor magnitude = bits & ~top;
  return select(magnitude > infinity, -1, select(bits >= top, top - magnitude, top + magnitude));
}

Tensor sorting_order(Arg x, bool descending) {
  const Tensor key = descending ? ~rank_key(x) : rank_key(x);
  const Tensor by_low_word = argsort(cast(key, DType::u32));
  if (key.dtype() != DType::u64) return by_low_word;
  return in_order(by_low_word, argsort(in_order(cast(key >> 32, DType::u32), by_low_word)));
}

Tensor repeats_previous(Arg sorted) {
  const Tensor same = equal(sorted, preceding(sorted, 0, 0));
  const Tensor whole_rows = reduce(Combiner::min, same, Ints::range(1, same.rank()));
  return whole_rows & (positions(whole_rows, 0) > 0);
}

// The steps are those of std::lower_bound, so that even unsorted rows give the CPU's answers.
Tensor count_below(Arg sorted, Arg values, bool or_equal) {
  require(sorted.dim(1) < INT32_MAX, "rows of {} elements are too long to search", sorted.dim(1));
  const Tensor none = zeros(values.builder(), {DType::i32, values.shape()});
  LoopBuilder loop(values.builder(), std::bit_width(static_cast<uint64_t>(sorted.dim(1))));
  const Tensor first = loop.carry(none);
  const Tensor length = loop.carry(none + sorted.dim(1));
  const Tensor half = length >> 1;
  const Tensor middle = gather(loop.invariant(sorted), first + half, 1, 1);
  const Tensor value = loop.invariant(values);
  const Tensor passes = (length > 0) & (or_equal ? ~(value < middle) : middle < value);
  return loop
      .finish({select(passes, first + half + 1, first), select(passes, length - half - 1, half)},
              {})
      .carried[0];
}

Tensor position_of(Combiner extreme, Arg x, int axis) {
  const Tensor worst = x.builder().constant(identity_of(extreme, x.dtype()));
  const Tensor numbers = is_float(x.dtype()) ? select(is_nan(x), worst, x) : x;
  const Tensor wins = equal(numbers, reduce(extreme, numbers, {axis}, true));
  return reduce(Combiner::min, select(wins, positions(x, axis), INT32_MAX), {axis});
}

Selection selection_of(Arg mask) {
  const Tensor flags = flatten(mask);
  const Tensor everywhere = positions(flags, 0);
  const Tensor counts = scan(Combiner::sum, cast(flags, DType::i32), 0);
  return {
      scatter(Combiner::last, zeros_like(everywhere), select(flags, counts - 1, -1), everywhere),
      flags.size() == 0 ? scalar_like(counts, 0) : element(counts, flags.size() - 1),
      reshape(counts - 1, mask.shape())};
}

}  // namespace sterling::ops
