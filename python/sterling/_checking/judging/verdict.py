"""Whether a device's results are the CPU's, up to rounding."""

import dataclasses
import itertools
import math

import numpy as np

from sterling._checking.channel import Array
from sterling._checking.graphs.call import Call
from sterling._checking.judging import ambiguous_ops, rounding
from sterling._checking.judging.rounding import EPSILON
from sterling._checking.reference.interpreter import evaluate

_PLAIN_ULPS = 128
"""The base tolerance for float32 and float64, in units in the last place. Half types get 2."""
_MARGIN = 4
"""An element may be off by this many times the largest change that a rounding trial made in it."""


def as_numbers(x: Array) -> Array:
    """Widens half types to float32, since numpy is slow in them."""
    return x.astype(np.float32) if x.dtype.name in ("float16", "bfloat16") else x


def distance(a: Array, b: Array) -> Array:
    """The element-wise |a - b|. Two NaNs agree, and a NaN is infinitely far from any number."""
    if a.dtype.name not in EPSILON:
        return np.where(a == b, np.float32(0), np.float32(np.inf))
    gap = _magnitude_of_difference(a, b)
    if not np.isfinite(gap.max(initial=0)):
        gap[np.isnan(gap)] = np.inf
        gap[(a == b) | (np.isnan(a) & np.isnan(b))] = 0
    return gap


def _magnitude_of_difference(a: Array, b: Array) -> Array:
    difference = np.asarray(a - b)
    return np.asarray(np.abs(difference, out=None if a.dtype.kind == "c" else difference))


def _finite(x: Array) -> Array:
    return x if np.isfinite(x.max(initial=0)) else np.where(np.isfinite(x), x, 0)


def _typical(sizes: Array, most_medians: float) -> Array | float:
    """The usual size in each channel, so that one small channel is held to its own scale.

    It is capped at `most_medians` times the median, or else a mask of -1e9 would hide all errors.
    """
    sample = sizes.flat[:: (sizes.size // 1024) | 1]
    sample = sample[sample > 0] if sample.any() else sizes[sizes > 0]
    limit = most_medians * float(np.median(sample)) if sample.size else 0.0
    if sizes.ndim < 2 or sizes.size < 16 * sizes.shape[-1]:
        return min(limit, float(sizes.mean()))
    return np.asarray(np.minimum(limit, sizes.reshape(-1, sizes.shape[-1]).mean(axis=0)))


@dataclasses.dataclass(frozen=True)
class Noise:
    """How far rounding trials moved one result of a call."""

    shape: tuple[int, ...]
    typical: Array | float
    """For each channel."""
    size: float
    """The mean size of the result then, or of a variable's update."""


class Comparison:
    """Compares one result with the CPU's. For a variable, `before` is its value before the call."""

    def __init__(self, index: int, actual: Array, expected: Array, before: Array | None) -> None:
        self.index = index
        self.dtype = expected.dtype.name
        self.actual = as_numbers(actual)
        self.expected = as_numbers(expected)
        self.before = None if before is None else as_numbers(before)
        self._spread: Array | None = None
        self._known_noise: Array | float = 0.0
        self.is_comparable = actual.shape == expected.shape and actual.dtype == expected.dtype
        self.error_ratio = self._error_ratio() if self.is_comparable else math.inf
        """The largest ratio of an element's error to its allowed error. Above 1 is wrong."""

    def allow_for(self, trials: list[Array]) -> None:
        """Widens the allowed error, given results that differ from the CPU's only by rounding."""
        self._known_noise = 0.0
        if not self.is_comparable:
            if any(trial.shape == self.actual.shape for trial in trials):
                self.error_ratio = 1.0  # rounding alone can change this result's shape
            return
        for trial in map(as_numbers, trials):
            if trial.shape != self.expected.shape:
                continue
            change = distance(trial, self.expected)
            if self.dtype in EPSILON and np.isinf(change.max(initial=0)):
                # An overflow in a trial excuses the device's, and nothing else.
                change[np.isinf(change) & np.isfinite(self.error)] = 0
            self._spread = change if self._spread is None else np.maximum(self._spread, change)
        self.error_ratio = self._error_ratio()

    def noise(self) -> Noise | None:
        if self._spread is None or self.dtype not in EPSILON:
            return None
        return Noise(self.expected.shape, _typical(_finite(self._spread), 30), self._mean_size())

    def allow_as_before(self, noise: Noise) -> None:
        """Allows the typical change that trials made in an earlier call, in place of new trials.

        That is the smallest term of what those trials allowed. It shrinks if the result has, and
        never grows.
        """
        if self.is_comparable and noise.shape == self.expected.shape and noise.size > 0:
            self._known_noise = noise.typical * min(1, self._mean_size() / noise.size)
            self.error_ratio = self._error_ratio()

    def _mean_size(self) -> float:
        is_update = self.before is not None and self.before.shape == self.expected.shape
        change = self.expected - self.before if is_update else self.expected
        return float(_finite(np.asarray(np.abs(change))).mean())

    @property
    def error(self) -> Array:
        return distance(self.actual, self.expected)

    def allowed(self) -> Array:
        """The error that each element may have."""
        allowed = (
            self._plain_allowance() if self.dtype in EPSILON else np.zeros(self.expected.shape)
        )
        if self._spread is not None:
            # With few trials, some elements have hardly moved by mere chance.
            return np.asarray(
                allowed + _MARGIN * self._spread + _typical(_finite(self._spread), 30)
            )
        allowed += self._known_noise
        return allowed

    def wrong(self) -> Array:
        return np.asarray(self.error > self.allowed())

    def _plain_allowance(self) -> Array:
        epsilon = EPSILON[self.dtype]
        tolerance = max(2 * epsilon, _PLAIN_ULPS * min(epsilon, EPSILON["float32"]))
        sizes = _finite(np.asarray(np.abs(self.expected)))
        # A GPU may flush what is below the smallest normal number.
        floor = 2.0**-24 if self.dtype == "float16" else 4 * float(np.finfo(sizes.dtype).tiny)
        allowed = sizes
        if self.before is not None and self.before.shape == sizes.shape:
            # A variable is judged by its update, which may be far smaller than its value.
            allowed = _finite(_magnitude_of_difference(self.expected, self.before))
        # In place, since a step has as many elements to compare as the model has weights.
        least = tolerance * _typical(allowed, 1) + floor
        allowed *= tolerance
        allowed += least
        if allowed is not sizes:
            sizes *= 2 * epsilon
            allowed += sizes
        return allowed

    def _error_ratio(self) -> float:
        error = self.error
        if not error.max(initial=0):
            return 0.0
        error /= self.allowed()
        # Zero over zero is agreement, and infinity over infinity is an excused difference.
        return float(np.fmax.reduce(error, axis=None, initial=0))


class Verdict:
    """Compares all of a call's results. Raises CannotRunError if the CPU cannot run the call."""

    def __init__(self, call: Call, results: list[Array], expected: list[Array] | None = None):
        self.call = call
        self.results = results
        self.expected = evaluate(call) if expected is None else expected
        self._rounds = rounding.trials(call)
        self.comparisons = self._compare()
        self.is_other_answer = False
        """Whether the results pass only because the op has more than one right answer."""
        if not self.passed and call.graph.is_one_op:
            self.expected = ambiguous_ops.nearest_valid(call, results, self.expected)
            self.comparisons = self._compare()
            self.is_other_answer = self.passed

    @property
    def failures(self) -> list[Comparison]:
        return [each for each in self.comparisons if each.error_ratio > 1]

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def error_ratio(self) -> float:
        return max((each.error_ratio for each in self.comparisons), default=0.0)

    def allowing_for_rounding(self, most_rounds: int = rounding.ROUNDS) -> "Verdict":
        """Runs trials until they explain every difference, or there are no more."""
        rounds = itertools.islice(self._rounds, most_rounds)
        while (failures := self.failures) and (trials := next(rounds, None)) is not None:
            for each in failures:
                each.allow_for([trial[each.index] for trial in trials])
        return self

    def allowing_as_before(self, known: dict[int, Noise], most_rounds: int) -> "Verdict":
        """Runs trials only if the noise that is `known` of each result does not explain it.

        New trials that explain everything add to what is known.
        """
        for each in self.failures:
            if each.index in known:
                each.allow_as_before(known[each.index])
        if self.passed:
            return self
        # A result that only just passes now may fail in a later call.
        doubtful = [
            each
            for each in self.comparisons
            if each.index in known or each.error_ratio > 1 / _MARGIN
        ]
        trials = next(self._rounds, [])
        for each in doubtful:
            each.allow_for([trial[each.index] for trial in trials])
        noises = {each.index: noise for each in doubtful if (noise := each.noise())}
        if self.allowing_for_rounding(most_rounds - 1).passed:
            known.update(noises)
        return self

    def _compare(self) -> list[Comparison]:
        graph = self.call.graph
        befores = [None] * len(graph.results) + self.call.variables
        triples = enumerate(zip(self.results, self.expected, befores, strict=True))
        return [
            Comparison(index, actual, expected, before)
            for index, (actual, expected, before) in triples
            if actual is not expected
            and not (index < len(graph.results) and graph.is_opaque(graph.results[index]))
        ]
