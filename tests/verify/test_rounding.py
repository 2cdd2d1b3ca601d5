"""What rounding does is no fault, and a NaN is laid at the right door."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from observing import normal, python

import sterling
from sterling._checking.judging.comparison import Comparison
from sterling._checking.reference import decompositions
from workloads import WORKLOADS


def cancelling_sums(x):
    terms = tf.concat([x * 1e4, tf.reverse(x, [1]) * -1e4, x[:, :1]], 1)
    return tf.reduce_sum(terms, 1), tf.cumsum(terms, 1), terms @ tf.ones([terms.shape[1], 2])


def nearly_equal(x):
    """Columns that only rounding tells apart: the same terms, summed in other orders."""
    return tf.stack([tf.reduce_sum(tf.roll(x, 7 * i, 1) * 0.1, 1) for i in range(4)], 1)


def near_ties(x):
    scores = nearly_equal(x)
    return tf.argmax(scores, 1), tf.gather(x, tf.math.top_k(scores, 2).indices, batch_dims=1)


def near_ties_in_suppression(x):
    boxes = tf.constant([[0, 0, 1, 1]] * 4, tf.float32)
    return tf.image.non_max_suppression_padded(boxes, nearly_equal(x)[0], 2, 0.5)


def relu_beside_zero(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        scores = nearly_equal(x)
        loss = tf.reduce_sum(tf.nn.relu(scores[:, 0] - tf.stop_gradient(scores[:, 1])))
    return tape.gradient(loss, x)


def test_rounding_raises_no_alarm_and_a_models_nan_is_traced():
    @tf.function
    def diverging(x):
        with tf.name_scope("culprit"):
            logs = tf.math.log(x * 2)
        return tf.reduce_sum(tf.tanh(logs) + 1)

    x = normal(16, 500)
    with sterling.verify() as report:
        for program in (cancelling_sums, near_ties, near_ties_in_suppression, relu_beside_zero):
            ours = tf.function(program, autograph=False)(tf.constant(x))
        diverging(tf.abs(x))
        diverging(tf.constant(x))
    with tf.device("CPU"):
        # A plain comparison would have raised an alarm.
        assert not np.allclose(ours, relu_beside_zero(tf.constant(x)), atol=0.01)
    assert report.passed and not report.unchecked
    assert sum(unit.ops > 1 for unit in report.units) >= 5
    (nan,) = report.nans
    assert (nan.op, nan.place.layer, nan.place.step, nan.blame) == ("Log", "culprit", 2, "model")
    assert "The CPU makes it too" in str(report)


@pytest.mark.long
@pytest.mark.parametrize("name", WORKLOADS)
def test_no_false_alarm_in_twenty_steps(name, tmp_path):
    script = Path(__file__).with_name("run_workloads.py")
    done = python("-m", "sterling", "verify", "--json", "--out", tmp_path, script, 20, name)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert not report["unchecked"] and not report["nans"]
    assert max(unit["checked_calls"] for unit in report["units"] if unit["ops"] > 1) >= 20


def test_noise_from_an_earlier_call_excuses_no_more_than_it_did():
    def ratio_of(expected, error):
        return Comparison(0, expected + np.float32(error), expected, None, noise).error_ratio

    ones = np.ones(100, np.float32)
    earlier = Comparison(0, ones, ones, None)
    earlier.allow_for(ones + np.float32(0.01))
    noise = earlier.noise()
    assert ratio_of(ones, 0.009) < 1 < ratio_of(ones, 0.011)
    assert ratio_of(10 * ones, 0.011) > 1, "the noise must not grow with the result"
    assert ratio_of(ones / 10, 0.002) > 1, "it must shrink with the result"
    assert ratio_of(ones[:50], 0.009) > 1, "another shape needs trials of its own"


@pytest.mark.parametrize(
    ("side", "taps", "stride", "padding", "weight"),
    [
        (4, 3, 1, "SAME", 1),
        (4, 3, 1, "SAME", np.inf),
        (3, 4, 1, "SAME", 1),
        (2, 7, 1, "SAME", 1),
        (4, 1, 2, "VALID", 1),
        (5, 1, 2, "SAME", 1),
        (4, 2, 2, "VALID", 1),
        (5, 3, 1, "VALID", 1),
    ],
)
def test_stacked_images_get_the_cpus_own_input_gradient(side, taps, stride, padding, weight):
    sizes, weights = [3, side, side + 1, 128], normal(taps, taps, 128, 130)
    weights[0, 0, 0, 0] = weight
    with tf.device("CPU"):
        shape = tf.nn.conv2d(tf.zeros(sizes), weights, stride, padding).shape
        arguments = {
            "input_sizes": tf.constant(sizes),
            "filter": tf.constant(weights),
            "out_backprop": tf.constant(normal(*shape)),
            "strides": [1, stride, stride, 1],
            "dilations": [1, 1, 1, 1],
            "padding": padding,
        }
        ours = decompositions.run("Conv2DBackpropInput", arguments)
        np.testing.assert_allclose(ours, tf.raw_ops.Conv2DBackpropInput(**arguments), atol=1e-3)
