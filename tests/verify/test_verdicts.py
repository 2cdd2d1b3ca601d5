"""A verdict claims no more than was shown."""

import json
import sys

import numpy as np
import pytest
import tensorflow as tf
from observing import normal, python

import sterling
from sterling._checking.graphs.call import Call
from sterling._checking.graphs.graph import Graph
from sterling._checking.graphs.nodes import Node
from sterling._checking.judging.verdict import Verdict

COMPUTES = "import tensorflow as tf; tf.tanh(tf.fill([300], 2.0)).numpy()\n"


def verify(text, folder, **environment):
    (folder / "script.py").write_text(text)
    command = ["verify", "--json", "--out", folder, folder / "script.py"]
    done = python("-m", "sterling", *command, **environment)
    report = json.loads(done.stdout)
    assert done.stderr.splitlines()[-1] == report["conclusion"]
    return done.returncode, report["conclusion"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGKILL")
@pytest.mark.parametrize(
    ("ending", "status", "words"),
    [
        ("import os; os.kill(os.getpid(), 9)", 137, "was killed by SIGKILL"),
        ("raise ValueError", 1, "failed with status 1"),
    ],
)
def test_a_script_that_ends_badly_has_not_passed(ending, status, words, tmp_path):
    assert verify(COMPUTES + ending, tmp_path) == (
        status,
        f"INCOMPLETE: the script {words}. No fault was found in what was checked until then.",
    )
    assert "PASSED" not in (tmp_path / "report.html").read_text()


def test_a_script_without_tensorflow_is_told_so(tmp_path):
    assert verify("1 + 1", tmp_path) == (2, "NOT VERIFIED: the script never imported TensorFlow.")


@pytest.mark.slow
def test_a_script_without_a_device_is_told_why(tmp_path):
    status, conclusion = verify(COMPUTES, tmp_path, STERLING_ENGINE="off")
    assert status == 2 and "no Sterling device: STERLING_ENGINE is off" in conclusion


def test_a_block_that_raises_has_not_passed():
    with pytest.raises(KeyError), sterling.verify() as report:
        tf.tanh(normal(300)).numpy()
        raise KeyError
    assert "INCOMPLETE: the script raised KeyError" in str(report)


def suppress(scores):
    corners = normal(2, 60, 1, 2) / 4
    boxes = np.concatenate([corners, corners + 0.5], -1)
    return tf.image.combined_non_max_suppression(boxes, scores, 8, 40, 0.4, -0.5)


def test_other_valid_answers_are_noted():
    @tf.function
    def pooling_gradient(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.nn.max_pool3d(tf.nn.relu(x) + 1, 2, 2, "VALID")
        return tape.gradient(y, x)

    with sterling.verify() as report:
        tf.math.top_k(normal(4, 300), 40, sorted=False)
        pooling_gradient(-np.abs(normal(1, 4, 4, 4, 2)))
        suppress(np.round(normal(2, 60, 3)))
    assert report
    noted = [note.split()[0] for note in report.notes]
    assert noted == ["TopKV2", "MaxPool3DGrad", "CombinedNonMaxSuppression"]
    assert "other text" in str(report)

    with sterling.verify() as report:
        tf.math.top_k(normal(4, 300), 40)
        pooling_gradient(np.abs(normal(1, 4, 4, 4, 2)))
        suppress(normal(2, 60, 3))
    assert report and not report.notes


def test_ties_excuse_no_wrong_suppression():
    scores = np.round(normal(2, 60, 3))
    graph = tf.function(lambda: suppress(scores)).get_concrete_function().graph
    (op,) = (each for each in graph.get_operations() if each.type == "CombinedNonMaxSuppression")
    arguments = [np.asarray(tf.get_static_value(each)) for each in op.inputs]
    call = Call(Graph.of(Node.parse(op.node_def)), arguments)
    results = [np.array(each) for each in suppress(scores)]
    with tf.device("CPU"):
        assert Verdict(call, results).is_other_answer
        results[0][1, 3] = results[0][1, 2]
        assert not Verdict(call, results).passed
