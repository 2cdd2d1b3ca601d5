"""Spreads the check of a large cluster over many of its calls, with one turn for each sample.

A round covers every op: in spots where it can be cut, and in parts where it cannot. Then the whole
cluster runs once more on the device. The round ends in a few parts of a slower cycle, which checks
every element. Every second cycle cuts at other places, so that the ops beside a cut meet too.
"""

import dataclasses
from collections import deque
from collections.abc import Collection

from sterling._checking.judging.sampling import parts
from sterling._checking.judging.sampling.survey import Survey

_PARTS_IN_A_ROUND = 8


@dataclasses.dataclass(frozen=True)
class Spots:
    names: set[str]


@dataclasses.dataclass(frozen=True)
class Part:
    names: list[str]


class Repetition:
    """The call must come out the same when it is run again."""


class Whole:
    """The cluster is small enough to be checked at once."""


Turn = Spots | Part | Repetition | Whole


class Rota:
    def __init__(self) -> None:
        self._turns: deque[Turn] = deque()
        self._cycle: deque[Part] = deque()
        self._cycles = 0
        self._sample_bytes = 0
        self._is_small = False
        self.round_number = -1
        self.part_count = 1

    def is_due_a_round(self, sample_bytes: int) -> bool:
        return self._has_grown(sample_bytes) or not (self._turns or self._is_small)

    def start_round(self, survey: Survey, sample_bytes: int) -> None:
        sizes = parts.result_bytes(survey)
        self._is_small = sum(sizes.values()) <= parts.MOST_BYTES
        if self._has_grown(sample_bytes) or not self._cycle:
            offset = parts.MOST_BYTES // 2 * (self._cycles % 2)
            self._cycle = deque(map(Part, parts.divided(sizes, offset)))
            self._cycles += 1
            self.part_count = 1 if self._is_small else len(self._cycle)
        thorough = [self._cycle.popleft() for _ in range(min(_PARTS_IN_A_ROUND, len(self._cycle)))]
        self._turns = deque([Spots(set(sizes)), Repetition(), *thorough])
        self._sample_bytes = sample_bytes
        self.round_number += 1

    def next_turn(self) -> Turn:
        return Whole() if self._is_small else self._turns.popleft()

    def go_on_in_spots(self, names: set[str]) -> None:
        self._turns.appendleft(Spots(names))

    def go_on_in_parts(self, survey: Survey, names: Collection[str]) -> None:
        """The nodes need not be neighbours, so their inputs count too."""
        nodes = (node for node in survey.call.graph.outermost if node.name in names)
        sizes = {node.name: survey.bytes_of([*node.inputs, *node.outputs]) for node in nodes}
        self._turns.extendleft(map(Part, reversed(parts.divided(sizes))))

    def _has_grown(self, sample_bytes: int) -> bool:
        return sample_bytes > 2 * self._sample_bytes
