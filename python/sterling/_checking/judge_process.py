"""Starts the judge's process, and collects and saves what it found."""

import contextlib
import datetime
import itertools
import os
import pickle
import platform
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from sterling._checking import channel, socket_passing
from sterling._checking.report import Report
from sterling._checking.reporting import page
from sterling._version import __version__

ORDERS_FILE = "orders.pickle"
REPORT_FILE = "report.pickle"
_STANDARD_ERROR = 2
_JUDGES_SETTINGS = {
    "CUDA_VISIBLE_DEVICES": "",
    "OPENBLAS_NUM_THREADS": "1",  # numpy's threads would only spin
    "STERLING_ENGINE": "off",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "TF_ENABLE_ONEDNN_OPTS": "0",
}
# The guard counts the judge as one core.
_ONE_THREAD = dict.fromkeys(
    ["TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"], "1"
)
# Each step needs the same memory as the last. glibc would return it to the system, and pay for a
# page fault on every page of every tensor. Its caches of tiny chunks are turned off, since those
# would lie between the free tensors and keep them from merging. Huge pages make the first step's
# faults fewer.
_KEEPING_MEMORY = (
    "mmap_max=0",
    f"trim_threshold={2**31 - 1}",
    "mxfast=0",
    "tcache_count=0",
    "hugetlb=1",
)
_NOT_FOR_THE_JUDGE = ("STERLING_WATCH", "STERLING_VERIFY", "TF_PLUGGABLE_DEVICE_LIBRARY_PATH")

_exchanges: dict[int, Path] = {}
"""For the id of each report whose judge is running, the file to which that writes."""


def new_folder(command: str) -> Path:
    """A path for a report that no earlier report has used. The folder is not created."""
    stem = f"sterling-reports/{command}-{datetime.datetime.now():%Y%m%d-%H%M%S}"
    names = (Path(f"{stem}-{n}" if n > 1 else stem).absolute() for n in itertools.count(1))
    return next(name for name in names if not name.exists())


@contextlib.contextmanager
def judged(report: Report, folder: Path, announces: bool = False) -> Iterator[str]:
    """Yields the address of a judge, and afterwards fills in the report.

    Reproducers go to the folder. With `announces`, each fault is named on standard error at once.
    """
    report.versions |= {"Sterling": __version__, "Python": platform.python_version()}
    stop, stopper = socket.socketpair()
    with (
        stop,
        stopper,
        channel.listening() as (listener, address),
        tempfile.TemporaryDirectory(prefix="sterling-") as workplace,
        tempfile.TemporaryFile() as log,
    ):
        exchange = Path(workplace, REPORT_FILE)
        exchange.write_bytes(pickle.dumps(report))
        Path(workplace, ORDERS_FILE).write_bytes(pickle.dumps((report, address, folder)))
        judge = socket_passing.start_module(
            "sterling._checking.judging.launcher",
            [listener, stop],
            _environment() | (_ONE_THREAD if report.budget else _keeping_memory()),
            stdout=_STANDARD_ERROR if announces else log,
            stderr=log,
            cwd=workplace,
        )
        # If the judge dies while this copy of the socket is open, the program would wait for ever.
        listener.close()
        _exchanges[id(report)] = exchange
        try:
            yield address
        finally:
            del _exchanges[id(report)]
            # Closing the socket is not enough to stop the judge: a forked child may hold it open.
            stopper.send(b"stop")
            judge.wait()
            if judge.returncode == 0:
                vars(report).update(vars(pickle.loads(exchange.read_bytes())))
            else:
                log.seek(0)
                last = (log.read().decode(errors="replace").strip().splitlines() or [""])[-1]
                report.failure = (
                    f"the checking process ended with status {judge.returncode}: {last}"
                )


def so_far(report: Report) -> Report:
    """While a check within a budget runs: its report as of the last sample that covered new ops."""
    exchange = _exchanges.get(id(report))
    return cast(Report, pickle.loads(exchange.read_bytes())) if exchange else report


def watcher(report: Report, address: str) -> str:
    """The setting with which the plug-in sends calls to the judge. See its observer.h."""
    return (
        f"guard {report.budget} {address}" if report.budget else f"check {report.every} {address}"
    )


def save(report: Report, folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        report.folder = str(folder)
        (folder / "report.json").write_text(report.to_json() + "\n")
        (folder / "report.html").write_text(page.of(report), "utf-8", "replace")
    except OSError as error:
        report.folder = None
        report.notes.append(f"The report could not be saved: {error}")


def _keeping_memory() -> dict[str, str]:
    tunables = [f"glibc.malloc.{each}" for each in _KEEPING_MEMORY]
    return {"GLIBC_TUNABLES": ":".join(filter(None, [*tunables, os.environ.get("GLIBC_TUNABLES")]))}


def _environment() -> dict[str, str]:
    paths = [
        *os.environ.get("PYTHONPATH", "").split(os.pathsep),
        str(Path(__file__).parents[2]),
    ]
    kept = {name: value for name, value in os.environ.items() if name not in _NOT_FOR_THE_JUDGE}
    search_path = os.pathsep.join(str(Path(path).absolute()) for path in paths if path)
    return kept | _JUDGES_SETTINGS | {"PYTHONPATH": search_path}
