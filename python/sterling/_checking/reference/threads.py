"""Gives each of the CPU's kernels only as many threads as its tensors are worth.

TensorFlow wakes its whole pool for a tensor that one core would be done with sooner. Over the
thousands of small ops of a step, that waking and spinning is a large part of the processor time.
"""

import contextlib
import ctypes
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

_ELEMENTS_FOR_A_THREAD = 1 << 21
# These ops do tens or hundreds of sums for each element.
_HEAVY = re.compile(r".*(Conv[23]|Depthwise|MatMul|Einsum|Cudnn|Matrix|FFT|Softmax).*")
_ELEMENTS_FOR_A_HEAVY_THREAD = 1 << 18
_NO_LIMIT = 1_000_000
# Python has no call for this, and the pool's own size cannot change once it has started.
_SET_LIMIT = "_ZN10tensorflow26SetPerThreadMaxParallelismEi"


@contextlib.contextmanager
def limited_for(op: str, tensors: Sequence[Any]) -> Iterator[None]:
    """Limits the kernels that this thread runs, where TensorFlow's library allows that."""
    # To build a `shape` takes as long as a small kernel.
    elements = sum(x._num_elements() for x in tensors if isinstance(x, tf.Tensor))
    set_limit = _limit_setter()
    set_limit(min(1 + elements // _share_of(op), _NO_LIMIT))
    try:
        yield
    finally:
        set_limit(_NO_LIMIT)


@functools.cache
def _share_of(op: str) -> int:
    return _ELEMENTS_FOR_A_HEAVY_THREAD if _HEAVY.fullmatch(op) else _ELEMENTS_FOR_A_THREAD


@functools.cache
def _limit_setter() -> Callable[[int], object]:
    # This is the name that TensorFlow itself has loaded, so there is no second copy.
    for name in ("libtensorflow_framework.so.2", "libtensorflow_framework.2.dylib"):
        with contextlib.suppress(OSError, AttributeError):
            return ctypes.PyDLL(str(Path(tf.sysconfig.get_lib(), name)))[_SET_LIMIT]
    return lambda _count: None
