"""Running the user's script, unchanged, with the plug-in reporting to a watcher."""

import argparse
import contextlib
import dataclasses
import importlib.util
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import FrameType

from sterling import _plugin
from sterling._commands import CommandError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="SCRIPT is a module, as for python -m"
    )
    # One positional, because argparse would drop a "--" that follows a separate one.
    parser.add_argument(
        "script",
        nargs=argparse.REMAINDER,
        metavar="SCRIPT [ARGUMENT ...]",
        help="a Python program or a notebook, followed by its own arguments",
    )
    options = " ".join(parser.format_usage().split()[3:-1])
    parser.usage = f"%(prog)s {options} SCRIPT [ARGUMENT ...]"


def command_line(options: argparse.Namespace) -> list[str]:
    """The arguments with which `python` runs the script."""
    words = options.script[1:] if options.script[:1] == ["--"] else options.script
    if not words:
        raise CommandError("name the script to run")
    if options.is_module:
        return ["-m", *words]
    if not Path(words[0]).exists():
        hint = "; leave out `python`" if Path(words[0]).name.startswith("python") else ""
        raise CommandError(f"{words[0]}: no such file{hint}")
    if _is_notebook(words):
        _require_runnable(Path(words[0]))
    return list(words)


@dataclasses.dataclass(frozen=True)
class Ending:
    status: int
    """As a shell gives it."""
    failure: str | None
    """How the script ended, if not well. It completes "The script ..."."""


def run(words: list[str], watcher: str) -> Ending:
    """The plug-in's observer.h defines `watcher`."""
    runner = ["-m", "sterling._notebooks.runner"] if _is_notebook(words) else []
    script = subprocess.Popen(
        [sys.executable, *runner, *words], env=os.environ | {"STERLING_WATCH": watcher}
    )

    def pass_on(number: int, frame: FrameType | None) -> None:
        # In the foreground, the terminal has already sent Ctrl-C to the script.
        if number != signal.SIGINT or not _is_in_foreground():
            script.send_signal(number)

    former = {number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        status = script.wait()
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)
    if status < 0:
        name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
        return Ending(128 - status, f"was killed by {name}")
    return Ending(status, f"failed with status {status}" if status else None)


def why_no_device(reason: str | None, ending: Ending) -> str:
    """A sentence on a script that no device reported from. `reason` is the plug-in's, if any."""
    if reason is None and _plugin.is_installed():
        verb = "ended before it imported" if ending.failure else "never imported"
        return f"the script {verb} TensorFlow."
    reason = reason or "the plug-in is not installed for this Python"
    return f"the script found no Sterling device: {reason}. `sterling doctor` says what to do."


def _is_notebook(words: list[str]) -> bool:
    return Path(words[0]).suffix.lower() == ".ipynb"


def _require_runnable(notebook: Path) -> None:
    if not all(map(importlib.util.find_spec, ("IPython", "nbformat"))):
        raise CommandError("notebooks need: pip install ipython nbformat")
    from sterling._notebooks import reading

    try:
        reading.code_cells(notebook)
    except reading.NotebookError as error:
        raise CommandError(f"{notebook}: {error}") from error


def _is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True  # Ctrl-C reaches every process of a console
    for stream in range(3):
        with contextlib.suppress(OSError):  # the stream is not this process's terminal
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False
