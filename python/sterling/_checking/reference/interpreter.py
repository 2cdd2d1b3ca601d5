"""Runs a graph node by node, so that no optimizer stands between it and the kernels."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from sterling._checking.channel import Array
from sterling._checking.graphs.call import Call, Stream, first_stream
from sterling._checking.graphs.dependencies import idle_nodes
from sterling._checking.graphs.functions import CALLS, body_of
from sterling._checking.graphs.graph import Frame, Graph
from sterling._checking.graphs.nodes import Edge, Node
from sterling._checking.reference import kernels, random_ops
from sterling._checking.reference.tensors import array_of, tensor_of

Compute = Callable[[Node, list[Any]], list[Any]]
"""Computes one node from its inputs, as `kernels.run` does."""

_PASSING = ("Enter", "Exit", "Identity", "IdentityN", "LoopCond", "NextIteration", "NoOp")


class _Variable:
    def __init__(self, value: Any) -> None:
        self.value = value


def evaluate(
    call: Call, compute: Compute = kernels.run, wanted: Collection[int] | None = None
) -> list[Array]:
    """The graph's results, and then each variable's final value. Only the `wanted` are valid."""
    befores = [*[np.empty(0)] * len(call.graph.results), *call.variables]
    idle = () if wanted is None else idle_nodes(call.graph, wanted)
    pairs = zip(evaluate_to_tensors(call, compute, idle), befores, strict=True)
    return [before if tensor is None else array_of(tensor) for tensor, before in pairs]


def evaluate_to_tensors(call: Call, compute: Compute, idle: Collection[str] = ()) -> list[Any]:
    """Like `evaluate`, but returns tensors, and None for each variable that was not written."""
    tensors = [tensor_of(value) for value in call.arguments]
    variables = [_Variable(tensor) for tensor in tensors[: call.graph.variable_count]]
    run = _Run(call.graph, compute, dict(call.streams), "")
    results = run.results([*variables, *tensors[len(variables) :]], idle)
    pairs = zip(variables, tensors, strict=False)
    return results + [None if each.value is old else each.value for each, old in pairs]


class _Run:
    """One run of a graph. A value of None is dead: it lies in a branch that was not taken."""

    def __init__(
        self, graph: Graph, compute: Compute, streams: dict[str, Stream], prefix: str
    ) -> None:
        self._graph = graph
        self._compute = compute
        self._streams = streams
        self._prefix = prefix
        self._values: dict[str, list[Any] | None] = {}

    def results(self, arguments: Sequence[Any], idle: Collection[str] = ()) -> list[Any]:
        graph = self._graph
        self._values = {name: [x] for name, x in zip(graph.arguments, arguments, strict=True)}
        for item, spent in zip(graph.schedule, graph.last_uses, strict=True):
            if isinstance(item, Node) and item.name in idle:
                # The node itself is not dead, so those that merely wait for it still run.
                self._values[item.name] = [None] * len(item.output_types)
            else:
                self._run([item])
            for name in spent:
                self._values.pop(name, None)
        return [self._at(edge) for edge in graph.results]

    def _at(self, edge: Edge) -> Any:
        outputs = self._values.get(edge[0])
        return None if outputs is None else outputs[edge[1]]

    def _run(self, schedule: Iterable[Node | Frame]) -> None:
        for item in schedule:
            if isinstance(item, Frame):
                self._run_loop(item)
            elif item.op != "_Arg":
                self._values[item.name] = self._outputs_of(item)

    def _run_loop(self, frame: Frame) -> None:
        nodes = [item for item in frame.schedule if isinstance(item, Node)]
        enters = [node for node in nodes if node.op == "Enter"]
        body = [item for item in frame.schedule if isinstance(item, Frame) or item.op != "Enter"]
        condition = next(node.name for node in nodes if node.op == "LoopCond")
        self._values |= {node.name: None for node in nodes}
        self._run(enters)
        # Every Merge must read the previous iteration's value, so NextIteration nodes run last.
        body.sort(key=lambda item: isinstance(item, Node) and item.op == "NextIteration")
        while True:
            self._run(body)
            if not self._at((condition, 0)):
                return
            self._values |= {n.name: None for n in enters if not n.settings["is_constant"]}

    def _outputs_of(self, node: Node) -> list[Any] | None:
        inputs = [self._at(edge) for edge in node.inputs]
        if node.op == "Merge":
            alive = ([x, tf.constant(i)] for i, x in enumerate(inputs) if x is not None)
            return next(alive, None)
        if any(x is None for x in inputs) or any(
            self._values.get(name) is None for name in node.controls
        ):
            return None
        if node.op == "Switch":
            return [None, inputs[0]] if inputs[1] else [inputs[0], None]
        if node.op in _PASSING:
            return inputs
        if node.op in CALLS:
            return self._call(node, node.settings["f"], inputs)
        if node.op in ("While", "StatelessWhile"):
            while self._call(node, node.settings["cond"], inputs)[0]:
                inputs = self._call(node, node.settings["body"], inputs)
            return inputs
        if node.op in ("If", "StatelessIf"):
            branch = "then_branch" if inputs[0] else "else_branch"
            return self._call(node, node.settings[branch], inputs[1:])
        if node.op in ("Case", "StatelessCase"):
            branches, index = node.settings["branches"], int(inputs[0])
            return self._call(
                node, branches[index if 0 <= index < len(branches) else -1], inputs[1:]
            )
        return self._computed(
            node.but(name=self._prefix + node.name) if self._prefix else node, inputs
        )

    def _call(self, node: Node, function: str, inputs: list[Any]) -> list[Any]:
        prefix = f"{self._prefix}{node.name}/"
        body = body_of(self._graph, function)
        return _Run(body, self._compute, self._streams, prefix).results(inputs)

    def _computed(self, node: Node, inputs: list[Any]) -> list[Any]:
        variables = [x for x in inputs if isinstance(x, _Variable)]
        values = [x.value if isinstance(x, _Variable) else x for x in inputs]
        if kernels.draws_random(node):
            values.append(self._streams.get(node.name, first_stream(node)))
            self._streams[node.name] = random_ops.stream_after(node.op, values)
        results = self._compute(node, values)
        first = len(results) - len(variables)
        for variable, value in zip(variables, results[first:], strict=True):
            variable.value = value
        return results[:first]
