"""A spot is a small call that is cut out of a large one. It must give the large one's results."""

import numpy as np
import pytest
import tensorflow as tf

from sterling._checking.comparing.runner import _graph_of
from sterling._checking.graphs.call import Call, CannotRunError
from sterling._checking.judging.sampling import free_axes, spot_probe, spots
from sterling._checking.judging.sampling.survey import Survey
from sterling._checking.judging.verdict import Verdict
from sterling._checking.reference.interpreter import evaluate
from sterling._doctor import op_runner
from sterling._doctor.op_table import CASES
from sterling._doctor.op_table.records import Draw

WITH_RULES = [
    case for case in CASES if free_axes.rule_of(case.op) is not free_axes.rule_of("no such op")
]


class ProgramOnCpu:
    def __init__(self, call):
        self._arguments = call.arguments

    def probe(self, call):
        return evaluate(call.but(arguments=self._arguments))[: len(call.graph.results)]


@pytest.fixture(autouse=True)
def on_the_cpu():
    with tf.device("CPU"), np.errstate(all="ignore"):
        yield


def call_of(function):
    graph, values, _ = _graph_of(tf.function(function, autograph=False).get_concrete_function(), [])
    return Call(graph, [values[name] for name in graph.arguments])


def call_of_sample(op, sample):
    placed = op_runner.Call(op, sample, "CPU")
    # A function knows only those of its variables that it reads.
    return call_of(lambda: [*placed.eager(), *(each.read_value() for each in placed.variables)])


def checked_spots(call, round_number):
    program = ProgramOnCpu(call)
    survey = Survey(program, call)
    names = {node.name for node in call.graph.outermost}
    planned = list(spots.spots_of(survey, names, round_number))
    for small, results in spot_probe.probe(program, survey, planned):
        shapes = [x.shape for x in small.arguments]
        assert Verdict(small, results).allowing_for_rounding().passed, (small.graph.work, shapes)
    return survey, planned


@pytest.mark.slow
def test_each_rule_cuts_only_what_its_op_keeps_apart(monkeypatch):
    monkeypatch.setattr(spots, "SMALL_WINDOW", 2)
    monkeypatch.setattr(spots, "WIDE_WINDOW", 2)
    cut = set()
    for case in WITH_RULES:
        for sample in case.samples(Draw(case.dtypes[0])):
            if sample.error or not op_runner.has_attributes(case.op, sample):
                continue
            call = call_of_sample(case.op, sample)
            # The CPU leaves the gradients of an empty batch unwritten.
            if "Backprop" in case.op and not all(x.size for x in call.arguments):
                continue
            try:
                evaluate(call)
            except CannotRunError:  # only the device runs this sample
                continue
            survey, planned = checked_spots(call, round_number=1)
            windows = (w for s in planned if s.nodes[0].op == case.op for w in s.windows)
            if any(window.shape != survey.shapes[window.edge] for window in windows):
                cut.add(case.op)
    assert not (uncut := {case.op for case in WITH_RULES} - cut), " ".join(uncut)


def test_attention_is_one_spot_of_one_head_whose_scores_are_not_read():
    rng = np.random.default_rng(0)
    q, k, v = (tf.constant(rng.standard_normal((2, 4, 512, 4), np.float32)) for _ in range(3))

    def gradients():
        with tf.GradientTape() as tape:
            tape.watch([q, k, v])
            y = tf.nn.softmax(tf.matmul(q, k, transpose_b=True)) @ v
        return tape.gradient(y, [q, k, v], v)

    survey, planned = checked_spots(call_of(gradients), round_number=0)
    (attention,) = (spot for spot in planned if len(spot.nodes) > 1)
    assert {window.shape for window in attention.windows if len(window.shape) == 4} <= {
        (1, 1, 512, 4),
        (1, 1, 512, 1),
    }
    covered = {node.name for spot in planned for node in spot.nodes}
    others = (node for node in survey.call.graph.work if node.name not in covered)
    assert all(map(spots.has_nothing_to_compare, others))
