"""Faults that GPU plug-ins have shipped are each traced to their op, and can be reproduced."""

import json
import math
import pickle
import re
from pathlib import Path

import pytest
import victims
from observing import python
from victims import CULPRITS

FROM_THE_SECOND_CALL = ("stale_output", "repeating_random")
SYMPTOMS = {
    "fused_relu": "only their fused form",
    "stale_output": "stale",
    "short_top_k": "indices 16 to 19 of axis 1",
    "repeating_random": "same random numbers",
    "recurrent_gradient": "0.9 times",
    "plain_loop_gradient": "0.9 times",
    "overflowing_tanh": "the device is at fault",
    "skipped_update": "update is skipped",
    "one_channel": "index 2 of axis 3",
}
# What version 0.1.0 wrote for the fault one_channel.
RELEASED = Path(__file__).with_name("released")
# Each as `python reproduce.py` would run it, but with one start of TensorFlow for all.
REPRODUCE = """
import runpy, sys
for script in sys.argv[1:]:
    sys.argv = [script]
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        print("status", stop.code)
"""


@pytest.fixture(scope="module")
def verified(with_faults, tmp_path_factory):
    folder = tmp_path_factory.mktemp("verify")
    command = ["verify", "--json", "--out", folder, victims.__file__, "--train", *CULPRITS]
    done = python("-m", "sterling", *command, **with_faults(*CULPRITS))
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout), done.stderr


def assert_names_the_culprits(faults):
    found = {fault["place"]["layer"]: fault for fault in faults}
    assert len(found) == len(faults)
    assert {name: fault["group"] for name, fault in found.items()} == CULPRITS
    for name, fault in found.items():
        assert fault["place"]["step"] == 1 + (name in FROM_THE_SECOND_CALL)
        assert SYMPTOMS[name] in " ".join(fault["symptoms"])


def fields_of(value, path=""):
    if isinstance(value, list):
        return {field for each in value for field in fields_of(each, path)}
    if isinstance(value, dict):
        return {field for key in value for field in fields_of(value[key], f"{path}.{key}")}
    return {(path, type(value))} if value is not None else set()


def assert_reproduced(faults, with_faults, *other_scripts):
    scripts = [*(fault["reproducer"] for fault in faults), *other_scripts]
    for planted, status in ((CULPRITS, "1"), ((), "0")):
        done = python("-c", REPRODUCE, *scripts, **with_faults(*planted))
        assert re.findall(r"status (.*)", done.stdout) == [status] * len(scripts), done


# One test, so that parallel workers do not each run the script.
def test_verify_names_each_fault(verified, with_faults):
    report, terminal = verified
    assert_names_the_culprits(report["faults"])
    assert_reproduced(report["faults"], with_faults, RELEASED / "fault-1-Conv2D/reproduce.py")
    assert fields_of(json.loads((RELEASED / "report.json").read_text())) <= fields_of(report)
    assert [(nan["op"], nan["blame"]) for nan in report["nans"]] == [("Tanh", "device")]

    convolution = report["faults"][-1]
    assert [(x["dtype"], x["shape"]) for x in convolution["inputs"]] == [
        ("float32", [8, 6, 6, 3]),
        ("float32", [3, 3, 3, 8]),
    ]
    assert convolution["place"]["position"] == "epoch 1, batch 1"
    assert convolution["place"]["source"].startswith(victims.__file__)
    (mismatch,) = convolution["mismatches"]
    assert math.isclose(mismatch["passing_rtol"], 0.01, rel_tol=0.05)
    assert math.isclose(mismatch["device_value"], 1.01 * mismatch["cpu_value"], rel_tol=1e-4)
    headline = "Fault 9: Conv2D is wrong in layer one_channel at step 1"
    assert headline in terminal
    assert headline in Path(report["folder"], "report.html").read_text()


def test_a_report_that_the_released_version_pickled_still_prints():
    report = pickle.loads((RELEASED / "report.pickle").read_bytes())
    then, now = json.loads((RELEASED / "report.json").read_text()), json.loads(report.to_json())
    assert now["faults"] == then["faults"] and fields_of(then) <= fields_of(now)
    assert not report and "Conv2D is wrong in layer one_channel" in str(report)
    assert "one_channel" in report._repr_html_()


@pytest.mark.slow
def test_compare_names_each_fault(with_faults, tmp_path):
    done = python(victims.__file__, tmp_path, *CULPRITS, **with_faults(*CULPRITS))
    assert done.returncode == 0, done.stderr
    faults = [fault for line in done.stdout.splitlines() for fault in json.loads(line)["faults"]]
    assert_names_the_culprits(faults)
    assert_reproduced(faults, with_faults)


@pytest.mark.parametrize(
    "form",
    [
        pytest.param("model.keras", marks=pytest.mark.long),
        pytest.param("model.h5", marks=pytest.mark.long),
        pytest.param("saved_model", marks=pytest.mark.slow),
    ],
)
def test_compare_finds_the_fault_in_each_kind_of_file(form, with_faults, tmp_path):
    model, path = victims.model_for("one_channel"), tmp_path / form
    model.save(path) if path.suffix else model.export(str(path), verbose=False)
    command = ["-m", "sterling", "compare", path, "--json", "--out", tmp_path / "report"]
    done = python(*command, **with_faults("one_channel"))
    assert done.returncode == 1, done.stderr
    (fault,) = json.loads(done.stdout)["faults"]
    assert (fault["op"], fault["place"]["layer"]) == ("Conv2D", "one_channel")
    assert python(*command).returncode == 0


@pytest.mark.slow
def test_a_block_with_a_fault_raises_and_sampling_still_finds_it(with_faults, tmp_path):
    program = f"""
import sterling, tensorflow as tf
try:
    with sterling.verify(every=10, folder={str(tmp_path)!r}):
        for i in range(30):
            tf.tanh(tf.fill([4], 100.0 if i > 12 else 1.0))
except sterling.VerificationError as error:
    print(error.report.to_json())
"""
    report = json.loads(python("-c", program, **with_faults("overflowing_tanh")).stdout)
    (fault,) = report["faults"]
    assert (fault["op"], fault["place"]["step"], fault["wrong_calls"]) == ("Tanh", 20, 2)


@pytest.mark.slow
def test_doctor_finds_a_wrong_primitive(with_faults):
    done = python("-m", "sterling", "doctor", **with_faults("wrong_sine"))
    assert done.returncode == 1
    assert "A primitive is wrong: sin on GPU:0" in done.stdout
