"""Checks a call whose tensors are still on the device: all of it, or what its rota says."""

import dataclasses
from collections import defaultdict

from sterling._checking.channel import CLUSTER_OP, Array
from sterling._checking.graphs.call import Call, CannotRunError
from sterling._checking.judging.ambiguous_ops import has_nan
from sterling._checking.judging.case import Case, History
from sterling._checking.judging.judge import Judge
from sterling._checking.judging.ledger import Ledger
from sterling._checking.judging.sampling import parts, spot_probe, spots
from sterling._checking.judging.sampling.rota import Part, Repetition, Rota, Spots
from sterling._checking.judging.sampling.survey import Survey
from sterling._checking.judging.verdict import Verdict


class Sampler:
    def __init__(self, judge: Judge, ledger: Ledger) -> None:
        self._judge = judge
        self._ledger = ledger
        self._rotas: dict[History, Rota] = defaultdict(Rota)

    def check(self, case: Case, sample_bytes: int) -> None:
        program = case.program
        if case.node.op != CLUSTER_OP:
            return self._judge.check(case.of(*program.read(case.call)))
        rota, survey = self._rotas[case.history], None
        if rota.is_due_a_round(sample_bytes):
            rota.start_round(survey := Survey(program, case.call), sample_bytes)
            case.history.unit.parts = rota.part_count
        turn = rota.next_turn()
        if isinstance(turn, Spots):
            return self._check_spots(case, rota, survey or Survey(program, case.call), turn.names)
        if isinstance(turn, Part):
            return self._judge.check(
                _run_alone(case, parts.call_of(program, case.call, turn.names))
            )
        call, results = program.read(case.call)
        if isinstance(turn, Repetition) and Verdict(call, results, program.repeat(call)).passed:
            return None
        return self._judge.check(case.of(call, results))

    def _check_spots(self, case: Case, rota: Rota, survey: Survey, names: set[str]) -> None:
        nodes = case.call.graph.nodes
        planned = spots.spots_of(survey, names, rota.round_number)
        chosen, are_all = spot_probe.first_that_fit(survey, planned)
        tried = {node.name for spot in chosen for node in spot.nodes}
        covered = {name for name in names if spots.has_nothing_to_compare(nodes[name])}
        errors: dict[str, float] = {}
        try:
            calls = spot_probe.probe(case.program, survey, chosen)
        except CannotRunError:  # for example, the device has no room
            calls = iter(())
        for call, results in calls:
            work = call.graph.work
            ops = " ".join(node.op for node in work)
            try:
                # One fault is enough for an op, and looking into it may take long.
                if errors.get(ops, 0) <= 1:
                    error = self._error_of_spot(case, survey, call, results)
                    errors[ops] = max(errors.get(ops, 0), error)
                    covered.update(node.name for node in work)
            except CannotRunError:
                continue
        self._ledger.count_check(case, max(errors.values(), default=0), covered, is_in_spots=True)
        rota.go_on_in_parts(survey, (names if are_all else tried) - covered)
        if not are_all:
            rota.go_on_in_spots(names - tried - covered)

    def _error_of_spot(self, case: Case, survey: Survey, call: Call, results: list[Array]) -> float:
        """A spot only raises a suspicion. The fault is found, and named, as in any other call."""
        work = call.graph.work
        if len(work) == 1:
            verdict = self._judge.judge_op(call, results)
        else:
            verdict = Verdict(call, results).allowing_for_rounding()
        if verdict.passed:
            if any(map(has_nan, results)) and not any(map(has_nan, call.arguments)):
                self._ledger.trace_nan(case.of(call, results))
            return verdict.error_ratio
        ops = {node.op for node in work}
        if known := next((f for f in self._ledger.report.faults if f.op in ops), None):
            known.wrong_calls += 1
            return verdict.error_ratio
        error = self._judge.error_of(_run_alone(case, call))
        # The fault may need the real sizes, or the ops that this one is fused with.
        if error <= 1 and (names := parts.with_nearest_sources(survey, [n.name for n in work])):
            part = parts.call_of(case.program, case.call, names)
            error = self._judge.error_of(_run_alone(case, part))
        if error <= 1:
            self._ledger.note(
                f"A spot of {work[-1].name} ({work[-1].op}) differed from the CPU's, but the "
                "device was right when it ran that part of the cluster again."
            )
        return error


def _run_alone(case: Case, piece: Call) -> Case:
    alone = case.of(piece, case.program.run(piece))
    return dataclasses.replace(alone, history=case.history.for_a_piece())
