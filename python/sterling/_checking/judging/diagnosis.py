"""Turns a failed verdict into words and figures."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from sterling._checking.channel import Array
from sterling._checking.graphs.call import Call, CannotRunError, RunOnDevice
from sterling._checking.graphs.nodes import Node, definition_of
from sterling._checking.judging.ambiguous_ops import has_nan
from sterling._checking.judging.blocks import as_numbers
from sterling._checking.judging.comparison import Comparison
from sterling._checking.judging.localisation import earlier_call, run_after_earlier_call
from sterling._checking.judging.verdict import Verdict
from sterling._checking.reference import kernels
from sterling._checking.reference.interpreter import evaluate, evaluate_to_tensors
from sterling._checking.reference.tensors import array_of
from sterling._checking.reporting.findings import Mismatch, Operand, Statistics

REPEATS = "The op draws the same random numbers as in an earlier call."
MAKES_NAN = "The device makes a NaN where the CPU has a number, so the device is at fault."
_MOST_MISMATCHES = 4


def operand(x: Array, dtype: str | None = None) -> Operand:
    name = dtype or ("string" if x.dtype == object else x.dtype.name)
    if x.dtype == object or x.size == 0:
        return Operand(name, list(x.shape), None)
    numbers = np.abs(x) if x.dtype.kind == "c" else as_numbers(x)
    finite = numbers[np.isfinite(numbers)].astype(np.float64)
    low, high, mean, deviation = (
        float(f(finite)) if finite.size else math.nan for f in (np.min, np.max, np.mean, np.std)
    )
    nans, infinities, zeros = (
        int(np.sum(f(numbers))) for f in (np.isnan, np.isinf, np.logical_not)
    )
    statistics = Statistics(low, high, mean, deviation, nans, infinities, zeros)
    return Operand(name, list(x.shape), statistics)


def mismatches(verdict: Verdict) -> list[Mismatch]:
    return [_mismatch(verdict.call, each) for each in verdict.failures[:_MOST_MISMATCHES]]


def _mismatch(call: Call, comparison: Comparison) -> Mismatch:
    actual, expected = comparison.actual, comparison.expected
    sides = operand(actual, comparison.dtype), operand(expected, comparison.dtype)
    name = _result_name(call, comparison.index)
    if not comparison.is_comparable or expected.dtype == object:
        return Mismatch(name, *sides, expected.size, [], math.nan, math.nan, math.inf, math.inf)
    wrong, error = comparison.wrong(), comparison.error
    if expected.dtype.kind in "biu":
        error = np.abs(actual.astype(np.float64) - expected)
    worst = np.unravel_index(np.argmax(np.where(wrong, error, -1)), wrong.shape)
    relative = np.where(np.isinf(error), np.inf, error / np.abs(expected))[error > 0]
    return Mismatch(
        name,
        *sides,
        wrong_elements=int(wrong.sum()),
        worst_index=[int(i) for i in worst],
        device_value=float(actual[worst].real),
        cpu_value=float(expected[worst].real),
        passing_atol=float(error.max()),
        passing_rtol=float(relative.max(initial=0)),
    )


def _result_name(call: Call, index: int) -> str:
    graph = call.graph
    if index >= len(graph.results):
        return f"variable {index - len(graph.results)}" if graph.variable_count > 1 else "variable"
    name, port = graph.origin_of(graph.results[index])
    node = graph.nodes[name]
    outputs = [a.name for a in definition_of(node.op).output_arg for _ in node.types_of(a)]
    return outputs[port] if len(graph.work) == 1 else f"{node.op}'s {outputs[port]}"


def symptoms(verdict: Verdict, device: RunOnDevice) -> list[str]:
    """Sentences that describe how the first wrong result differs from the CPU's."""
    first = verdict.failures[0]
    if not first.is_comparable:
        return [f"The result has shape {first.actual.shape}, not {first.expected.shape}."]
    if first.before is not None and np.array_equal(first.actual, first.before):
        return ["The variable is left as it was: the update is skipped."]
    if verdict.call.stuck_streams or _ignores_its_inputs(verdict.call, first, device):
        is_random = any(map(kernels.is_random, verdict.call.graph.work))
        return [REPEATS if is_random else "The result is stale: it is that of an earlier call."]
    wrong = first.wrong()
    if first.expected.dtype == object:
        return []
    return [*_value_patterns(first.actual[wrong], first.expected[wrong]), *_index_patterns(wrong)]


def _ignores_its_inputs(call: Call, comparison: Comparison, device: RunOnDevice) -> bool:
    i = comparison.index
    try:
        earlier, now = run_after_earlier_call(call, device)
        should_differ = not np.array_equal(evaluate(earlier_call(call))[i], comparison.expected)
    except CannotRunError:
        return False
    return should_differ and np.array_equal(earlier[i], now[i]) and np.unique(now[i]).size > 1


def _value_patterns(actual: Array, expected: Array) -> Iterator[str]:
    ratios = actual.real.astype(np.float64) / expected.real
    if has_nan(actual[np.isfinite(expected)]):
        yield MAKES_NAN
    elif not actual.any():
        yield "The wrong elements are all zero."
    elif not expected.any() and (actual.real < 0).all():
        yield "The device lets negative values through where the CPU gives zero."
    elif ratios.size > 3 and np.std(ratios) < 0.05 * abs(np.mean(ratios) - 1):
        yield f"The wrong elements are {np.median(ratios):.5g} times the CPU's."


def _index_patterns(wrong: Array) -> Iterator[str]:
    for axis, length in enumerate(wrong.shape):
        others = tuple(other for other in range(wrong.ndim) if other != axis)
        where = np.flatnonzero(wrong.any(axis=others))
        span = where[-1] - where[0] + 1
        # This is about the chance that so many random elements would lie within this span.
        if (span / length) ** (int(wrong.sum()) - 1) < 1e-4:
            which = f"index {where[0]}" if span == 1 else f"indices {where[0]} to {where[-1]}"
            yield f"All wrong elements lie at {which} of axis {axis}, which has {length}."


def first_nan(call: Call) -> tuple[Node, list[Array]] | None:
    """The op that, on the CPU, made a NaN that reaches the results, with its inputs."""
    Origin = tuple[Node, list[Array]]
    origins: dict[int, tuple[Any, Origin]] = {}  # keeping the tensor stops its id being reused

    def holds_nan(x: Any) -> bool:
        return tf.is_tensor(x) and x.dtype != tf.variant and has_nan(array_of(x))

    def compute(node: Node, inputs: list[Any]) -> list[Any]:
        results = kernels.run(node, inputs)
        origin = next((origins[id(x)][1] for x in inputs if id(x) in origins), None)
        carriers = [x for x in results if holds_nan(x) or (origin and x.dtype == tf.variant)]
        if carriers and not origin and not any(map(holds_nan, inputs)):
            numbers = [x for x in inputs if tf.is_tensor(x) and x.dtype != tf.variant]
            origin = node, [array_of(x) for x in numbers]
        origins.update({id(x): (x, origin) for x in carriers} if origin else {})
        return results

    reached = {id(x) for x in evaluate_to_tensors(call, compute) if x is not None}
    return next((origin for key, (_, origin) in origins.items() if key in reached), None)
