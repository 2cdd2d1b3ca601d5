"""The table of op cases: one record for each op that has a lowering."""

from . import (
    channels,
    detection,
    elementwise,
    images,
    indexing,
    products,
    random_numbers,
    reductions,
    resampling,
    sequences,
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
    detection,
    sequences,
    training,
    random_numbers,
)
CASES = [case for family in FAMILIES for case in family.CASES]
