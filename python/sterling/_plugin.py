"""The plug-in's C interface."""

import ctypes
import dataclasses
import functools
import importlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

_LIBRARY_NAME = "libsterling.dylib" if sys.platform == "darwin" else "libsterling.so"


class NoDeviceError(RuntimeError):
    """Sterling offers no device in this process. The message says why."""


@dataclasses.dataclass(frozen=True)
class Device:
    """What TensorFlow's `GPU:0` is."""

    name: str
    engine: str
    is_software: bool
    memory_bytes: int


@dataclasses.dataclass(frozen=True)
class Stats:
    """Running totals since TensorFlow was imported."""

    launches: int
    """Programs run on the device."""
    dispatches: int
    """Device kernels that those programs ran."""
    compiles: int
    """Device kernels built."""
    host_syncs: int
    """Times that the host waited for the device."""
    uploaded_bytes: int
    downloaded_bytes: int
    bytes_in_use: int
    peak_bytes: int
    fallbacks: dict[str, int]
    """For each op, how often it ran on the CPU in the device's place."""


def device() -> Device:
    """Describes the device, or raises NoDeviceError."""
    fields = _ask(_library(), "sterling_device")
    if "reason" in fields:
        raise NoDeviceError(fields["reason"])
    return Device(
        name=fields["name"],
        engine=fields["engine"],
        is_software=fields["is_software"] == "1",
        memory_bytes=int(fields["memory_bytes"]),
    )


def stats() -> Stats:
    """What the device has done so far. Without a device, every total is zero."""
    return Stats(**_counts("sterling_counters"), fallbacks=_counts("sterling_fallbacks"))


def lowered_ops() -> dict[str, tuple[str, ...]]:
    """The TensorFlow ops that run on the device, each with the arguments it reads on the host."""
    ops = _ask(_library(), "sterling_lowered_ops")
    return {op: tuple(arguments.split()) for op, arguments in ops.items()}


def _counts(question: str) -> dict[str, int]:
    return {name: int(count) for name, count in _ask(_library(), question).items()}


def _ask(library: ctypes.CDLL, question: str) -> dict[str, str]:
    function = getattr(library, question)
    function.restype = ctypes.c_char_p
    lines = function().decode(errors="replace").splitlines()
    return dict(line.split("\t", 1) for line in lines)


@functools.cache
def _library() -> ctypes.CDLL:
    """The copy of the plug-in that serves TensorFlow, or else the first that it loaded."""
    importlib.import_module("tensorflow")
    copies = list(_loaded_copies())
    if not copies:
        raise NoDeviceError(f"TensorFlow did not load {_LIBRARY_NAME} from tensorflow-plugins")
    return min(copies, key=lambda copy: "reason" in _ask(copy, "sterling_device"))


def _loaded_copies() -> Iterator[ctypes.CDLL]:
    named = Path(os.environ.get("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", ""))
    installed = (Path(folder, "tensorflow-plugins", _LIBRARY_NAME) for folder in sys.path)
    for path in (named, named / _LIBRARY_NAME, *installed):
        try:
            library = ctypes.CDLL(str(path.absolute()), mode=os.RTLD_NOLOAD)
        except OSError:
            continue
        if hasattr(library, "sterling_device"):
            yield library
