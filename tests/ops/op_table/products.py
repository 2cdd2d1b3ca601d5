"""Linear algebra."""

import tensorflow as tf

from .records import FLOATS, SOME_FLOATS, Case, Draw, summed
from .records import Sample as S


def matrices(d):
    return [
        S(d.spoiled(5, 7), d(7, 9)),
        S(d(33, 67), d(33, 35), transpose_a=True),
        S(d(1, 7), d(3, 7), transpose_b=True),
        S(d(7, 5), d(1, 7), transpose_a=True, transpose_b=True),
        S(d(3, 0), d(0, 4)),
        S(d(0, 3), d(3, 4)),
    ]


def batches(d):
    return [
        S(d(2, 3, 5, 7), d(2, 3, 7, 4)),
        S(d(3, 7, 5), d(3, 4, 7), adj_x=True, adj_y=True),
        S(d(0, 2, 3), d(0, 3, 4)),
    ]


def broadcast_batches(d):
    return [
        *batches(d),
        S(d(2, 1, 5, 7), d(3, 7, 4)),
        S(d(3, 7, 5), d(7, 4), adj_x=True),
    ]


def bad_batches(d):
    return [
        S(d(2, 3, 4), d(2, 5, 6)).refused("[2,3,4]", "[2,5,6]"),
        S(d(2, 3, 4), d(3, 4, 6)).refused("[2]", "[3]"),
        S(d(4), d(4, 6)).refused("[4]"),
    ]


def equations(d):
    shapes = {
        "abc,cde->abde": [(2, 3, 5), (5, 2, 3)],
        "aecd,abcd->acbe": [(2, 3, 2, 5), (2, 4, 2, 5)],
        "...ij,...jk->...ki": [(2, 1, 3, 4), (5, 4, 2)],
        "i...,i...->...": [(3, 4), (3, 1)],
        "abx,cy->cab": [(2, 3, 4), (5, 2)],
        "iji,j->i": [(3, 4, 3), (4,)],
        "iij->j": [(3, 3, 5)],
        "a...b->b...": [(2, 3, 4)],
        "ij,jk->ik": [(3, 0), (0, 2)],
    }
    return [
        S(tuple(d(*shape) for shape in operands), equation=equation)
        for equation, operands in shapes.items()
    ]


def bad_equations(d):
    return [
        S((d(2, 3), d(4, 5)), equation="ij,jk->ik").refused("3 and 4"),
        S((d(2, 3),), equation="ijk->i").refused("ijk", "[2,3]"),
        S((d(2, 3),), equation="i...->i").refused("..."),
        S((d(2, 3),), equation="ij").refused("ij"),
    ]


def factorised(d):
    triangular = d.of([[2, 1, 3], [0, -1, 4], [0, 0, 0]])
    return [S(d(2, 21, 6)), S(d(4, 7)), S(d(7, 3), full_matrices=True), S(triangular), S(d(0, 3))]


CASES = [
    Case("Qr", ("float32", "float64"), factorised, summed(4), lambda d: [S(d(3)).refused("[3]")]),
    Case(
        "MatMul",
        (*FLOATS, "int32", "int64"),
        matrices,
        summed(8),
        lambda d: [
            S(d(2, 3), d(4, 5)).refused("[2,3]", "[4,5]"),
            S(d(3), d(3, 5)).refused("[3]"),
        ],
    ),
    Case(
        "BatchMatMul",
        SOME_FLOATS,
        batches,
        summed(4),
        lambda d: [S(d(1, 3, 4), d(2, 4, 6)).refused("[1,3,4]", "[2,4,6]")],
    ),
    Case("BatchMatMulV2", (*FLOATS, "int32"), broadcast_batches, summed(4), bad_batches),
    Case(
        "BatchMatMulV3",
        ["int8"],
        lambda d: [S(d(2, 5, 7) * 9, Draw("uint8")(7, 4) * 20, Tout=tf.int32)],
    ),
    Case("Einsum", (*FLOATS, "int32"), equations, summed(4), bad_equations),
]
