"""Keras's first step is traced in full only once, and trains as it would without a rehearsal."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from observing import normal

X, Y = normal(12, 4), normal(12, 2)


class DrawsWhileTraced(layers.Layer):
    """Each run of its Python leaves other constants in the graph."""

    calls = 0

    def call(self, x, training=False):
        self.calls += 1
        return x * self.calls + np.random.normal() if training else x


class CentresOnItsFirstBatch(layers.Layer):
    centre = None

    def compute_output_shape(self, shape):
        return shape

    def call(self, x):
        if self.centre is None:
            self.centre = tf.Variable(tf.reduce_mean(x, 0), trainable=False)
        return x - self.centre


def model_with(*middle, optimizer="adam", **options):
    stateful = [layers.BatchNormalization(momentum=0.5), layers.Dropout(0.3)]
    last = layers.Dense(2, activity_regularizer="l2")
    model = keras.Sequential([keras.Input([4]), *stateful, *middle, last])
    model.compile(optimizer, "mse", metrics=["mae"], **options)
    return model


MODELS = {
    "side effects": lambda: model_with(DrawsWhileTraced()),
    "side effects and no slots": lambda: model_with(DrawsWhileTraced(), optimizer="sgd"),
    "a variable from the batch": lambda: model_with(CentresOnItsFirstBatch()),
    "loss scaling": lambda: model_with(
        optimizer=keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1, 0.9))
    ),
    "several steps at once": lambda: model_with(DrawsWhileTraced(), steps_per_execution=2),
}


def train(name):
    keras.utils.clear_session(free_memory=False)
    keras.utils.set_random_seed(0)
    model = MODELS[name]()
    history = model.fit(X, Y, batch_size=4, shuffle=False, verbose=0).history
    variables = [*model.variables, *model.optimizer.variables]
    return history | {each.path: each.numpy() for each in variables} | {"next": np.random.rand()}


@pytest.mark.parametrize("name", MODELS)
def test_training_is_as_without_the_plug_in(name, without_device):
    actual, expected = train(name), without_device(train, name)
    assert list(actual) == list(expected)
    for key, value in expected.items():
        np.testing.assert_allclose(actual[key], value, rtol=1e-4, atol=1e-6, err_msg=key)


def test_the_update_is_traced_once(monkeypatch):
    model, updated = model_with(), []
    monkeypatch.setattr(keras.optimizers.Adam, "update_step", lambda *given: updated.append(given))
    model.train_on_batch(X, Y)
    assert len(updated) == len(model.trainable_weights)


def test_a_bad_first_batch_leaves_the_model_trainable():
    model = model_with()
    with pytest.raises(ValueError, match="Dimensions must be equal"):
        model.train_on_batch(X, normal(12, 3))
    model.train_on_batch(X, Y)
    assert model.optimizer.iterations == 1


def test_a_step_compiled_for_the_cpu_is_rehearsed_too():
    with tf.device("CPU"):
        model = model_with(jit_compile=True)
        losses = [model.train_on_batch(X, Y)[0] for _ in range(2)]
    assert np.isfinite(losses).all()
    assert model.optimizer.iterations == 2
