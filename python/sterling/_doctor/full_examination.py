"""Runs each section in processes of its own, under a progress bar."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from sterling._doctor import probe

SECTIONS = ("ops", "kernels", "training")
# Most of the time goes into the driver's compiler, which one check keeps only one core busy with.
# Each process, with its judge, takes up to 2 GB.
_MOST_PROCESSES = 6


@dataclass
class Section:
    name: str
    checks: int = 0
    seconds: float = 0.0
    failures: list[str] = field(default_factory=list)
    faults: list[dict[str, Any]] = field(default_factory=list)
    """What `verify` found, with the fields of its report."""


def examine_fully() -> list[Section]:
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description:8}"),
        BarColumn(24),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[item]}", markup=False),
    )
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        return [_run(name, progress) for name in SECTIONS]


def _run(name: str, progress: Progress) -> Section:
    section, start = Section(name), time.monotonic()
    task = progress.add_task(name, total=None, item="")
    lock = threading.Lock()

    def note(news: dict[str, Any]) -> None:
        with lock:
            if "total" in news:
                progress.update(task, total=news["total"])
            if "starts" in news:
                progress.update(task, completed=section.checks, item=news["starts"])
                section.checks += 1
            section.failures += [news["failure"]] if "failure" in news else []
            section.faults += [news["detail"]] if "detail" in news else []

    shares = min(max((os.cpu_count() or 1) // 2, 1), _MOST_PROCESSES)
    with ThreadPoolExecutor(shares) as pool:
        list(pool.map(lambda share: _run_share(name, share, shares, note), range(shares)))
    section.failures = list(dict.fromkeys(section.failures))
    progress.update(task, completed=section.checks, item="FAILED" if section.failures else "passed")
    section.seconds = round(time.monotonic() - start, 1)
    return section


def _run_share(name: str, share: int, shares: int, note: Callable[[dict[str, Any]], None]) -> None:
    arguments = ["-m", "sterling._doctor.section_runner", name, str(share), str(shares)]
    facts: dict[str, Any] = {}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [sys.executable, *arguments], stdout=subprocess.PIPE, stderr=log
        ) as runner,
    ):
        for news in probe.told_in(runner.stdout or ()):
            facts |= news
            note(news)
        if "is_finished" not in facts:
            status = runner.wait()
            log.seek(0)
            last = log.read().decode(errors="replace").strip().rpartition("\n")[2][:400]
            place = facts.get("starts", "the start")
            note({"failure": f"Python stopped at {place}: {last} (status {status})"})
