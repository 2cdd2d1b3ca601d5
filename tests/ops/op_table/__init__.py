"""The table of op cases: one record for each op that has a lowering."""

from . import (
    elementwise,
    images,
    indexing,
    products,
    random_numbers,
    reductions,
    shapes,
    training,
)

FAMILIES = (
    elementwise,
    images,
    indexing,
    products,
    random_numbers,
    reductions,
    shapes,
    training,
)
CASES = [case for family in FAMILIES for case in family.CASES]
