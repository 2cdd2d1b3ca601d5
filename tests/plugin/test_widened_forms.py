"""Half types that only XLA takes on the CPU work on the device, and are rounded once."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from observing import assert_as_on_cpu, normal, usage

FLOAT16, BFLOAT16, BOTH = ["float16"], ["bfloat16"], ["float16", "bfloat16"]
VOLUME = np.random.default_rng(0).permutation(128).reshape(1, 4, 4, 4, 2) / 16
MATRIX = np.eye(3) * 4 + [[0, 1, 0.5], [1, 0, -1], [0.5, -1, 0]]
FRACTIONS = np.linspace(0.125, 0.875, 12).reshape(1, 2, 2, 3)
raw = tf.raw_ops


def with_gradient(function):
    def both(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return y, tape.gradient(y, x)

    return both


CASES = {
    "ApproximateEqual": (BOTH, lambda x: raw.ApproximateEqual(x=x, y=x[::-1]), MATRIX),
    "Erfinv": (BOTH, tf.math.erfinv, FRACTIONS),
    "Igamma": (BOTH, lambda x: (tf.math.igamma(x * 4, x), tf.math.igammac(x * 4, x)), FRACTIONS),
    "MatrixTriangularSolve": (BOTH, lambda x: tf.linalg.triangular_solve(x, x[::-1]), MATRIX),
    "Mod": (BOTH, lambda x: (raw.Mod(x=x, y=0.75), raw.TruncateMod(x=x, y=0.75)), MATRIX),
    "Ndtri": (BOTH, tf.math.ndtri, FRACTIONS),
    "QuantizeAndDequantize": (
        BOTH,
        with_gradient(lambda x: tf.quantization.quantize_and_dequantize_v2(x, -1, 1, num_bits=4)),
        MATRIX,
    ),
    "Rint": (BOTH, tf.math.rint, VOLUME),
    "AdjustContrastv2": (
        FLOAT16,
        lambda x: raw.AdjustContrastv2(images=x, contrast_factor=2.0),
        FRACTIONS,
    ),
    "AdjustHue": (FLOAT16, lambda x: tf.image.adjust_hue(x, 0.25), FRACTIONS),
    "AdjustSaturation": (FLOAT16, lambda x: tf.image.adjust_saturation(x, 1.5), FRACTIONS),
    "AvgPool3D": (FLOAT16, with_gradient(lambda x: tf.nn.avg_pool3d(x, 3, 2, "SAME")), VOLUME),
    "MaxPool3D": (FLOAT16, with_gradient(lambda x: tf.nn.max_pool3d(x, 2, 2, "VALID")), VOLUME),
    "Cholesky": (FLOAT16, tf.linalg.cholesky, MATRIX),
    "Determinants": (FLOAT16, lambda x: (tf.linalg.det(x), *tf.linalg.slogdet(x)), MATRIX),
    "MatrixSolve": (FLOAT16, lambda x: tf.linalg.solve(x, x[:, ::-1] + 1), MATRIX),
    "BesselI0": (BFLOAT16, lambda x: (tf.math.bessel_i0(x), tf.math.bessel_i0e(x)), VOLUME),
    "BesselI1": (BFLOAT16, lambda x: (tf.math.bessel_i1(x), tf.math.bessel_i1e(x)), VOLUME),
    "Diag": (BFLOAT16, lambda x: (raw.Diag(diagonal=x), raw.DiagPart(input=x)), MATRIX),
    "Lgamma": (BFLOAT16, with_gradient(tf.math.lgamma), FRACTIONS),
    "LRN": (BFLOAT16, with_gradient(tf.nn.local_response_normalization), FRACTIONS),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [(name, dtype) for name, case in CASES.items() for dtype in case[0]]
)
def test_it_gives_the_cpus_float32_result(name, dtype):
    _, function, values = CASES[name]
    x = tf.constant(values, dtype)
    with tf.device("CPU"):
        expected = tf.nest.flatten(function(tf.cast(x, tf.float32)))
    with usage() as used:
        actual = tf.nest.flatten(tf.function(function, jit_compile=True, autograph=False)(x))
    assert not used.fallbacks
    ulp = 2**-10 if dtype == "float16" else 2**-7
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.dtype == (tf.bool if theirs.dtype == tf.bool else dtype)
        np.testing.assert_allclose(np.asarray(ours, "f"), np.asarray(theirs, "f"), ulp, 1e-6)


def test_a_3d_model_trains_in_mixed_precision():
    def program():
        keras.utils.set_random_seed(1)
        half = {"dtype": "mixed_float16"}
        model = keras.Sequential(
            [
                keras.Input((4, 4, 4, 1)),
                keras.layers.Conv3D(2, 1, **half),
                keras.layers.MaxPooling3D(**half),
                keras.layers.AveragePooling3D(2, **half),
                keras.layers.Flatten(),
            ]
        )
        model.compile("sgd", "mse", jit_compile=True)
        return [model.train_on_batch(normal(2, 4, 4, 4, 1), normal(2, 2)) for _ in range(2)]

    assert not assert_as_on_cpu(program, tolerance=2e-3).fallbacks
