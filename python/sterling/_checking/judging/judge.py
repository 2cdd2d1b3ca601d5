"""Judges each call that a program sends, and keeps the report."""

import dataclasses
import hashlib
import re
import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sterling._checking.channel import CLUSTER_OP, Array, Message
from sterling._checking.graphs.call import Call, CannotRunError, results_in
from sterling._checking.graphs.nodes import Node
from sterling._checking.judging import diagnosis, reproducer_writer
from sterling._checking.judging.ambiguous_ops import has_nan, other_valid_answer
from sterling._checking.judging.layer_attribution import place_of
from sterling._checking.judging.localisation import OpByOp, assess, smallest_wrong_group
from sterling._checking.judging.program_under_test import ProgramUnderTest, unit_in
from sterling._checking.judging.rota import Rota, call_of_part
from sterling._checking.judging.verdict import Noise, Verdict
from sterling._checking.reference import kernels
from sterling._checking.report import Report
from sterling._checking.reporting import summary
from sterling._checking.reporting.findings import Fault, NanOrigin, NodeError, Place, Unit
from sterling._checking.standalone.reproduce import is_another_distribution

_MOST_POINTS = 2000
_MOST_NANS = 5
_CALLS_BETWEEN_TRIALS = 32
_FEWEST_RANDOM_BYTES = 16
"""A draw with fewer distinct bytes than this may repeat by chance, so a repeat is no fault."""
_OTHER_STREAM = (
    "The device's random numbers are not the CPU's, so only their distribution was checked."
)


@dataclasses.dataclass
class _History:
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
    rota: Rota = dataclasses.field(default_factory=Rota)
    covered: set[str] = dataclasses.field(default_factory=set)
    """The nodes that have been checked."""


@dataclasses.dataclass(frozen=True)
class _Case:
    """One call that is being judged."""

    program: ProgramUnderTest
    history: _History
    node: Node
    step: int
    call: Call
    results: list[Array]

    def of(self, call: Call, results: list[Array]) -> "_Case":
        return dataclasses.replace(self, call=call, results=results)


class Judge:
    def __init__(self, report: Report, folder: Path, announce: Callable[[Fault], None]) -> None:
        self._report = report
        self._folder = folder
        self._announce = announce
        self._histories: dict[tuple[ProgramUnderTest, str], _History] = {}
        self._single_ops: dict[str, Unit] = {}
        self._counts: dict[ProgramUnderTest, tuple[int, int]] = {}
        # Sterling draws the CPU's random numbers. Another plug-in need not.
        self._knows_streams = report.command == "verify"

    def handle(self, program: ProgramUnderTest, message: Message) -> None:
        if message.kind == "device":
            self._report.device = message.text(0)
            return
        if message.kind == "note":
            self._note(message.text(0))
            return
        if message.kind == "no device":
            self._report.no_device = message.text(0)
            return
        if message.kind == "calls":
            self._count(program, int(message.text(0)), int(message.text(1)))
            return
        try:
            if message.kind == "unreadable":
                raise CannotRunError(f"the device raised an error: {message.text(1)}")
            self._check_message(program, message)
        except CannotRunError as error:
            self._leave_unchecked(str(error))
        except ConnectionError:
            raise
        except Exception as error:  # a bug here is reported, and must not stop the program
            last = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{Path(last.filename).name}:{last.lineno}"
            self._report.failure = f"a call could not be judged: {error!r} at {where}"
        if self._report.faults and self._report.on_fault == "stop":
            program.stop(f"Sterling stops the program: {summary.headline(self._report.faults[0])}")
        else:
            program.resume()

    def _count(self, program: ProgramUnderTest, calls: int, kernels: int) -> None:
        self._counts[program] = calls, kernels
        self._report.device_calls, all_kernels = map(sum, zip(*self._counts.values(), strict=True))
        self._report.unsampled_kernels = max(all_kernels - len(self._histories), 0)

    def _check_message(self, program: ProgramUnderTest, message: Message) -> None:
        node, graph = unit_in(message.texts[2])
        key = program, message.text(0)
        if key not in self._histories:
            self._histories[key] = _History(self._unit_for(node, len(graph.work)))
        history, step = self._histories[key], int(message.text(1))
        call = program.call_in(message, graph)
        case = _Case(program, history, node, step, call, [])
        if message.kind == "sample":
            self._check_sample(case, sample_bytes=int(message.text(3)))
        else:
            self._check(case.of(call, results_in(message.tensors, call.variables)))

    def _check_sample(self, case: _Case, sample_bytes: int) -> None:
        """Checks a call whose tensors are still on the device, or one part of it."""
        program, history = case.program, case.history
        if case.node.op != CLUSTER_OP:
            return self._check(case.of(*program.read(case.call)))
        rota = history.rota
        names = rota.next_part(program, case.call, sample_bytes)
        history.unit.parts = rota.part_count
        if names:
            part = call_of_part(program, case.call, names)
            # What is known of one part, such as its fault, says nothing of the next.
            alone = _History(history.unit, covered=history.covered)
            return self._check(dataclasses.replace(case.of(part, program.run(part)), history=alone))
        call, results = program.read(case.call)
        if rota.is_small or not Verdict(call, results, expected=program.repeat(call)).passed:
            self._check(case.of(call, results))
        return None

    def _unit_for(self, node: Node, ops: int) -> Unit:
        if node.op in self._single_ops:
            return self._single_ops[node.op]
        unit = Unit(node.op, ops)
        if node.op != CLUSTER_OP:
            self._single_ops[node.op] = unit
        elif node.name.startswith("sterling/"):
            unit.name = f"cluster {len(self._report.units) - len(self._single_ops) + 1}"
        else:
            unit.name = node.name
        self._report.units.append(unit)
        return unit

    def _check(self, case: _Case) -> None:
        history, unit = case.history, case.history.unit
        history.calls += 1
        is_cluster = case.node.op == CLUSTER_OP
        error = self._check_cluster(case) if is_cluster else self._check_op(case)
        unit.checked_calls += 1
        if unit.covered_at_step is None:
            history.covered.update(node.name for node in case.call.graph.work)
            unit.covered_ops = min(len(history.covered), unit.ops)
            unit.covered_at_step = case.step if unit.covered_ops == unit.ops else None
        unit.wrong_calls += error > 1
        unit.worst_error = max(unit.worst_error, error)
        unit.error_by_step.append((case.step if is_cluster else unit.checked_calls, error))
        if len(unit.error_by_step) > _MOST_POINTS:
            *earlier, last = unit.error_by_step
            pairs = zip(earlier[::2], earlier[1::2], strict=True)
            unit.error_by_step = [max(pair, key=lambda point: point[1]) for pair in pairs] + [last]
        if error <= 1 and not history.has_shown_nan and any(map(has_nan, case.results)):
            history.has_shown_nan = True
            self._trace_nan(case)

    def _check_op(self, case: _Case) -> float:
        verdict = self._judge_op(case.call, case.results)
        if not self._knows_streams and kernels.is_random(case.node) and self._repeats(case):
            self._note_fault(case, case.node, Verdict(case.call, case.results), repeats=True)
            return np.inf
        if not verdict.passed:
            self._note_fault(case, case.node, verdict)
        return verdict.error_ratio

    def _judge_op(self, call: Call, results: list[Array]) -> Verdict:
        verdict = Verdict(call, results)
        if verdict.passed and (note := other_valid_answer(call, verdict.is_other_answer)):
            self._note(note)
        if verdict.passed or self._knows_streams or not kernels.is_random(call.graph.work[0]):
            return verdict.allowing_for_rounding()
        if results[0].shape != verdict.expected[0].shape or is_another_distribution(
            results[0], verdict.expected[0]
        ):
            return verdict
        if not call.graph.work[0].is_stateful:
            self._note(_OTHER_STREAM)
        return Verdict(call, results, expected=results)

    @staticmethod
    def _repeats(case: _Case) -> bool:
        drawn = case.results[0]
        seeds = b"".join(x.tobytes() for x in case.call.arguments)
        last, now = case.history.last_draw, (seeds, hashlib.sha256(drawn.tobytes()).digest())
        case.history.last_draw = now
        is_long_enough = np.unique(drawn).nbytes >= _FEWEST_RANDOM_BYTES
        should_differ = last is not None and (case.node.is_stateful or last[0] != seeds)
        return is_long_enough and should_differ and last is not None and last[1] == now[1]

    def _check_cluster(self, case: _Case) -> float:
        history, device = case.history, case.program.run
        if history.fault:
            error = (
                Verdict(case.call, case.results).allowing_for_rounding(most_rounds=2).error_ratio
            )
            history.fault.wrong_calls += error > 1
            if error > 1 and history.calls >= history.next_audit:  # one fault may hide another
                history.next_audit = 2 * history.calls
                self._audit(case)
            return error
        if history.calls % _CALLS_BETWEEN_TRIALS == 0:
            history.noise.clear()
        try:
            whole = assess(case.call, case.results, device, history.needs_decisions, history.noise)
        except CannotRunError:
            if history.calls == 1:
                self._audit(case)
            raise
        history.needs_decisions = whole.needed_decisions or whole.is_loose
        history.unit.loosely_checked_calls += whole.is_loose and whole.verdict.passed
        is_first = history.calls == 1 and not self._report.budget
        is_due = is_first or (whole.is_loose and history.calls >= history.next_audit)
        if whole.verdict.passed and not is_due:
            return whole.verdict.error_ratio

        history.next_audit = 2 * history.calls
        audit = self._audit(case)
        if audit.wrong:
            return max(
                whole.verdict.error_ratio, *(each.error_ratio for _, each in audit.wrong.values())
            )
        if whole.verdict.passed:
            return whole.verdict.error_ratio
        # Each op is right alone. If the device's op-by-op results match its fused ones, the
        # difference from the CPU comes from a tie that was broken another way.
        as_unfused = Verdict(case.call, case.results, expected=audit.results)
        if as_unfused.passed:
            return as_unfused.error_ratio
        group = smallest_wrong_group(case.call, device)
        verdict = group or Verdict(case.call, case.results).allowing_for_rounding()
        verdict = whole.verdict if verdict.passed else verdict
        self._note_fault(case, _last_node(verdict), verdict, recurs=group is not None)
        return whole.verdict.error_ratio

    def _audit(self, case: _Case) -> OpByOp:
        audit = OpByOp(case.call, case.program.run, self._judge_op)
        case.history.unit.error_by_node = [
            NodeError(name, op, error_ratio)
            for name, (op, error_ratio) in audit.error_ratios.items()
        ]
        counted = case.history.fault and case.history.fault.group
        for node, verdict in audit.wrong.values():
            if [node.op] != counted:
                self._note_fault(case, node, verdict)
        return audit

    def _note_fault(
        self, case: _Case, node: Node, verdict: Verdict, repeats: bool = False, recurs: bool = True
    ) -> None:
        group = [each.op for each in verdict.call.graph.work]
        known = next((fault for fault in self._report.faults if fault.group == group), None)
        if known:
            known.wrong_calls += 1
            case.history.fault = known
            return
        symptoms = [diagnosis.REPEATS] if repeats else diagnosis.symptoms(verdict, case.program.run)
        if not recurs:
            symptoms.insert(0, "The same inputs gave right results when run again.")
        elif len(group) > 1:
            symptoms.insert(
                0, "Each of these ops is right by itself; only their fused form is not."
            )
        place = self._place(node.name, case)
        inputs = [diagnosis.operand(x) for x in verdict.call.arguments]
        fault = Fault(node.op, group, place, symptoms, inputs, diagnosis.mismatches(verdict))
        case.history.fault = fault
        self._report.faults.append(fault)
        if diagnosis.MAKES_NAN in symptoms:
            self._report.nans.append(NanOrigin(node.op, place, "device", inputs))
        self._save_reproducer(fault, verdict)
        self._announce(fault)

    def _save_reproducer(self, fault: Fault, verdict: Verdict) -> None:
        test = "values"
        if diagnosis.REPEATS in fault.symptoms and any(
            n.is_stateful for n in verdict.call.graph.work
        ):
            test = "varies"
        elif not self._knows_streams and all(map(kernels.is_random, verdict.call.graph.work)):
            test = "distribution" if diagnosis.REPEATS not in fault.symptoms else test
        name = f"fault-{len(self._report.faults)}-{re.sub('[^A-Za-z0-9]', '', fault.op)}"
        try:
            fault.reproducer = str(
                reproducer_writer.save(verdict, test, fault.title, self._folder / name)
            )
        except OSError as error:
            self._report.notes.append(f"A reproducer could not be saved: {error}")

    def _trace_nan(self, case: _Case) -> None:
        nans = self._report.nans
        is_inherited = any(map(has_nan, case.call.arguments))
        if len(nans) >= _MOST_NANS or (nans and is_inherited):
            return
        origin = diagnosis.first_nan(case.call)
        # Among samples, a NaN that is handed in may well have been made by an op in between.
        if origin is None and (self._report.budget or not is_inherited):
            return
        node, inputs = origin or (case.node, [x for x in case.call.arguments if has_nan(x)])
        is_cluster = case.node.op == CLUSTER_OP
        op = case.history.unit.name if node.op == CLUSTER_OP else node.op
        if all(known.op != op for known in nans):
            place = self._place(node.name if is_cluster else case.node.name, case)
            operands = [diagnosis.operand(x) for x in inputs]
            nans.append(NanOrigin(op, place, "model" if origin else "input", operands))

    def _place(self, node: str, case: _Case) -> Place:
        location = case.program.location()
        if self._report.budget:  # the program has moved on since the call
            location = {"layers": location.get("layers", {})}
        return place_of(node, case.step, location)

    def _note(self, text: str) -> None:
        if text not in self._report.notes:
            self._report.notes.append(text)

    def _leave_unchecked(self, reason: str) -> None:
        self._report.unchecked[reason] = self._report.unchecked.get(reason, 0) + 1


def _last_node(verdict: Verdict) -> Node:
    """The node that computes the first wrong result."""
    graph, index = verdict.call.graph, verdict.failures[0].index
    if index >= len(graph.results):
        return graph.outermost[-1]
    return graph.nodes[graph.origin_of(graph.results[index])[0]]
