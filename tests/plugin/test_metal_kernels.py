"""TensorFlow on MLX with generated kernels, whichever engine the other tests use."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from observing import assert_as_on_cpu, extra_megabytes, in_own_process, normal

import sterling

pytestmark = pytest.mark.skipif(sterling.device().engine != "mlx", reason="it needs MLX")


def train_a_recurrent_model(generates):
    def train():
        layers = [keras.layers.Masking(), keras.layers.LSTM(8), keras.layers.Dense(2)]
        model = keras.Sequential([keras.Input((60, 3)), *layers])
        model.set_weights([normal(*weight.shape) / 3 for weight in model.weights])
        model.compile("sgd", "mse")
        losses = [model.train_on_batch(normal(4, 60, 3), normal(4, 2)) for _ in range(2)]
        before = sterling.stats().dispatches
        losses.append(model.train_on_batch(normal(4, 60, 3), normal(4, 2)))
        dispatches.append(sterling.stats().dispatches - before)
        return losses, model.get_weights()

    dispatches = []
    used = assert_as_on_cpu(train, tolerance=1e-4)
    assert (used.generated_dispatches > 0, used.retired_kernels) == (generates, 0)
    assert (dispatches[-1] < 60) == generates


@pytest.mark.parametrize("generates", [False, True])
def test_the_setting_decides_whether_a_loop_is_one_kernel(generates):
    in_own_process(train_a_recurrent_model, generates, STERLING_MLX_KERNELS=int(generates))


def keep_to_little_memory():
    up, down = tf.constant(normal(8, 2048)), tf.constant(normal(2048, 2))
    chunks = [tf.constant(x) for x in normal(12, 1024, 8)]
    total = tf.function(lambda: sum(tf.reduce_sum(tf.nn.relu(x @ up) @ down) for x in chunks))
    assert extra_megabytes(total) < 34  # each chunk takes 16
    assert_as_on_cpu(total, tolerance=1e-3)

    def train():
        dense = [keras.layers.Dense(1024, "tanh", use_bias=False) for _ in range(6)]
        model = keras.Sequential([keras.Input((1024,)), *dense])
        model.set_weights(list(normal(6, 1024, 1024) / 32))
        model.compile(keras.optimizers.Adam(epsilon=1e-3), "mse")
        x = normal(2, 1024)
        earlier = tf.identity(dense[0].kernel.value)
        peaks.append(extra_megabytes(lambda: model.train_on_batch(x, x)))
        return earlier, model.get_weights()

    peaks = []
    assert assert_as_on_cpu(train, tolerance=1e-4).retired_kernels == 0
    assert peaks[-1] < 36  # weights and moments take 72 MB


def test_a_step_holds_little_more_than_it_needs():
    in_own_process(keep_to_little_memory, STERLING_MLX_KERNELS=1)


ROWS, WIDTH = 200_000, 32
TABLE_BYTES = 4 * ROWS * WIDTH


def train_an_embedding():
    ids = np.random.default_rng(0).integers(ROWS, size=(4, 64, 5))
    ids[:, :, 0] = 7

    def train():
        embedding = keras.layers.Embedding(ROWS, WIDTH, weights=[normal(ROWS, WIDTH)])
        layers = [embedding, keras.layers.GlobalAveragePooling1D()]
        model = keras.Sequential([keras.Input((5,), dtype="int64"), *layers])
        model.compile(keras.optimizers.SGD(1.0), "mse")

        def step(batch):
            return model.train_on_batch(batch, normal(64, WIDTH))

        losses = [step(ids[0])]
        tf.config.experimental.reset_memory_stats("GPU:0")
        losses += [step(batch) for batch in ids[1:]]
        with pytest.raises(tf.errors.InvalidArgumentError):
            step(ids[0] + ROWS // 2)
        losses.append(step(ids[1]))
        peaks.append(tf.config.experimental.get_memory_info("GPU:0")["peak"])

        held = tf.identity(embedding.embeddings.value)
        losses += [step(batch) for batch in ids[2:]]
        return losses, held, model.get_weights()

    peaks = []
    used = assert_as_on_cpu(train)
    assert (used.fallbacks, used.retired_kernels) == ({}, 0)
    assert TABLE_BYTES <= peaks[-1] < 1.1 * TABLE_BYTES


@pytest.mark.parametrize("generates", [0, 1])
def test_a_sparse_step_reuses_its_table(generates):
    in_own_process(train_an_embedding, STERLING_MLX_KERNELS=generates)
