"""Reproduces one fault of a TensorFlow device: python reproduce.py [DEVICE]

It needs only TensorFlow and the files beside it. graph.pbtxt holds the ops. values.npz holds their
inputs, the results that the CPU gave, and the error that rounding could explain. The exit status is
1 if the device is wrong, 0 if it is right, and 2 if there is no device.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format

Array = np.ndarray[Any, Any]


class Program:
    """A graph whose `_Arg` nodes are variables and then inputs, as a function on a device."""

    def __init__(
        self, graph: Any, arguments: Sequence[Array], device: str, handles: Mapping[int, Any] = {}
    ) -> None:
        """`handles` has the arguments that are resources but not variables, by their place."""
        self._device = device
        self._handles = handles
        self._graph = tf.compat.v1.GraphDef()
        self._graph.CopyFrom(graph)
        self._inputs = self._convert("_Arg", "Placeholder", "dtype")
        self._outputs = self._convert("_Retval", "Identity", "T")
        self._variables, specs = {}, []
        with tf.device(device):
            for place, (value, node) in enumerate(zip(arguments, self._inputs, strict=True)):
                if node.attr["dtype"].type != tf.resource.as_datatype_enum:
                    specs.append(tf.TensorSpec(value.shape, node.attr["dtype"].type))
                elif place not in handles:
                    self._variables[place] = tf.Variable(value)
            self._function = tf.compat.v1.wrap_function(self._import, specs)

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        """The graph's results, and then the final value of each variable."""
        with tf.device(self._device):
            inputs = []
            for place, value in enumerate(arguments):
                if place in self._variables:
                    self._variables[place].assign(value)
                elif place not in self._handles:
                    inputs.append(tf.constant(value))
            _, *outputs = self._function(*inputs)
            results = [*outputs, *self._variables.values()]
            return [np.asarray(x.numpy(), x.dtype.as_numpy_dtype) for x in results]

    def _convert(self, op: str, importable_op: str, type_attribute: str) -> list[Any]:
        nodes = sorted((n for n in self._graph.node if n.op == op), key=lambda n: n.attr["index"].i)
        for node in nodes:
            dtype = node.attr["T"].type
            node.ClearField("attr")
            node.op, node.attr[type_attribute].type = importable_op, dtype
        return nodes

    def _import(self, *tensors: Any) -> list[Any]:
        resources = {**self._handles, **{i: v.handle for i, v in self._variables.items()}}
        rest = iter(tensors)
        fed = {
            f"{node.name}:0": tf.convert_to_tensor(resources[i]) if i in resources else next(rest)
            for i, node in enumerate(self._inputs)
        }
        effects = [node.name for node in self._graph.node if node.name == "sterling/done"]
        wanted = effects + [f"{node.name}:0" for node in self._outputs]
        found = tf.graph_util.import_graph_def(self._graph, fed, wanted, name="") or []
        with tf.control_dependencies(found[: len(effects)]):
            return [tf.constant(True), *found[len(effects) :]]


def earlier_inputs(arguments: Sequence[Array]) -> list[Array]:
    """Other inputs of the same kind. A stale result shows only in a call that has a past."""
    return [
        np.asarray(np.roll(x, 1) * 0.75, x.dtype) if x.size > 1 and "float" in x.dtype.name else x
        for x in arguments
    ]


def is_another_distribution(a: Array, b: Array) -> bool:
    """Whether two samples' means or mean squares are further apart than chance allows."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    return a.size >= 64 and not all(
        abs(x.mean() - y.mean()) <= 8 * np.sqrt((x.var() + y.var()) / x.size)
        for x, y in ((a, b), (a * a, b * b))
    )


def _complaint(test: str, earlier: Array, actual: Array, expected: Array, allowed: Array) -> str:
    if actual.shape != expected.shape:
        return f"has shape {actual.shape}, not {expected.shape}"
    if test == "varies":
        return "is the same in two calls" if np.array_equal(earlier, actual) else ""
    if test == "distribution":
        return "has the wrong distribution" if is_another_distribution(actual, expected) else ""
    actual = actual.astype(expected.dtype)
    is_right = (actual == expected) | np.isinf(allowed)
    if expected.dtype.kind in "fc":
        with np.errstate(invalid="ignore"):
            is_right |= (abs(actual - expected) <= allowed) | np.isnan(actual) & np.isnan(expected)
    if is_right.all():
        return ""
    place = tuple(map(int, np.argwhere(~is_right)[0]))
    return (
        f"is wrong in {np.sum(~is_right)} of {actual.size} elements: at {list(place)} the device "
        f"gives {actual[place]} and the CPU {expected[place]}"
    )


def main(folder: Path, device: str = "GPU:0") -> int:
    if not tf.config.list_logical_devices(device.partition(":")[0].upper()):
        print(f"TensorFlow has no {device}.")
        return 2
    case = json.loads((folder / "case.json").read_text())
    graph = text_format.Parse((folder / "graph.pbtxt").read_text(), tf.compat.v1.GraphDef())
    values = np.load(folder / "values.npz")
    arguments = [
        values[f"input_{i}"].astype(tf.as_dtype(dtype).as_numpy_dtype)
        for i, dtype in enumerate(case["input_types"])
    ]
    program = Program(graph, arguments, device)
    earlier = program(earlier_inputs(arguments))
    actual = program(arguments)
    status = 0
    for i in case["results"]:
        references = values[f"expected_{i}"], values[f"allowed_{i}"]
        if complaint := _complaint(case["test"], earlier[i], actual[i], *references):
            print(f"Result {i} {complaint}.")
            status = 1
    print(f"{case['ops']} is {'WRONG' if status else 'right'} on {device}.")
    return status


if __name__ == "__main__":
    sys.exit(main(Path(__file__).parent, *sys.argv[1:2]))
