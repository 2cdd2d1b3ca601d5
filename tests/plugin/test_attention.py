"""Attention gives the CPU's answers without storing its scores, however it was written."""

import functools
import resource
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from observing import (
    assert_as_on_cpu,
    extra_megabytes,
    generates_kernels,
    in_own_process,
    normal,
    slow_if,
)

import sterling

pytestmark = pytest.mark.skipif(not generates_kernels(), reason="it needs Sterling's own kernels")


@pytest.fixture
def always_fused(monkeypatch):
    monkeypatch.setenv("STERLING_FUSED_ATTENTION", "1")


def with_gradients(attend, *inputs, variables=()):
    @tf.function(autograph=False)
    def step(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            output = attend(*inputs)
            loss = tf.reduce_sum(tf.sin(tf.cast(output, tf.float32)))
        return output, tape.gradient(loss, [*inputs, *variables])

    return step(*map(tf.constant, inputs))


def through_layer(make_layer, *inputs, **arguments):
    keras.utils.set_random_seed(3)
    layer = make_layer()
    layer.build(*(x.shape for x in inputs))
    attend = functools.partial(layer, **arguments)
    return with_gradients(attend, *inputs, variables=layer.trainable_variables)


def keras_causal_with_dropout():
    def layer():
        return keras.layers.MultiHeadAttention(2, 8, dropout=0.2)

    x = normal(1, 200, 6)
    return through_layer(layer, x, x, use_causal_mask=True, training=True)


def keras_grouped_with_padding():
    def layer():
        return keras.layers.GroupQueryAttention(5, num_query_heads=4, num_key_value_heads=2)

    # The second sequence is all padding.
    mask = np.arange(201) < np.reshape([70, 0], (2, 1, 1)) + np.zeros((1, 9, 1))
    return through_layer(layer, normal(2, 9, 6), normal(2, 201, 6), attention_mask=mask)


def keras_function_with_learned_bias():
    def attend(q, k, v, bias):
        return keras.ops.dot_product_attention(q, k, v, bias=bias, is_causal=True)

    q, k, v = normal(3, 2, 70, 3, 4)
    return with_gradients(attend, q, k, v, normal(1, 3, 70, 70))


def by_hand_with_a_window():
    def attend(q, k, v):
        scores = tf.matmul(q, k, transpose_b=True) / 3
        visible = tf.linalg.band_part(tf.ones_like(scores), 20, 3)
        scores = scores * visible - 1e4 * (1 - visible)
        powers = tf.exp(scores - tf.stop_gradient(tf.reduce_max(scores, -1, keepdims=True)))
        return powers / tf.reduce_sum(powers, -1, keepdims=True) @ v

    return with_gradients(attend, *normal(3, 260, 9))


def heads_folded_into_queries_with_a_cap():
    def attend(q, k, v):
        scores = 5 * tf.tanh(tf.einsum("btkgh,bskh->bkgts", q, k) / 5)
        return tf.einsum("bkgts,bskh->btkgh", tf.nn.softmax(scores), v)

    return with_gradients(attend, normal(2, 30, 2, 3, 4), *normal(2, 2, 77, 2, 4))


def rows_of_minus_infinity():
    def attend(q, k, v):
        is_visible = tf.range(200)[:, None] > tf.range(200)  # the first query sees nothing
        return tf.nn.softmax(tf.where(is_visible, q @ tf.transpose(k), -np.inf)) @ v

    return with_gradients(attend, *normal(3, 200, 4))


def in_a_loop():
    def attend(x):
        def layer(i, x):
            return i + 1, tf.nn.softmax(tf.matmul(x, x, transpose_b=True) / 4) @ x

        return tf.while_loop(lambda i, _: i < 3, layer, (0, x))[1]

    return tf.function(attend)(tf.constant(normal(2, 90, 4)))


PROGRAMS = [
    keras_causal_with_dropout,
    keras_grouped_with_padding,
    keras_function_with_learned_bias,
    by_hand_with_a_window,
    heads_folded_into_queries_with_a_cap,
    rows_of_minus_infinity,
    in_a_loop,
]


@pytest.mark.usefixtures("always_fused")
@pytest.mark.parametrize("program", PROGRAMS)
def test_it_is_fused_and_gives_the_cpus_answer(program, dumped):
    assert not assert_as_on_cpu(program, tolerance=1e-4).fallbacks
    assert " attention {" in dumped("kernels")


@pytest.mark.usefixtures("always_fused")
def test_scores_that_are_returned_are_stored(dumped):
    def program():
        keras.utils.set_random_seed(3)
        x = tf.constant(normal(1, 70, 4))
        attend = keras.layers.MultiHeadAttention(2, 4)
        attend.build(x.shape, x.shape)
        return tf.function(lambda x: attend(x, x, return_attention_scores=True))(x)

    assert_as_on_cpu(program)
    assert " attention {" not in dumped("kernels")


@pytest.mark.parametrize("policy", slow_if(lambda p: p != "float32", ["float32", "mixed_float16"]))
def test_a_training_step_holds_neither_scores_nor_mask(policy, dumped):
    def megabytes_at(length):
        x = keras.Input((length, 8))
        attention = keras.layers.MultiHeadAttention(2, 8, dropout=0.1, dtype=policy)
        model = keras.Model(x, attention(x, x, use_causal_mask=True))
        model.compile("sgd", "mse")
        data = normal(1, length, 8)
        return extra_megabytes(lambda: model.train_on_batch(data, data))

    # The longer mask alone would take 1 MB, and the scores 8. Either grows fourfold.
    shorter, longer = megabytes_at(512), megabytes_at(1024)
    assert longer < 2.1 * shorter
    # MLX allocates all the results of so small a program at once.
    assert longer < 1 or sterling.device().engine == "mlx"
    assert "1024,1024] = input" not in dumped("cluster")


def test_a_mask_made_by_hand_is_not_stored(dumped):
    def attend(x):
        hidden = 1 - tf.linalg.band_part(tf.ones((1536, 1536)), -1, 0)
        return tf.nn.softmax(tf.matmul(x, x, transpose_b=True) - 1e9 * hidden) @ x

    x = normal(1, 1536, 4)
    assert_as_on_cpu(lambda: tf.function(attend)(tf.constant(x)), tolerance=1e-4)
    assert "1536,1536] = input" not in dumped("cluster")


MASKS = {
    "ones": lambda n: tf.linalg.band_part(tf.ones((n, n), "bool"), -1, 0),
    "ranges": lambda n: tf.range(n)[:, None] >= tf.range(n),
}


def print_host_megabytes_for_masks():
    def peak_after(length):
        for mask in MASKS.values():

            def masked(x, mask=mask):
                return tf.where(mask(length)[:2, :2], x, -x)

            def twice_in_a_loop(x, masked=masked):
                return tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, masked(x)), (0, x))[1]

            x = tf.ones((2, 2))
            once, twice = (tf.function(f, autograph=False)(x) for f in (masked, twice_in_a_loop))
            np.testing.assert_array_equal([once, twice], [[[1, -1], [1, 1]], x])
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak >> (20 if sys.platform == "darwin" else 10)

    before = peak_after(512)
    print(peak_after(32768) - before)


def test_tensorflow_does_not_build_a_causal_mask_on_the_host():
    assert int(in_own_process(print_host_megabytes_for_masks)) < 256  # a mask takes 1,024
