"""A graph in the form of the plug-in's clusters, and ways to take it apart.

Its `_Arg` nodes are its variables and then its inputs. Its results are the edges that go to its
`_Retval` nodes. Control flow may be frames of Switch and Merge nodes, or ops that call functions.
"""

import dataclasses
import functools
import heapq
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import tensorflow as tf

from sterling._checking.graphs.nodes import AttrValue, Edge, Node, type_attribute

GraphDef = tf.compat.v1.GraphDef
Key = TypeVar("Key", bound=Hashable)

_DONE = "sterling/done"


@dataclasses.dataclass(frozen=True)
class Frame:
    """The nodes of a loop, its Enter and Exit nodes among them."""

    schedule: list["Node | Frame"]


class Graph:
    def __init__(
        self,
        nodes: Iterable[Node],
        arguments: Sequence[str],
        results: Sequence[Edge],
        library: Any = None,
    ) -> None:
        self.schedule = _scheduled({node.name: node for node in nodes})
        self.nodes = {node.name: node for node in flattened(self.schedule)}
        """The nodes by name, in topological order apart from a loop's back edges."""
        self.arguments = list(arguments)
        self.results = list(results)
        self.library = library

    @classmethod
    def parse(cls, serialized: bytes) -> "Graph":
        proto = GraphDef.FromString(serialized)
        nodes = [Node.parse(node) for node in proto.node if node.name != _DONE]

        def in_order(op: str) -> list[Node]:
            return sorted((n for n in nodes if n.op == op), key=lambda n: n.settings["index"])

        return cls(
            (node for node in nodes if node.op != "_Retval"),
            [node.name for node in in_order("_Arg")],
            [node.inputs[0] for node in in_order("_Retval")],
            proto.library if proto.library.function else None,
        )

    @classmethod
    def of(cls, node: Node) -> "Graph":
        """A graph of one node, which is renamed after its op."""
        arguments = [argument(f"sterling/in_{i}", t) for i, t in enumerate(node.input_types)]
        alone = node.but(name=node.op, inputs=tuple((a.name, 0) for a in arguments), controls=())
        results = [(alone.name, port) for port in range(len(node.output_types))]
        return cls([*arguments, alone], [a.name for a in arguments], results)

    def proto(self) -> Any:
        index_of = {name: AttrValue(i=index) for index, name in enumerate(self.arguments)}
        nodes = [
            node.with_attributes(index=index_of[node.name]) if node.op == "_Arg" else node
            for node in self.nodes.values()
        ]
        for index, edge in enumerate(self.results):
            attributes = {"T": type_attribute(self.type_of(edge)), "index": AttrValue(i=index)}
            nodes.append(Node(f"sterling/out_{index}", "_Retval", (edge,), (), attributes))
        if effects := tuple(node.name for node in self.outermost if node.is_stateful):
            nodes.append(Node(_DONE, "NoOp", controls=effects))
        proto = GraphDef(node=[node.proto() for node in nodes], library=self.library)
        proto.versions.producer = tf.version.GRAPH_DEF_VERSION
        return proto

    @functools.cached_property
    def serialized(self) -> bytes:
        return bytes(self.proto().SerializeToString(deterministic=True))

    def type_of(self, edge: Edge) -> Any:
        return self.nodes[edge[0]].output_types[edge[1]]

    @functools.cached_property
    def variable_count(self) -> int:
        return sum(self.type_of((name, 0)) == tf.resource for name in self.arguments)

    @functools.cached_property
    def work(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.op not in ("_Arg", "Const")]

    @property
    def is_one_op(self) -> bool:
        """Whether its arguments and results are just the inputs and outputs of one node."""
        if len(self.work) != 1:
            return False
        (node,) = self.work
        return self.results == node.outputs and self.arguments == [e[0] for e in node.inputs]

    @functools.cached_property
    def outermost(self) -> list[Node]:
        """The nodes of `work` that run exactly once: those outside any loop or branch."""
        return [node for node in self.work if self.runs_once(node.name)]

    @functools.cached_property
    def last_uses(self) -> list[list[str]]:
        """For each item of the schedule, the nodes whose outputs nothing needs after it."""
        last = {
            name: index
            for index, item in enumerate(self.schedule)
            for node in flattened([item])
            for name in node.sources
        }
        uses: list[list[str]] = [[] for _ in self.schedule]
        for name in last.keys() - {name for name, _ in self.results}:
            uses[last[name]].append(name)
        return uses

    def runs_once(self, name: str) -> bool:
        return self._depths[name] == 0

    def origin_of(self, edge: Edge) -> Edge:
        while self.nodes[edge[0]].op in ("Identity", "Enter", "Switch"):
            edge = self.nodes[edge[0]].inputs[0]
        return edge

    def is_opaque(self, edge: Edge) -> bool:
        """Whether the edge is an op's reserve space, whose contents each device may choose."""
        name, port = self.origin_of(edge)
        node = self.nodes[name]
        if node.op.startswith("CudnnRNN") and port == 2:
            return bool(node.settings["rnn_mode"] != "lstm")
        is_forward = "Grad" not in node.op and "Backprop" not in node.op
        return node.op.startswith(("CudnnRNN", "FusedBatchNorm")) and port >= 3 and is_forward

    def can_cut(self, edge: Edge) -> bool:
        """Whether the edge could be replaced by an argument."""
        return (
            self.runs_once(edge[0])
            and self.nodes[edge[0]].op != "Const"
            and self.type_of(edge) not in (tf.resource, tf.variant)
            and not self.is_opaque(edge)
        )

    def exposing(self, edges: Sequence[Edge]) -> "Graph":
        """The graph with the edges as further results."""
        return Graph(self.nodes.values(), self.arguments, [*self.results, *edges], self.library)

    def given(self, edges: Sequence[Edge], without: Collection[str] = ()) -> "Graph":
        """The graph with a new argument in place of each edge, and without the named nodes."""
        replacements = self._arguments_for(edges)
        nodes = [
            _rewired(node, replacements, [name for name in node.controls if name not in without])
            for node in self.nodes.values()
            if node.name not in without
        ]
        return Graph(
            [*replacements.values(), *nodes],
            [name for name in self.arguments if name not in without]
            + [node.name for node in replacements.values()],
            [(replacements[e].name, 0) if e[0] in without else e for e in self.results],
            self.library,
        )

    def part(self, names: Iterable[str]) -> tuple["Graph", list[Edge]]:
        """A subgraph, and for each of its arguments the edge of this graph that it replaces.

        The subgraph has the named nodes, and every node whose edge into them cannot be cut.
        """
        members = self._closure(names)
        nodes = [n for name, n in self.nodes.items() if name in members and n.op != "_Arg"]
        inside = {node.name for node in nodes}
        entering = dict.fromkeys(e for node in nodes for e in node.inputs if e[0] not in inside)
        edges = sorted(entering, key=lambda edge: self.type_of(edge) != tf.resource)
        wanted = [e for n in self.nodes.values() if n.name not in inside for e in n.inputs]
        results = [e for e in [*wanted, *self.results] if e[0] in inside and self.can_cut(e)]

        replacements = self._arguments_for(edges)
        nodes = [_rewired(n, replacements, [c for c in n.controls if c in inside]) for n in nodes]
        graph = Graph(
            [*replacements.values(), *nodes],
            [node.name for node in replacements.values()],
            list(dict.fromkeys(results)),
            self.library,
        )
        return graph.in_sequence(), edges

    def in_sequence(self) -> "Graph":
        """The graph with control edges that keep each resource's users in their present order."""
        nodes = dict(self.nodes)
        last_user: dict[Edge, str] = {}
        for node in self.outermost:
            resources = {self.origin_of(e) for e in node.inputs if self.type_of(e) == tf.resource}
            earlier = {last_user[each] for each in resources if each in last_user}
            nodes[node.name] = node.but(controls=tuple(sorted({*node.controls, *earlier})))
            last_user |= dict.fromkeys(resources, node.name)
        return Graph(nodes.values(), self.arguments, self.results, self.library)

    def _arguments_for(self, edges: Sequence[Edge]) -> dict[Edge, Node]:
        names = (f"sterling/given_{i}" for i in range(len(edges) + len(self.nodes)))
        unused = (name for name in names if name not in self.nodes)
        return {edge: argument(next(unused), self.type_of(edge)) for edge in edges}

    def _closure(self, names: Iterable[str]) -> set[str]:
        members, pending = set(), list(names)
        while pending:
            node = self.nodes[pending.pop()]
            if node.name not in members:
                members.add(node.name)
                pending += [edge[0] for edge in node.inputs if not self.can_cut(edge)]
                pending += [name for name in node.controls if self._depths[name] > 0]
        return members

    @functools.cached_property
    def _depths(self) -> dict[str, int]:
        """How many frames and Switch nodes stand between the graph's start and each node."""
        depths: dict[str, int] = {}
        for node in self.nodes.values():
            depth = max((depths.get(source, 0) for source in node.sources), default=0)
            ends_branch = node.op == "Merge" and all(source in depths for source in node.sources)
            change = -1 if ends_branch else {"Enter": 1, "Switch": 1, "Exit": -2}.get(node.op, 0)
            depths[node.name] = max(depth + change, 0)
        return depths


def argument(name: str, dtype: Any) -> Node:
    return Node(name, "_Arg", attributes={"T": type_attribute(dtype)})


def flattened(schedule: Iterable[Node | Frame]) -> Iterator[Node]:
    for item in schedule:
        yield from flattened(item.schedule) if isinstance(item, Frame) else [item]


def _rewired(node: Node, replacements: Mapping[Edge, Node], controls: Sequence[str]) -> Node:
    inputs = tuple((replacements[e].name, 0) if e in replacements else e for e in node.inputs)
    is_same = inputs == node.inputs and len(controls) == len(node.controls)
    return node if is_same else node.but(inputs=inputs, controls=tuple(controls))


def _sorted(needs: Mapping[Key, Collection[Key]]) -> list[Key]:
    """A topological sort that otherwise keeps the keys in the order given."""
    keys = list(needs)
    waiting = [len(needs[key]) for key in keys]
    users = defaultdict(list)
    for index, key in enumerate(keys):
        for needed in needs[key]:
            users[needed].append(index)
    ready, order = [index for index, count in enumerate(waiting) if count == 0], []
    while ready:
        order.append(keys[heapq.heappop(ready)])
        for index in users[order[-1]]:
            waiting[index] -= 1
            if waiting[index] == 0:
                heapq.heappush(ready, index)
    if len(order) < len(keys):
        raise ValueError("the graph has a cycle")
    return order


def _scheduled(nodes: Mapping[str, Node]) -> list[Node | Frame]:
    needs = {
        name: {source for source in node.sources if nodes[source].op != "NextIteration"}
        for name, node in nodes.items()
    }
    order = _sorted(needs)
    frames: dict[str, tuple[str, ...]] = {}
    for name in order:
        around = (frames[n][:-1] if nodes[n].op == "Exit" else frames[n] for n in needs[name])
        frames[name] = max(around, key=len, default=())
        if nodes[name].op == "Enter":
            frames[name] += (nodes[name].settings["frame_name"],)

    def schedule_of(names: list[str], depth: int) -> list[Node | Frame]:
        """Orders the nodes of one frame. A whole inner frame counts as one item."""
        item_of = {name: frames[name][: depth + 1][depth:] or name for name in names}
        members: dict[Hashable, list[str]] = defaultdict(list)
        for name in names:
            members[item_of[name]].append(name)
        item_needs = {
            item: {item_of[n] for name in inside for n in needs[name] if n in item_of} - {item}
            for item, inside in members.items()
        }
        return [
            nodes[item] if isinstance(item, str) else Frame(schedule_of(members[item], depth + 1))
            for item in _sorted(item_needs)
        ]

    return schedule_of(order, 0) if any(frames.values()) else [nodes[name] for name in order]
