"""No op of TensorFlow's registry is left without a place to run."""

import collections
import re

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

from sterling._doctor.op_table.records import NUMBERS

NUMERIC = {tf.as_dtype(t).as_datatype_enum for t in (*NUMBERS, "bool", "complex64", "complex128")}
RESOURCE = tf.resource.as_datatype_enum
# Resources that live on the CPU, and so never draw an op to the device.
NOT_VARIABLES = re.compile(
    "Accumulator|Collective|Dataset|Delete|Iterator|Mutex|Queue|Reader|Rpc|Stack|StatsAggregator"
    "|Summary|Table|TensorArray|ResourceHandle|Resource(Create|Initialized|Using)Op|ImportEvent"
)
# These have effects beyond their results, or TensorFlow has device kernels of its own for most of
# their types. It places the rest on the CPU itself, which it can, since none takes a variable.
LEFT_TO_TENSORFLOW = {
    *("Batch", "Unbatch", "UnbatchGrad", "ParallelConcat", "PyFuncStateless"),
    *("DebugGradientIdentity", "DebugNanCount", "PreventGradient"),
}
LACKS_A_KERNEL = re.compile("Cannot assign a device|Could not (find|satisfy)|No registered")


def kernels_on(*devices):
    by_op = collections.defaultdict(list)
    for kernel in kernels.get_all_registered_kernels().kernel:
        if kernel.device_type in devices and not kernel.label:
            types = {c.name: set(c.allowed_values.list.type) for c in kernel.constraint}
            by_op[kernel.op].append(types)
    return by_op


ON_CPU = kernels_on("CPU")
ON_DEVICE = kernels_on("SGPU" if tf.test.is_built_with_cuda() else "GPU", "DEFAULT")
OPS = [op_def_registry.get(name) for name in sorted(ON_CPU) if hasattr(tf.raw_ops, name)]
VARIABLE_OPS = [
    op
    for op in OPS
    if any(argument.type == RESOURCE for argument in op.input_arg)
    and not NOT_VARIABLES.search(op.name)
]


def type_choices(op):
    """Each assignment of numeric types that the op's definition and a CPU kernel allow."""
    allowed = {
        a.name: set(a.allowed_values.list.type or NUMERIC) & NUMERIC
        for a in op.attr
        if a.type in ("type", "list(type)")
    }
    for kernel in ON_CPU[op.name]:
        types = {name: kinds & kernel.get(name, kinds) for name, kinds in allowed.items()}
        if all(types.values()):
            least = {name: min(kinds) for name, kinds in types.items()}
            yield least
            yield from (least | {name: kind} for name, kinds in types.items() for kind in kinds)


def is_pure_and_numeric(op):
    arguments = [*op.input_arg, *op.output_arg]
    return (
        op.input_arg
        and op.output_arg
        and not op.is_stateful
        and all(not a.is_ref and a.type in {0, *NUMERIC} for a in arguments)
        and not any("func" in attribute.type for attribute in op.attr)
    )


def test_every_numeric_op_has_a_device_kernel_for_the_cpus_types():
    # Only a graph of its own, older version can run an op that has since been removed.
    numeric = [op for op in OPS if is_pure_and_numeric(op) and not op.HasField("deprecation")]
    lacking = {
        op.name
        for op in numeric
        for types in type_choices(op)
        if not any(
            all(kind in kernel.get(name, [kind]) for name, kind in types.items())
            for kernel in ON_DEVICE[op.name]
        )
    }
    assert len(numeric) > 500
    assert lacking <= LEFT_TO_TENSORFLOW


def attempt(op, types):
    """Calls the op with device variables. The shapes need not suit it: only a kernel can object."""

    def value(argument):
        is_state = argument.type == RESOURCE and re.match("Rng|Stateful", op.name)
        kind = argument.type or types[argument.type_attr]
        if kind == RESOURCE:
            kind = tf.int64 if is_state else types.get("dtype", types.get("T", tf.float32))
        ones = np.ones([3] if argument.type == RESOURCE else [], tf.as_dtype(kind).as_numpy_dtype)
        if argument.type != RESOURCE:
            return ones
        variables.append(tf.Variable(ones))
        return variables[-1].handle

    variables = []
    inferred = {argument.type_attr for argument in op.input_arg}
    attributes = {name: kind for name, kind in types.items() if name not in inferred}
    attributes |= {
        a.name: 5 for a in op.attr if a.type == "int" and not a.HasField("default_value")
    }
    with tf.device("GPU"):
        getattr(tf.raw_ops, op.name)(**{a.name: value(a) for a in op.input_arg}, **attributes)


@pytest.mark.parametrize("op", VARIABLE_OPS, ids=lambda op: op.name)
def test_every_variable_op_finds_a_kernel(op):
    choices = {tuple(types.items()) for types in type_choices(op)}
    assert choices
    for types in map(dict, choices):
        try:
            attempt(op, types)
        except tf.errors.OpError as error:
            assert not LACKS_A_KERNEL.search(error.message), types
