"""What makes the judge fast changes none of its answers."""

import socket

import numpy as np
import pytest
import tensorflow as tf
from observing import normal

from sterling._checking import channel
from sterling._checking.graphs.call import Call
from sterling._checking.graphs.dependencies import idle_nodes
from sterling._checking.graphs.graph import Graph, argument
from sterling._checking.graphs.nodes import Node, type_attribute
from sterling._checking.judging import blocks, rounding
from sterling._checking.judging.ambiguous_ops import has_nan
from sterling._checking.judging.comparison import Comparison
from sterling._checking.reference import decompositions, kernels
from sterling._checking.reference.interpreter import evaluate
from sterling._checking.reference.tensors import array_of, tensor_of

HALVES = [np.float16, tf.bfloat16.as_numpy_dtype]


@pytest.fixture(autouse=True)
def on_the_cpu():
    with tf.device("CPU"):
        yield


@pytest.mark.parametrize("has_threads", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, *HALVES])
@pytest.mark.parametrize("shape", [(600_001,), (6001, 101), (2, 300_001)])
def test_one_wrong_element_shows_in_any_block(shape, dtype, has_threads, monkeypatch):
    if has_threads:
        monkeypatch.setattr(blocks, "_FEWEST_ELEMENTS_FOR_THREADS", 1)
    expected = normal(*shape).astype(dtype)
    assert Comparison(0, expected.copy(), expected, None).error_ratio == 0
    for place in (0, 1 << 16, expected.size - 1):
        actual = expected.copy()
        actual.flat[place] += dtype(1)
        comparison = Comparison(0, actual, expected, None)
        assert comparison.error_ratio == (comparison.error / comparison.allowed()).max() > 1
        assert np.flatnonzero(comparison.wrong()).tolist() == [place]
        comparison.allow_for(actual)
        assert comparison.error_ratio < 1
        actual.flat[place] = np.nan
        assert has_nan(actual) and Comparison(0, actual, expected, None).error_ratio == np.inf


@pytest.mark.parametrize("dtype", HALVES)
def test_each_value_of_a_half_type_is_widened_and_shared_as_it_is(dtype):
    bits = channel.aligned_bytes(2 << 16).view(np.uint16)
    bits[:] = np.arange(1 << 16)
    x = bits.view(dtype)
    np.testing.assert_array_equal(blocks.as_numbers(x), x.astype(np.float32))
    assert blocks.are_identical(array_of(tensor_of(x)), x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, *HALVES])
def test_an_array_in_any_layout_becomes_the_same_tensor(dtype):
    x = (10 * normal(6, 35)).astype(dtype)
    read_only = np.broadcast_to(x[0], x.shape)
    for given in (x, x.T, x[::-2, 1:], x.ravel()[1:], x[:0], x[2, 3, ...], read_only):
        assert blocks.are_identical(array_of(tensor_of(given)), given)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("op", kernels._PRECISE_IN_HALF_TYPES)
def test_ops_that_are_not_widened_round_as_if_they_were(op, dtype):
    bits = np.random.default_rng(0).integers(1 << 16, size=(2, 100_003), dtype=np.uint16)
    inputs = [tf.constant(x) for x in bits.view(dtype)]
    node = Node(op, op, attributes={"T": type_attribute(tf.as_dtype(dtype))})
    ours, widened = kernels.run(node, inputs), kernels.run(node, inputs, dict(kernels.SINGLE))
    np.testing.assert_array_equal(*(tf.cast(x, tf.float32) for x in ours + widened))


@pytest.mark.parametrize(("stride", "padding", "multiplier"), [(1, "SAME", 1), (2, "VALID", 2)])
def test_groups_of_one_channel_give_what_their_slices_do(stride, padding, multiplier, monkeypatch):
    x, weights = tf.constant(normal(2, 7, 6, 5)), tf.constant(normal(3, 2, 1, 5 * multiplier))
    window = {"strides": [1, stride, stride, 1], "dilations": [1] * 4, "padding": padding}

    def convolved():
        y = decompositions.run("Conv2D", window | {"input": x, "filter": weights})
        back = window | {"out_backprop": y}
        to_input = back | {"input_sizes": tf.shape(x), "filter": weights}
        to_filter = back | {"input": x, "filter_sizes": tf.shape(weights)}
        return [
            y,
            decompositions.run("Conv2DBackpropInput", to_input),
            decompositions.run("Conv2DBackpropFilter", to_filter),
        ]

    at_once = convolved()
    monkeypatch.setattr(decompositions, "_DEPTHWISE_TWINS", {})
    for ours, sliced in zip(at_once, convolved(), strict=True):
        np.testing.assert_allclose(ours, sliced, atol=1e-4)


def test_a_trial_runs_only_what_its_results_need_and_gives_them_the_same_noise():
    def node(name, op, *inputs, after=()):
        types = dict.fromkeys(["T", "dtype"], type_attribute(tf.float32))
        return Node(name, op, tuple((each, 0) for each in inputs), after, types)

    nodes = [
        *(argument(name, tf.resource) for name in "ab"),
        argument("x", tf.float32),
        node("exp", "Exp", "x"),
        node("tanh", "Tanh", "x"),
        node("add to a", "AssignAddVariableOp", "a", "exp", after=("tanh",)),
        node("read a", "ReadVariableOp", "a", after=("add to a",)),
        node("add to b", "AssignAddVariableOp", "b", "read a"),
    ]
    call = Call(Graph(nodes, ["a", "b", "x"], [("tanh", 0)]), list(normal(3, 50)))
    idle = [{"exp", "add to a", "read a", "add to b"}, {"tanh", "read a", "add to b"}, {"tanh"}]
    for index, whole in enumerate(evaluate(call, next(rounding.rounds())[0])):
        assert idle_nodes(call.graph, [index]) == idle[index]
        assert not np.array_equal(whole, evaluate(call)[index])
        assert np.array_equal(whole, evaluate(call, next(rounding.rounds())[0], [index])[index])


def test_a_message_that_was_read_ahead_is_still_handled():
    received = []
    stop, stopper = socket.socketpair()
    with stop, stopper, channel.listening() as (listener, address):
        sender = channel.Channel.to(address)
        with sender.socket:
            for kind in ("first", "second"):
                sender.send(kind, tensors=[channel.Tensor("input", np.arange(5))])
            stopper.send(b"stop")
            channel.serve(listener, address, stop, lambda _: received.append)
    assert [message.kind for message in received] == ["first", "second"]
    assert received[1].tensors[0].value.tolist() == [0, 1, 2, 3, 4]
