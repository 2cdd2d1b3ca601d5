"""Plans spot checks: small calls that are cut out of a large one along its ops' free axes.

A spot is usually one node. But the device never stores attention's scores, and reading a window of
them would make it do so. All the nodes that touch such a tensor therefore form one spot, with one
head of one sequence, and the CPU works out the scores for itself.
"""

import dataclasses
import math
import random
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import tensorflow as tf

from sterling._checking.channel import Array
from sterling._checking.graphs.nodes import Edge, Node
from sterling._checking.judging.sampling.free_axes import Axes, Labels, Shape, rule_of
from sterling._checking.judging.sampling.survey import Survey

# In elements. A window is cut down to the first if its op allows, but keeps whole rows, and so all
# channels, up to the second.
SMALL_WINDOW = 1 << 12
WIDE_WINDOW = 1 << 18
LARGEST_WINDOW = 1 << 25

# These only hand on a shape or a variable. The windows are found through just such ops.
_NOTHING_TO_COMPARE = re.compile("NoOp|Rank|ReadVariableOp|(Variable)?ShapeN?|Size")
_PRODUCT = re.compile("BatchMatMul.*|Einsum|MatMul")
FUSED_SCORES = ((1 << 21, 8), (1 << 26, 2))
"""From so many on, and so many times as large as their operands. See passes/attention/fusing.cc."""


@dataclasses.dataclass(frozen=True)
class Window:
    edge: Edge
    start: Shape
    shape: Shape

    def of(self, whole: Array) -> Array:
        pairs = zip(self.start, self.shape, strict=True)
        return whole[tuple(slice(at, at + n) for at, n in pairs)] if self.shape else whole


@dataclasses.dataclass(frozen=True)
class Spot:
    nodes: list[Node]
    inputs: list[list[Window]]
    """For each node."""
    outputs: list[list[Window]]
    sizes: list[dict[int, Sequence[int]]]
    """For each node, the new value of each input that spells out sizes."""
    hidden: frozenset[Edge]
    """The edges between its nodes that are not read from the device."""

    @property
    def windows(self) -> list[Window]:
        """Those that are read from the device."""
        pairs = zip(self.inputs, self.sizes, strict=True)
        taken = (w for each, sizes in pairs for i, w in enumerate(each) if i not in sizes)
        given = (window for each in self.outputs for window in each)
        return [window for window in (*taken, *given) if window.edge not in self.hidden]


def has_nothing_to_compare(node: Node) -> bool:
    hands_on_variable = node.op == "Identity" and node.output_types == [tf.resource]
    return hands_on_variable or _NOTHING_TO_COMPARE.fullmatch(node.op) is not None


def spots_of(survey: Survey, names: set[str], round_number: int) -> Iterator[Spot]:
    """Spots that cover the named nodes, but for those that cannot be cut small enough."""
    taps = survey.tapped
    readable = [
        node
        for node in survey.call.graph.outermost
        if not has_nothing_to_compare(node) and all(map(taps.can_read, taps.edges_of(node.name)))
    ]
    users = defaultdict(list)
    for node in readable:
        for edge in node.inputs:
            users[edge].append(node)
    by_name = {node.name: node for node in readable}
    left = set(names)
    for node in readable:
        if node.name in left and _makes_scores(survey, node):
            members, hidden = _around_scores(survey, node, by_name, users)
            spot = _cut(survey, [n for n in readable if n.name in members], hidden, round_number)
            # The logits of a large vocabulary look like scores, but have no heads to pick one of.
            if (
                spot
                and spot.outputs[spot.nodes.index(node)][0].shape != survey.shapes[node.name, 0]
            ):
                left -= members
                yield spot
    for node in readable:
        if node.name in left and (spot := _cut(survey, [node], frozenset(), round_number)):
            yield spot


def _makes_scores(survey: Survey, node: Node) -> bool:
    if not _PRODUCT.fullmatch(node.op):
        return False
    scores, operands = survey.elements((node.name, 0)), sum(map(survey.elements, node.inputs))
    return any(scores >= max(fewest, ratio * operands) for fewest, ratio in FUSED_SCORES)


def _around_scores(
    survey: Survey, product: Node, nodes: dict[str, Node], users: dict[Edge, list[Node]]
) -> tuple[set[str], frozenset[Edge]]:
    """The nodes that the scores flow into, and those that make other tensors as large for them."""
    least = survey.elements((product.name, 0))
    members, pending = {product.name}, [product]
    while pending:
        large = (edge for edge in pending.pop().outputs if survey.elements(edge) >= least)
        for user in (user for edge in large for user in users[edge] if user.name not in members):
            members.add(user.name)
            pending.append(user)
    hidden, pending = set(), [nodes[name] for name in members]
    while pending:
        for edge in pending.pop().inputs:
            if survey.elements(edge) >= least and edge[0] in nodes:
                hidden.add(edge)
                pending += [] if edge[0] in members else [nodes[edge[0]]]
                members.add(edge[0])
    return members, frozenset(hidden)


class _Labels:
    """Gives the axes of several nodes one set of labels, in which None is not free."""

    def __init__(self) -> None:
        self._same: dict[Hashable, Hashable] = {}

    def find(self, label: Hashable) -> Hashable:
        while label in self._same:
            label = self._same[label]
        return label

    def join(self, a: Hashable, b: Hashable) -> None:
        a, b = self.find(a), self.find(b)
        if a != b:
            self._same.update({b: a} if a is None else {a: b})


_Labelled = list[tuple[Edge, list[Hashable]]]


def _cut(
    survey: Survey, nodes: list[Node], hidden: frozenset[Edge], round_number: int
) -> Spot | None:
    taps = survey.tapped
    rules = [_axes_of(survey, node) for node in nodes]

    def labelled(node: Node, edges: list[Edge], given: Sequence[Labels]) -> _Labelled:
        tensors: _Labelled = []
        for edge, labels in zip(edges, [*given, *[()] * len(edges)], strict=False):
            shape = survey.shapes[edge]
            pairs = zip([*labels, *[None] * len(shape)], shape, strict=False)
            tensors.append(
                (edge, [x if x is None else (node, x) if n > 1 else None for x, n in pairs])
            )
        return tensors

    pairs = list(zip(nodes, rules, strict=True))
    inputs = [labelled(node, taps.inputs[node.name], axes.inputs) for node, axes in pairs]
    outputs = [labelled(node, taps.outputs[node.name], axes.outputs) for node, axes in pairs]
    tensors = [tensor for each in (*outputs, *inputs) for tensor in each]
    if hidden:
        _join_along(hidden, tensors)
    shapes = [survey.shapes[edge] for edge, _ in tensors]
    cuts = _Cuts(shapes, [labels for _, labels in tensors])
    if cuts.largest() > LARGEST_WINDOW:
        return None
    place = None if any(axes.only_from_the_start for axes in rules) else round_number

    def windows(each: _Labelled) -> list[Window]:
        return [Window(e, *cuts.window(survey.shapes[e], labels, place)) for e, labels in each]

    taken, given = list(map(windows, inputs)), list(map(windows, outputs))
    sizes = [
        {i: of([w.shape for w in x], [w.shape for w in y]) for i, of in axes.sizes.items()}
        for axes, x, y in zip(rules, taken, given, strict=True)
    ]
    return Spot(nodes, taken, given, sizes, hidden)


def _axes_of(survey: Survey, node: Node) -> Axes:
    edges = survey.tapped.edges_of(node.name)
    is_small = max(map(survey.elements, edges), default=0) <= SMALL_WINDOW
    if is_small or not survey.padded.isdisjoint(edges):
        return Axes()
    return rule_of(node.op)(survey.use_of(node))


def _join_along(hidden: frozenset[Edge], tensors: _Labelled) -> None:
    """Relabels the tensors, so that a hidden edge is cut alike for its maker and all its users."""
    joined, first = _Labels(), dict[Edge, list[Hashable]]()
    for edge, labels in tensors:
        if edge in hidden:
            for a, b in zip(first.setdefault(edge, labels), labels, strict=True):
                joined.join(a, b)
    for _, labels in tensors:
        labels[:] = map(joined.find, labels)


class _Cuts:
    """Divides the axes of each label into equal steps, and chooses how many of those to keep."""

    def __init__(self, shapes: list[Shape], labels: list[list[Hashable]]) -> None:
        self._tensors = list(zip(shapes, labels, strict=True))
        self._steps: dict[Hashable, int] = {}
        for shape, each in self._tensors:
            for length, label in zip(shape, each, strict=True):
                if label is not None:
                    self._steps[label] = math.gcd(self._steps.get(label, 0), length)
        self._kept = dict(self._steps)
        along_rows = {each[-1] for each in labels if each}
        for label in sorted(self._steps, key=lambda label: label in along_rows):
            most = WIDE_WINDOW if label in along_rows else SMALL_WINDOW
            steps = self._steps[label]
            self._kept[label] = min(steps, max(1, steps * most // max(self.largest(label), 1)))

    def largest(self, label: Hashable = None) -> int:
        """The elements of the largest window, or of the largest that has the label."""
        tensors = (each for each in self._tensors if label is None or label in each[1])
        return max((math.prod(self._shape(*each)) for each in tensors), default=0)

    def window(self, shape: Shape, labels: Labels, round_number: int | None) -> tuple[Shape, Shape]:
        start = tuple(
            0 if x is None else n // self._steps[x] * self._first_step(x, round_number)
            for n, x in zip(shape, labels, strict=True)
        )
        return start, self._shape(shape, labels)

    def _shape(self, shape: Shape, labels: Labels) -> Shape:
        pairs = zip(shape, labels, strict=True)
        return tuple(n if x is None else n // self._steps[x] * self._kept[x] for n, x in pairs)

    def _first_step(self, label: Hashable, round_number: int | None) -> int:
        """The first round takes the end, where a kernel's last tile may be only partly filled.

        Tensors of one shape get the same place, so that a node shares windows with its neighbours.
        """
        last = self._steps[label] - self._kept[label]
        if round_number is None or not last:
            return 0
        seed = f"{round_number} {last} {list(self._steps).index(label)}"
        return random.Random(seed).randint(0, last) if round_number else last
