"""The commands as a user meets them."""

import json
import re
import signal
import subprocess
import sys
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from observing import computed, normal, python

import sterling
from sterling import cli
from sterling._checking import program_location
from sterling._checking.comparing import loading, sample_inputs
from sterling._checking.report import Report
from sterling._checking.reporting import page
from sterling._checking.reporting.findings import Fault, NodeError, Place, Unit
from sterling._doctor.advice import problems
from sterling._doctor.examination import Facts

ECHO = """
import sys
print(sys.argv[1:], __name__)
print("a complaint", file=sys.stderr)
sys.exit(7)
"""
BUSY = """
import tensorflow as tf
step = tf.function(lambda x: tf.tanh(x @ x + 1) * 2)
for size in (40, 40, 40, 50):
    tf.linalg.eigvalsh(step(tf.eye(size))).numpy()
"""


def script(folder, text):
    (folder / "script.py").write_text(text)
    return folder / "script.py"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.keras"
    keras.Sequential([keras.Input([3], name="x"), keras.layers.Dense(2, "relu")]).save(path)
    return path


@pytest.mark.parametrize("command", ["verify", "explain"])
def test_a_scripts_arguments_output_and_status_pass_through(command, tmp_path):
    arguments = ["--json", "a b", "--", "-h"]
    done = python("-m", "sterling", command, script(tmp_path, ECHO), *arguments)
    assert (done.returncode, done.stdout) == (7, f"{arguments} __main__\n")
    assert done.stderr.startswith("a complaint\n")
    assert "the script ended before it imported TensorFlow" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["verify"], "name the script"),
        (["verify", "python", "train.py"], "leave out `python`"),
        (["verify", "--out", __file__, __file__], "is not a folder"),
        (["doctor", "--full", "--out", "absent/file.json"], "cannot be written"),
        (["explain", "absent.py"], "absent.py: no such file"),
        (["compare", "absent.keras"], "absent.keras: no such file"),
    ],
)
def test_a_mistake_on_the_command_line_gets_one_line(arguments, text, capsys):
    assert cli.main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert text in line


def damaged_models(folder, model):
    (folder / "cut.keras").write_bytes(model.read_bytes()[:500])
    with zipfile.ZipFile(folder / "hollow.keras", "w") as archive:
        archive.writestr("config.json", "{")
    (folder / "empty.h5").touch()
    (folder / "saved").mkdir()
    (folder / "saved" / "saved_model.pb").write_bytes(b"\x08\x01\x12\xff")
    (folder / "notes.txt").touch()
    return {
        "cut.keras": "damaged or cut short",
        "hollow.keras": "cannot be loaded",
        "empty.h5": "cannot be loaded",
        "saved": "is damaged",
        "notes.txt": "is not a .keras file",
    }


def test_a_damaged_model_gets_one_line(model, tmp_path):
    for name, text in damaged_models(tmp_path, model).items():
        with pytest.raises(sample_inputs.InputError, match=f"^.*{name}.*{text}.*\\Z"):
            loading.load_subject(tmp_path / name, [], 4)


@pytest.mark.parametrize(
    ("arrays", "text"),
    [
        ({"x": normal(2, 4)}, "must be float32 of shape [any, 3], but has shape [2, 4]"),
        ({"x": normal(3)}, "the first axis is the batch"),
        ({"x": normal(0, 3)}, "is empty"),
        ({"x": np.full((2, 3), "a")}, "holds text"),
        ({"x": np.full((2, 3), None)}, "cannot be read"),
        ({"a": normal(2, 3), "b": normal(2, 3)}, "named ['x']"),
    ],
)
def test_inputs_that_do_not_fit_get_one_line(arrays, text, model, tmp_path):
    np.savez(tmp_path / "inputs.npz", **arrays)
    with pytest.raises(sample_inputs.InputError, match=re.escape(text)):
        loading.load_subject(model, [tmp_path / "inputs.npz"], 4)


@pytest.mark.parametrize("form", ["<f8", ">f4", "f2", "i8", "u1"])
def test_inputs_are_read_in_any_numeric_type_and_order(form, model, tmp_path):
    values = np.arange(6).reshape(2, 3)
    np.save(tmp_path / "x.npy", np.asfortranarray(values.astype(form)))
    (first,) = loading.load_subject(model, [tmp_path / "x.npy"], 4).inputs(0)
    np.testing.assert_array_equal(first, np.float32(values), strict=True)


def test_compare_passes_a_right_device(model):
    report = sterling.compare(keras.models.load_model(model), normal(5, 3))
    assert report and report.device.startswith("GPU:0")
    assert [(u.name, u.checked_calls) for u in report.units] == [("inference", 3), ("training", 3)]


@pytest.mark.slow
def test_compare_prints_no_traceback(model, tmp_path):
    np.save("wrong.npy", normal(2, 4))
    for arguments in (*([name] for name in damaged_models(tmp_path, model)), [model, "wrong.npy"]):
        done = python("-m", "sterling", "compare", *arguments)
        assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr


@pytest.mark.slow
def test_an_interrupted_script_still_gets_its_report(tmp_path):
    lengthy = """
import signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
print(flush=True)
for _ in range(600):
    time.sleep(0.1)
"""
    path = script(tmp_path, BUSY + lengthy)
    command = [sys.executable, "-m", "sterling", "verify", "--json", path]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        report = json.loads(process.stdout.read())
    assert process.returncode == report["script_status"] == 130
    assert report["verdict"] == "passed"
    assert report["conclusion"].startswith("INCOMPLETE: the script was killed by SIGINT")


def test_ctrl_c_is_kept_while_the_plugin_asks_where_the_program_is(monkeypatch, interruptible):
    monkeypatch.setattr(program_location, "as_json", lambda: signal.default_int_handler(0, None))
    with pytest.raises(KeyboardInterrupt), sterling.verify():
        tf.sqrt(computed([-1])).numpy()  # the report tells where a NaN was made


def test_explain_tells_what_ran_where(device, tmp_path):
    done = python("-m", "sterling", "explain", "--json", script(tmp_path, BUSY))
    assert done.returncode == 0, done.stderr
    facts = json.loads(done.stdout)
    assert [(each["calls"], each["programs"]) for each in facts["clusters"]] == [(3, 1), (1, 1)]
    fallen = {op["name"]: op["calls_elsewhere"] for op in facts["single_ops"] if not op["calls"]}
    assert fallen == {"SelfAdjointEigV2": 4}
    assert re.search(r"SelfAdjointEigV2 +4 .* no lowering", done.stderr)
    assert facts["totals"]["downloaded_bytes"] >= 4 * (3 * 40**2 + 50**2)
    products = [each for each in facts["kernels"] if each["name"].startswith("matmul [")]
    assert device.engine == "mlx" or sum(each["calls"] for each in products) == 4


def test_names_from_a_model_stay_text():
    name = '<img src=x onerror="alert(1)">\x1b[2J[bold]'
    unit = Unit(name, 2, 1, 0, 1, 9.0, [(1, 9.0)], [NodeError(name, name, 9.0)])
    fault = Fault(name, [name], Place(name, name, 1, name, name), [], [], [], name)
    report = Report("verify", name, name, faults=[fault], units=[unit], notes=[name])
    html = page.of(report)
    assert "<img" not in html and "&lt;img" in html and "\x1b" not in html
    assert "\x1b" not in str(report) and "[bold]" in str(report)


@pytest.mark.slow
def test_doctor_on_a_sound_installation_and_without_a_device(device):
    done = python("-m", "sterling", "doctor")
    assert done.returncode == 0, done.stdout
    assert device.name in done.stdout and re.search(r"primitives +all \d+ are right", done.stdout)
    done = python("-m", "sterling", "doctor", "--json", STERLING_ENGINE="off")
    assert done.returncode == 1
    assert json.loads(done.stdout)["problems"][0]["remedy"] == "Unset STERLING_ENGINE."


def test_doctor_survives_a_tensorflow_that_crashes(tmp_path):
    (tmp_path / "tensorflow.py").write_text("import os; os.write(2, b'no symbol'); os._exit(9)")
    done = python("-m", "sterling", "doctor")
    assert done.returncode == 1
    assert "while importing TensorFlow: no symbol (status 9)" in done.stdout


LEFT_TO_CUDA = {"is_gpu_build": True, "reason": "the GPU is left to CUDA"}


@pytest.mark.parametrize(
    ("facts", "remedy"),
    [
        ({"versions": {"tensorflow-metal": "1.2"}, "crash": "..."}, "uninstall tensorflow-metal"),
        (
            LEFT_TO_CUDA | {"tensorflow": "2.20.0", "versions": {"tensorflow": "2.20.0"}},
            "uninstall -y tensorflow && pip install tensorflow-cpu==2.20.0",
        ),
        (
            LEFT_TO_CUDA | {"tensorflow": "2.23.0-dev1", "versions": {"tf-nightly": "2.23.0.dev1"}},
            "uninstall -y tf-nightly && pip install tensorflow-cpu",
        ),
        ({"is_gpu_build": True, "reason": "no Vulkan driver is installed"}, "vulkaninfo"),
        ({"versions": {"tensorflow": "2.22.0", "tensorflow-cpu": "2.18.1"}}, "tensorflow==2.22.0"),
        ({"reason": "TensorFlow 2.20.0 lacks the C function F"}, "--upgrade tensorflow"),
        ({"reason": "no Vulkan driver is installed"}, "vulkaninfo"),
        ({"reason": "Old GPU lacks 64-bit integers"}, "Update the GPU's driver"),
        ({"missing_patches": ["without_xla"]}, "pip install --upgrade ."),
    ],
)
def test_doctor_gives_one_next_step(facts, remedy):
    plain = {"system": "Linux-x86_64", "versions": {}, "settings": {}, "other_plugins": []}
    (problem,) = problems(Facts(**plain | facts))
    assert remedy in problem.remedy and "-dev" not in problem.remedy
