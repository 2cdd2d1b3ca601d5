"""One node of a TensorFlow graph."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

Edge = tuple[str, int]
"""A node's name, and the number of one of its outputs."""

NodeDef = tf.compat.v1.NodeDef
AttrValue = tf.compat.v1.AttrValue

_REGISTRY = tf.Graph()


@functools.cache
def definition_of(op: str) -> Any:
    """The OpDef, or None for an op that this process has not loaded."""
    try:
        return _REGISTRY.op_def_for_type(op)
    except tf.errors.NotFoundError:
        return None


@dataclasses.dataclass(frozen=True, eq=False)
class Node:
    name: str
    op: str
    inputs: tuple[Edge, ...] = ()
    controls: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """An AttrValue for each attribute that the op declares."""
    is_pinned_to_cpu: bool = False

    @classmethod
    def parse(cls, proto: Any) -> "Node":
        # Of the private attributes, only "_lower*", which inlines control flow, affects a run.
        attributes = {name: proto.attr[name] for name in proto.attr if name.startswith("_lower")}
        for attribute in getattr(definition_of(proto.op), "attr", ()):
            is_given = attribute.name in proto.attr
            attributes[attribute.name] = (
                proto.attr[attribute.name] if is_given else attribute.default_value
            )
        inputs = tuple(_edge(text) for text in proto.input if not text.startswith("^"))
        controls = tuple(text[1:] for text in proto.input if text.startswith("^"))
        return cls(proto.name, proto.op, inputs, controls, attributes, "CPU" in proto.device)

    def proto(self) -> Any:
        inputs = [f"{name}:{port}" if port else name for name, port in self.inputs]
        return NodeDef(
            name=self.name,
            op=self.op,
            input=inputs + [f"^{name}" for name in self.controls],
            attr=self.attributes,
            device="/device:CPU:0" if self.is_pinned_to_cpu else "",
        )

    def but(self, **changes: Any) -> "Node":
        return dataclasses.replace(self, **changes)

    def with_attributes(self, **attributes: Any) -> "Node":
        return self.but(attributes={**self.attributes, **attributes})

    @property
    def sources(self) -> list[str]:
        return [name for name, _ in self.inputs] + list(self.controls)

    @property
    def outputs(self) -> list[Edge]:
        return [(self.name, port) for port in range(len(self.output_types))]

    @property
    def is_stateful(self) -> bool:
        return bool(definition_of(self.op).is_stateful)

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """The attributes as Python values."""
        return {name: _decoded(value) for name, value in self.attributes.items()}

    @functools.cached_property
    def type_settings(self) -> dict[str, Any]:
        return {name: x for name, x in self.settings.items() if isinstance(x, tf.DType)}

    @functools.cached_property
    def resource_inputs(self) -> list[int]:
        return [i for i, dtype in enumerate(self.input_types) if dtype == tf.resource]

    @functools.cached_property
    def input_types(self) -> list[Any]:
        return self._types(definition_of(self.op).input_arg)

    @functools.cached_property
    def output_types(self) -> list[Any]:
        return self._types(definition_of(self.op).output_arg)

    def types_of(self, argument: Any) -> list[Any]:
        """The dtype of each tensor in one of the op's arguments, which may be a list."""
        if argument.type_list_attr:
            return list(self.settings[argument.type_list_attr])
        dtype = self.settings[argument.type_attr] if argument.type_attr else argument.type
        count = self.settings[argument.number_attr] if argument.number_attr else 1
        return [tf.as_dtype(dtype)] * int(count)

    def _types(self, arguments: Iterable[Any]) -> list[Any]:
        return [dtype for argument in arguments for dtype in self.types_of(argument)]


def type_attribute(dtype: Any) -> Any:
    return AttrValue(type=dtype.as_datatype_enum)


def _edge(text: str) -> Edge:
    name, colon, port = text.rpartition(":")
    return (name, int(port)) if colon else (text, 0)


_DECODERS: dict[str, Any] = {
    "s": lambda text: text.decode(errors="replace"),
    "type": lambda number: tf.as_dtype(number) if number else None,
    "shape": tf.TensorShape,
    "func": lambda function: function.name,
}


def _decoded(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "list":
        fields = value.list.ListFields()
        return [_DECODERS.get(f.name, lambda x: x)(each) for f, items in fields for each in items]
    return _DECODERS.get(kind, lambda x: x)(getattr(value, kind)) if kind else None
