"""Checking within a budget: samples are judged in the background, and every op gets its turn."""

import json
import os
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import victims
from observing import normal, python
from victims import CULPRITS

import sterling
from sterling._checking.budgets import share_in

# Trains until the guard stops it, or has checked every element. The ballast makes the step too
# large to be checked whole.
LARGE_STEP = """
import sys, time, keras, numpy as np, sterling, tensorflow as tf, victims
from sterling._checking.judge_process import so_far
class Ballast(keras.Layer):
    def call(self, x):
        wide = tf.broadcast_to(tf.stop_gradient(x[:, :1, None]), [8, 2100, 4096])
        return x + tf.reduce_mean(wide[:, :, :1], 1) / 8
keras.mixed_precision.set_global_policy(sys.argv[2])
victim = victims.model_for(sys.argv[1])
model = keras.Sequential([keras.Input(victim.input_shape[1:]), victim, Ballast(dtype="float32")])
model.compile(getattr(victim.optimizer, "inner_optimizer", victim.optimizer), "mse")
x, y = victims.batch_for(model, 16), np.ones((8, 2))
try:
    with sterling.verify(budget="99%", on_fault="stop") as report:
        for step in range(2000):
            model.train_on_batch(np.roll(x, step, 0)[:8], y)
            time.sleep(0.2)
            units = so_far(report).units
            if any(u.covered_at_step and u.parts > 1 and not u.spot_checked_ops for u in units):
                break
except sterling.VerificationError:
    pass
print(report.to_json())
"""
UNTIL_STOPPED = """
import time, tensorflow as tf
kept = tf.Variable([3.0] * 300)
try:
    for _ in range(6000):
        tf.tanh(kept * 40)
        time.sleep(0.05)
finally:
    print(float(tf.reduce_sum(kept * 2)))
"""


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_budgets_are_read_as_users_write_them():
    assert [share_in(each) for each in ("5%", " 5 % ", "0.05", 0.05, "0.5%")] == [0.05] * 4 + [
        0.005
    ]
    for wrong in ("5", 5, "0%", "100%", "-1%", "nan", "five", "", True):
        with pytest.raises(ValueError, match="such as 5%"):
            share_in(wrong)


def test_a_guarded_run_has_the_same_bits_and_says_what_was_checked():
    def train():
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Dense(16, "relu"), keras.layers.Dropout(0.2), keras.layers.Dense(1)]
        model = keras.Sequential([keras.Input([6]), *layers])
        model.compile("adam", "mse")
        model.fit(normal(800, 6), normal(800), batch_size=8, verbose=0, shuffle=False)
        return np.concatenate([w.ravel() for w in model.get_weights()])

    with sterling.verify(budget="5%") as report:
        guarded = train()
    np.testing.assert_array_equal(guarded, train())
    assert report and not report.unchecked and not report.unsampled_kernels
    assert 0 < report.checked_calls < report.device_calls
    assert all(unit.covered_ops == unit.ops for unit in report.units)
    assert f"checked {report.checked_calls} of {report.device_calls} calls" in str(report)


def test_samples_hold_a_bounded_amount_of_memory():
    x = tf.constant(normal(1 << 22))
    before, most = sterling.stats().bytes_in_use, 0
    with sterling.verify(budget="1%") as report:
        for k in range(1, 30):
            # Each is a new kernel, which the guard wants to sample.
            tf.nn.leaky_relu(x, alpha=k / 64)[0].numpy()
            most = max(most, sterling.stats().bytes_in_use - before)
    assert most <= 6 * x.numpy().nbytes
    assert report.unsampled_kernels > 0 and "Not sampled at all" in str(report)


def test_the_guard_finds_each_planted_fault(with_faults):
    command = ["verify", "--budget", "5%", "--json", victims.__file__, "--train", *CULPRITS]
    done = python("-m", "sterling", *command, **with_faults(*CULPRITS))
    assert done.returncode == 1, done.stderr
    faults = json.loads(done.stdout)["faults"]
    assert sorted(fault["group"] for fault in faults) == sorted(CULPRITS.values())


@pytest.mark.slow
def test_the_setting_stops_a_job_which_can_still_save_its_work(with_faults, tmp_path):
    done = python(
        "-c", UNTIL_STOPPED, STERLING_VERIFY="50%,stop", **with_faults("overflowing_tanh")
    )
    assert (done.returncode, done.stdout) == (1, "1800.0\n")
    assert "Sterling stops the program: Tanh is wrong at step 1" in done.stderr
    assert "FAILED: the device computes Tanh wrongly." in done.stderr
    assert len(list(tmp_path.glob("sterling-reports/*/fault-1-Tanh/reproduce.py"))) == 1


@pytest.mark.slow
def test_a_setting_without_meaning_leaves_the_job_running():
    program = "import tensorflow as tf; print(float(tf.tanh(0.0)))"
    done = python("-c", program, STERLING_VERIFY="5")
    assert (done.returncode, done.stdout) == (0, "0.0\n")
    assert "STERLING_VERIFY: a budget must be" in done.stderr


def large_step(victim, policy="float32", **environment):
    path = os.pathsep.join([*sys.path, str(Path(victims.__file__).parent)])
    done = python("-c", LARGE_STEP, victim, policy, PYTHONPATH=path, **environment)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    cluster = max(report["units"], key=lambda unit: unit["ops"])
    assert cluster["parts"] > 1 and not report["unchecked"] and not report["failure"]
    return report, cluster


@pytest.mark.long
@pytest.mark.parametrize(
    ("victim", "policy"),
    [
        ("one_channel", "mixed_float16"),
        ("skipped_update", "mixed_bfloat16"),
        ("plain_loop_gradient", "float32"),
    ],
)
def test_a_large_step_is_checked_in_spots_and_then_in_full(victim, policy):
    report, cluster = large_step(victim, policy)
    assert report["passed"] and not report["notes"]
    assert cluster["covered_ops"] == cluster["ops"] and not cluster["spot_checked_ops"]
    assert cluster["covered_at_step"] < cluster["error_by_step"][-1][0]


@pytest.mark.long
@pytest.mark.parametrize("fault", CULPRITS)
def test_the_guard_finds_each_planted_fault_in_a_large_step(fault, with_faults):
    report, _ = large_step(fault, **with_faults(fault))
    assert [each["group"] for each in report["faults"]] == [CULPRITS[fault]]
