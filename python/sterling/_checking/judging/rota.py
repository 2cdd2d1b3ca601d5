"""Spreads the check of a large cluster over many of its calls, one part in each.

A round visits every part, and ends by running the whole cluster once more on the device. Every
second round cuts the cluster at other places, so that the ops on both sides of a cut meet too.
"""

import itertools
from collections import deque
from collections.abc import Iterator

import tensorflow as tf

from sterling._checking.graphs.call import Call
from sterling._checking.graphs.graph import Graph
from sterling._checking.graphs.nodes import Edge, Node, type_attribute
from sterling._checking.judging.program_under_test import ProgramUnderTest

MOST_BYTES = 256 << 20
"""Of the tensors that a part computes. They bound the memory and the time of one check."""


class Rota:
    def __init__(self) -> None:
        self._parts: deque[list[str]] = deque()
        self._rounds = 0
        self._sample_bytes = 0
        self.part_count = 1
        self.is_small = False
        """Whether the whole cluster is one part."""

    def next_part(self, program: ProgramUnderTest, call: Call, sample_bytes: int) -> list[str]:
        """The names of the nodes whose turn it is. There are none at the end of a round."""
        has_grown = sample_bytes > 2 * self._sample_bytes
        if has_grown or not (self._parts or self.is_small):
            self._sample_bytes = sample_bytes
            self._start_round(_bytes_by_node(program, call))
        return [] if self.is_small else self._parts.popleft()

    def _start_round(self, sizes: dict[str, int]) -> None:
        self.is_small = sum(sizes.values()) <= MOST_BYTES
        offset = MOST_BYTES // 2 * (self._rounds % 2)
        ends = itertools.accumulate(sizes.values(), initial=offset)
        parts = itertools.groupby(zip(sizes, ends, strict=False), lambda x: x[1] // MOST_BYTES)
        self._parts = deque([*([name for name, _ in part] for _, part in parts), []])
        self.part_count = 1 if self.is_small else len(self._parts) - 1
        self._rounds += 1


def _bytes_by_node(program: ProgramUnderTest, call: Call) -> dict[str, int]:
    graph = call.graph
    edges = [edge for node in graph.outermost for edge in _outputs(node) if graph.can_cut(edge)]
    counters = [_size_of(edge, graph, number) for number, edge in enumerate(edges)]
    nodes = [*graph.nodes.values(), *counters]
    sizing = Graph(nodes, graph.arguments, [(each.name, 0) for each in counters], graph.library)
    sizes = dict.fromkeys((node.name for node in graph.outermost), 0)
    for edge, elements in zip(edges, program.probe(call.but(graph=sizing)), strict=True):
        sizes[edge[0]] += int(elements) * graph.type_of(edge).size
    return sizes


def call_of_part(program: ProgramUnderTest, call: Call, names: list[str]) -> Call:
    """A call of the named nodes alone, with the values that the device gives them in `call`."""
    whole = call.graph
    part, edges = whole.part(names)
    numbers = {(name, 0): number for number, name in enumerate(whole.arguments)}
    given = [edge for edge in edges if edge in numbers]
    values = dict(zip(given, program.read_arguments([numbers[e] for e in given]), strict=True))
    if computed := [edge for edge in edges if edge not in numbers]:
        probing = Graph(whole.nodes.values(), whole.arguments, computed, whole.library)
        values |= zip(computed, program.probe(call.but(graph=probing)), strict=True)
    return call.but(graph=part, arguments=[values[edge] for edge in edges])


def _outputs(node: Node) -> Iterator[Edge]:
    return ((node.name, port) for port in range(len(node.output_types)))


def _size_of(edge: Edge, graph: Graph, number: int) -> Node:
    attributes = {"T": type_attribute(graph.type_of(edge)), "out_type": type_attribute(tf.int64)}
    return Node(f"sterling/size_{number}", "Size", (edge,), attributes=attributes)
