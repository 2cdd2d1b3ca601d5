"""Runs one node on TensorFlow's own CPU kernel."""

import functools
import inspect
import re
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from sterling._checking.graphs.call import CannotRunError
from sterling._checking.graphs.nodes import Node, definition_of, type_attribute
from sterling._checking.reference import decompositions, random_ops, threads

SINGLE = {tf.float16: tf.float32, tf.bfloat16: tf.float32}
DOUBLE = dict.fromkeys([*SINGLE, tf.float32], tf.float64) | {tf.complex64: tf.complex128}

_EXACT = re.compile(
    r"""Abs|All|Any|Arg(Max|Min)|Assert|AssignVariableOp|BatchToSpace.*|Bitcast|Broadcast.*|Cast
    |Ceil|CheckNumerics.*|ClipByValue|Complex|Concat.*|Conj.*|Const|DepthToSpace|Diag.*
    |Dynamic(Stitch|Partition)|Empty.*|EnsureShape|(Not)?Equal|ExpandDims|ExtractImagePatches|Fill
    |Floor|(Resource)?Gather.*|(Greater|Less)(Equal)?|Imag|InTopK.*|Is(Finite|Inf|Nan)
    |Matrix(BandPart|(Set)?Diag.*)|(Max|Min)(imum)?|MaxPool(3D|V2)?|MirrorPad|Neg|OneHot
    |(Ones|Zeros)Like|Optional.*|(Pa|Unpa)ck|Pad(V2)?|PreventGradient|.*RandomUniform.*|Rank
    |ReadVariableOp|Real|Relu6?(Grad)?|Reshape|ResizeNearestNeighbor|Reverse.*|Rint|Roll|Round
    |(Resource|Tensor)Scatter(Nd)?(Update|Max|Min)|Select(V2)?|(Variable)?ShapeN?|Sign|Size
    |Snapshot|SpaceTo.*|Split.?|Squeeze|StopGradient|.*Slice.*|TensorList.*|Tile|TopK.*|Transpose
    |(Stateless)?Multinomial|Unique.*|Where""",
    re.VERBOSE,
)
_RANDOM = re.compile(r"(Stateless)?(Random(?!Get|GammaGrad).*|TruncatedNormal.*)")
_REFUSAL = re.compile("Could not find device for node|only support")
# These kernels give the same bits as in float32 with one rounding, and so need no wide copies.
_PRECISE_IN_HALF_TYPES = ("AddV2", "Mul", "RealDiv", "Sub")
_UPDATES = {"AssignAddVariableOp": tf.raw_ops.AddV2, "AssignSubVariableOp": tf.raw_ops.Sub}


@functools.cache
def is_exact(op: str) -> bool:
    """Whether the op only moves, picks or compares numbers, and so never rounds."""
    return _EXACT.fullmatch(op) is not None


def draws_random(node: Node) -> bool:
    return node.op in random_ops.OPS


def is_random(node: Node) -> bool:
    return _RANDOM.fullmatch(node.op) is not None


def cast(tensor: Any, dtype: Any) -> Any:
    """Like `tf.cast`, whose checks take longer than converting a small tensor does."""
    if tensor.dtype == dtype:
        return tensor
    with threads.limited_for("Cast", [tensor]):
        return tf.raw_ops.Cast(x=tensor, DstT=dtype)


def run(node: Node, inputs: list[Any], wider: Mapping[Any, Any] = SINGLE) -> list[Any]:
    """The node's outputs, and then the final value of each variable.

    A variable is given as its value, and a random stream as one more input. Arithmetic is done in
    the `wider` types, and rounded once: the CPU's half-precision kernels round every partial sum.
    """
    try:
        is_precise = wider is SINGLE and node.op in _PRECISE_IN_HALF_TYPES
        wide = node if is_precise else widened(node, wider)
        if wide is not node:
            try:
                return _run_widened(node, wide, inputs, wider)
            except (tf.errors.NotFoundError, tf.errors.InvalidArgumentError, TypeError):
                pass  # no kernel for the wider type
        try:
            return _run(node, inputs)
        except tf.errors.OpError as error:
            if node.is_stateful or not _REFUSAL.search(error.message):
                raise
        return decompositions.through_xla(node.op, _arguments(node, inputs))
    except (tf.errors.OpError, TypeError, ValueError) as error:
        reason = re.sub(r"\{\{.*?\}\}|\[Op:.*", "", getattr(error, "message", str(error)))
        raise CannotRunError(f"{node.op}: {' '.join(reason.split())[:200]}") from error


def widened(node: Node, wider: Mapping[Any, Any]) -> Node:
    if wider.keys().isdisjoint(node.type_settings.values()):
        return node
    return _with_types(node, tuple(wider.items()))


@functools.lru_cache(maxsize=1 << 15)
def _with_types(node: Node, replacements: tuple[tuple[Any, Any], ...]) -> Node:
    # A quotient is rounded to its own type before it is cut to a whole number.
    if is_exact(node.op) or is_random(node) or node.op in ("FloorDiv", "TruncateDiv"):
        return node
    wider, types = dict(replacements), node.type_settings.items()
    changes = {name: type_attribute(wider[dtype]) for name, dtype in types if dtype in wider}
    return node.with_attributes(**changes)


def _run_widened(node: Node, wide: Node, inputs: list[Any], wider: Mapping[Any, Any]) -> list[Any]:
    pairs = list(zip(inputs, wide.input_types, strict=True))
    types = node.output_types + [x.dtype for x, dtype in pairs if dtype == tf.resource]
    results = _run(
        wide, [cast(x, wider.get(x.dtype, x.dtype) if t == tf.resource else t) for x, t in pairs]
    )
    return [cast(x, dtype) for x, dtype in zip(results, types, strict=True)]


def _run(node: Node, inputs: list[Any]) -> list[Any]:
    if node.op == "Const":
        return [_constant(node)]
    if node.op == "ReadVariableOp":
        return inputs * 2
    if node.op == "AssignVariableOp":
        return [inputs[1]]
    # Making a variable, and copying its value, would take longer than the sum.
    if node.op in _UPDATES and inputs[0].shape == inputs[1].shape and inputs[0].dtype.is_floating:
        with threads.limited_for(node.op, inputs):
            return [_UPDATES[node.op](x=inputs[0], y=inputs[1])]

    variables = []
    tensors = list(inputs)
    for i in node.resource_inputs:
        # Some kernels lose an update to a variable that shares its tensor.
        variables.append(tf.Variable(tf.raw_ops.DeepCopy(x=inputs[i])))
        tensors[i] = variables[-1].handle
    arguments = _arguments(node, tensors)
    if draws_random(node):
        arguments["stream"] = inputs[-1]
    with threads.limited_for(node.op, inputs):
        outputs = decompositions.run(node.op, arguments)
    flat = [outputs] if isinstance(outputs, tf.Tensor) else tf.nest.flatten(outputs)
    return [x for x in flat if x is not None] + [variable.read_value() for variable in variables]


@functools.lru_cache(maxsize=1 << 14)
def _constant(node: Node) -> Any:
    return tf.constant(tf.make_ndarray(node.settings["value"]), node.settings["dtype"])


@functools.cache
def _parameters(op: str) -> tuple[list[str], dict[str, str]]:
    """What `tf.raw_ops` calls the op's inputs, and the attributes that it cannot infer."""
    definition = definition_of(op)
    inputs = [argument.name for argument in definition.input_arg]
    if not hasattr(tf.raw_ops, op):
        return inputs, {}
    inferred = {
        x for a in definition.input_arg for x in (a.type_attr, a.type_list_attr, a.number_attr)
    }
    attributes = [each.name for each in definition.attr if each.name not in inferred]
    # `tf.raw_ops` renames a few, such as Squeeze's squeeze_dims to axis, but keeps their order.
    parameters = list(inspect.signature(getattr(tf.raw_ops, op)).parameters)[:-1]
    new_names = (name for name in parameters if name not in inputs + attributes)
    names = {name: name if name in parameters else next(new_names) for name in inputs + attributes}
    return [names[name] for name in inputs], {names[name]: name for name in attributes}


@functools.lru_cache(maxsize=1 << 14)
def _signature(node: Node) -> tuple[dict[str, Any], dict[str, int | slice]]:
    """For `tf.raw_ops`: the node's attributes, and which of its inputs each argument takes."""
    input_names, attribute_names = _parameters(node.op)
    places: dict[str, int | slice] = {}
    end = 0
    for name, argument in zip(input_names, definition_of(node.op).input_arg, strict=True):
        start, end = end, end + len(node.types_of(argument))
        is_list = argument.number_attr or argument.type_list_attr
        places[name] = slice(start, end) if is_list else start
    return {name: node.settings[each] for name, each in attribute_names.items()}, places


def _arguments(node: Node, tensors: list[Any]) -> dict[str, Any]:
    attributes, places = _signature(node)
    return attributes | {name: tensors[place] for name, place in places.items()}
