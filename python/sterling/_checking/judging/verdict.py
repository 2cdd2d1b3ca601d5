"""Whether a device's results are the CPU's, up to rounding."""

import itertools
from collections.abc import Mapping

from sterling._checking.channel import Array
from sterling._checking.graphs.call import Call, CannotRunError
from sterling._checking.judging import ambiguous_ops, rounding
from sterling._checking.judging.comparison import MARGIN, Comparison, Noise
from sterling._checking.reference.interpreter import Compute, evaluate

_MOST_SMALL_ELEMENTS = 1 << 12


class Verdict:
    """Compares all of a call's results. Raises CannotRunError if the CPU cannot run the call.

    `known` is the noise that trials found in each result of an earlier call.
    """

    def __init__(
        self,
        call: Call,
        results: list[Array],
        expected: list[Array] | None = None,
        known: Mapping[int, Noise] | None = None,
    ) -> None:
        self.call = call
        self.results = results
        self.expected = evaluate(call) if expected is None else expected
        self._known = known or {}
        self._rounds = rounding.rounds()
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
        if self.passed:
            return self
        for trial in itertools.chain.from_iterable(itertools.islice(self._rounds, most_rounds)):
            self._allow_for(trial, self.failures)
            if self.passed:
                break
        return self

    def learning_noise(self, known: dict[int, Noise], most_rounds: int) -> "Verdict":
        """Like `allowing_for_rounding`, but trials that explain everything add to `known`."""
        if self.passed:
            return self
        # A result that only just passes now may fail in a later call. But if only small results
        # fail, as biases often do, the trial can leave out the gradients of all the large ones.
        are_small = all(each.size <= _MOST_SMALL_ELEMENTS for each in self.failures)
        doubtful = [
            each
            for each in self.comparisons
            if (each.index in known or each.error_ratio > 1 / MARGIN)
            and (each.size <= _MOST_SMALL_ELEMENTS or not are_small)
        ]
        for trial in next(self._rounds, []):
            self._allow_for(trial, doubtful)
            if self.passed:
                break
        noises = {each.index: noise for each in doubtful if (noise := each.noise())}
        if self.allowing_for_rounding(most_rounds - 1).passed:
            known.update(noises)
        return self

    def _allow_for(self, trial: Compute, comparisons: list[Comparison]) -> None:
        try:
            results = evaluate(self.call, trial, wanted=[each.index for each in comparisons])
        except CannotRunError:
            results = None  # for example, a disturbed value failed an Assert
        for each in comparisons:
            each.allow_for(results[each.index] if results else None)

    def _compare(self) -> list[Comparison]:
        graph = self.call.graph
        befores = [None] * len(graph.results) + self.call.variables
        triples = enumerate(zip(self.results, self.expected, befores, strict=True))
        return [
            Comparison(index, actual, expected, before, self._known.get(index))
            for index, (actual, expected, before) in triples
            if actual is not expected
            and not (index < len(graph.results) and graph.is_opaque(graph.results[index]))
        ]
