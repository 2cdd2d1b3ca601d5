"""What rounding can do to a call, found by running it on the CPU with other rounding errors.

Each trial disturbs every op about as much as another correct kernel might. Trials come in pairs of
opposite sign, so that a value which sits beside a threshold crosses it in one of the two.
"""

import functools
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from sterling._checking.channel import Array, aligned_bytes
from sterling._checking.graphs.call import Call, CannotRunError
from sterling._checking.graphs.nodes import Node
from sterling._checking.reference import kernels
from sterling._checking.reference.interpreter import Compute, evaluate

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


def trials(call: Call) -> Iterator[list[list[Array]]]:
    """Rounds of trials, each with the call's results. One round uses double precision instead."""
    for seed, ulps in enumerate(_ULPS_BY_ROUND):
        computes: list[Compute] = (
            [_Disturbed(seed, sign, ulps) for sign in (1, -1)]
            if ulps
            else [functools.partial(kernels.run, wider=kernels.DOUBLE)]
        )
        try:
            yield [evaluate(call, compute) for compute in computes]
        except CannotRunError:
            yield []  # for example, a disturbed value failed an Assert


@functools.cache
def _noise() -> Array:
    """Fixed random numbers of either sign, with magnitudes between 0.5 and 1, twice over."""
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], _NOISE_LENGTH)
    return np.tile(np.asarray(signs * rng.uniform(0.5, 1, _NOISE_LENGTH), np.float32), 2)


def _holds_counts(x: Array) -> bool:
    """Masks, counts and exponents are small whole numbers, which nothing has rounded."""
    if x.dtype.kind == "c" or (x.size and not float(x.flat[0]).is_integer()):
        return False
    most = min(2.0**16, 1 / EPSILON[x.dtype.name])
    return all(
        np.all((np.rint(part) == part) & (np.abs(part) <= most)) for part in (x.flat[:64], x)
    )


class _Disturbed:
    def __init__(self, seed: int, sign: int, ulps: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._sign = sign
        self._ulps = ulps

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
        return [
            self._moved(x, ulps if i < count else _ULPS_OF_ONE_ROUNDING, is_rounded=True)
            for i, x in enumerate(results)
        ]

    def _with_moved_inputs(self, node: Node, inputs: list[Any]) -> list[Any]:
        pairs = list(zip(inputs, node.input_types, strict=True))
        wide = kernels.widened(node, kernels.SINGLE)
        moved = [
            x if dtype == tf.resource else self._moved(tf.cast(x, wide_type), self._ulps)
            for (x, dtype), wide_type in zip(pairs, wide.input_types, strict=True)
        ]
        return kernels.run(node, moved)

    def _moved(self, tensor: Any, ulps: float, is_rounded: bool = False) -> Any:
        start = int(self._rng.integers(_NOISE_LENGTH))
        if tensor.dtype.name not in EPSILON or _holds_counts(x := kernels.array_of(tensor)):
            return tensor
        working = kernels.SINGLE.get(tensor.dtype, tensor.dtype)
        size = max(ulps * EPSILON[working.name], EPSILON[tensor.dtype.name] * is_rounded)
        real = np.dtype(working.real_dtype.as_numpy_dtype)
        factors = _factors(x.size, start, real.type(self._sign * size)).reshape(x.shape)
        moved = np.multiply(x, factors, out=factors if x.dtype == real else None)
        return kernels.tensor_of(np.asarray(moved, x.dtype))


def _factors(count: int, start: int, scale: Any) -> Array:
    """One plus the scaled noise from `start` on, which repeats as often as it must."""
    factors: Array = aligned_bytes(count * scale.itemsize).view(scale.dtype)
    for at in range(0, count, _NOISE_LENGTH):
        piece = factors[at : at + _NOISE_LENGTH]
        np.multiply(_noise()[start : start + piece.size], scale, out=piece)
    factors += 1
    return factors


def _largest(tensors: list[Any]) -> int:
    return max((int(tensor.shape.num_elements()) for tensor in tensors), default=0)
