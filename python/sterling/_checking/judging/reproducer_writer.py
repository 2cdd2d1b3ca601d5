"""Writes a fault to a folder, from which reproduce.py shows it again without Sterling's help."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format

from sterling._checking.channel import Array
from sterling._checking.graphs.call import Call
from sterling._checking.graphs.graph import Graph
from sterling._checking.graphs.nodes import AttrValue, Node
from sterling._checking.judging.blocks import as_numbers
from sterling._checking.judging.comparison import Comparison
from sterling._checking.judging.verdict import Verdict
from sterling._checking.reference import kernels, random_ops
from sterling._checking.reference.interpreter import evaluate
from sterling._checking.standalone import reproduce


def save(verdict: Verdict, test: str, title: str, folder: Path) -> Path:
    """`test` is "values", "varies" or "distribution". The script holds no name from the model."""
    call, wrong = verdict.call, verdict.failures or verdict.comparisons
    if any(map(kernels.draws_random, call.graph.work)):
        call = _as_second_call(call)
        results = evaluate(call)
        wrong = [Comparison(c.index, results[c.index], results[c.index], c.before) for c in wrong]
    arrays = {f"input_{i}": _storable(x) for i, x in enumerate(call.arguments)}
    for each in wrong:
        arrays[f"expected_{each.index}"] = _storable(each.expected)
        arrays[f"allowed_{each.index}"] = each.allowed()
    case = {
        "ops": title,
        "test": test,
        "input_types": ["string" if x.dtype == object else x.dtype.name for x in call.arguments],
        "results": [each.index for each in wrong],
    }
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "values.npz", **arrays)  # type: ignore[arg-type]
    (folder / "case.json").write_text(json.dumps(case, indent=2) + "\n")
    (folder / "graph.pbtxt").write_text(text_format.MessageToString(call.graph.proto()))
    return Path(shutil.copyfile(reproduce.__file__, folder / "reproduce.py"))


def _storable(x: Array) -> Array:
    return x.astype(bytes) if x.dtype == object else as_numbers(x)


def _as_second_call(call: Call) -> Call:
    """Seeds the random ops, and sets their streams to where they are in the script's second call.

    The script can seed a random op, but can advance its stream only by calling it.
    """
    graph = call.graph
    nodes = [
        node.with_attributes(seed=AttrValue(i=1), seed2=AttrValue(i=index))
        if kernels.draws_random(node)
        else node
        for index, node in enumerate(graph.nodes.values())
    ]
    first = Call(Graph(nodes, graph.arguments, graph.results, graph.library), call.arguments)
    streams = {}

    def note_streams(node: Node, inputs: list[Any]) -> list[Any]:
        if kernels.draws_random(node):
            streams[node.name] = random_ops.stream_after(node.op, inputs)
        return kernels.run(node, inputs)

    evaluate(first, note_streams)
    return first.but(streams=streams)
