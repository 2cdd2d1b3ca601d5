"""A call that is being judged, and what is remembered of the calls before it."""

import dataclasses

from sterling._checking.channel import Array
from sterling._checking.graphs.call import Call
from sterling._checking.graphs.nodes import Node
from sterling._checking.judging.comparison import Noise
from sterling._checking.judging.program_under_test import ProgramUnderTest
from sterling._checking.reporting.findings import Fault, Unit


@dataclasses.dataclass(eq=False)
class History:
    """What the judge remembers of one op's or cluster's kernel between calls."""

    unit: Unit
    calls: int = 0
    next_audit: int = 1
    """The call at which the next audit is due. An audit checks a cluster op by op."""
    needs_decisions: bool = False
    noise: dict[int, Noise] = dataclasses.field(default_factory=dict)
    has_shown_nan: bool = False
    fault: Fault | None = None
    last_draw: tuple[bytes, bytes] | None = None
    covered: set[str] = dataclasses.field(default_factory=set)
    """The nodes that have been checked."""
    covered_in_full: set[str] = dataclasses.field(default_factory=set)
    """Those of them that have been checked in more than a spot."""

    def for_a_piece(self) -> "History":
        """What is known of one piece of a cluster, such as its fault, says nothing of the next."""
        return History(self.unit, covered=self.covered, covered_in_full=self.covered_in_full)


@dataclasses.dataclass(frozen=True)
class Case:
    """One call that is being judged."""

    program: ProgramUnderTest
    history: History
    node: Node
    step: int
    call: Call
    results: list[Array]

    def of(self, call: Call, results: list[Array]) -> "Case":
        return dataclasses.replace(self, call=call, results=results)
