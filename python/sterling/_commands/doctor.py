"""Check this installation, and say what to do next.

Lists the versions, the devices and any clash, and runs each of the engine's primitives once. The
output is fit to paste into a bug report. With --full it also checks every op, every kind of kernel
and four small models against the CPU. The exit status is 1 if there is a problem.
"""

import argparse
import dataclasses
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from sterling._commands import CommandError, add_json_option
from sterling._doctor.advice import Problem, problems
from sterling._doctor.examination import Facts, examine
from sterling._text import count, in_bytes, printable, table

if TYPE_CHECKING:
    from sterling._doctor.full_examination import Section

_MOST_SHOWN_FAILURES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--full", action="store_true", help="certify the GPU, which takes some minutes"
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="where to save the findings (default with --full: sterling-doctor.json)",
    )
    add_json_option(parser)


def run(options: argparse.Namespace) -> int:
    file = options.out or (Path("sterling-doctor.json") if options.full else None)
    if file and (file.is_dir() or not os.access(file if file.exists() else file.parent, os.W_OK)):
        raise CommandError(f"{file} cannot be written; name another file with --out")
    facts = examine()
    found = problems(facts)
    sections: list[Section] = []
    if options.full and facts.devices:
        from sterling._doctor.full_examination import examine_fully  # imports rich, which is slow

        sections = examine_fully()
    is_sound = not found and not any(section.failures for section in sections)
    fields = {"problems": [dataclasses.asdict(each) for each in found], **dataclasses.asdict(facts)}
    if options.full:
        fields["verdict"] = "passed" if is_sound else "failed"
        fields["sections"] = [dataclasses.asdict(each) for each in sections]
    lines = [*table([*_rows(facts), *map(_row, sections)]), ""]
    lines += _full_verdict(facts, found, sections, file) if sections else _verdict(facts, found)
    print(_without_home(json.dumps(fields) if options.json else "\n".join(map(printable, lines))))
    if file:
        file.write_text(_without_home(json.dumps(fields, indent=1)) + "\n")
    return 0 if is_sound else 1


def _without_home(text: str) -> str:
    """The home folder's path would reveal the user's name in a bug report."""
    home, short = (f"{folder}{os.sep}" for folder in (Path("~").expanduser(), "~"))
    if len(home) <= 2:
        return text
    return text.replace(json.dumps(home)[1:-1], json.dumps(short)[1:-1]).replace(home, short)


def _row(section: "Section") -> tuple[str, str]:
    outcome = count(len(section.failures), "failure") if section.failures else "all right"
    return section.name, f"{count(section.checks, 'check')} in {section.seconds:.0f} s: {outcome}"


def _full_verdict(
    facts: Facts, found: list[Problem], sections: "list[Section]", file: Path | None
) -> Iterator[str]:
    failures = [f"Failed in {each.name}: {what}" for each in sections for what in each.failures]
    yield from _verdict(facts, found) if found else ()
    yield from failures[:_MOST_SHOWN_FAILURES]
    if len(failures) > _MOST_SHOWN_FAILURES:
        yield f"and {len(failures) - _MOST_SHOWN_FAILURES:,} more"
    if found or failures:
        yield f"FAILED: do not trust GPU:0. Attach {file} to a bug report; it has no data of yours."
    else:
        sizes = ", at a software device's reduced sizes" if facts.devices[0]["is_software"] else ""
        yield f"PASSED: GPU:0 gave the CPU's answers throughout{sizes}. The record is {file}."


def _rows(facts: Facts) -> Iterator[tuple[str, str]]:
    yield "system", facts.system
    yield from facts.versions.items()
    yield from (("setting", f"{name}={value}") for name, value in facts.settings.items())
    yield from (("other plug-in", path) for path in facts.other_plugins)
    yield from (("Vulkan", line) for line in facts.adapters)
    for ordinal, device in enumerate(facts.devices):
        memory = in_bytes(device["memory_bytes"])
        yield f"GPU:{ordinal}", f"{device['name']}, through {device['engine']}, {memory}"
    if facts.is_gpu_build and facts.devices:
        yield "CUDA", "lacks its driver or cuDNN, so Sterling has the GPU; logs call it SGPU"
    if facts.primitives:
        wrong = len(facts.wrong_primitives)
        yield "primitives", f"{wrong} wrong" if wrong else f"all {facts.primitives} are right"
    if facts.step_fault is not None:
        yield "training step", "fails" if facts.step_fault else "right, with jit_compile=True"


def _verdict(facts: Facts, found: list[Problem]) -> Iterator[str]:
    for problem in found:
        yield from (f"Problem: {problem.what}", f"   Next: {problem.remedy}")
    if not found:
        is_software = facts.devices[0]["is_software"]
        yield "All is well" + (", but this is a software device and slow." if is_software else ".")
        yield "Next: `sterling verify train.py` checks a program of your own against the CPU."
