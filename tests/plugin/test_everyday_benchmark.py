"""benchmarks/everyday.py at its small size. The times themselves mean nothing here."""

import json
from pathlib import Path

import pytest
from observing import python

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "everyday.py"


def times_of(folder, *names):
    file = folder / "times.json"
    done = python(SCRIPT, *names, "--size", "small", "--against", "cpu", "--json", file)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(file.read_text()), done.stdout


def test_a_model_is_checked_and_timed_through_fit(tmp_path, device):
    times, printed = times_of(tmp_path, "tabular", "--profile")
    own_clock = {"device"} if device.engine == "vulkan" else set()
    assert times["tabular"].keys() == {"sterling", "cpu"} | own_clock
    assert min(times["tabular"].values()) > 0
    assert "| `tabular` |" in printed and "not checked" not in printed


def test_an_unknown_name_is_refused():
    done = python(SCRIPT, "decode@float16", "--against", "tpu")
    assert done.returncode == 2 and "unknown: decode@float16, tpu" in done.stderr


@pytest.mark.long
def test_every_model_and_program_runs(tmp_path):
    names = ["recommender", "lstm_language", "unet", "convnext", "long_context", "resnet50@float16"]
    names += ["vit", "gpt2_small"]
    names += ["eager_loop", "new_lengths", "decode", "conjugate_gradient", "gaussian_process"]
    times, _ = times_of(tmp_path, *names)
    assert [name for name in names if "cpu" not in times[name]] == ["resnet50@float16"]
