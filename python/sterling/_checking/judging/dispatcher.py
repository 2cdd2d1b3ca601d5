"""Takes each message from a program, and hands its call to the judge or to the sampler."""

import traceback
from pathlib import Path

from sterling._checking.channel import CLUSTER_OP, Message
from sterling._checking.graphs.call import CannotRunError, results_in
from sterling._checking.graphs.nodes import Node
from sterling._checking.judging.case import Case, History
from sterling._checking.judging.judge import Judge
from sterling._checking.judging.ledger import Ledger
from sterling._checking.judging.program_under_test import ProgramUnderTest, unit_in
from sterling._checking.judging.sampling.sampler import Sampler
from sterling._checking.reporting import summary
from sterling._checking.reporting.findings import Unit


class Dispatcher:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._report = ledger.report
        self._judge = Judge(ledger)
        self._sampler = Sampler(self._judge, ledger)
        self._histories: dict[tuple[ProgramUnderTest, str], History] = {}
        self._single_ops: dict[str, Unit] = {}
        self._counts: dict[ProgramUnderTest, tuple[int, int]] = {}

    def handle(self, program: ProgramUnderTest, message: Message) -> None:
        if message.kind == "device":
            self._report.device = message.text(0)
            return
        if message.kind == "note":
            self._ledger.note(message.text(0))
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
            self._ledger.leave_unchecked(str(error))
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
            self._histories[key] = History(self._unit_for(node, len(graph.work)))
        history, step = self._histories[key], int(message.text(1))
        call = program.call_in(message, graph)
        case = Case(program, history, node, step, call, [])
        if message.kind == "sample":
            self._sampler.check(case, sample_bytes=int(message.text(3)))
        else:
            self._judge.check(case.of(call, results_in(message.tensors, call.variables)))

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
