"""Judging a whole cluster, and finding the op or the smallest group of ops that is wrong in it."""

import dataclasses
import re
from collections.abc import Callable, Hashable
from typing import Any

import tensorflow as tf

from sterling._checking.channel import Array
from sterling._checking.graphs.call import Call, CannotRunError, RunOnDevice
from sterling._checking.graphs.graph import Graph
from sterling._checking.graphs.nodes import Node
from sterling._checking.judging.blocks import are_identical
from sterling._checking.judging.comparison import Noise
from sterling._checking.judging.decisions import with_decisions
from sterling._checking.judging.verdict import Verdict
from sterling._checking.reference import kernels
from sterling._checking.reference.interpreter import evaluate
from sterling._checking.reference.tensors import array_of, tensor_of
from sterling._checking.standalone.reproduce import earlier_inputs

# No device computes anything for these.
_BOOKKEEPING = re.compile(
    r"""Assert|AssignVariableOp|Broadcast(Gradient)?Args|ConcatOffset|Const|EnsureShape|ExpandDims
    |InvertPermutation|PreventGradient|Rank|ReadVariableOp|Reshape|(Variable)?ShapeN?|Size|Snapshot
    |Squeeze|StopGradient""",
    re.VERBOSE,
)
_ROUNDS_WITH_DECISIONS = 3
_MOST_REMEMBERED_ELEMENTS = 8


@dataclasses.dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    needed_decisions: bool = False
    is_loose: bool = False
    """The device's decisions were unknown, so the allowance had to cover any that might differ."""


def assess(
    call: Call,
    results: list[Array],
    device: RunOnDevice,
    expect_decisions: bool = False,
    known_noise: dict[int, Noise] | None = None,
    outputs_of: RunOnDevice | None = None,
) -> Assessment:
    """Judges a call's results as a whole.

    A ReLU's input may be 1e-9 on the device and -1e-9 on the CPU, and all the gradients then
    differ. So if the results do not match at once, the device is asked for each such decision.
    The CPU checks that value, and then computes the rest of the graph from the device's value.
    `outputs_of` is a cheaper way to ask than `device`, which need not return the variables.
    """
    exposing, given, edges = with_decisions(call.graph)
    exposed, count = call.but(graph=exposing), len(call.graph.results)
    decided = slice(count, count + len(edges))
    own = None if expect_decisions else evaluate(exposed)
    if own is not None:
        plain = Verdict(call, results, own[:count] + own[decided.stop :])
        if plain.passed or not edges:
            return Assessment(plain.allowing_for_rounding())
        del plain
    try:
        decisions = (outputs_of or device)(exposed)[decided] if edges else []
    except CannotRunError:
        decisions = []
    if decisions:
        # If the device decided just as the CPU did, the CPU would only compute the same again.
        if own is not None and not all(map(are_identical, own[decided], decisions)):
            own = None
        informed = call.but(graph=given, arguments=call.arguments + decisions)
        noise = {} if known_noise is None else known_noise
        verdict = Verdict(informed, results[:count] + decisions + results[count:], own, noise)
        if verdict.learning_noise(noise, _ROUNDS_WITH_DECISIONS).passed:
            return Assessment(verdict, needed_decisions=True)
        if _gives_same_results(exposed, call, results, device):
            return Assessment(verdict.allowing_for_rounding(), needed_decisions=True)
    verdict = Verdict(call, results).allowing_for_rounding()
    return Assessment(verdict, is_loose=bool(edges))


def _gives_same_results(
    exposed: Call, call: Call, results: list[Array], device: RunOnDevice
) -> bool:
    """Whether returning the decisions, which may change how ops are fused, changes nothing else."""
    again = device(exposed)
    del again[len(call.graph.results) : len(exposed.graph.results)]
    return Verdict(call, results, expected=again).passed


class OpByOp:
    """Runs a call on the device one op at a time, and judges each from the device's own inputs."""

    def __init__(
        self, call: Call, device: RunOnDevice, judge: Callable[[Call, list[Array]], Verdict]
    ) -> None:
        self._call = call
        self._device = device
        self._judge = judge
        self._graphs: dict[Hashable, Graph] = {}
        self._small_calls: dict[Hashable, tuple[list[Array], Verdict | None]] = {}
        self.error_ratios: dict[str, tuple[str, float]] = {}
        """For each node, its op and the worst `Verdict.error_ratio`."""
        self.wrong: dict[str, tuple[Node, Verdict]] = {}
        """The first wrong node of each op."""
        self.results = evaluate(call, self._compute)

    def _compute(self, node: Node, inputs: list[Any]) -> list[Any]:
        types = {*node.input_types, *node.output_types}
        is_host_work = node.is_pinned_to_cpu or types & {tf.variant, tf.string}
        if is_host_work or _BOOKKEEPING.fullmatch(node.op):
            return kernels.run(node, inputs)
        arrays = [array_of(x) for x in inputs[: len(node.inputs)]]
        alone = Call(self._graph_of(node), arrays)
        if kernels.draws_random(node):
            stuck = self._call.stuck_streams.get(node.name)
            alone = alone.but(
                streams={node.op: inputs[-1]}, stuck_streams={node.op: stuck} if stuck else {}
            )
        try:
            results, verdict = self._judged_once(alone)
        except CannotRunError:
            return kernels.run(node, inputs)
        if verdict:
            _, earlier = self.error_ratios.get(node.name, ("", 0.0))
            self.error_ratios[node.name] = node.op, max(earlier, verdict.error_ratio)
            if not verdict.passed:
                self.wrong.setdefault(node.op, (node, verdict))
        return [tensor_of(result) for result in results]

    def _graph_of(self, node: Node) -> Graph:
        """A model has thousands of nodes, but only about a hundred kinds of them."""
        attributes = node.attributes.items()
        kind = node.op, *((name, x.SerializeToString(deterministic=True)) for name, x in attributes)
        if kind not in self._graphs:
            self._graphs[kind] = Graph.of(node)
        return self._graphs[kind]

    def _judged_once(self, alone: Call) -> tuple[list[Array], Verdict | None]:
        """An optimizer repeats the very same sums of scalars for each variable."""
        if alone.graph.work[0].is_stateful or not _are_small(alone.arguments):
            return self._judged(alone)
        key = alone.graph, *((x.shape, x.tobytes()) for x in alone.arguments)
        judged = self._small_calls.get(key) or self._judged(alone)
        if _are_small(judged[0]):
            self._small_calls[key] = judged
        return judged

    def _judged(self, alone: Call) -> tuple[list[Array], Verdict | None]:
        results = self._device(alone)
        try:
            return results, self._judge(alone, results)
        except CannotRunError:
            return results, None  # the cluster as a whole counts as unchecked


def _are_small(arrays: list[Array]) -> bool:
    return all(x.size <= _MOST_REMEMBERED_ELEMENTS for x in arrays)


def smallest_wrong_group(call: Call, device: RunOnDevice) -> Verdict | None:
    """Drops nodes while the device still gets the rest wrong. Returns None if no fault recurs.

    What a dropped node computed becomes an input, with the CPU's value.
    """
    verdict = _failure_of(call, device)
    chunk = len(call.graph.outermost)
    while verdict and chunk > 1:
        chunk = (min(chunk, len(verdict.call.graph.outermost)) + 1) // 2
        end = len(verdict.call.graph.outermost)
        while end > 0:
            names = [node.name for node in verdict.call.graph.outermost]
            start = max(end - chunk, 0)
            rest = _part(verdict.call, names[:start] + names[end:])
            verdict = (rest and _failure_of(rest, device)) or verdict
            end = start
    return verdict


def run_after_earlier_call(call: Call, device: RunOnDevice) -> tuple[list[Array], list[Array]]:
    """Runs the graph on other inputs and then on the call's own, which reveals a stale result."""
    return device(earlier_call(call)), device(call)


def earlier_call(call: Call) -> Call:
    streams = {name: (low + 1, high, key) for name, (low, high, key) in call.streams.items()}
    return call.but(arguments=earlier_inputs(call.arguments), streams=streams)


def _failure_of(call: Call, device: RunOnDevice) -> Verdict | None:
    try:
        _, results = run_after_earlier_call(call, device)
        if assess(call, results, device).verdict.passed:
            return None
        verdict = Verdict(call, results).allowing_for_rounding(_ROUNDS_WITH_DECISIONS)
    except CannotRunError:
        return None
    return verdict if not verdict.passed else Verdict(call, results)


def _part(call: Call, names: list[str]) -> Call | None:
    """A call of the subgraph with the named nodes, or None if that is no smaller than the graph."""
    whole = call.graph
    graph, edges = whole.part(names)
    if not 0 < len(graph.work) < len(whole.work):
        return None
    known = {(name, 0): x for name, x in zip(whole.arguments, call.arguments, strict=True)}
    if missing := [edge for edge in edges if edge not in known]:
        try:
            values = evaluate(call.but(graph=whole.exposing(missing)))[len(whole.results) :]
        except CannotRunError:
            return None
        known |= zip(missing, values, strict=False)
    return call.but(graph=graph, arguments=[known[edge] for edge in edges])
