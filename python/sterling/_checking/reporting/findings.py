"""What `verify` and `compare` find. docs/verify.md describes each field."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Statistics:
    """`min`, `max`, `mean` and `std` are of the finite elements."""

    min: float
    max: float
    mean: float
    std: float
    nans: int
    infinities: int
    zeros: int


@dataclass(frozen=True)
class Operand:
    dtype: str
    shape: list[int]
    statistics: Statistics | None

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Mismatch:
    """One result that is wrong."""

    result: str
    device: Operand
    cpu: Operand
    wrong_elements: int
    worst_index: list[int]
    device_value: float
    cpu_value: float
    passing_atol: float
    """The smallest absolute tolerance that would have passed by itself."""
    passing_rtol: float
    """The smallest tolerance relative to the CPU's values that would have passed by itself."""


@dataclass(frozen=True)
class Place:
    """Where a node is in the model, and where the program was when it ran."""

    node: str
    layer: str | None
    step: int
    source: str | None = None
    position: str | None = None
    """Keras's epoch and batch."""


@dataclass
class Fault:
    op: str
    """For a group, the op whose result is wrong."""
    group: list[str]
    """The ops that are wrong together, or just the one."""
    place: Place
    symptoms: list[str]
    inputs: list[Operand]
    mismatches: list[Mismatch]
    reproducer: str | None = None
    wrong_calls: int = 1

    @property
    def title(self) -> str:
        shown = self.group if len(self.group) <= 8 else [f"{len(self.group)} ops up to {self.op}"]
        return " + ".join(shown)


@dataclass(frozen=True)
class NanOrigin:
    op: str
    place: Place
    blame: str
    """"device", "model" if the CPU makes it too, or "input" if it came from outside the device."""
    inputs: list[Operand]


@dataclass(frozen=True)
class NodeError:
    node: str
    op: str
    error: float


@dataclass
class Unit:
    """A cluster, or all the calls of one op by itself.

    Each error is divided by what rounding can explain, so above 1 is a fault.
    """

    name: str
    ops: int
    checked_calls: int = 0
    loosely_checked_calls: int = 0
    wrong_calls: int = 0
    worst_error: float = 0.0
    error_by_step: list[tuple[int, float]] = field(default_factory=list)
    error_by_node: list[NodeError] = field(default_factory=list)
    covered_ops: int = 0
    """How many of its ops have been checked at least once."""
    covered_at_step: int | None = None
    """The step of the sample with which all of them had been."""
    parts: int = 1
    """Within a budget, how many samples it takes to check them all in full."""
    spot_checked_ops: int = 0
    """How many of the `covered_ops` have so far had only spot checks."""


@dataclass
class Findings:
    """The contents of a `Report`, which adds the ways to print them."""

    command: str
    subject: str
    device: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    every: int = 1
    faults: list[Fault] = field(default_factory=list)
    nans: list[NanOrigin] = field(default_factory=list)
    units: list[Unit] = field(default_factory=list)
    unchecked: dict[str, int] = field(default_factory=dict)
    """For each reason, the calls that could not be judged."""
    notes: list[str] = field(default_factory=list)
    failure: str | None = None
    """Why the check itself failed, if it did."""
    script_status: int | None = None
    folder: str | None = None
    script_failure: str | None = None
    """How the script ended, if not well, as in "was killed by SIGKILL"."""
    no_device: str | None = None
    """Why the script had no device, if it had none."""
    budget: float | None = None
    """The share of the program's time that checking was allowed."""
    on_fault: str = "warn"
    device_calls: int = 0
    """All calls of ops and clusters on the device, checked or not."""
    unsampled_kernels: int = 0
    """Clusters and single ops of which no call was sampled."""

    @property
    def checked_calls(self) -> int:
        return sum(unit.checked_calls for unit in self.units)

    @property
    def verdict(self) -> str:
        if self.faults:
            return "fault"
        return "passed" if self.checked_calls and not self.failure else "unchecked"

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def tone(self) -> str:
        """The verdict by which the report is coloured. A pass in part is not shown as a pass."""
        is_in_part = self.passed and (self.script_failure or self.unchecked)
        return "unchecked" if is_in_part else self.verdict

    @property
    def exit_status(self) -> int:
        return self.script_status or {"passed": 0, "fault": 1, "unchecked": 2}[self.verdict]
