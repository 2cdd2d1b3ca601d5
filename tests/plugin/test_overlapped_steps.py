"""Keras queues the next step before it waits for this one, where no callback could tell."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from observing import normal, usage

import sterling
from sterling._patches import overlapped_steps

STEPS, BATCH = 4, 64
X = normal(STEPS * BATCH, 16)
LABELS = np.arange(len(X), dtype=np.int32) % 3
both_versions = pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras3", "keras2"])


def classifier(library=keras):
    model = library.Sequential([library.Input([16]), library.layers.Dense(3)])
    model.set_weights([normal(16, 3), normal(3)])
    model.compile("sgd", library.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


@pytest.fixture
def shown(monkeypatch):
    """Each step that a progress bar showed: its number, its loss, and the launches until then."""
    updates = []

    def update(_bar, current, values=None, finalize=None):
        if not finalize:
            updates.append((current, dict(values).get("loss"), sterling.stats().launches))

    for library in (keras, tf_keras):
        monkeypatch.setattr(library.utils.Progbar, "update", update)
    return updates


def steps_ahead(shown, library, method="fit", callbacks=()):
    """Runs a new model, and returns how many steps had been launched when each was shown."""
    start = []
    note = library.callbacks.Callback()
    hook = "on_epoch_begin" if method == "fit" else "on_test_begin"
    setattr(note, hook, lambda *_: start.append(sterling.stats().launches))
    options = {"shuffle": False} if method == "fit" else {}
    model = classifier(library)
    for _ in range(2):  # the first run also makes the optimizer's and the metrics' variables
        shown.clear()
        getattr(model, method)(X, LABELS, BATCH, verbose=1, callbacks=[note, *callbacks], **options)
    assert [step for step, _, _ in shown] == [1, 2, 3, 4]
    return [launches - start[-1] for _, _, launches in shown]


@both_versions
@pytest.mark.parametrize("method", ["fit", "evaluate"])
def test_a_steps_loss_is_read_once_the_next_step_is_queued(library, method, shown):
    assert steps_ahead(shown, library, method)[:3] == [2, 3, 4]
    found = [loss for _, loss, _ in shown]

    class Recorder(library.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            expected.append(logs["loss"])

        on_test_batch_end = on_train_batch_end

    expected = []
    with tf.device("CPU"):
        steps_ahead(shown, library, method, [Recorder()])
    np.testing.assert_allclose(found, expected[-STEPS:], rtol=1e-5)


def test_callbacks_that_act_once_in_an_epoch_leave_the_overlap(shown, tmp_path):
    file = tmp_path / "best.weights.h5"
    callbacks = [
        keras.callbacks.EarlyStopping("loss"),
        keras.callbacks.ModelCheckpoint(file, save_weights_only=True),
    ]
    assert steps_ahead(shown, keras, "fit", callbacks)[:3] == [2, 3, 4]
    each_step = keras.callbacks.ModelCheckpoint(file, save_weights_only=True, save_freq=1)
    assert steps_ahead(shown, keras, "fit", [each_step]) == [1, 2, 3, 4]


def test_a_callback_that_acts_between_steps_sees_each_before_the_next():
    class Stopper(keras.callbacks.Callback):
        def on_batch_end(self, batch, logs=None):
            seen.append((batch, type(logs["loss"]), int(self.model.optimizer.iterations)))
            self.model.stop_training = batch == 1

    seen = []
    classifier().fit(X, LABELS, BATCH, verbose=0, callbacks=[Stopper()])
    assert seen == [(0, float, 1), (1, float, 2)]


def test_every_step_is_shown_in_its_own_epoch(shown):
    mark = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: shown.append(("end", 0, 0)))
    classifier().fit(X, LABELS, BATCH, 2, verbose=1, callbacks=[mark], validation_data=(X, LABELS))
    assert [step for step, _, _ in shown] == [1, 2, 3, 4, "end"] * 2


@both_versions
def test_a_step_with_bad_data_raises_and_changes_no_weight(library, shown):
    model, twin = classifier(library), classifier(library)
    labels = LABELS.copy()
    labels[2 * BATCH + 5] = 7
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"labels\[5\] = 7"):
        model.fit(X, labels, BATCH, verbose=1, shuffle=False)
    twin.fit(X[: 2 * BATCH], labels[: 2 * BATCH], BATCH, verbose=0, shuffle=False)
    for ours, theirs in zip(model.get_weights(), twin.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("bad_step", [0, STEPS - 1])
def test_bad_data_that_only_the_logs_depend_on_still_raises(bad_step):
    class Lookup(keras.Model):
        def test_step(self, data):
            return {"found": tf.reduce_sum(tf.gather(tf.constant(X), data))}

    model = Lookup()
    model.built = True
    model.compile()
    rows = np.zeros((STEPS, 300), np.int64)
    rows[bad_step, 3] = 999
    with pytest.raises(tf.errors.InvalidArgumentError, match="999"):
        model.evaluate(rows, batch_size=1, verbose=0)


@both_versions
def test_each_batch_is_uploaded_once_and_a_step_waits_only_for_its_logs(library):
    model = classifier(library)
    model.fit(X, LABELS, BATCH, verbose=0)
    x, labels = np.tile(X, (5, 1)), np.tile(LABELS, 5)
    with usage() as used:
        model.fit(x, labels, BATCH, verbose=1)
    assert x.nbytes <= used.uploaded_bytes < 1.2 * x.nbytes
    assert used.downloaded_bytes < 0.1 * x.nbytes
    assert used.host_syncs <= 5 * STEPS + 3


@both_versions
def test_quick_steps_share_a_download_and_are_all_shown_in_order(library, shown, monkeypatch):
    monkeypatch.setattr(overlapped_steps, "_MOST_HELD_SECONDS", float("inf"))
    model = classifier(library)
    with tf.device("CPU"):
        classifier(library).fit(X, LABELS, 2, verbose=1, shuffle=False)
    expected = shown.copy()
    shown.clear()
    with usage() as used:
        model.fit(X, LABELS, 2, verbose=1, shuffle=False)
    assert [step for step, _, _ in shown] == list(range(1, len(X) // 2 + 1))
    np.testing.assert_allclose([x for _, x, _ in shown], [x for _, x, _ in expected], rtol=1e-4)
    assert used.host_syncs < len(shown) / 4


def test_predictions_are_those_of_the_cpu():
    model = classifier()
    np.testing.assert_allclose(model.predict(X, BATCH), X @ normal(16, 3) + normal(3), atol=1e-5)
