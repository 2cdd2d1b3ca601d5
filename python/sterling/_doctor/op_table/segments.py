"""Segments and bins."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from sterling._doctor.op_table.records import (
    EXACT,
    SOME_NUMBERS,
    Case,
    Draw,
    Tolerance,
    each,
    summed,
)
from sterling._doctor.op_table.records import Sample as S

KINDS = ("float32", "float16", "int64")
IDS = np.array([1, 1, 1, 2, 5, 5, 6], np.int32)


def unsorted(d: Draw) -> list[S]:
    return [
        S(d.spoiled(3, 6, 5), d.indices(6, 3, 6, low=-1), 8),
        S(d(300), d.indices(90, 300, dtype="int64"), 90),
        S(d(0, 2), d.indices(1, 0), 3),
    ]


def bad_unsorted(d: Draw) -> list[S]:
    return [
        S(d(2), np.array([0, 9], np.int32), 3).refused("9", "[0, 3)"),
        S(d(2, 3), np.array([0, 1, 2], np.int32), 3).refused("[2,3]", "[3]"),
        S(d(2), np.array([0, 0], np.int32), -1).refused("-1"),
    ]


def as_unsorted(kind: str, dtypes: Sequence[str], tolerance: Tolerance) -> Case:
    """The CPU has these ops only in XLA, so their unsorted twins are the reference."""
    twin = getattr(tf.raw_ops, f"UnsortedSegment{kind}")

    def samples(d: Draw) -> list[S]:
        return [S(d(7, 5), IDS, 9).judged_by(lambda _, **arguments: [twin(**arguments)])]

    return Case(f"Segment{kind}V2", dtypes, samples, tolerance, has_cpu_kernel=False)


def ascending(d: Draw) -> list[S]:
    return [
        S(d(7, 5), IDS),
        S(d(0, 2), IDS[:0]),
        S(d(7, 5), IDS * 100).left_to_the_cpu(),
    ]


def bad_ascending(d: Draw) -> list[S]:
    return [
        S(d(7, 5), IDS[::-1]).refused("increasing"),
        S(d(7, 5), IDS - 9).refused(">= 0"),
        S(d(3), IDS).refused("[3]", "[7]"),
    ]


def bags(*count: int) -> Callable[..., Any]:
    return lambda d: [
        S(d(9, 5), d.indices(9, 7), IDS, *count),
        S(d(9, 5), IDS[:0], IDS[:0], *count),
    ]


def bad_bags(*count: int) -> Callable[..., Any]:
    return lambda d: [
        S(d(9, 5), IDS + 3, IDS, *count).refused("9", "[0, 9)"),
        S(d(9, 5), IDS, IDS[:3], *count).refused("[7]", "[3]"),
    ]


def bag_gradients(d: Draw) -> list[S]:
    return [S(d(8, 5), d.indices(5, 7) * 2, IDS, 9)]


def bad_bag_gradients(d: Draw) -> list[S]:
    return [S(d(8, 5), IDS + 3, IDS, 9).refused("9", "[0, 9)")]


def counts(d: Draw, *shape: int, **attributes: Any) -> list[S]:
    values = d.indices(8, *shape)
    return [S(values, 6, d(*shape), **attributes), S(values, 9, d(0), **attributes)]


def dense_counts(d: Draw) -> list[S]:
    return [*counts(d, 3, 20), S(d.indices(8, 30, dtype="int64"), 9, d(0), binary_output=True)]


def negative_value(d: Draw) -> list[S]:
    return [S(np.array([1, -4], np.int32), 3, d(0)).refused("non-negative", "-4")]


def sparse_counts(d: Draw) -> list[S]:
    indices = np.argwhere(d.flags(5, 9))
    values = d.indices(8, len(indices))
    return [
        S(indices, values, [5, 9], 6, d(len(indices))),
        S(np.arange(len(values))[:, None], values, [45], 6, d(0), binary_output=True),
    ]


def ragged_counts(d: Draw) -> list[S]:
    return [S(np.array([0, 0, 7, 7, 20, 30], np.int64), d.indices(8, 30), 6, d(30))]


def histograms(d: Draw) -> list[S]:
    if not d.is_float:
        return [S(d(60), d.of([-7, 6]), 5)]
    # Each lies within an ulp of a bin's edge.
    tenths = d.of([*np.arange(-3, 14) / 10, np.inf, -np.inf])
    return [S(tenths, d.of([0, 1]), 10), S(d(5, 40), d.of([-1.3, 2]), 1, dtype=tf.int64)]


CASES = [
    Case("UnsortedSegmentSum", SOME_NUMBERS, unsorted, summed(2), bad_unsorted),
    Case("UnsortedSegmentProd", KINDS, unsorted, Tolerance(4), bad_unsorted),
    *each(
        "UnsortedSegmentMax UnsortedSegmentMin", KINDS, unsorted, EXACT, bad_unsorted, widens=False
    ),
    *(as_unsorted(kind, KINDS[::2], EXACT) for kind in ("Max", "Min")),
    *(as_unsorted(kind, KINDS, summed(2)) for kind in ("Prod", "Sum")),
    *each("SegmentMean SegmentSum", KINDS, ascending, summed(2), bad_ascending),
    *each("SegmentMax SegmentMin SegmentProd", KINDS[::2], ascending, summed(0), bad_ascending),
    Case("Bincount", KINDS[::2], lambda d: counts(d, 40), summed(2), negative_value),
    Case("DenseBincount", KINDS[::2], dense_counts, summed(2), negative_value),
    Case("SparseBincount", ["float32"], sparse_counts, summed(2)),
    Case(
        "RaggedBincount",
        ["float32"],
        ragged_counts,
        summed(2),
        lambda d: [S(np.array([0, 5], np.int64), IDS, 6, d(0)).refused("number of values")],
    ),
    Case(
        "HistogramFixedWidth",
        ("float32", "float64", "int32"),
        histograms,
        invalid=lambda d: [S(d(3), d.of([2, 1]), 3).refused("value_range")],
    ),
]
for kind in ("Sum", "Mean", "SqrtN"):
    op = f"SparseSegment{kind}"
    CASES += [
        Case(op, KINDS[:2], bags(), summed(2), bad_bags()),
        Case(f"{op}WithNumSegments", ["float32"], bags(9), summed(2), bad_bags(9)),
        *each(f"{op}Grad {op}GradV2", ["float32"], bag_gradients, summed(2), bad_bag_gradients),
    ]
