"""Convolution, pooling, normalisation and resizing."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from .image_references import by_taps, transposed
from .records import (
    EXACT,
    FLOATS,
    SOME_FLOATS,
    SOME_NUMBERS,
    Case,
    each,
    summed,
)
from .records import Sample as S

# ---- Convolution


@dataclass
class Conv:
    """One geometry, which gives a sample to the convolution and to each gradient."""

    x: list
    w: list
    y: list
    attributes: dict
    cpu_judges: bool = True


def steps(*spatial):
    return [1, *spatial, 1]


def same(*strides, **more):
    return dict(strides=steps(*strides), padding="SAME", **more)


def valid(*strides, **more):
    return dict(strides=steps(*strides), padding="VALID", **more)


def explicit(*strides, pads):
    return {
        "strides": steps(*strides),
        "padding": "EXPLICIT",
        "explicit_paddings": [0, 0, *pads, 0, 0],
    }


def nchw(*strides, **more):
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


def convolution_cases(ops, geometries, depthwise=False):
    makers = (
        lambda d, c: (d(*c.x), d(*c.w)),
        lambda d, c: (c.x, d(*c.w), d(*c.y)),
        lambda d, c: (d(*c.x), c.w, d(*c.y)),
    )

    def case(op, make):
        def sample(d, c, **changes):
            return S(*make(d, c), **c.attributes | changes)

        def samples(d):
            judge = by_taps(depthwise)
            return [
                sample(d, c).judged_by(None if c.cpu_judges else judge)
                for c in geometries
            ]

        def invalid(d):
            c = geometries[0]
            batch_stride = [2, *c.attributes["strides"][1:]]
            other_channels = Conv([*c.x[:-1], 7], c.w, c.y, c.attributes)
            other_output = Conv(c.x, c.w, [3, *c.y[1:]], c.attributes)
            return [
                sample(d, c, strides=batch_stride).refused("strides", "[2,"),
                sample(d, c, strides=[1] * 6).refused("[1,1,1,1,1,1]"),
                sample(d, other_channels).refused("7"),
                sample(d, Conv(c.x[1:], c.w, c.y, c.attributes)).refused("rank"),
                *(
                    []
                    if make is makers[0]
                    else [sample(d, other_output).refused("[3,")]
                ),
            ]

        return Case(op, FLOATS, samples, summed(8), invalid)

    return [case(op, make) for op, make in zip(ops.split(), makers, strict=True)]


def any_rank(d):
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


def pooling(op, dtypes, geometries, make, tolerance, as_inputs=()):
    def sample(d, x, y, attributes):
        kept = {
            name: value for name, value in attributes.items() if name not in as_inputs
        }
        made = S(
            *make(d, x, y, attributes),
            *(attributes[name] for name in as_inputs),
            **kept,
        )
        return made.judged_by(transposed if "data_format" in attributes else None)

    def invalid(d):
        x, y, attributes = geometries[0]
        return [
            sample(d, x, y, attributes | {"ksize": [1] * 6}).refused("[1,1,1,1,1,1]")
        ]

    return Case(
        op, dtypes, lambda d: [sample(d, *g) for g in geometries], tolerance, invalid
    )


def images(d, x, y, attributes):
    return [d(*x)]


def tied_maxima(d, x, y, attributes):
    return d.of(d.indices(3, *x)), d(*y), d(*y)


def distinct_maxima(d, x, y, attributes):
    """The CPU's three-dimensional kernel gives every tied element the whole gradient."""
    values = d.distinct(*x)
    if len(attributes["ksize"]) != len(x):
        return values, d(*y), d(*y)
    with tf.device("CPU:0"):
        pool = tf.raw_ops.MaxPool3D
        arguments = dict(input=tf.constant(values), **attributes)
        maxima = (
            transposed(pool, **arguments)
            if "data_format" in attributes
            else pool(**arguments)
        )
    return values, maxima.numpy(), d(*y)


def shape_and_gradient(d, x, y, attributes):
    return x, d(*y)


# ---- One parameter for each channel


def biases(d):
    return [
        S(d.spoiled(3, 5, 7), d(7)),
        S(d(2, 3, 4, 5), d(3), data_format="NCHW"),
        S(d(0, 3), d(3)),
    ]


def with_reserves_set(op, **arguments):
    """The CPU leaves the third reserve uninitialised, and all three if it takes no statistics."""
    y, mean, variance, *reserves = op(**arguments)
    computed = arguments.get("is_training", True) and tf.size(y) > 0
    saved = reserves[:2] if computed else [mean, variance]
    return [y, mean, variance, *saved, *map(tf.zeros_like, reserves[2:])]


def batch_norms(d):
    def sample(x, channels, statistics=None, **attributes):
        scale, offset = d(2, channels).astype("float32")
        mean, variance = d.between(
            0.5, 2, 2, channels if statistics is None else 0
        ).astype("float32")
        return S(x, scale, offset, mean, variance, **attributes).judged_by(
            with_reserves_set
        )

    return [
        sample(d(3, 5, 4, 7) + d.of(3), 7, exponential_avg_factor=0.25),
        sample(d(2, 3, 4, 5), 3, statistics=0, data_format="NCHW", epsilon=0.01),
        sample(d.spoiled(2, 3, 4, 5), 5, is_training=False),
        sample(d(0, 3, 4, 5), 5),
    ]


def batch_norms_v3(d):
    volumes = S(
        d(2, 3, 2, 2, 3),
        *d.between(0.5, 2, 4, 3).astype("float32"),
        data_format="NDHWC",
    )
    return [*batch_norms(d), volumes.judged_by(with_reserves_set)]


def batch_norm_gradients(reserves):
    def samples(d):
        def sample(shape, axis, **attributes):
            x = d(*shape)
            rows = np.moveaxis(x, axis, 0).reshape(shape[axis], -1).astype("float32")
            saved = [rows.mean(1), rows.var(1), np.float32(0)][:reserves]
            return S(
                d(*shape), x, d(shape[axis]).astype("float32"), *saved, **attributes
            )

        return [
            sample((3, 5, 4, 7), 3),
            sample((2, 3, 4, 5), 1, data_format="NCHW", epsilon=0.01),
            sample((2, 3, 4, 5), 3, is_training=False),
        ]

    return samples


def bad_batch_norms(d):
    return [S(d(2, 3, 4, 5), d(4), d(5), d(5), d(5)).refused("scale", "[5]", "[4]")]


# ---- Resizing

RESIZES = [
    ([2, 5, 7, 3], [11, 4], {"half_pixel_centers": True}),
    ([1, 4, 9, 2], [7, 5], {"align_corners": True}),
    ([1, 6, 1, 2], [9, 3], {}),
    ([1, 3, 4, 2], [3, 4], {"half_pixel_centers": True}),
    ([0, 3, 4, 2], [5, 1], {}),
]


def resizes(d):
    return [
        S(d.spoiled(*x) if x[0] else d(*x), size, **how) for x, size, how in RESIZES
    ]


def resize_gradients(second_input, gradient_dtype=None):
    return lambda d: [
        S(
            d(x[0], *size, x[3]).astype(gradient_dtype or d.dtype),
            second_input(d, x),
            **how,
        )
        for x, size, how in RESIZES
    ]


def bad_resizes(d):
    return [
        S(d(1, 2, 3, 1), [0, 4]).refused("to 0"),
        S(d(2, 3, 1), [4, 4]).refused("[2,3,1]"),
    ]


V2 = ("ksize", "strides")
CASES = [
    *convolution_cases("Conv2D Conv2DBackpropInput Conv2DBackpropFilter", PLANAR),
    *convolution_cases(
        "Conv3D Conv3DBackpropInputV2 Conv3DBackpropFilterV2", VOLUMETRIC
    ),
    *convolution_cases(
        "DepthwiseConv2dNative DepthwiseConv2dNativeBackpropInput"
        " DepthwiseConv2dNativeBackpropFilter",
        DEPTHWISE,
        depthwise=True,
    ),
    Case("Conv", (*SOME_FLOATS, "int32"), any_rank, summed(4)),
    pooling("MaxPool", SOME_NUMBERS, [*POOLS, PADDED_POOL], images, EXACT),
    pooling("MaxPoolV2", ["float32"], POOLS, images, EXACT, V2),
    pooling("MaxPool3D", ("float32", "bfloat16"), POOLS_3D, images, EXACT),
    pooling("MaxPoolGrad", FLOATS, [*POOLS, PADDED_POOL], tied_maxima, summed(2)),
    pooling("MaxPoolGradV2", ["float32"], POOLS, tied_maxima, summed(2), V2),
    pooling("MaxPool3DGrad", ["float32"], POOLS_3D, distinct_maxima, summed(2)),
    pooling("AvgPool", FLOATS, POOLS, images, summed(1)),
    pooling("AvgPool3D", ("float32", "bfloat16"), POOLS_3D, images, summed(1)),
    pooling("AvgPoolGrad", FLOATS, POOLS, shape_and_gradient, summed(1)),
    pooling("AvgPool3DGrad", ["float32"], POOLS_3D, shape_and_gradient, summed(1)),
    Case(
        "BiasAdd",
        SOME_NUMBERS,
        biases,
        invalid=lambda d: [
            S(d(2, 3), d(2)).refused("[3]", "[2]"),
            S(d(3), d(3)).refused("[3]"),
        ],
    ),
    Case(
        "BiasAddGrad",
        SOME_NUMBERS,
        lambda d: [S(s.inputs[0], **s.attributes) for s in biases(d)],
        summed(8),
        lambda d: [S(d(3)).refused("[3]")],
    ),
    Case("FusedBatchNorm", ["float32"], batch_norms, summed(4), bad_batch_norms),
    Case("FusedBatchNormV2", SOME_FLOATS, batch_norms, summed(4), bad_batch_norms),
    Case("FusedBatchNormV3", FLOATS[:3], batch_norms_v3, summed(4), bad_batch_norms),
    *each(
        "FusedBatchNormGrad FusedBatchNormGradV2",
        ["float32"],
        batch_norm_gradients(2),
        summed(8),
    ),
    Case("FusedBatchNormGradV3", FLOATS[:3], batch_norm_gradients(3), summed(8)),
    Case("ResizeBilinear", SOME_NUMBERS, resizes, summed(2), bad_resizes),
    Case(
        "ResizeNearestNeighbor",
        ("float32", "float16", "uint8"),
        resizes,
        EXACT,
        bad_resizes,
    ),
    Case(
        "ResizeBilinearGrad",
        FLOATS[:3],
        resize_gradients(lambda d, x: d(*x), "float32"),
        summed(2),
    ),
    Case(
        "ResizeNearestNeighborGrad",
        SOME_FLOATS,
        resize_gradients(lambda d, x: x[1:3]),
        summed(2),
    ),
]
