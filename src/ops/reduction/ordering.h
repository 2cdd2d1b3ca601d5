// Sorting, searching and packing, which several families build on.
#pragma once

#include "ops/lowering.h"

namespace sterling::ops {

// Maps each element to an unsigned integer of the same size that sorts in the same order.
Tensor rank_key(Arg x);
// The int32 positions that sort the last axis, stably. NaN is greatest, and -0 equals 0.
Tensor sorting_order(Arg x, bool descending = false);
// Gathers along the last axis, for example by the positions from sorting_order.
inline Tensor in_order(Arg x, Arg order) { return gather(x, order, x.rank() - 1, x.rank() - 1); }

// True for each element but the first of a run of equals, in a vector or among a matrix's rows.
Tensor repeats_previous(Arg sorted);
// Some element of the result is true if an index occurs twice in the vector.
inline Tensor repeats_in(Arg indices) {
  return repeats_previous(in_order(indices, argsort(cast(indices, DType::u32))));
}

// For each of `values` [rows, m], how many of its row of `sorted` [rows, n] are less, as int32.
Tensor count_below(Arg sorted, Arg values, bool or_equal);

// The int32 position of the least or greatest element along `axis`. Ties go to the first. NaN is
// never preferred to a number, and a row of only NaN gives 0.
Tensor position_of(Combiner extreme, Arg x, int axis);

// Each element's predecessor along `axis`, with `first` at the front.
inline Tensor preceding(Arg x, int axis, const Operand& first) {
  return shifted(x, axis, 1, first);
}

// The flat positions of the true elements, at the front of a vector as long as the mask.
struct Selection {
  Tensor positions;
  Tensor count;
  Tensor ranks;  // for each true element, how many come before it; shaped like the mask
};
Selection selection_of(Arg mask);

}  // namespace sterling::ops
