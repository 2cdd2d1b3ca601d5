"""Joining, padding, rearranging and diagonals."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from sterling._doctor.op_table.records import (
    EACH_SIZE,
    SOME_FLOATS,
    Case,
    Draw,
    Tolerance,
    each,
    summed,
)
from sterling._doctor.op_table.records import Sample as S

NUMERIC_SIZES = ("float32", "uint8", "int64")
ONE_TYPE = ["float32"]

# ---- Padding and rearranging


def mirrors(d: Draw) -> list[S]:
    return [
        S(d(3, 4, 5), [[2, 1], [0, 0], [0, 4]], mode="REFLECT"),
        S(d(3, 4), np.array([[3, 0], [1, 4]], np.int64), mode="SYMMETRIC"),
        S(d(0, 4), [[0, 0], [1, 1]], mode="SYMMETRIC"),
    ]


def mirror_gradients(d: Draw) -> list[S]:
    return [
        S(
            d(*np.add(s.inputs[0].shape, np.sum(s.inputs[1], 1))),
            s.inputs[1],
            **s.attributes,
        )
        for s in mirrors(d)[:2]
    ]


def depth_moves(shape: Sequence[int]) -> Callable[..., Any]:
    def channels_last(op: Callable[..., Any], input: Any, block_size: int, data_format: str) -> Any:
        moved = op(input=tf.transpose(input, [0, 2, 3, 1]), block_size=block_size)
        return tf.transpose(moved, [0, 3, 1, 2])

    return lambda d: [
        S(d(*shape), block_size=2),
        S(d(1, 18, 3, 6), block_size=3, data_format="NCHW").judged_by(channels_last),
        S(d(0, *shape[1:]), block_size=2),
    ]


def ranges(d: Draw) -> list[S]:
    bounds = [(3, 70, 2), (50, -20, -3), (4, 4, 1)] + [(0.1, 3.4, 0.1)] * d.is_float
    return [S(*d.of(triple)) for triple in bounds]


# ---- Diagonals

# The shape of a matrix, the band, and the shape in which the band is stored.
BANDS = [
    ((5, 6), [-1, 2], (4, 5), "RIGHT_LEFT"),
    ((6, 4), [-3, 1], (5, 4), "LEFT_RIGHT"),
    ((4, 5), [1, 3], (3, 4), "RIGHT_RIGHT"),
    ((4, 5), -2, (2,), "LEFT_LEFT"),
    ((0, 3), 0, (0,), "LEFT_LEFT"),
]


def bands(make: Callable[..., Any]) -> Callable[..., Any]:
    return lambda d: [S(*make(d, *band), align=align) for *band, align in BANDS]


def matrix_diags(d: Draw) -> list[S]:
    given = bands(lambda d, matrix, k, stored: (d(2, *stored), k, *matrix, d()))(d)
    return [*given, S(d(3, 4), 1, -1, -1, d()), S(d(2, 3), [-2, -1], -1, 4, d())]


def joins(d: Draw) -> list[tuple[Any, ...]]:
    return [
        ((d(3, 2, 5), d(3, 0, 5), d(3, 4, 5)), -2),
        ((d(3), d(30)), 0),
        ((d(0, 2), d(0, 3)), 1),
    ]


CASES = [
    Case(
        "DynamicStitch",
        EACH_SIZE,
        lambda d: [
            S(
                (np.array([[4, 0], [1, 3]], np.int32), np.int32(2), np.array([0], np.int32)),
                (d(2, 2, 5), d(5), d(1, 5)),
            ),
            S((np.array([], np.int32),), (d(0, 2),)),
        ],
        invalid=lambda d: [
            S((np.array([0, 1], np.int32),), (d(3),)).refused("[2]", "[3]"),
            S((np.array([-1], np.int32),), (d(1),)).refused("-1"),
        ],
    ),
    Case("Empty", ONE_TYPE, lambda d: [S([5, 7], dtype=d.dtype, init=True)]),
    Case(
        "Pack",
        EACH_SIZE,
        lambda d: [S((d(3, 5), d(3, 5)), axis=-1), S((d(), d(), d())), S((d(0), d(0)))],
        invalid=lambda d: [
            S((d(2), d(3))).refused("[2]", "[3]"),
            S((d(2), d(2)), axis=2).refused("2"),
        ],
    ),
    Case(
        "Unpack",
        EACH_SIZE,
        lambda d: [S(d(4, 3, 5), num=3, axis=1), S(d(2), num=2), S(d(2, 0), num=2)],
        invalid=lambda d: [S(d(2, 3), num=4).refused("[2,3]", "4")],
    ),
    Case(
        "ConcatV2",
        EACH_SIZE,
        lambda d: [S(parts, axis) for parts, axis in joins(d)],
        invalid=lambda d: [
            S((d(2, 3), d(4, 5)), 0).refused("[2,3]", "[4,5]"),
            S((d(2), d(2)), 1).refused("got 1"),
        ],
    ),
    Case("Concat", ONE_TYPE, lambda d: [S(axis, parts) for parts, axis in joins(d)]),
    Case(
        "Split",
        EACH_SIZE,
        lambda d: [S(-2, d(3, 6, 5), num_split=3), S(0, d(0, 2), num_split=2)],
        invalid=lambda d: [S(1, d(2, 5), num_split=2).refused("[2,5]", "2 equal")],
    ),
    Case(
        "SplitV",
        EACH_SIZE,
        lambda d: [
            S(d(3, 7), [2, -1, 0, 1], 1, num_split=4),
            S(d(3, 7), [1, 2], -2, num_split=2),
        ],
        invalid=lambda d: [
            S(d(5), [2, 2], 0, num_split=2).refused("[2,2]", "[5]"),
            S(d(5), [-1, -1], 0, num_split=2).refused("[-1,-1]"),
            S(d(5), [6, -1], 0, num_split=2).refused("[6,-1]"),
        ],
    ),
    Case(
        "Pad",
        EACH_SIZE,
        lambda d: [
            S(d(3, 4, 5), [[1, 2], [0, 0], [0, 3]]),
            S(d(0, 2), [[1, 1], [0, 1]]),
        ],
        invalid=lambda d: [
            S(d(2), [[-1, 0]]).refused("[-1,0]"),
            S(d(2, 3), [[1, 1]]).refused("[1,2]"),
        ],
    ),
    Case(
        "PadV2",
        EACH_SIZE,
        lambda d: [
            S(d(4, 5), np.array([[1, 2], [3, 0]], np.int64), d.of(1)),
            S(d(4, 5), [[0, 0], [0, 2]], d.of(1)),
        ],
        invalid=lambda d: [S(d(2), [[1, 0]], d(2)).refused("constant_values", "[2]")],
    ),
    Case(
        "MirrorPad",
        EACH_SIZE,
        mirrors,
        invalid=lambda d: [S(d(3), [[3, 0]], mode="REFLECT").refused("[3]", "3 elements")],
    ),
    Case(
        "MirrorPadGrad",
        SOME_FLOATS,
        mirror_gradients,
        summed(2),
        lambda d: [S(d(5), [[2, 2]], mode="SYMMETRIC").refused("[2]", "1 elements")],
    ),
    *each(
        "ConjugateTranspose Transpose",
        EACH_SIZE,
        lambda d: [
            S(d(3, 4, 2, 5), [2, 0, 3, 1]),
            S(d(33, 35), np.array([-1, 0], np.int64)),
            S(d(0, 2), [1, 0]),
        ],
        invalid=lambda d: [
            S(d(2, 3), [0, 0]).refused("[0,0]"),
            S(d(2, 3), [0]).refused("[0]"),
        ],
    ),
    Case(
        "BroadcastTo",
        EACH_SIZE,
        lambda d: [S(d(3, 1), [2, 3, 5]), S(d(), [7]), S(d(1, 2), [0, 2])],
        invalid=lambda d: [
            S(d(2, 3), [3]).refused("[2,3]", "[3]"),
            S(d(2), [3]).refused("[2]", "[3]"),
        ],
    ),
    Case(
        "Tile",
        EACH_SIZE,
        lambda d: [S(d(2, 1, 3), [3, 4, 2]), S(d(2, 3), np.array([0, 2], np.int64))],
        invalid=lambda d: [
            S(d(2), [-1]).refused("[-1]"),
            S(d(2), [1, 1]).refused("[2]", "[1]"),
        ],
    ),
    Case(
        "ReverseV2",
        EACH_SIZE,
        lambda d: [S(d(3, 4, 5), [0, -1]), S(d(0, 2), [1])],
        invalid=lambda d: [
            S(d(2, 3), [1, -1]).refused("[1,-1]"),
            S(d(2), [1]).refused("got 1"),
        ],
    ),
    Case(
        "ReverseSequence",
        EACH_SIZE,
        lambda d: [
            S(d(3, 5, 2), np.array([0, 5, 3], np.int32), seq_dim=1),
            S(d(5, 2, 3), np.array([2, 5, 1], np.int64), seq_dim=0, batch_dim=2),
        ],
        invalid=lambda d: [S(d(2, 3), np.array([1, 9], np.int32), seq_dim=1).refused("9")],
    ),
    Case(
        "Roll",
        EACH_SIZE,
        lambda d: [
            S(d(4, 5), np.array([-7, 2, 1], np.int32), [1, 0, -1]),
            S(d(0, 2), np.int64(1), 0),
        ],
        invalid=lambda d: [S(d(2), 1, 3).refused("3")],
    ),
    Case(
        "SpaceToBatchND",
        NUMERIC_SIZES,
        lambda d: [
            S(d(2, 5, 4, 3), [2, 3], [[1, 0], [0, 2]]),
            S(d(3, 4), [2], [[0, 0]]),
        ],
        invalid=lambda d: [S(d(1, 5, 1), [2], [[0, 0]]).refused("[1,5,1]", "[2]")],
    ),
    Case(
        "BatchToSpaceND",
        NUMERIC_SIZES,
        lambda d: [
            S(d(12, 3, 2, 3), [2, 3], [[1, 0], [0, 2]]),
            S(d(4, 1), [2], [[1, 1]]),
        ],
        invalid=lambda d: [
            S(d(3, 2, 1), [2], [[0, 0]]).refused("3", "[2]"),
            S(d(2, 2, 1), [2], [[3, 2]]).refused("3 and 2"),
        ],
    ),
    Case(
        "SpaceToDepth",
        NUMERIC_SIZES,
        depth_moves((2, 4, 6, 3)),
        invalid=lambda d: [S(d(1, 3, 4, 1), block_size=2).refused("[3,4]")],
    ),
    Case(
        "DepthToSpace",
        NUMERIC_SIZES,
        depth_moves((2, 3, 2, 8)),
        invalid=lambda d: [S(d(1, 1, 1, 6), block_size=2).refused("6")],
    ),
    Case(
        "Fill",
        EACH_SIZE,
        lambda d: [S([5, 7], d.of(1)), S(np.array([2, 0], np.int64), d()), S([3], d.of(-0.0))],
        invalid=lambda d: [
            S([2, -1], d()).refused("[2,-1]"),
            S([2], d(2)).refused("[2]"),
        ],
    ),
    *each("OnesLike ZerosLike", EACH_SIZE, lambda d: [S(d.spoiled(5, 7)), S(d(0))]),
    Case(
        "Range",
        ("float32", "float64", "int32", "int64"),
        ranges,
        Tolerance(1),
        lambda d: [
            S(*d.of([0, 5, 0])).refused("steps of 0"),
            S(*d.of([5, 0, 1])).refused("5 to 0"),
        ],
        for_every_dtype=3,
    ),
    Case(
        "OneHot",
        EACH_SIZE,
        lambda d: [
            S(d.indices(7, 3, 4, low=-2), 5, d.of(1), d.of(0)),
            S(d.indices(256, 9, 2, dtype="uint8"), 300, d(), d(), axis=1),
            S(d.indices(3, 4, dtype="int64"), 0, d(), d(), axis=0),
        ],
        invalid=lambda d: [
            S([0], -1, d(), d()).refused("-1"),
            S([0], 2, d(), d(), axis=2).refused("2"),
        ],
    ),
    Case(
        "MatrixBandPart",
        EACH_SIZE,
        lambda d: [S(d.spoiled(2, 5, 6), 1, 2), S(d(6, 4), -1, 0), S(d(0, 4), 0, -1)],
        invalid=lambda d: [S(d(2, 3), 3, 0).refused("3", "[2,3]")],
    ),
    Case(
        "MatrixDiagPartV3",
        EACH_SIZE,
        bands(lambda d, matrix, k, stored: (d(2, *matrix), k, d())),
        invalid=lambda d: [
            S(d(2, 3), 3, d()).refused("[2,3]", "3"),
            S(d(2, 3), [1, 0], d()).refused("[1,0]"),
        ],
    ),
    Case(
        "MatrixSetDiagV3",
        EACH_SIZE,
        bands(lambda d, matrix, k, stored: (d(2, *matrix), d(2, *stored), k)),
        invalid=lambda d: [S(d(2, 3), d(3), 0).refused("[2]", "[3]")],
    ),
    Case(
        "MatrixDiagV3",
        EACH_SIZE,
        matrix_diags,
        invalid=lambda d: [S(d(3), 0, 2, 5, d()).refused("[3]", "[2,5]")],
    ),
    Case("Diag", ONE_TYPE, lambda d: [S(d.spoiled(2, 3)), S(d(0))]),
    Case(
        "DiagPart",
        ONE_TYPE,
        lambda d: [S(d(2, 3, 2, 3)), S(d(0, 0))],
        invalid=lambda d: [S(d(2, 3)).refused("[2,3]")],
    ),
    Case("MatrixDiag", ONE_TYPE, lambda d: [S(d.spoiled(2, 5))]),
    Case("MatrixDiagPart", ONE_TYPE, lambda d: [S(d(2, 5, 4))]),
    Case("MatrixSetDiag", ONE_TYPE, lambda d: [S(d(2, 5, 4), d(2, 4))]),
    Case("MatrixDiagV2", ONE_TYPE, lambda d: [S(d(2, 3, 4), [-1, 1], -1, -1, d())]),
    Case("MatrixDiagPartV2", ONE_TYPE, lambda d: [S(d(2, 4, 4), [-1, 1], d())]),
    Case("MatrixSetDiagV2", ONE_TYPE, lambda d: [S(d(2, 4, 4), d(2, 3, 4), [-1, 1])]),
    Case("SpaceToBatch", ONE_TYPE, lambda d: [S(d(2, 3, 4, 2), [[1, 0], [0, 2]], block_size=2)]),
    Case("BatchToSpace", ONE_TYPE, lambda d: [S(d(8, 2, 3, 2), [[1, 0], [0, 2]], block_size=2)]),
    Case(
        "Reverse",
        ONE_TYPE,
        lambda d: [S(d(3, 4, 5), [True, False, True])],
        invalid=lambda d: [S(d(3, 4), [True]).refused("[1]")],
    ),
    Case("ParallelDynamicStitch", ONE_TYPE, lambda d: [S(([2, 0], [[1]]), (d(2, 9), d(1, 1, 9)))]),
]
