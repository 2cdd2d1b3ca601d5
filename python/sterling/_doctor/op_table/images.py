"""Convolution and pooling."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from sterling._doctor.op_table.image_references import by_taps, transposed
from sterling._doctor.op_table.records import (
    EXACT,
    FLOATS,
    HALVES,
    SOME_FLOATS,
    SOME_NUMBERS,
    Array,
    Case,
    Draw,
    Tolerance,
    each,
    summed,
)
from sterling._doctor.op_table.records import Sample as S

# ---- Convolution


@dataclass
class Conv:
    """One geometry, which gives a sample to the convolution and to each gradient."""

    x: list[int]
    w: list[int]
    y: list[int]
    attributes: dict[str, Any]
    cpu_judges: bool = True


def steps(*spatial: int) -> list[int]:
    return [1, *spatial, 1]


def same(*strides: int, **more: Any) -> dict[str, Any]:
    return dict(strides=steps(*strides), padding="SAME", **more)


def valid(*strides: int, **more: Any) -> dict[str, Any]:
    return dict(strides=steps(*strides), padding="VALID", **more)


def explicit(*strides: int, pads: Sequence[int]) -> dict[str, Any]:
    return {
        "strides": steps(*strides),
        "padding": "EXPLICIT",
        "explicit_paddings": [0, 0, *pads, 0, 0],
    }


def nchw(*strides: int, **more: Any) -> dict[str, Any]:
    layout = "NCHW" if len(strides) == 2 else "NCDHW"
    return dict(strides=[1, 1, *strides], padding="SAME", data_format=layout, **more)


PLANAR = [
    Conv([2, 7, 6, 3], [3, 2, 3, 5], [2, 4, 6, 5], same(2, 1)),
    Conv([1, 9, 8, 17], [1, 1, 17, 9], [1, 5, 3, 9], valid(2, 3)),
    Conv([2, 5, 6, 2], [2, 3, 2, 3], [2, 4, 5, 3], explicit(2, 1, pads=[1, 3, 0, 1])),
    Conv(
        [1, 9, 8, 4],
        [3, 2, 2, 6],
        [1, 5, 8, 6],
        same(2, 1, dilations=steps(2, 3)),
        False,
    ),
    Conv([2, 3, 5, 6], [2, 3, 3, 4], [2, 4, 5, 3], nchw(1, 2), False),
    Conv([0, 5, 5, 2], [3, 3, 2, 4], [0, 3, 3, 4], valid(1, 1)),
]
VOLUMETRIC = [
    Conv([2, 4, 5, 3, 2], [2, 3, 2, 2, 3], [2, 2, 5, 2, 3], same(2, 1, 2)),
    Conv(
        [1, 4, 5, 3, 3],
        [2, 2, 1, 2, 4],
        [1, 4, 3, 3, 3],
        nchw(2, 1, 1, dilations=[1, 1, 2, 1, 1]),
        False,
    ),
]
DEPTHWISE = [
    Conv([2, 7, 6, 3], [3, 3, 3, 2], [2, 4, 3, 6], same(2, 2)),
    Conv([1, 6, 5, 9], [5, 2, 9, 1], [1, 4, 5, 9], explicit(1, 1, pads=[2, 0, 0, 1])),
    Conv(
        [2, 3, 7, 6],
        [2, 3, 3, 1],
        [2, 3, 7, 3],
        nchw(1, 2, dilations=[1, 1, 2, 2]),
        False,
    ),
    Conv([0, 5, 5, 2], [3, 3, 2, 1], [0, 3, 3, 2], valid(1, 1), False),
]


def convolution_cases(ops: str, geometries: Sequence[Any], depthwise: bool = False) -> list[Case]:
    makers = (
        lambda d, c: (d(*c.x), d(*c.w)),
        lambda d, c: (c.x, d(*c.w), d(*c.y)),
        lambda d, c: (d(*c.x), c.w, d(*c.y)),
    )

    def case(op: str, make: Callable[..., Any]) -> Case:
        def sample(d: Draw, c: Any, **changes: Any) -> S:
            return S(*make(d, c), **c.attributes | changes)

        def samples(d: Draw) -> list[S]:
            judge = by_taps(depthwise)
            return [sample(d, c).judged_by(None if c.cpu_judges else judge) for c in geometries]

        def invalid(d: Draw) -> list[S]:
            c = geometries[0]
            batch_stride = [2, *c.attributes["strides"][1:]]
            other_channels = Conv([*c.x[:-1], 7], c.w, c.y, c.attributes)
            other_output = Conv(c.x, c.w, [3, *c.y[1:]], c.attributes)
            return [
                sample(d, c, strides=batch_stride).refused("strides", "[2,"),
                sample(d, c, strides=[1] * 6).refused("[1,1,1,1,1,1]"),
                sample(d, other_channels).refused("7"),
                sample(d, Conv(c.x[1:], c.w, c.y, c.attributes)).refused("rank"),
                *([] if make is makers[0] else [sample(d, other_output).refused("[3,")]),
            ]

        return Case(op, FLOATS, samples, summed(8), invalid)

    return [case(op, make) for op, make in zip(ops.split(), makers, strict=True)]


def any_rank(d: Draw) -> list[S]:
    return [
        S(d.spoiled(2, 3, 5, 4, 2), d(2, 2, 2, 3), **valid(1, 2), batch_dims=2),
        S(d(2, 3, 4, 3, 2), d(2, 2, 2, 2, 3), **same(1, 2, 1)),
    ]


# ---- Pooling

# The input's shape, the output's, and the attributes.
POOLS = [
    ([2, 7, 6, 3], [2, 4, 3, 3], same(2, 2, ksize=steps(3, 3))),
    ([1, 8, 7, 5], [1, 3, 5, 5], valid(3, 1, ksize=steps(2, 3))),
    ([2, 3, 5, 4], [2, 3, 3, 4], nchw(2, 1, ksize=[1, 1, 2, 7])),
    ([0, 4, 4, 2], [0, 2, 2, 2], valid(2, 2, ksize=steps(2, 2))),
]
PADDED_POOL = (
    [1, 5, 4, 2],
    [1, 3, 2, 2],
    explicit(2, 2, pads=[2, 0, 0, 1]) | {"ksize": steps(3, 2)},
)
POOLS_3D = [
    ([2, 5, 4, 3, 2], [2, 3, 2, 3, 2], same(2, 2, 1, ksize=steps(3, 2, 2))),
    ([1, 2, 4, 3, 3], [1, 2, 2, 3, 3], nchw(2, 1, 1, ksize=[1, 1, 2, 2, 1])),
]


def pooling(
    op: str,
    dtypes: Sequence[str],
    geometries: Sequence[tuple[Any, ...]],
    make: Callable[..., Any],
    tolerance: Tolerance,
    as_inputs: Sequence[str] = (),
    more: Callable[..., Any] = lambda d: [],
) -> Case:
    def sample(
        d: Draw, x: Sequence[int], y: Sequence[int], attributes: dict[str, Any], **changes: Any
    ) -> S:
        given = attributes | changes
        kept = {name: value for name, value in given.items() if name not in as_inputs}
        made = S(*make(d, x, y, attributes), *(given[name] for name in as_inputs), **kept)
        return made.judged_by(transposed if "data_format" in attributes else None)

    def samples(d: Draw) -> list[S]:
        return [*(sample(d, *geometry) for geometry in geometries), *more(d)]

    def invalid(d: Draw) -> list[S]:
        return [sample(d, *geometries[0], ksize=[1] * 6).refused("[1,1,1,1,1,1]")]

    return Case(op, dtypes, samples, tolerance, invalid)


def non_finite_maxima(d: Draw) -> list[S]:
    """The CPU's kernel loses a NaN on some processors, and never gives minus infinity."""

    def by_reduction(op: Callable[..., Any], input: Any, **attributes: Any) -> Any:
        return tf.reduce_max(tf.reshape(input, [1, 3, 2, 2, 2, 3]), [2, 4])

    x = d.spoiled(1, 6, 4, 3)
    x[0, :2, 2:] = -np.inf if d.is_float else 0
    return [S(x, ksize=steps(2, 2), **valid(2, 2)).judged_by(by_reduction)]


def images(d: Draw, x: Sequence[int], y: Sequence[int], attributes: dict[str, Any]) -> list[Array]:
    return [d(*x)]


def tied_maxima(
    d: Draw, x: Sequence[int], y: Sequence[int], attributes: dict[str, Any]
) -> tuple[Array, ...]:
    return d.of(d.indices(3, *x)), d(*y), d(*y)


def pooled(pool: Callable[..., Any], values: Array, attributes: dict[str, Any]) -> Array:
    with tf.device("CPU:0"):
        judge = functools.partial(transposed, pool) if "data_format" in attributes else pool
        return np.asarray(judge(input=tf.constant(values), **attributes))


def distinct_maxima(
    d: Draw, x: Sequence[int], y: Sequence[int], attributes: dict[str, Any]
) -> tuple[Array, ...]:
    """The CPU's three-dimensional kernel gives every tied element the whole gradient."""
    values = d.distinct(*x)
    return values, pooled(tf.raw_ops.MaxPool3D, values, attributes), d(*y)


def second_gradient(pool: Callable[..., Any]) -> Callable[..., Any]:
    def make(
        d: Draw, x: Sequence[int], y: Sequence[int], attributes: dict[str, Any]
    ) -> tuple[Array, ...]:
        values = d.of(d.indices(3, *x))
        return values, pooled(pool, values, attributes), d(*x)

    return make


def shape_and_gradient(
    d: Draw, x: Sequence[int], y: Sequence[int], attributes: dict[str, Any]
) -> tuple[Any, ...]:
    return x, d(*y)


def with_positions(d: Draw) -> list[S]:
    return [
        S(d.of(d.indices(3, *x)), include_batch_in_index=i == 0, **attributes)
        for i, (x, _, attributes) in enumerate([POOLS[0], *POOLS[:2]])
    ]


def gradients_by_positions(d: Draw) -> list[S]:
    def sample(forward: S) -> S:
        with tf.device("CPU:0"):
            y, at = tf.raw_ops.MaxPoolWithArgmax(input=forward.inputs[0], **forward.attributes)
        return S(*forward.inputs, d(*y.shape), at.numpy(), **forward.attributes)

    return [sample(forward) for forward in with_positions(d)]


# ---- Dilation


def dilations(with_gradient: bool) -> Callable[..., Any]:
    def sample(d: Draw, y: Sequence[int], **attributes: Any) -> S:
        tied = d.of(d.indices(3, 2, 7, 6, 3)), d.of(d.indices(2, 3, 2, 3))
        return S(*tied, *([d(*y)] if with_gradient else []), **attributes)

    return lambda d: [
        sample(d, (2, 4, 6, 3), rates=steps(1, 2), **same(2, 1)),
        sample(d, (2, 3, 2, 3), rates=steps(2, 1), **valid(1, 3)),
        sample(d, (2, 7, 6, 3), rates=steps(1, 8), **same(1, 1)).left_to_the_cpu(),
    ]


V2 = ("ksize", "strides")
CASES = [
    *convolution_cases("Conv2D Conv2DBackpropInput Conv2DBackpropFilter", PLANAR),
    *convolution_cases("Conv3D Conv3DBackpropInputV2 Conv3DBackpropFilterV2", VOLUMETRIC),
    *convolution_cases(
        "DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput"
        " DepthwiseConv2dNativeBackpropFilter",
        DEPTHWISE,
        depthwise=True,
    ),
    Case("Conv", (*SOME_FLOATS, "int32"), any_rank, summed(4)),
    pooling("MaxPool", SOME_NUMBERS, [*POOLS, PADDED_POOL], images, EXACT, more=non_finite_maxima),
    pooling("MaxPoolV2", ["float32"], POOLS, images, EXACT, V2),
    pooling("MaxPool3D", ("float32", *HALVES), POOLS_3D, images, EXACT),
    pooling("MaxPoolGrad", FLOATS, [*POOLS, PADDED_POOL], tied_maxima, summed(2)),
    pooling("MaxPoolGradV2", ["float32"], POOLS, tied_maxima, summed(2), V2),
    pooling("MaxPool3DGrad", ["float32"], POOLS_3D, distinct_maxima, summed(2)),
    pooling("AvgPool", FLOATS, POOLS, images, summed(1)),
    pooling("AvgPool3D", ("float32", *HALVES), POOLS_3D, images, summed(1)),
    pooling("AvgPoolGrad", FLOATS, POOLS, shape_and_gradient, summed(1)),
    pooling("AvgPool3DGrad", SOME_FLOATS, POOLS_3D, shape_and_gradient, summed(1)),
    pooling("MaxPoolGradGrad", SOME_FLOATS, POOLS, second_gradient(tf.raw_ops.MaxPool), summed(0)),
    pooling(
        "MaxPool3DGradGrad", ["float32"], POOLS_3D, second_gradient(tf.raw_ops.MaxPool3D), summed(0)
    ),
    Case(
        "ExtractImagePatches",
        ("float32", "uint8"),
        lambda d: [
            S(d.spoiled(2, 7, 6, 3), ksizes=steps(3, 2), rates=steps(1, 2), **same(2, 1)),
            S(d(1, 7, 6, 2), ksizes=steps(2, 3), rates=steps(1, 1), **valid(2, 3)),
        ],
    ),
    Case(
        "ExtractVolumePatches",
        ("float32", "uint8"),
        lambda d: [S(d.spoiled(2, 4, 5, 3, 2), ksizes=steps(2, 3, 2), **same(2, 1, 2))],
    ),
    pooling(
        "MaxPoolGradGradV2",
        ["float32"],
        POOLS[:2],
        second_gradient(tf.raw_ops.MaxPool),
        summed(0),
        V2,
    ),
    Case("MaxPoolWithArgmax", (*SOME_FLOATS, "int32"), with_positions),
    Case("MaxPoolGradWithArgmax", ["float32"], gradients_by_positions, summed(2)),
    Case(
        "Dilation2D",
        (*SOME_FLOATS, "int32"),
        dilations(False),
        invalid=lambda d: [
            S(d(1, 4, 4, 2), d(2, 2, 3), rates=steps(1, 1), **same(1, 1)).refused("[2,2,3]")
        ],
    ),
    *each(
        "Dilation2DBackpropFilter Dilation2DBackpropInput", ["float32"], dilations(True), summed(4)
    ),
]
