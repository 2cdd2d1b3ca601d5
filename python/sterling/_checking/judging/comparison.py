"""How far one result is from the CPU's, and how far it may be."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from sterling._checking.channel import Array
from sterling._checking.judging import blocks
from sterling._checking.judging.blocks import as_numbers
from sterling._checking.judging.rounding import EPSILON

_PLAIN_ULPS = 128
"""The base tolerance for float32 and float64, in units in the last place. Half types get 2."""
MARGIN = 4
"""An element may be off by this many times the largest change that a rounding trial made in it."""

_ALL = slice(None)
_CHANNELS_TO_JUDGE_A_ROW = 32

_name_of: Callable[[np.dtype], str] = functools.cache(operator.attrgetter("name"))
"""numpy takes longer to work out a type's name than to compare a small tensor."""


def distance(a: Array, b: Array) -> Array:
    """The element-wise |a - b|. Two NaNs agree, and a NaN is infinitely far from any number."""
    if a.dtype.kind not in "fc":
        return np.where(a == b, np.float32(0), np.float32(np.inf))
    gap = _magnitude_of_difference(a, b)
    if not math.isfinite(gap.max(initial=0)):
        gap[np.isnan(gap)] = np.inf
        gap[(a == b) | (np.isnan(a) & np.isnan(b))] = 0
    return gap


def _magnitude_of_difference(a: Array, b: Array) -> Array:
    difference = np.asarray(a - b)
    return np.asarray(np.abs(difference, out=None if a.dtype.kind == "c" else difference))


def _finite(x: Array) -> Array:
    return x if math.isfinite(x.max(initial=0)) else np.where(np.isfinite(x), x, 0)


def _size(value: Array, before: Array | None = None) -> Array:
    """The magnitude of each element, or of its update. One that is not finite counts as zero."""
    if before is None:
        return _finite(np.abs(as_numbers(value)))
    return _finite(_magnitude_of_difference(as_numbers(value), as_numbers(before)))


def _by_channel(x: Array) -> Array:
    """A table with a column for each channel, or with one column if the channels are too short."""
    has_channels = x.ndim >= 2 and x.size >= 16 * x.shape[-1] > 0
    return x.reshape(-1, x.shape[-1] if has_channels else 1)


@dataclasses.dataclass(frozen=True)
class _Sizes:
    median: float
    """Of the sizes that are not zero."""
    means: Array
    """For each channel."""

    @classmethod
    def of(cls, size_of: Callable[..., Array], *tables: Array) -> "_Sizes":
        def in_block(rows: slice) -> Array:
            return size_of(*(table[rows] for table in tables))

        def positive(sizes: Array) -> Array:
            return np.asarray(sizes[sizes > 0])

        count, width = tables[0].shape
        step = (count * width // 1024) | 1
        sample = positive(size_of(*(table.ravel()[::step] for table in tables)))
        sums = blocks.reduced(lambda rows: in_block(rows).sum(axis=0), np.add, count, width)
        if not sample.size and sums.any():
            sample = np.concatenate([positive(in_block(b)) for b in blocks.slices(count, width)])
        return cls(float(np.median(sample)) if sample.size else 0.0, sums / max(count, 1))

    def typical(self, most_medians: float) -> Array:
        """The usual size in each channel, so that one small channel is held to its own scale.

        It is capped at some times the median, or else a mask of -1e9 would hide all errors.
        """
        return np.asarray(np.minimum(most_medians * self.median, self.means))


def _excess_by_row(spread: Array, typical: Array) -> Array | None:
    """By how many times its channel's typical noise each row is noisier than that.

    A weight's gradient is a sum of outer products, so its noise has a scale for each row as well.
    Where that is large, some of a million elements hardly move in any trial, by mere chance.
    """
    moving = np.flatnonzero(typical > 0)
    if moving.size < _CHANNELS_TO_JUDGE_A_ROW:
        return None
    some = moving[:: moving.size // _CHANNELS_TO_JUDGE_A_ROW]
    scales = np.median(_finite(spread[:, some]) / typical[some], axis=1, keepdims=True)
    return np.asarray(np.maximum(_finite(scales) - 1, 0))


@dataclasses.dataclass(frozen=True)
class Noise:
    """How far rounding trials moved one result of a call."""

    shape: tuple[int, ...]
    typical: Array
    """For each channel."""
    size: float
    """The mean size of the result then, or of a variable's update."""


class Comparison:
    """Compares one result with the CPU's. For a variable, `before` is its value before the call.

    `known` is what trials did to this result in an earlier call.
    """

    def __init__(
        self,
        index: int,
        actual: Array,
        expected: Array,
        before: Array | None,
        known: Noise | None = None,
    ) -> None:
        self.index = index
        self.dtype = _name_of(expected.dtype)
        self.size = expected.size
        self.is_comparable = actual.shape == expected.shape and actual.dtype == expected.dtype
        self._given = actual, expected, before
        self._actual, self._expected = _by_channel(actual), _by_channel(expected)
        is_update = before is not None and before.shape == expected.shape
        self._before = _by_channel(before) if before is not None and is_update else None
        self._spread: Array | None = None
        self._typical_noise: Array | None = None
        self._row_excess: Array | None = None
        self.error_ratio = 0.0 if self.is_comparable else math.inf
        """The largest ratio of an element's error to its allowed error. Above 1 is wrong."""
        if self.is_comparable and not blocks.are_identical(actual, expected):
            self._typical_noise = self._noise_as_before(known) if known else None
            self.error_ratio = self._error_ratio()

    @property
    def actual(self) -> Array:
        return as_numbers(self._given[0])

    @property
    def expected(self) -> Array:
        return as_numbers(self._given[1])

    @property
    def before(self) -> Array | None:
        return None if self._given[2] is None else as_numbers(self._given[2])

    @property
    def error(self) -> Array:
        return distance(self.actual, self.expected)

    def allowed(self) -> Array:
        """The error that each element may have."""
        return self._allowed(_ALL, self._least_allowed()).reshape(self._given[1].shape)

    def wrong(self) -> Array:
        return np.asarray(self.error > self.allowed())

    def allow_for(self, trial: Array | None) -> None:
        """Widens the allowed error, given a result that differs from the CPU's only by rounding.

        The noise of earlier calls then no longer counts, even if the trial gave no result.
        """
        if not self.is_comparable:
            if trial is not None and trial.shape == self._given[0].shape:
                self.error_ratio = 1.0  # rounding alone can change this result's shape
            return
        if trial is not None and trial.shape == self._given[1].shape:
            self._widen_spread(_by_channel(trial))
        self._typical_noise = None
        if self._spread is not None:
            self._typical_noise = _Sizes.of(_finite, self._spread).typical(30)
            self._row_excess = _excess_by_row(self._spread, self._typical_noise)
        self.error_ratio = self._error_ratio()

    def noise(self) -> Noise | None:
        if self._spread is None or self._typical_noise is None or self.dtype not in EPSILON:
            return None
        return Noise(self._given[1].shape, self._typical_noise, float(self._sizes.means.mean()))

    def _noise_as_before(self, known: Noise) -> Array | None:
        """The typical change that trials made in an earlier call, which stands in for new trials.

        That is the smallest term of what those trials allowed. It shrinks if the result has, and
        never grows.
        """
        if known.shape != self._given[1].shape or not known.size > 0 or self.dtype not in EPSILON:
            return None
        return known.typical * min(1, float(self._sizes.means.mean()) / known.size)

    def _widen_spread(self, trial: Array) -> None:
        if self._spread is None:
            self._spread = np.zeros(trial.shape, self._error(slice(0)).dtype)
        spread = self._spread

        def widen(rows: slice) -> None:
            change = distance(as_numbers(trial[rows]), as_numbers(self._expected[rows]))
            if self.dtype in EPSILON and math.isinf(change.max(initial=0)):
                # An overflow in a trial excuses the device's, and nothing else.
                change[np.isinf(change) & np.isfinite(self._error(rows))] = 0
            np.maximum(spread[rows], change, out=spread[rows])

        blocks.for_each(widen, *trial.shape)

    @functools.cached_property
    def _sizes(self) -> _Sizes:
        """A variable is judged by its update, which may be far smaller than its value."""
        if self._before is None:
            return _Sizes.of(_size, self._expected)
        return _Sizes.of(_size, self._expected, self._before)

    @functools.cached_property
    def _tolerance(self) -> float:
        epsilon = EPSILON[self.dtype]
        return max(2 * epsilon, _PLAIN_ULPS * min(epsilon, EPSILON["float32"]))

    def _least_allowed(self) -> Array | float:
        """The part of the allowed error that all the elements of a channel share."""
        # With few trials, some elements have hardly moved by mere chance.
        noise = 0.0 if self._typical_noise is None else self._typical_noise
        if self.dtype not in EPSILON:
            return noise
        typical = self._sizes.typical(1)
        # A GPU may flush what is below the smallest normal number.
        floor = 2.0**-24 if self.dtype == "float16" else 4 * float(np.finfo(typical.dtype).tiny)
        return self._tolerance * typical + floor + noise

    def _allowed(self, rows: slice, least: Array | float) -> Array:
        expected = as_numbers(self._expected[rows])
        if self.dtype not in EPSILON:
            allowed = np.zeros(expected.shape)
        elif self._before is None:
            allowed = _size(expected)
            allowed *= self._tolerance
        else:
            allowed, of_value = _size(expected, self._before[rows]), _size(expected)
            allowed *= self._tolerance
            of_value *= 2 * EPSILON[self.dtype]
            allowed += of_value
        allowed += least
        if self._spread is not None:
            allowed += MARGIN * self._spread[rows]
        if self._row_excess is not None:
            allowed += self._row_excess[rows] * self._typical_noise
        return allowed

    def _error(self, rows: slice) -> Array:
        return distance(as_numbers(self._actual[rows]), as_numbers(self._expected[rows]))

    def _error_ratio(self) -> float:
        least = self._least_allowed()

        def in_block(rows: slice) -> float:
            error = self._error(rows)
            if not error.max(initial=0):
                return 0.0
            error /= self._allowed(rows, least)
            # Zero over zero is agreement, and infinity over infinity is an excused difference.
            return float(np.fmax.reduce(error, axis=None, initial=0))

        return blocks.reduced(in_block, max, *self._expected.shape)
