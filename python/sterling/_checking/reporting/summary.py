"""A report as text for the terminal, and the wording that the HTML page shares."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.text import Text

from sterling._checking.reporting.findings import (
    Fault,
    Findings,
    Mismatch,
    NanOrigin,
    Operand,
    Place,
)
from sterling._text import as_typed, count, nearby, printable, table

STATISTICS = ("", "min", "max", "mean", "std", "NaN", "inf", "zeros")
_STYLES = {"passed": "bold green", "fault": "bold red", "unchecked": "bold yellow"}
_MOST_INPUTS = 8


def conclusion(report: Findings) -> str:
    if report.faults:
        return f"FAILED: the device computes {', '.join(f.title for f in report.faults)} wrongly."
    if report.failure:
        return f"NOT VERIFIED: {report.failure}"
    if report.passed and report.script_failure:
        return (
            f"INCOMPLETE: the script {report.script_failure}. "
            "No fault was found in what was checked until then."
        )
    if report.passed and report.unchecked:
        missed = count(sum(report.unchecked.values()), "call")
        return f"PASSED IN PART: no fault was found, but {missed} could not be checked."
    if report.passed:
        return "PASSED: every checked result is the CPU's, up to rounding."
    if report.unchecked:
        return "NOT VERIFIED: no call could be checked."
    if report.device:
        return "NOT VERIFIED: nothing ran on the device."
    return f"NOT VERIFIED: {report.no_device or 'the program found no Sterling device.'}"


def coverage(report: Findings) -> str:
    if report.budget and report.checked_calls:
        return _coverage_by_samples(report, report.budget)
    clusters = [unit for unit in report.units if unit.ops > 1]
    calls = sum(unit.checked_calls for unit in clusters)
    noun = "cluster" if report.command == "verify" else "function"
    ops = count(sum(unit.ops for unit in clusters), "op")
    parts = [f"{count(calls, 'call')} of {count(len(clusters), noun)} ({ops})"] if clusters else []
    if report.checked_calls > calls:
        parts.append(f"{count(report.checked_calls - calls, 'call')} of single ops")
    sample = f", sampled at every {report.every:,} calls" if report.every > 1 else ""
    return f"Checked {' and '.join(parts) or 'nothing'}{sample}."


def _coverage_by_samples(report: Findings, budget: float) -> str:
    share = 100 * report.checked_calls / max(report.device_calls, report.checked_calls)
    covered = sum(unit.covered_ops for unit in report.units)
    ops = count(sum(unit.ops for unit in report.units), "op")
    missed = report.unsampled_kernels
    rest = f" Not sampled at all: {missed:,} of the clusters and single ops." if missed else ""
    spotted = sum(unit.spot_checked_ops for unit in report.units)
    depth = f", {spotted:,} of them only in spots" if spotted else ""
    return (
        f"Within a budget of {100 * budget:g}%, checked {report.checked_calls:,} of "
        f"{count(report.device_calls, 'call')} ({share:.3g}%), whole or in part. "
        f"That covers {covered:,} of their {ops}{depth}.{rest}"
    )


def remarks(report: Findings) -> list[str]:
    loose = sum(unit.loosely_checked_calls for unit in report.units)
    lines = [f"Not checked, {count(n, 'call')}: {why}" for why, n in report.unchecked.items()]
    if loose:
        lines.append(
            f"In {count(loose, 'call')} rounding could have changed a decision, such as a ReLU's "
            "or an argmax's, so the ops after it were checked with a wider tolerance."
        )
    if report.failure and report.faults:
        lines.append(f"The check is incomplete: {report.failure}")
    if report.script_failure and not report.passed:
        lines.append(f"The script {report.script_failure}.")
    return lines + report.notes


def headline(fault: Fault) -> str:
    layer = f" in layer {fault.place.layer}" if fault.place.layer else ""
    return printable(f"{fault.title} is wrong{layer} at step {fault.place.step}")


def nan_sentence(nan: NanOrigin) -> str:
    layer = f" in layer {nan.place.layer}" if nan.place.layer else ""
    where = f"{nan.op}{layer} at step {nan.place.step}"
    overflows = any(
        x.dtype == "float16" and x.statistics and x.statistics.infinities for x in nan.inputs
    )
    hint = " Under loss scaling, that is normal now and then." if overflows else ""
    return {
        "device": f"{where} made a NaN that the CPU does not make: the device is at fault.",
        "model": f"{where} made a NaN. The CPU makes it too: the model or its data is at fault."
        + hint,
        "input": f"{where} was given a NaN that no checked op had made: look at the data.",
    }[nan.blame]


def facts(place: Place, inputs: Sequence[Operand]) -> list[tuple[str, str]]:
    more = f" and {len(inputs) - _MOST_INPUTS} more" if len(inputs) > _MOST_INPUTS else ""
    rows = {
        "layer": place.layer,
        "node": place.node if "/" in place.node else None,
        "step": f"{place.step} ({place.position})" if place.position else str(place.step),
        "source": place.source and nearby(place.source),
        "inputs": ", ".join(map(str, inputs[:_MOST_INPUTS])) + more,
    }
    return [(name, value) for name, value in rows.items() if value]


def statistics_rows(sides: Sequence[tuple[str, Operand]]) -> list[Sequence[str]]:
    return [
        (
            name,
            *(f"{x:.6g}" for x in (s.min, s.max, s.mean, s.std)),
            *(f"{n:,}" for n in (s.nans, s.infinities, s.zeros)),
        )
        for name, side in sides
        if (s := side.statistics)
    ]


def nan_inputs(nan: NanOrigin) -> list[tuple[str, Operand]]:
    return [(f"input {i}", each) for i, each in enumerate(nan.inputs[:_MOST_INPUTS])]


def mismatch_sentences(m: Mismatch) -> list[str]:
    if m.device.shape != m.cpu.shape:
        return [f"{m.result} is {m.device} on the device and {m.cpu} on the CPU."]
    size = math.prod(m.cpu.shape)
    tolerances = [
        f"{name}={value * 1.005:.3g}"  # rounded up
        for name, value in (("atol", m.passing_atol), ("rtol", m.passing_rtol))
        if math.isfinite(value)
    ]
    passing = f"It would have passed with {' or '.join(tolerances)}."
    return [
        f"{m.result}, {m.cpu}: wrong in {m.wrong_elements:,} of {count(size, 'element')}.",
        f"The worst is at {m.worst_index}: {m.device_value:.7g} on the device, "
        f"{m.cpu_value:.7g} on the CPU.",
        passing if tolerances else "No tolerance would have passed.",
    ]


def of(report: Findings) -> Text:
    return Text("\n").join(Text(printable(line), style) for line, style in _lines(report))


def _lines(report: Findings) -> Iterator[tuple[str, str]]:
    on = f" on {report.device}" if report.device else ""
    yield f"sterling {report.command}: {report.subject}{on}", "bold"
    for number, fault in enumerate(report.faults, start=1):
        yield "", ""
        yield f"Fault {number}: {headline(fault)}", "bold red"
        yield from ((f"  {line}", "") for line in _fault_lines(fault))
    for nan in report.nans:
        if nan.blame != "device":
            yield "", ""
            yield f"NaN: {nan_sentence(nan)}", "bold yellow"
            lines = table(facts(nan.place, nan.inputs))
            lines += _statistics_table(nan_inputs(nan))
            yield from ((f"  {line}", "") for line in lines)
    yield "", ""
    yield coverage(report), ""
    yield from ((line, "yellow") for line in remarks(report))
    if report.folder:
        yield f"Report: {nearby(str(Path(report.folder, 'report.html')))}", ""
    yield conclusion(report), _STYLES[report.tone]


def _statistics_table(sides: Sequence[tuple[str, Operand]]) -> list[str]:
    return table([STATISTICS, *statistics_rows(sides)], right=range(1, len(STATISTICS)))


def _fault_lines(fault: Fault) -> Iterator[str]:
    yield from fault.symptoms
    rows = facts(fault.place, fault.inputs)
    if fault.wrong_calls > 1:
        rows.append(("seen in", count(fault.wrong_calls, "call")))
    yield from table(rows)
    for mismatch in fault.mismatches[:2]:
        first, *rest = mismatch_sentences(mismatch)
        sides = _statistics_table([("device", mismatch.device), ("CPU", mismatch.cpu)])
        yield from ("", first, *(f"  {line}" for line in sides + rest))
    if fault.reproducer:
        yield from ("", "To see it again: " + as_typed(["python", nearby(fault.reproducer)]))
