"""Fetches the windows of many spots in one run of a sample, and makes a small call of each spot."""

import functools
from collections.abc import Iterable, Iterator

import numpy as np
import tensorflow as tf

from sterling._checking.channel import Array
from sterling._checking.graphs.call import Call
from sterling._checking.graphs.graph import Graph, argument
from sterling._checking.graphs.nodes import AttrValue, Edge, Node, type_attribute
from sterling._checking.judging.program_under_test import ProgramUnderTest
from sterling._checking.judging.sampling.free_axes import Shape
from sterling._checking.judging.sampling.spots import Spot, Window
from sterling._checking.judging.sampling.survey import Survey

MOST_BYTES = 256 << 20
"""Of the windows of one probe, which the device holds all at once."""


def first_that_fit(survey: Survey, spots: Iterable[Spot]) -> tuple[list[Spot], bool]:
    """The spots for one probe, and whether those are all."""
    chosen: list[Spot] = []
    windows: set[Window] = set()
    total = 0
    for spot in spots:
        for window in {*spot.windows} - windows:
            windows.add(window)
            total += int(np.prod(window.shape)) * survey.tapped.graph.type_of(window.edge).size
        if chosen and total > MOST_BYTES:
            return chosen, False
        chosen.append(spot)
    return chosen, True


def probe(
    program: ProgramUnderTest, survey: Survey, spots: list[Spot]
) -> Iterator[tuple[Call, list[Array]]]:
    """For each spot, its call and the results that the device gave it within the whole."""
    values: dict[Window, Array] = {}
    wanted = []
    for window in dict.fromkeys(window for spot in spots for window in spot.windows):
        if (constant := survey.constant(window.edge)) is None:
            wanted.append(window)
        else:
            values[window] = window.of(constant)
    answers = program.probe(survey.call.but(graph=_reading(survey, wanted)))
    values |= zip(wanted, answers, strict=True)
    return (_call_of(survey.call, spot, values) for spot in spots)


def _reading(survey: Survey, windows: list[Window]) -> Graph:
    graph = survey.tapped.graph
    nodes = dict(graph.nodes)
    results: list[Edge] = []
    for window in windows:
        if window.shape == survey.shapes[window.edge]:
            results.append(window.edge)
            continue
        bounds = _vector(window.start), _vector(window.shape)
        inputs = (window.edge, *((each.name, 0) for each in bounds))
        cut = Node(f"sterling/window_{len(results)}", "Slice", inputs).with_attributes(
            T=type_attribute(graph.type_of(window.edge)), Index=type_attribute(tf.int64)
        )
        nodes |= {each.name: each for each in (*bounds, cut)}
        results.append((cut.name, 0))
    return Graph(nodes.values(), graph.arguments, results, graph.library)


@functools.lru_cache(maxsize=1024)
def _vector(numbers: Shape) -> Node:
    value = AttrValue(tensor=tf.make_tensor_proto(numbers, tf.int64))
    name = "_".join(["sterling/vector", *map(str, numbers)])
    return Node(name, "Const").with_attributes(value=value, dtype=type_attribute(tf.int64))


def _call_of(whole: Call, spot: Spot, values: dict[Window, Array]) -> tuple[Call, list[Array]]:
    variables: dict[Node, Array] = {}
    others: dict[Node, Array] = {}
    results: dict[Edge, Array] = {}
    finals: list[Array] = []
    nodes = []
    for node, inputs, outputs, sizes in zip(
        spot.nodes, spot.inputs, spot.outputs, spot.sizes, strict=True
    ):
        edges, befores = [], []
        for i, (window, dtype) in enumerate(zip(inputs, node.input_types, strict=True)):
            if window.edge in spot.hidden and i not in sizes:
                edges.append(window.edge)
                continue
            value = np.array(sizes[i], dtype.as_numpy_dtype) if i in sizes else values[window]
            given = argument(f"sterling/in_{len(variables) + len(others)}", dtype)
            (variables if dtype == tf.resource else others)[given] = value
            befores += [value] if dtype == tf.resource else []
            edges.append((given.name, 0))
        nodes.append(node.but(inputs=tuple(edges), controls=()))
        count = len(node.output_types)
        results |= {w.edge: values[w] for w in outputs[:count] if w.edge not in spot.hidden}
        finals += [values[window] for window in outputs[count:]] or befores
    arguments = variables | others
    names = [each.name for each in arguments]
    graph = Graph([*arguments, *nodes], names, list(results), whole.graph.library)
    return whole.but(graph=graph, arguments=[*arguments.values()]), [*results.values(), *finals]
