"""Cuts a large cluster into parts, each of which is small enough to be checked in full."""

import itertools
from collections.abc import Mapping

from sterling._checking.graphs.call import Call
from sterling._checking.graphs.graph import Graph
from sterling._checking.judging.program_under_test import ProgramUnderTest
from sterling._checking.judging.sampling.survey import Survey

MOST_BYTES = 256 << 20
"""Of the tensors that a part computes. They bound the memory and the time of one check."""
_MOST_SUSPECT_BYTES = 4 * MOST_BYTES
_FURTHEST_SUSPECT = 3


def result_bytes(survey: Survey) -> dict[str, int]:
    return {node.name: survey.bytes_of(node.outputs) for node in survey.call.graph.outermost}


def divided(sizes: Mapping[str, int], offset: int = 0) -> list[list[str]]:
    """The names of the nodes of each part. The first part is smaller by the `offset`."""
    ends = itertools.accumulate(sizes.values(), initial=offset)
    parts = itertools.groupby(zip(sizes, ends, strict=False), lambda x: x[1] // MOST_BYTES)
    return [[name for name, _ in part] for _, part in parts]


def with_nearest_sources(survey: Survey, names: list[str]) -> list[str]:
    """Adds nodes that may have been fused with the named ones. Empty if several are too large."""
    sizes, nodes = result_bytes(survey), survey.call.graph.nodes
    chosen = names if len(names) == 1 else []
    for _ in range(_FURTHEST_SUSPECT + 1):
        if sum(sizes[name] for name in names) > _MOST_SUSPECT_BYTES:
            break
        chosen = names
        sources = (source for name in names for source, _ in nodes[name].inputs if source in sizes)
        names = list(dict.fromkeys([*names, *sources]))
    return chosen


def call_of(program: ProgramUnderTest, call: Call, names: list[str]) -> Call:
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
