"""Finds a graph's decisions: values in which one rounding error can change a result a lot."""

import functools
import re
from collections.abc import Iterator

from sterling._checking.graphs.graph import Graph
from sterling._checking.graphs.nodes import Edge
from sterling._checking.reference.kernels import SINGLE

# For these ops the decision is the input with the given index.
_DISCONTINUOUS_IN_INPUT = {
    **dict.fromkeys(["LeakyReluGrad", "Relu6Grad", "ReluGrad", "SeluGrad"], 1),
    **dict.fromkeys(["MaxPool3DGrad", "MaxPoolGrad", "MaxPoolGradV2"], 0),
}
# For these ops the decision is the last output.
_DISCONTINUOUS = re.compile(
    r"""Arg(Max|Min)|Bucketize|Ceil|Floor(Div)?|(Not)?Equal|(Greater|Less)(Equal)?|InTopK.*
    |(Lower|Upper)Bound|(Stateless)?Multinomial|Rint|Round|Sign|TopK.*|TruncateDiv""",
    re.VERBOSE,
)
_STEP_OF_AN_UPDATE = re.compile(
    r"""Abs|Add(N|V2)?|Cast|ClipByValue|(Real)?Div(NoNan)?|Identity|(Max|Min)imum|Mul|Neg|Pow
    |Reshape|Rsqrt|Select(V2)?|Sqrt|Square|Sub|Switch""",
    re.VERBOSE,
)


@functools.lru_cache(maxsize=64)
def with_decisions(graph: Graph) -> tuple[Graph, Graph, list[Edge]]:
    """Returns two graphs, and the edges of the decisions.

    Both graphs have the decisions as further results. The second also takes them as arguments,
    which their users read instead.
    """
    found = dict.fromkeys([*_discontinuities(graph), *_coarse_gradients(graph)])
    edges = [edge for edge in found if graph.can_cut(edge) and edge[0] not in graph.arguments]
    if not edges:
        return graph, graph, []
    exposing = graph.exposing(edges)
    return exposing, exposing.given(edges), edges


def _discontinuities(graph: Graph) -> Iterator[Edge]:
    for node in graph.outermost:
        if node.op in _DISCONTINUOUS_IN_INPUT:
            yield node.inputs[_DISCONTINUOUS_IN_INPUT[node.op]]
        elif (
            _DISCONTINUOUS.fullmatch(node.op)
            or (node.op == "Cast" and node.output_types[0].is_integer)
        ) and node.input_types[0].is_floating:
            yield node.name, len(node.output_types) - 1


def _coarse_gradients(graph: Graph) -> Iterator[Edge]:
    """The values from half-precision work at which the variables' updates begin.

    Adam divides a gradient by its own size, so its first step is little more than the gradient's
    sign. Among millions of weights, some have a sign that rounding changes and no trial does.
    """
    is_coarse: set[str] = set()
    for node in graph.nodes.values():
        if any(name in is_coarse for name, _ in node.inputs) or any(
            dtype in SINGLE for dtype in node.output_types
        ):
            is_coarse.add(node.name)
    pending = [edge for node in graph.work if node.resource_inputs for edge in node.inputs]
    seen = set()
    while pending:
        edge = pending.pop()
        node, dtype = graph.nodes[edge[0]], graph.type_of(edge)
        if edge in seen or node.name not in is_coarse or not dtype.is_floating:
            continue
        seen.add(edge)
        is_step = _STEP_OF_AN_UPDATE.fullmatch(node.op) and dtype not in SINGLE
        if is_step or not graph.runs_once(node.name):  # a loss scaler updates in a branch
            pending += node.inputs
        else:
            yield edge
