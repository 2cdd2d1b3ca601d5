"""A step's peak of memory, and updates that take the memory of the old value."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from observing import assert_as_on_cpu, extra_megabytes, normal

import sterling

SIZE = 1 << 16
on_vulkan = pytest.mark.skipif(
    sterling.device().engine != "vulkan", reason="test_metal_kernels.py has these for MLX"
)


@on_vulkan
def test_chunks_take_the_memory_of_a_few():
    up, down = tf.constant(normal(8, 2048)), tf.constant(normal(2048, 2))

    @tf.function
    def total(chunks):
        return tf.add_n([tf.reduce_sum(tf.nn.relu(x @ up) @ down) for x in chunks])

    chunks = [tf.constant(x) for x in normal(12, 1024, 8)]
    assert extra_megabytes(lambda: total(chunks)) < 26  # each takes 8
    assert_as_on_cpu(lambda: total(chunks), tolerance=1e-3)


@on_vulkan
def test_an_optimizer_needs_no_second_copy():
    model = keras.Sequential([keras.Input((512,))] + [keras.layers.Dense(512) for _ in range(4)])
    model.compile("adam", "mse")
    x = normal(2, 512)
    # Weights and moments take 12 MB, and the gradients 4.
    assert extra_megabytes(lambda: model.train_on_batch(x, x)) < 4.5


def decay_of(variable):
    def decay():
        variable.assign(0.5 * variable + 1)

    return tf.function(decay)


def test_an_earlier_read_keeps_its_value():
    def program():
        variable = tf.Variable(normal(SIZE))
        decay = decay_of(variable)
        reads = []
        for read in (tf.identity, tf.Variable, lambda v: tf.reshape(v, [-1, 2]), lambda v: v * 2):
            decay(), decay()
            reads.append(read(variable))
        decay()
        return reads, variable

    assert_as_on_cpu(program)


@pytest.mark.parametrize(
    "update",
    [
        lambda a, b: (a.assign(b * 2), b.assign(a + 1)),
        lambda a, b: [v.assign(x) for v, x in zip((a, b), (b + a, tf.identity(a)), strict=True)],
        lambda a, b: (tf.identity(a), a.assign_add(b)),
        lambda a, b: (a.assign(a + tf.transpose(a)), b.assign(b - b[:1])),
        lambda a, b: (a.assign(a / tf.reduce_sum(a * a, 1, keepdims=True)), b.assign(b @ b / 16)),
        lambda a, b: (tf.tanh(b @ b) @ a, a.assign_sub(b * 0.1)),
        lambda a, b: (b.scatter_add(tf.IndexedSlices(a[:3], [5, 1, 5])), a.assign(a * 0.5)),
    ],
    ids=["crossed", "swapped", "returned", "moved", "reduced", "read_late", "scattered"],
)
def test_old_values_are_read_before_they_are_overwritten(update):
    def program():
        a, b = (tf.Variable(x) for x in normal(2, 256, 256))
        step = tf.function(lambda: tf.reduce_sum(update(a, b)[0], 0) / 256, autograph=False)
        return [step() for _ in range(3)], a, b

    assert_as_on_cpu(program, tolerance=1e-3)


@pytest.mark.parametrize("fails_on", ["an index", "a result"])
def test_a_step_that_fails_a_check_changes_nothing(fails_on):
    weights = tf.Variable(normal(256, 256))

    @tf.function
    def step(row, scale):
        change = tf.gather(weights @ weights, row) * scale
        if fails_on == "a result":
            change = tf.debugging.check_numerics(change, "diverged")
        weights.assign_sub(1e-3 * (weights + change))

    for _ in range(2):
        step(tf.constant(3, tf.int64), tf.constant(1.0))
    before = weights.numpy()
    row, scale = (999, 1.0) if fails_on == "an index" else (3, np.nan)
    with pytest.raises(tf.errors.InvalidArgumentError):
        step(tf.constant(row, tf.int64), tf.constant(scale))
    np.testing.assert_array_equal(weights, before)
