"""Goes through large arrays in blocks, so that intermediate values stay in the processor's cache.

A step has as many elements to compare as the model has weights, and one attention may have more.
"""

import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import tensorflow as tf

from sterling._checking.channel import Array

Value = TypeVar("Value")

_ELEMENTS = 1 << 16
# Threads need longer blocks, or they spend their time waiting for Python's lock.
_ELEMENTS_FOR_A_THREAD = 1 << 19
_FEWEST_ELEMENTS_FOR_THREADS = 1 << 23
_MOST_THREADS = 8
_BFLOAT16 = np.dtype(tf.bfloat16.as_numpy_dtype)


def as_numbers(x: Array) -> Array:
    """Widens half types to float32, since numpy is slow in them."""
    if x.dtype == np.float16 and x.size <= _ELEMENTS_FOR_A_THREAD:
        # numpy's own conversion takes ten times as long for subnormals, which gradients often are.
        return np.asarray(_float16_values().take(x.view(np.uint16), mode="wrap"))
    return x.astype(np.float32) if x.dtype in (np.float16, _BFLOAT16) else x


def slices(rows: int, width: int = 1, elements: int = _ELEMENTS) -> Iterator[slice]:
    """Cuts the rows of a table into blocks. An empty table has one block."""
    step = max(elements // max(width, 1), 1)
    return (slice(start, min(start + step, rows)) for start in range(0, max(rows, 1), step))


def numbers_in(x: Array) -> Iterator[Array]:
    """The elements, block by block, with half types widened."""
    flat = x.ravel()
    return (as_numbers(flat[block]) for block in slices(flat.size))


def reduced(
    of_block: Callable[[slice], Value],
    combine: Callable[[Value, Value], Value],
    rows: int,
    width: int = 1,
) -> Value:
    """Combines the values of all the blocks of a table. Threads share a very large one."""
    if rows * width < _FEWEST_ELEMENTS_FOR_THREADS or _thread_count() == 1:
        return functools.reduce(combine, map(of_block, slices(rows, width)))
    blocks = list(slices(rows, width, _ELEMENTS_FOR_A_THREAD))
    count = min(_thread_count(), len(blocks))

    def of_share(first: int) -> Value:
        with np.errstate(all="ignore"):
            return functools.reduce(combine, map(of_block, blocks[first::count]))

    return functools.reduce(combine, _threads().map(of_share, range(count)))


def for_each(act: Callable[[slice], None], rows: int, width: int = 1) -> None:
    reduced(act, lambda _first, _second: None, rows, width)


def are_identical(a: Array, b: Array) -> bool:
    """Whether two arrays have the same type, shape and bits."""
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    if a.dtype == object:
        return np.array_equal(a, b)
    bits = f"u{min(a.itemsize, 8)}"
    a, b = a.ravel().view(bits), b.ravel().view(bits)
    return all((a[block] == b[block]).all() for block in slices(a.size))


@functools.cache
def _float16_values() -> Array:
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


@functools.cache
def _thread_count() -> int:
    """No more than TensorFlow may use, which is one within a budget."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0) or cores or 1, _MOST_THREADS)


@functools.cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_thread_count())
