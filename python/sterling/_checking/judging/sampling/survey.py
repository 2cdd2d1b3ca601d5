"""What one sample of a cluster looks like inside: the shape of each of its tensors."""

import dataclasses
import functools
import math
import re
from collections.abc import Iterable

import tensorflow as tf

from sterling._checking.channel import Array
from sterling._checking.graphs.call import Call
from sterling._checking.graphs.graph import Graph
from sterling._checking.graphs.nodes import Edge, Node, type_attribute
from sterling._checking.judging.program_under_test import ProgramUnderTest
from sterling._checking.judging.sampling.free_axes import Shape, Use, rule_of
from sterling._checking.reference import kernels
from sterling._checking.reference.tensors import array_of

# The device holds the results of these ops at their greatest length, and cannot slice them.
_PADS_ROWS = re.compile(
    "CTCGreedyDecoder|DynamicPartition|NonMaxSuppression.*|Sparse(?!Softmax).*|Unique.*|Where"
)
_USES_VARIABLES = re.compile("Assign.*VariableOp|Resource.*")


@dataclasses.dataclass(frozen=True)
class Tapped:
    """A cluster that also reads a variable just before and after each node that uses it."""

    graph: Graph
    inputs: dict[str, list[Edge]]
    """For each outermost node. A read stands in for a variable."""
    outputs: dict[str, list[Edge]]
    """They end in a read of each variable that the node writes."""

    def can_read(self, edge: Edge) -> bool:
        graph = self.graph
        is_plain = graph.type_of(edge) not in (tf.resource, tf.variant, tf.string)
        # The device does not work out which side a Merge took.
        is_side = graph.nodes[edge[0]].op == "Merge" and edge[1] == 1
        return is_plain and not is_side and graph.runs_once(edge[0])

    def edges_of(self, name: str) -> list[Edge]:
        return self.inputs[name] + self.outputs[name]


@functools.lru_cache(maxsize=16)
def tapped(graph: Graph) -> Tapped:
    nodes = dict(graph.nodes)
    inputs = {node.name: list(node.inputs) for node in graph.outermost}
    outputs = {node.name: node.outputs for node in graph.outermost}
    late_reads: dict[str, list[str]] = {}
    for node in graph.outermost:
        dtype = node.attributes.get("dtype", node.attributes.get("T"))
        if dtype is None or not _USES_VARIABLES.fullmatch(node.op):
            continue
        earlier = tuple(name for name in node.sources if nodes[name].op not in ("_Arg", "Const"))
        for i in (i for i, each in enumerate(node.input_types) if each == tf.resource):
            read = Node("", "ReadVariableOp", (node.inputs[i],), attributes={"dtype": dtype})
            before = read.but(name=f"sterling/before_{len(nodes)}", controls=earlier)
            nodes[before.name], inputs[node.name][i] = before, (before.name, 0)
            nodes[node.name] = _following(nodes[node.name], [before.name])
            if not node.output_types:
                after = read.but(name=f"sterling/after_{len(nodes)}", controls=(node.name,))
                nodes[after.name] = after
                outputs[node.name].append((after.name, 0))
                late_reads.setdefault(node.name, []).append(after.name)
    # Whatever waits for a write must also wait for the read after it.
    for name, node in graph.nodes.items():
        if reads := [read for write in node.controls for read in late_reads.get(write, ())]:
            nodes[name] = _following(nodes[name], reads)
    return Tapped(Graph(nodes.values(), graph.arguments, [], graph.library), inputs, outputs)


class Survey:
    """Asks the program once. The device has no work with it, unless a shape depends on data."""

    def __init__(self, program: ProgramUnderTest, call: Call) -> None:
        self.call = call
        self.tapped = tapped(call.graph)
        asking, measured, read = _questions(call.graph)
        answers = program.probe(call.but(graph=asking))
        shapes = (tuple(each.tolist()) for each in answers[: len(measured)])
        self.shapes: dict[Edge, Shape] = dict(zip(measured, shapes, strict=True))
        self._values = dict(zip(read, answers[len(measured) :], strict=True))
        self.shapes |= {edge: value.shape for edge, value in _constants(call.graph).items()}

    def constant(self, edge: Edge) -> Array | None:
        return _constants(self.call.graph).get(edge)

    def elements(self, edge: Edge) -> int:
        return math.prod(self.shapes[edge]) if edge in self.shapes else 0

    def bytes_of(self, edges: Iterable[Edge]) -> int:
        types = self.tapped.graph.type_of
        return sum(self.elements(edge) * types(edge).size for edge in edges if edge in self.shapes)

    def use_of(self, node: Node) -> Use:
        inputs, outputs = self.tapped.inputs[node.name], self.tapped.outputs[node.name]
        values = {
            i: self._values[edge] if edge in self._values else _constants(self.call.graph)[edge]
            for i, edge in ((i, inputs[i]) for i in rule_of(node.op).reads)
        }
        taken, given = ([self.shapes[edge] for edge in each] for each in (inputs, outputs))
        return Use(node, taken, given, values)

    @functools.cached_property
    def padded(self) -> set[Edge]:
        """The edges whose number of rows may depend on data."""
        lengths: dict[str, set[Shape]] = {}
        for node in self.call.graph.work:
            lengths[node.name] = set().union(*(lengths.get(name, ()) for name, _ in node.inputs))
            if _PADS_ROWS.fullmatch(node.op):
                lengths[node.name] |= {self.shapes.get(edge, ())[:1] for edge in node.outputs}
        return {e for e, shape in self.shapes.items() if shape[:1] in lengths.get(e[0], ())}


@functools.lru_cache(maxsize=16)
def _constants(graph: Graph) -> dict[Edge, Array]:
    nodes = (node for node in graph.nodes.values() if node.op == "Const")
    return {(node.name, 0): array_of(kernels.run(node, [])[0]) for node in nodes}


@functools.lru_cache(maxsize=16)
def _questions(graph: Graph) -> tuple[Graph, list[Edge], list[Edge]]:
    """A graph that gives the shapes of some edges and then the values of others, and both lists."""
    taps = tapped(graph)

    def unknown(edges: Iterable[Edge]) -> list[Edge]:
        computed = (edge for edge in edges if taps.graph.nodes[edge[0]].op != "Const")
        return [edge for edge in dict.fromkeys(computed) if taps.can_read(edge)]

    measured = unknown(edge for node in graph.outermost for edge in taps.edges_of(node.name))
    read = unknown(node.inputs[i] for node in graph.outermost for i in rule_of(node.op).reads)
    wide = type_attribute(tf.int64)
    shapes = [
        Node(f"sterling/shape_{number}", "Shape", (edge,)).with_attributes(
            T=type_attribute(taps.graph.type_of(edge)), out_type=wide
        )
        for number, edge in enumerate(measured)
    ]
    results = [*((node.name, 0) for node in shapes), *read]
    nodes = [*taps.graph.nodes.values(), *shapes]
    return Graph(nodes, graph.arguments, results, graph.library), measured, read


def _following(node: Node, names: list[str]) -> Node:
    return node.but(controls=(*node.controls, *names))
