"""Makes `tf.function` ignore `jit_compile=True` on the GPU, for which XLA has no compiler."""

import functools
import inspect
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tensorflow.python.eager import context, record
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction
from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function
from tensorflow.python.framework import dtypes, op_def_registry, ops

from sterling._patches import on_the_cpu_if_eager, when_imported

_OPTIONS = ("_variable_creation_config", "_no_variable_creation_config")
_make_options = Function._generate_scoped_tracing_options
_call_flat = AtomicFunction.call_flat
_get_compiler_ir = Function.experimental_get_compiler_ir

if not (
    {"_jit_compile", *_OPTIONS} <= set(Function.__init__.__code__.co_names)
    and list(inspect.signature(_make_options).parameters) == ["self", "scope", "scope_type"]
    and hasattr(ops.Graph, "_device_functions_outer_to_inner")
):
    raise ImportError("tf.function is not built as Sterling expects")


class _Suspended(int):
    """A `jit_compile=True` that tests as false. Its type keeps the request when it is copied."""


def _xla_can_run() -> bool:
    """Whether a call made here goes to the CPU, where Keras relies on XLA for some ops."""
    if not context.context().get_visible_devices("GPU"):
        return True
    scopes = [context.context().device_name]
    if not context.executing_eagerly():
        scopes += [s.display_name for s in ops.get_default_graph()._device_functions_outer_to_inner]
    for scope in map(str.upper, reversed(scopes)):
        if "CPU" in scope or "GPU" in scope:
            return "CPU" in scope
    return False


def _asks_for_xla(setting: Any) -> bool:
    return isinstance(setting, _Suspended) or bool(setting)


def _effective_setting(setting: Any) -> Any:
    if not _asks_for_xla(setting):
        return setting
    return True if _xla_can_run() else _Suspended()


class _OptionsByPlacement:
    """Tracing options that keep traces for XLA apart from the rest.

    TensorFlow's cache of traces ignores the device, so a function that was first called on the
    CPU would otherwise demand XLA on the GPU too.
    """

    def __init__(self, function: Function, scope: Any, scope_type: Any) -> None:
        self._function = weakref.proxy(function)
        self._scope = scope
        self._scope_type = scope_type
        self._options: dict[bool, Any] = {}

    def current(self) -> Any:
        with_xla = _xla_can_run()
        if with_xla not in self._options:
            cache_key = (self._scope_type, with_xla)
            self._options[with_xla] = _make_options(self._function, self._scope, cache_key)
        return self._options[with_xla]


def _make_options_by_placement(function: Function, scope: Any, scope_type: Any) -> Any:
    make = _OptionsByPlacement if _asks_for_xla(vars(function)["_jit_compile"]) else _make_options
    return make(function, scope, scope_type)


def _effective_options(options: Any) -> Any:
    return options.current() if isinstance(options, _OptionsByPlacement) else options


def _filter_reads(name: str, read: Callable[[Any], Any]) -> None:
    """Passes each read of a Function's attribute through `read`."""

    def store(function: Function, value: Any) -> None:
        vars(function)[name] = value

    setattr(Function, name, property(lambda function: read(vars(function)[name]), store))


def _call_where_the_variables_are(self: Any, *args: Any) -> Any:
    """XLA cannot read a GPU variable, so the call is put in a graph for the optimizer to fix."""
    eager = context.context()
    if not (
        "CPU" in eager.device_name
        and eager.executing_eagerly()
        and "_XlaMustCompile" in self.cached_definition.attr
        and any(x.dtype == dtypes.resource and "GPU:" in x.device for x in args)
    ):
        return _call_flat(self, *args)
    if "_sterling_caller" not in vars(self):
        self._sterling_caller = Function(
            functools.partial(_call_flat, self), self.name.decode(), autograph=False
        ).get_concrete_function(*args)
    with record.stop_recording():
        return self._sterling_caller(*args)


def _get_compiler_ir_for_cpu(self: Any, *args: Any, **kwargs: Any) -> Any:
    with ops.device("CPU"):
        generate = _get_compiler_ir(self, *args, **kwargs)
    return functools.partial(generate, device_name="CPU:0")


@when_imported(
    "tensorflow.compiler.tf2xla.ops.gen_xla_ops",
    "tensorflow.compiler.tf2xla.python.xla",
    risk="XLA's own ops may fail",
)
def _move_ops_that_call_functions(module: ModuleType) -> None:
    for name, op in list(vars(module).items()):
        if not inspect.isfunction(op):
            continue
        definition = op_def_registry.get(op.__name__.title().replace("_", ""))
        if definition and any("func" in each.type for each in definition.attr):
            setattr(module, name, on_the_cpu_if_eager(op))


AtomicFunction.call_flat = _call_where_the_variables_are
Function.experimental_get_compiler_ir = _get_compiler_ir_for_cpu
_filter_reads("_jit_compile", _effective_setting)
for _name in _OPTIONS:
    _filter_reads(_name, _effective_options)
Function._generate_scoped_tracing_options = _make_options_by_placement
