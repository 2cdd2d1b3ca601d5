"""Judges one call of an op or a cluster, whose tensors are at hand."""

import hashlib

import numpy as np

from sterling._checking.channel import CLUSTER_OP, Array
from sterling._checking.graphs.call import Call, CannotRunError
from sterling._checking.graphs.nodes import Node
from sterling._checking.judging.ambiguous_ops import has_nan, other_valid_answer
from sterling._checking.judging.case import Case
from sterling._checking.judging.ledger import Ledger
from sterling._checking.judging.localisation import OpByOp, assess, smallest_wrong_group
from sterling._checking.judging.verdict import Verdict
from sterling._checking.reference import kernels
from sterling._checking.reporting.findings import NodeError
from sterling._checking.standalone.reproduce import is_another_distribution

_CALLS_BETWEEN_TRIALS = 32
_FEWEST_RANDOM_BYTES = 16
"""A draw with fewer distinct bytes than this may repeat by chance, so a repeat is no fault."""
_OTHER_STREAM = (
    "The device's random numbers are not the CPU's, so only their distribution was checked."
)


class Judge:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def check(self, case: Case) -> None:
        nodes = (node.name for node in case.call.graph.work)
        self._ledger.count_check(case, self.error_of(case), nodes)

    def error_of(self, case: Case) -> float:
        """Enters any fault or NaN in the ledger, but does not count the call."""
        history = case.history
        history.calls += 1
        error = self._check_cluster(case) if case.node.op == CLUSTER_OP else self._check_op(case)
        if error <= 1 and not history.has_shown_nan and any(map(has_nan, case.results)):
            history.has_shown_nan = True
            self._ledger.trace_nan(case)
        return error

    def _check_op(self, case: Case) -> float:
        verdict = self.judge_op(case.call, case.results)
        if not self._ledger.knows_streams and kernels.is_random(case.node) and self._repeats(case):
            self._ledger.note_fault(case, case.node, Verdict(case.call, case.results), repeats=True)
            return np.inf
        if not verdict.passed:
            self._ledger.note_fault(case, case.node, verdict)
        return verdict.error_ratio

    def judge_op(self, call: Call, results: list[Array]) -> Verdict:
        verdict = Verdict(call, results)
        if verdict.passed and (note := other_valid_answer(call, verdict.is_other_answer)):
            self._ledger.note(note)
        if (
            verdict.passed
            or self._ledger.knows_streams
            or not kernels.is_random(call.graph.work[0])
        ):
            return verdict.allowing_for_rounding()
        if results[0].shape != verdict.expected[0].shape or is_another_distribution(
            results[0], verdict.expected[0]
        ):
            return verdict
        if not call.graph.work[0].is_stateful:
            self._ledger.note(_OTHER_STREAM)
        return Verdict(call, results, expected=results)

    @staticmethod
    def _repeats(case: Case) -> bool:
        drawn = case.results[0]
        seeds = b"".join(x.tobytes() for x in case.call.arguments)
        last, now = case.history.last_draw, (seeds, hashlib.sha256(drawn.tobytes()).digest())
        case.history.last_draw = now
        is_long_enough = np.unique(drawn).nbytes >= _FEWEST_RANDOM_BYTES
        should_differ = last is not None and (case.node.is_stateful or last[0] != seeds)
        return is_long_enough and should_differ and last is not None and last[1] == now[1]

    def _check_cluster(self, case: Case) -> float:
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
            known = history.needs_decisions, history.noise
            whole = assess(case.call, case.results, device, *known, case.program.outputs_of)
        except CannotRunError:
            if history.calls == 1:
                self._audit(case)
            raise
        history.needs_decisions = whole.needed_decisions or whole.is_loose
        history.unit.loosely_checked_calls += whole.is_loose and whole.verdict.passed
        is_first = history.calls == 1 and not self._ledger.report.budget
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
        self._ledger.note_fault(case, _last_node(verdict), verdict, recurs=group is not None)
        return whole.verdict.error_ratio

    def _audit(self, case: Case) -> OpByOp:
        audit = OpByOp(case.call, case.program.run, self.judge_op)
        case.history.unit.error_by_node = [
            NodeError(name, op, error_ratio)
            for name, (op, error_ratio) in audit.error_ratios.items()
        ]
        counted = case.history.fault and case.history.fault.group
        for node, verdict in audit.wrong.values():
            if [node.op] != counted:
                self._ledger.note_fault(case, node, verdict)
        return audit


def _last_node(verdict: Verdict) -> Node:
    """The node that computes the first wrong result."""
    graph, index = verdict.call.graph, verdict.failures[0].index
    if index >= len(graph.results):
        return graph.outermost[-1]
    return graph.nodes[graph.origin_of(graph.results[index])[0]]
