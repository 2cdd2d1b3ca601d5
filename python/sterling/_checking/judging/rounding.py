"""What rounding can do to a call, found by running it on the CPU with other rounding errors.

Each trial disturbs every op about as much as another correct kernel might. Trials come in pairs of
opposite sign, so that a value which sits beside a threshold crosses it in one of the two.
"""

import functools
import itertools
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from sterling._checking.channel import Array, aligned_empty
from sterling._checking.graphs.nodes import Node
from sterling._checking.judging import blocks
from sterling._checking.reference import kernels
from sterling._checking.reference.interpreter import Compute
from sterling._checking.reference.tensors import array_of, tensor_of

EPSILON = {
    "bfloat16": 2.0**-7,
    "float16": 2.0**-10,
    "float32": 2.0**-23,
    "float64": 2.0**-52,
    "complex64": 2.0**-23,
    "complex128": 2.0**-52,
}
ROUNDS = 7

# Each result of these ops is about one rounding from the exact value, whatever the inputs.
_ROUNDS_ONCE = re.compile(
    r"""Add(V2)?|Assign(Add|Sub)VariableOp|BiasAdd|(Div|Mul)(NoNan)?|Exp|LeakyRelu(Grad)?|Log(1p)?
    |RealDiv|Reciprocal|Rsqrt|Sigmoid|Sqrt|Square|SquaredDifference|Sub|Tanh""",
    re.VERBOSE,
)
_ULPS_OF_ONE_ROUNDING = 2
# Other ops may sum terms that cancel, so each round moves their inputs and results by this many
# units in the last place. None marks the round in double precision.
_ULPS_BY_ROUND = (32, 32, None, 64, 64, 128, 128)
_NOISE_LENGTH = 1_000_003
# Gradients in float16 are often subnormal, where the last place is this large whatever the value,
# and relative noise would be rounded away.
_LEAST_FLOAT16 = 2.0**-24


def rounds() -> Iterator[list[Compute]]:
    """Each round's trials, as ways to compute a node. One round uses double precision instead."""
    for seed, ulps in enumerate(_ULPS_BY_ROUND):
        if ulps:
            yield [_Disturbed(seed, sign, ulps) for sign in (1, -1)]
        else:
            yield [functools.partial(kernels.run, wider=kernels.DOUBLE)]


@functools.cache
def _noise() -> Array:
    """Fixed random numbers of either sign, with magnitudes between 0.5 and 1, twice over."""
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], _NOISE_LENGTH)
    return np.tile(np.asarray(signs * rng.uniform(0.5, 1, _NOISE_LENGTH), np.float32), 2)


def _holds_counts(x: Array, dtype: Any) -> bool:
    """Masks, counts and exponents are small whole numbers, which nothing has rounded."""
    if x.dtype.kind == "c" or (x.size and not float(x.flat[0]).is_integer()):
        return False
    most = min(2.0**16, 1 / EPSILON[dtype.name])
    parts = itertools.chain([blocks.as_numbers(x.flat[:64])], blocks.numbers_in(x))
    return all(((np.rint(part) == part) & (np.abs(part) <= most)).all() for part in parts)


class _Disturbed:
    def __init__(self, seed: int, sign: int, ulps: int) -> None:
        self._seed = seed
        self._sign = sign
        self._ulps = ulps
        self._draws: Counter[str] = Counter()

    def __call__(self, node: Node, inputs: list[Any]) -> list[Any]:
        if kernels.is_exact(node.op) or kernels.is_random(node):
            return kernels.run(node, inputs)
        ulps: float = _ULPS_OF_ONE_ROUNDING
        if _ROUNDS_ONCE.fullmatch(node.op):
            results = kernels.run(node, inputs)
        else:
            results = self._with_moved_inputs(node, inputs)
            # A sum of n terms, taken one by one, drifts by about the root of n.
            terms = _largest(inputs) / max(_largest(results), 1)
            ulps = max(self._ulps, math.sqrt(terms))
        count = len(node.output_types)
        sizes = [ulps] * count + [_ULPS_OF_ONE_ROUNDING] * (len(results) - count)
        return [
            self._moved(node, x, x.dtype, size, is_rounded=True)
            for x, size in zip(results, sizes, strict=True)
        ]

    def _with_moved_inputs(self, node: Node, inputs: list[Any]) -> list[Any]:
        wide = kernels.widened(node, kernels.SINGLE)
        moved = [
            x if dtype == tf.resource else self._moved(node, x, dtype, self._ulps)
            for x, dtype in zip(inputs, wide.input_types, strict=True)
        ]
        return kernels.run(node, moved)

    def _moved(
        self, node: Node, tensor: Any, dtype: Any, ulps: float, is_rounded: bool = False
    ) -> Any:
        """The tensor in the type `dtype`, with noise in each element."""
        start = self._start_for(node)
        if dtype.name not in EPSILON or _holds_counts(x := array_of(tensor), dtype):
            return kernels.cast(tensor, dtype)
        working = kernels.SINGLE.get(dtype, dtype)
        size = max(ulps * EPSILON[working.name], EPSILON[dtype.name] * is_rounded)
        scale = working.real_dtype.as_numpy_dtype(self._sign * size)
        is_float16 = is_rounded and dtype == tf.float16
        moved = _with_noise(x, start, scale, np.dtype(working.as_numpy_dtype), is_float16)
        return kernels.cast(tensor_of(moved), dtype)

    def _start_for(self, node: Node) -> int:
        """Both trials of a pair give a node the same noise, whichever other nodes they run."""
        self._draws[node.name] += 1
        return zlib.crc32(f"{self._seed} {self._draws[node.name]} {node.name}".encode())


def _with_noise(x: Array, start: int, scale: Any, dtype: np.dtype, is_float16: bool) -> Array:
    """Multiplies by one plus the scaled noise from `start` on, which repeats as it must."""
    flat, noise = x.ravel(), _noise()
    moved = aligned_empty([x.size], dtype)

    def move(block: slice) -> None:
        first = (start + block.start) % _NOISE_LENGTH
        factors = noise[first : first + block.stop - block.start] * scale
        numbers = blocks.as_numbers(flat[block])
        if is_float16:
            sizes = np.maximum(np.abs(numbers), _LEAST_FLOAT16)
            factors *= np.maximum(_LEAST_FLOAT16 / abs(scale) / sizes, 1)
        factors += 1
        np.multiply(numbers, factors, out=moved[block])

    blocks.for_each(move, x.size)
    return moved.reshape(x.shape)


def _largest(tensors: list[Any]) -> int:
    return max((int(tensor.shape.num_elements()) for tensor in tensors), default=0)
