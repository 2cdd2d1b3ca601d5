"""Ops that have more than one right answer."""

import re

import numpy as np
import tensorflow as tf

from sterling._checking.channel import Array
from sterling._checking.graphs.call import Call, first_stream
from sterling._checking.graphs.nodes import Node
from sterling._checking.judging.blocks import numbers_in
from sterling._checking.judging.rounding import EPSILON
from sterling._checking.reference import multinomial
from sterling._checking.reference.interpreter import evaluate

# How these ops treat a NaN depends on the processor, even on the CPU.
_ORDERING = re.compile(r".*(Max|Min|TopK|Relu|ClipByValue|Unique|Sign|CTCGreedy).*")
# Whether these ops turn an infinity into a NaN depends on the order of their terms.
_SUMMING = re.compile(r".*(Sum|Mean|Prod|Conv|MatMul|Einsum|Norm|Resize|Cudnn|Softmax|Pool).*")


def nearest_valid(call: Call, actual: list[Array], expected: list[Array]) -> list[Array]:
    """For a single op: the CPU's results, with the device's wherever those are just as right."""
    node = call.graph.work[0]
    judged = [i for i, edge in enumerate(call.graph.results) if not call.graph.is_opaque(edge)]
    if _ORDERING.fullmatch(node.op) and any(map(has_nan, call.arguments)):
        return actual
    if any(actual[i].shape != expected[i].shape for i in judged):
        return expected
    if _SUMMING.fullmatch(node.op) and not all(map(is_finite, call.arguments)):
        return [_either_overflow(a, b) for a, b in zip(actual, expected, strict=True)]
    if node.op in ("ArgMax", "ArgMin"):
        return [_equal_extreme(call.arguments[0], int(call.arguments[1]), actual[0], expected[0])]
    if node.op.startswith("TopK"):
        return actual if _is_top_k(node, call.arguments[0], actual, expected[0]) else expected
    if node.op == "CombinedNonMaxSuppression":
        ordered = _with_ties_by_class_and_box(call)
        return actual if all(map(np.array_equal, actual, ordered)) else expected
    if node.op == "Cast" and call.arguments[0].dtype.name in EPSILON:
        return [_any_if_too_large(call.arguments[0], actual[0], expected[0])]
    if "Multinomial" in node.op:
        return actual if _could_be_drawn(call, node, actual[0]) else expected
    if re.fullmatch("(Stateless)?RandomGamma(V.)?", node.op):
        return [_with_rare_other_candidates(actual[0], expected[0])]
    if "TruncatedNormal" in node.op:
        return [_either_side_of_the_bound(actual[0], expected[0])]
    return actual if node.op == "Empty" and not node.settings["init"] else expected


def other_valid_answer(call: Call, is_other_answer: bool) -> str | None:
    """For a single op that has passed: a note on how it differs from the CPU's own kernel."""
    node = call.graph.work[0]
    if node.op == "MaxPool3DGrad" and _has_ties_in_windows(call):
        difference = "gives a window's gradient to its first maximum, and the CPU to all that tie"
    # The judge's own threads explain another Multinomial, and Empty promises no values.
    elif not is_other_answer or "Multinomial" in node.op or node.op == "Empty":
        return None
    elif not all(map(is_finite, call.arguments)):
        difference = "treats a NaN or an infinity in another way than the CPU"
    elif node.op.startswith("TopK") and not node.settings["sorted"]:
        difference = "sorts its results, where the CPU's order is arbitrary"
    elif node.op == "CombinedNonMaxSuppression":
        difference = "orders equal scores by class and box, where the CPU's order is arbitrary"
    else:
        difference = "gives another valid answer than the CPU"
    return (
        f"{node.op} {difference}. TensorFlow allows that, but a seeded run may then part from the "
        "CPU's, as when a sampler gives other text."
    )


def _has_ties_in_windows(call: Call) -> bool:
    """The CPU's kernel gives each tied element the gradient, so ones then sum to too much."""
    settings = call.graph.work[0].settings
    x, y = (tf.cast(each, tf.float32) for each in call.arguments[:2])
    window = {name: settings[name] for name in ("ksize", "strides")}
    if settings["data_format"] == "NCDHW":
        order = [0, 2, 3, 4, 1]
        x, y = tf.transpose(x, order), tf.transpose(y, order)
        window = {name: [sizes[i] for i in order] for name, sizes in window.items()}
    shares = tf.raw_ops.MaxPool3DGrad(
        orig_input=x, orig_output=y, grad=tf.ones_like(y), padding=settings["padding"], **window
    )
    return bool(np.sum(shares, dtype=np.float64) > np.prod(y.shape))


def has_nan(x: Array) -> bool:
    return x.dtype.name in EPSILON and any(np.isnan(block).any() for block in numbers_in(x))


def is_finite(x: Array) -> bool:
    return x.dtype.name not in EPSILON or all(np.isfinite(block).all() for block in numbers_in(x))


def _either_overflow(actual: Array, expected: Array) -> Array:
    if actual.shape != expected.shape or expected.dtype.name not in EPSILON:
        return expected
    return np.where(np.isfinite(actual) | np.isfinite(expected), expected, actual)


def _equal_extreme(x: Array, axis: int, actual: Array, expected: Array) -> Array:
    def picked(indices: Array) -> Array:
        return np.take_along_axis(x, np.expand_dims(indices, axis), axis).squeeze(axis)

    indices = np.clip(actual, 0, x.shape[axis] - 1)
    return np.where(picked(indices) == picked(expected), indices, expected)


def _is_top_k(node: Node, x: Array, actual: list[Array], expected_values: Array) -> bool:
    values, indices = actual
    if indices.min() < 0 or indices.max() >= x.shape[-1] or not np.diff(np.sort(indices)).all():
        return False
    if not np.array_equal(np.take_along_axis(x, indices, -1), values):
        return False
    if node.settings["sorted"]:
        return np.array_equal(values, expected_values)
    return np.array_equal(np.sort(values), np.sort(expected_values))


def _with_ties_by_class_and_box(call: Call) -> list[Array]:
    """The CPU's suppression, with each score replaced by its rank so that none are equal."""
    boxes, scores, *settings, threshold = call.arguments
    images, count, classes = scores.shape
    by_class = scores.transpose(0, 2, 1).reshape(images, classes * count)
    rising = np.argsort(-by_class, kind="stable")[:, ::-1]
    ranks = np.where(by_class > threshold, 1 + np.argsort(rising), 0).astype(np.float32)
    ranks = ranks.reshape(images, classes, count).transpose(0, 2, 1)
    results = evaluate(call.but(arguments=[boxes, ranks, *settings, np.zeros_like(threshold)]))
    # Padding has the rank 0, and the score 0.
    score_of_rank = np.pad(np.take_along_axis(by_class, rising, 1), [(0, 0), (1, 0)])
    results[1] = np.take_along_axis(score_of_rank, results[1].astype(np.int64), 1)
    return results


def _any_if_too_large(x: Array, actual: Array, expected: Array) -> Array:
    if expected.dtype.kind not in "iu":
        return expected
    limits, real = np.iinfo(expected.dtype), x.real.astype(np.float64)
    return np.where((real > limits.min - 1.0) & (real < limits.max + 1.0), expected, actual)


def _could_be_drawn(call: Call, node: Node, actual: Array) -> bool:
    """The program may have another number of threads than the judge, and the samples follow it."""
    if node.is_stateful:
        stream = call.streams.get(node.name, first_stream(node))
    else:
        stream = multinomial.stream_of_seed(call.arguments[2])
    return multinomial.could_draw(call.arguments[0], stream, actual)


def _with_rare_other_candidates(actual: Array, expected: Array) -> Array:
    """Rounding decides whether about one gamma candidate in 10^7 is accepted."""
    ours, theirs = actual.astype(np.float64), expected.astype(np.float64)
    # Samples near zero differ by underflow, which the plain allowance covers.
    is_other = np.isfinite(ours) & (ours > 0) & ~np.isclose(ours, theirs, rtol=0.01, atol=1e-7)
    most = (expected.size >= 1000) + expected.size // 10**6
    return np.where(is_other, actual, expected) if is_other.sum() <= most else expected


def _either_side_of_the_bound(actual: Array, expected: Array) -> Array:
    """TruncatedNormal may keep or drop a sample at its bound of 2, which shifts the next few."""
    group = 2 if expected.dtype == np.float64 else 4
    edge = 2 - max(2 * EPSILON[expected.dtype.name], 64 * EPSILON["float32"])
    is_at_the_bound = (np.abs(actual) >= edge) | (np.abs(expected) >= edge)
    groups = np.arange(expected.size).reshape(expected.shape) // group
    return np.where(
        np.isin(groups, groups[is_at_the_bound]) & (np.abs(actual) <= 2), actual, expected
    )
