"""The table of op cases: one record for each op that has a lowering."""

from . import (
    channels,
    elementwise,
    images,
    indexing,
    products,
    random_numbers,
    reductions,
    resampling,
    shapes,
    slices,
    training,
)

FAMILIES = (
    elementwise,
    reductions,
    products,
    images,
    channels,
    resampling,
    shapes,
    slices,
    indexing,
    training,
    random_numbers,
)
CASES = [case for family in FAMILIES for case in family.CASES]
