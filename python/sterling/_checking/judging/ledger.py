"""Enters what the judge finds in the report."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from sterling._checking.channel import CLUSTER_OP
from sterling._checking.graphs.nodes import Node
from sterling._checking.judging import diagnosis, reproducer_writer
from sterling._checking.judging.ambiguous_ops import has_nan
from sterling._checking.judging.case import Case
from sterling._checking.judging.layer_attribution import place_of
from sterling._checking.judging.verdict import Verdict
from sterling._checking.reference import kernels
from sterling._checking.report import Report
from sterling._checking.reporting.findings import Fault, NanOrigin, Place

_MOST_POINTS = 2000
_MOST_NANS = 5


class Ledger:
    def __init__(self, report: Report, folder: Path, announce: Callable[[Fault], None]) -> None:
        self.report = report
        self._folder = folder
        self._announce = announce
        # Sterling draws the CPU's random numbers. Another plug-in need not.
        self.knows_streams = report.command == "verify"

    def count_check(
        self, case: Case, error: float, nodes: Iterable[str], is_in_spots: bool = False
    ) -> None:
        history, unit = case.history, case.history.unit
        unit.checked_calls += 1
        if unit.covered_at_step is None or unit.spot_checked_ops:
            names = set(nodes)
            history.covered |= names
            history.covered_in_full |= set() if is_in_spots else names
            unit.covered_ops = min(len(history.covered), unit.ops)
            unit.spot_checked_ops = len(history.covered) - len(history.covered_in_full)
        if unit.covered_at_step is None and unit.covered_ops == unit.ops:
            unit.covered_at_step = case.step
        unit.wrong_calls += error > 1
        unit.worst_error = max(unit.worst_error, error)
        is_cluster = case.node.op == CLUSTER_OP
        unit.error_by_step.append((case.step if is_cluster else unit.checked_calls, error))
        if len(unit.error_by_step) > _MOST_POINTS:
            *earlier, last = unit.error_by_step
            pairs = zip(earlier[::2], earlier[1::2], strict=True)
            unit.error_by_step = [max(pair, key=lambda point: point[1]) for pair in pairs] + [last]

    def note_fault(
        self, case: Case, node: Node, verdict: Verdict, repeats: bool = False, recurs: bool = True
    ) -> None:
        group = [each.op for each in verdict.call.graph.work]
        known = next((fault for fault in self.report.faults if fault.group == group), None)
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
        self.report.faults.append(fault)
        if diagnosis.MAKES_NAN in symptoms:
            self.report.nans.append(NanOrigin(node.op, place, "device", inputs))
        self._save_reproducer(fault, verdict)
        self._announce(fault)

    def _save_reproducer(self, fault: Fault, verdict: Verdict) -> None:
        test = "values"
        if diagnosis.REPEATS in fault.symptoms and any(
            n.is_stateful for n in verdict.call.graph.work
        ):
            test = "varies"
        elif not self.knows_streams and all(map(kernels.is_random, verdict.call.graph.work)):
            test = "distribution" if diagnosis.REPEATS not in fault.symptoms else test
        name = f"fault-{len(self.report.faults)}-{re.sub('[^A-Za-z0-9]', '', fault.op)}"
        try:
            fault.reproducer = str(
                reproducer_writer.save(verdict, test, fault.title, self._folder / name)
            )
        except OSError as error:
            self.report.notes.append(f"A reproducer could not be saved: {error}")

    def trace_nan(self, case: Case) -> None:
        nans = self.report.nans
        is_inherited = any(map(has_nan, case.call.arguments))
        if len(nans) >= _MOST_NANS or (nans and is_inherited):
            return
        origin = diagnosis.first_nan(case.call)
        # Among samples, a NaN that is handed in may well have been made by an op in between.
        if origin is None and (self.report.budget or not is_inherited):
            return
        node, inputs = origin or (case.node, [x for x in case.call.arguments if has_nan(x)])
        is_cluster = case.node.op == CLUSTER_OP
        op = case.history.unit.name if node.op == CLUSTER_OP else node.op
        if all(known.op != op for known in nans):
            place = self._place(node.name if is_cluster else case.node.name, case)
            operands = [diagnosis.operand(x) for x in inputs]
            nans.append(NanOrigin(op, place, "model" if origin else "input", operands))

    def _place(self, node: str, case: Case) -> Place:
        location = case.program.location()
        if self.report.budget:  # the program has moved on since the call
            location = {"layers": location.get("layers", {})}
        return place_of(node, case.step, location)

    def note(self, text: str) -> None:
        if text not in self.report.notes:
            self.report.notes.append(text)

    def leave_unchecked(self, reason: str) -> None:
        self.report.unchecked[reason] = self.report.unchecked.get(reason, 0) + 1
