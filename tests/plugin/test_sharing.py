"""Threads share a device, processes share a cache, and runs share their bits."""

import hashlib
import os
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from observing import eagerly_and_traced, in_own_process, normal, on_device, usage


@eagerly_and_traced
def test_eight_threads_call_one_model(staged):
    model = keras.Sequential([keras.Input([4, 5]), layers.Flatten(), layers.Dense(7, "relu")])
    kernel, bias = model.get_weights()
    call = staged(model)

    def work(thread):
        for iteration in range(20):
            x = normal(2 + thread % 2, 4, 5) + thread - iteration
            right = np.maximum(x.reshape(-1, 20) @ kernel + bias, 0)
            np.testing.assert_allclose(call(x), right, rtol=1e-4, atol=1e-4)

    with usage() as used, ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert used.launches >= 160


def serve_while_another_thread_compiles(folder):
    weights = tf.Variable([2.0])
    serve = tf.function(lambda x: tf.tanh(x * weights), [tf.TensorSpec([None])])
    known, new, stall = normal(3), normal(5), Path(folder) / "stall"
    serve(known)
    os.environ["STERLING_STALL"] = str(stall)
    with ThreadPoolExecutor(2) as pool:
        compiling = pool.submit(serve, new)
        while not (stall.exists() or compiling.done()):
            time.sleep(0.01)
        try:
            served = pool.submit(lambda: (weights.assign([3.0]), serve(known))[1]).result(60)
        finally:
            stall.unlink()
    np.testing.assert_allclose(served, np.tanh(known * 3), rtol=1e-5)
    np.testing.assert_allclose(compiling.result(), np.tanh(new * 2), rtol=1e-5)


def test_a_thread_that_compiles_does_not_hold_the_variables_it_only_reads(with_faults, tmp_path):
    in_own_process(serve_while_another_thread_compiles, str(tmp_path), **with_faults())


def test_batches_are_prefetched_to_the_device():
    rows = normal(200, 300)
    data = tf.data.Dataset.from_tensor_slices(rows).batch(4).map(lambda x: x + 1)
    batches = list(data.apply(tf.data.experimental.prefetch_to_device("GPU:0", 3)))
    if not tf.test.is_built_with_cuda():  # there only CUDA's device has iterators
        assert all(each.backing_device.endswith("GPU:0") for each in batches)
    np.testing.assert_array_equal(tf.concat(batches, 0) * 2, (rows + 1) * 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_scatters_are_right_under_op_determinism(dtype):
    ids = np.random.default_rng(0).integers(-1, 9, 37)
    values = (1 + normal(37, 3) / 4).astype(dtype)
    tf.config.experimental.enable_op_determinism()
    try:
        for op in (tf.math.unsorted_segment_sum, tf.math.unsorted_segment_prod):
            with tf.device("CPU"):
                right = op(np.float64(values), ids, 11)
            with usage() as used:
                ours = op(on_device(values), ids, 11)
            np.testing.assert_allclose(ours, right, rtol=8 * np.finfo(dtype).eps)
            assert used.launches and not used.fallbacks
    finally:
        from tensorflow.python.framework import config

        config.disable_op_determinism()


def print_trained_bits():
    keras.utils.set_random_seed(3)
    model = keras.Sequential(
        [
            layers.Embedding(20, 8),
            layers.Dropout(0.2),
            layers.Conv1D(8, 3),
            layers.BatchNormalization(),
            layers.GRU(4),
            layers.Dense(1),
        ]
    )
    model.compile("adam", "mse")
    tokens = np.random.default_rng(0).integers(20, size=(96, 7))
    model.fit(tokens, normal(96, 1), epochs=2, verbose=0)
    print(hashlib.sha256(b"".join(each.tobytes() for each in model.get_weights())).hexdigest())


@pytest.mark.slow
def test_processes_that_share_a_cache_get_the_same_bits(device, tmp_path):
    def train(_=None):
        determinism = "1" if device.engine == "mlx" else None
        return in_own_process(
            print_trained_bits, XDG_CACHE_HOME=tmp_path, TF_DETERMINISTIC_OPS=determinism
        )

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(train, range(2))
    cache = tmp_path / "sterling"
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700
    files = sorted(each for each in cache.rglob("*") if each.is_file())
    assert files
    for file in files[::3]:
        file.write_bytes(file.read_bytes()[:-1] + b"damage")
    assert first == second == train()
