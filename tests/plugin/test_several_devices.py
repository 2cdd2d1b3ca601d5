"""TensorFlow's strategies over two devices, for which one Vulkan device is opened twice."""

import dataclasses
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from observing import in_own_process, normal

import sterling

pytestmark = pytest.mark.slow
TWICE = {"STERLING_ENGINE": "vulkan", "STERLING_VULKAN_DEVICES": "0,0"}
X, Y = normal(64, 6), normal(64, 2)


def new_model():
    model = keras.Sequential(
        [keras.Input([6]), keras.layers.Dense(300, "tanh"), keras.layers.Dense(2)]
    )
    model.set_weights([0.1 * normal(*each.shape) for each in model.weights])
    model.compile(keras.optimizers.SGD(0.05, momentum=0.9), "mse")
    return model


def fitted(strategy):
    with strategy.scope():
        model = new_model()
    model.fit(X, Y, batch_size=16, epochs=2, shuffle=False, verbose=0)
    return model.get_weights()


def stepped(strategy):
    """With a loop of its own."""
    with strategy.scope():
        model = new_model()

    def step(x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(model(x) - y)) / 32
        model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

    run = tf.function(lambda batch: strategy.run(step, batch))
    data = tf.data.Dataset.from_tensor_slices((X, Y)).batch(16).repeat(2)
    for batch in strategy.experimental_distribute_dataset(data):
        run(batch)
    return model.get_weights()


def assert_trained_alike(weights, expected):
    for ours, theirs, first in zip(weights, expected, new_model().get_weights(), strict=True):
        assert np.abs(np.subtract(theirs, first)).max() > 1e-3
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def memory_in_use():
    return [tf.config.experimental.get_memory_info(f"GPU:{n}")["current"] for n in range(2)]


def use_two_devices():
    assert len(sterling.devices()) == len(tf.config.list_logical_devices("GPU")) == 2
    with tf.device("GPU:1"):
        second = tf.exp(normal(1000, 1000))
    assert memory_in_use()[0] == 0 and memory_in_use()[1] >= 4e6
    with tf.device("GPU:0"):
        first = tf.math.log(second[1:])
        wrong = tf.gather(first, [5000])
    np.testing.assert_allclose(first, normal(1000, 1000)[1:], atol=1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="5000"), tf.device("GPU:1"):
        (wrong + 1).numpy()

    expected = fitted(tf.distribute.get_strategy())
    for reduction in (None, tf.distribute.ReductionToOneDevice()):
        strategy = tf.distribute.MirroredStrategy(cross_device_ops=reduction)
        assert strategy.num_replicas_in_sync == 2
        assert_trained_alike(fitted(strategy), expected)
    assert sterling.stats().fallbacks == {}


def test_mirrored_training_gives_one_devices_weights():
    in_own_process(use_two_devices, **TWICE)


def hide_the_first_device():
    gpus = tf.config.list_physical_devices("GPU")
    assert tf.config.experimental.get_device_details(gpus[1]) == {
        "device_name": sterling.devices()[1].name
    }
    tf.config.set_visible_devices(gpus[1], "GPU")
    tf.config.set_logical_device_configuration(gpus[1], [tf.config.LogicalDeviceConfiguration(20)])
    kept = tf.exp(normal(1000, 1000))
    assert kept.device.endswith("GPU:0") and len(tf.config.list_logical_devices("GPU")) == 1
    assert tf.config.experimental.get_memory_info("GPU:0")["current"] >= 4e6
    with pytest.raises(tf.errors.ResourceExhaustedError):
        tf.tile(kept, [8, 1]).numpy()


def test_a_hidden_device_renumbers_the_other():
    in_own_process(hide_the_first_device, **TWICE)


def be_a_worker():
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    assert strategy.num_replicas_in_sync == 2
    weights = stepped(strategy)
    # Beside a CUDA build, this strategy finds no GPU and trains on the CPU.
    assert sterling.stats().launches > 0 or tf.test.is_built_with_cuda()
    print(json.dumps([each.tolist() for each in weights]))


def test_two_workers_give_one_devices_weights():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        workers = [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]

    def work(index):
        config = {"cluster": {"worker": workers}, "task": {"type": "worker", "index": index}}
        return in_own_process(be_a_worker, TF_CONFIG=json.dumps(config), no_proxy="127.0.0.1")

    with ThreadPoolExecutor(2) as pool:
        for output in pool.map(work, range(2)):
            assert_trained_alike(json.loads(output), fitted(tf.distribute.get_strategy()))


def make_strategies_with_an_integrated_second_gpu():
    found = sterling.devices()
    found[1] = dataclasses.replace(found[1], is_integrated=True)
    sterling._plugin.devices = lambda: found
    sys.stderr = sys.stdout
    tf.distribute.MirroredStrategy(["GPU:0"])
    tf.distribute.OneDeviceStrategy("GPU:1")
    print("both")
    for _ in range(2):
        tf.distribute.MirroredStrategy()


def test_a_strategy_over_unequal_gpus_warns_once():
    printed = in_own_process(make_strategies_with_an_integrated_second_gpu, **TWICE)
    before, after = printed.split("both\n")
    assert "sterling:" not in before
    assert after.count("sterling:") == after.count("STERLING_VULKAN_DEVICES=0") == 1
