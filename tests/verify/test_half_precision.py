"""Among the millions of gradients of a half-precision model, rare roundings raise no alarm."""

import numpy as np
import tensorflow as tf
from observing import normal

from sterling._checking.graphs.call import Call
from sterling._checking.graphs.graph import Graph, argument
from sterling._checking.graphs.nodes import Node, type_attribute
from sterling._checking.judging.comparison import Comparison
from sterling._checking.judging.localisation import assess
from sterling._checking.judging.verdict import Verdict
from sterling._checking.reference import kernels
from sterling._checking.reference.interpreter import evaluate


def node(op, *inputs, **types):
    attributes = {name: type_attribute(dtype) for name, dtype in types.items()}
    return Node.parse(Node(op, op, tuple((name, 0) for name in inputs), (), attributes).proto())


def test_an_update_is_judged_from_the_devices_own_gradient():
    """As in Adam's first step, the update is the gradient's sign."""
    nodes = [
        *(argument("weights", tf.resource), argument("x", tf.bfloat16)),
        node("Sum", "x", "axis", T=tf.bfloat16, Tidx=tf.int32),
        argument("axis", tf.int32),
        node("Cast", "Sum", SrcT=tf.bfloat16, DstT=tf.float32),
        node("Abs", "Cast", T=tf.float32),
        node("RealDiv", "Cast", "Abs", T=tf.float32),
        node("AssignSubVariableOp", "weights", "RealDiv", dtype=tf.float32),
    ]
    x = np.abs(normal(1, 64)).astype(tf.bfloat16.as_numpy_dtype)
    x[0, 0] = 1e-4
    graph = Graph(nodes, ["weights", "x", "axis"], [])
    call = Call(graph, [np.zeros(64, np.float32), x, np.array(0, np.int32)])

    def passes(op, change):
        def compute(node, inputs):
            results = kernels.run(node, inputs)
            return (
                [results[0] + tf.one_hot(0, 64, change, 0, dtype=results[0].dtype)]
                if node.op == op
                else results
            )

        def device(call):
            return evaluate(call, compute)

        with tf.device("CPU"):
            return assess(call, device(call), device).verdict.passed

    assert passes("Sum", -2e-4), "a rounding error of the gradient turns its sign"
    assert not passes("Sum", -0.1)
    assert not passes("RealDiv", 1e-3)


def test_a_subnormal_float16_may_round_the_other_way():
    nodes = [
        argument("x", tf.float16),
        node("Tanh", "x", T=tf.float16),
        node("Cast", "Tanh", SrcT=tf.float16, DstT=tf.float32),
    ]
    last_places = np.float32([0, 20, 90]) * np.float32(2**-24)
    call = Call(Graph(nodes, ["x"], [("Cast", 0)]), [last_places.astype(np.float16)])

    def passes(*errors):
        with tf.device("CPU"):
            found = last_places + np.float32(errors) * np.float32(2**-24)
            return Verdict(call, [found]).allowing_for_rounding().passed

    assert passes(0, 1, -1)
    assert not passes(0, 0, 8)
    assert not passes(1, 0, 0)


def test_a_noisy_row_excuses_its_own_elements_and_no_others():
    ones = np.ones((1024, 32), np.float32)
    moved = np.full_like(ones, 1e-3)
    moved[0] = 0.1
    moved[:2, 0] = 0  # as happens by chance

    def ratio_of(row, error):
        found = ones.copy()
        found[row, 0] += error
        comparison = Comparison(0, found, ones, None)
        comparison.allow_for(ones + moved)
        return comparison.error_ratio

    assert ratio_of(0, 0.05) < 1 < ratio_of(0, 0.2)
    assert ratio_of(1, 0.002) > 1
