"""Runs a share of one section of the full examination, and tells each step in case it crashes.

python -m sterling._doctor.section_runner SECTION SHARE SHARES
"""

import contextlib
import faulthandler
import importlib
import json
import sys
import tempfile
from collections.abc import Callable, Iterator

import sterling
from sterling import _plugin
from sterling._commands import prepare_tensorflow
from sterling._doctor.probe import tell

_MOST_SECONDS_OF_A_CHECK = 600
_PRIVATE_FIELDS = ("reproducer", "place")


def main(name: str, share: int, shares: int) -> None:
    prepare_tensorflow()
    section = importlib.import_module(f"sterling._doctor.sections.{name}")
    items = section.items(is_reduced=sterling.device().is_software)
    tell(total=len(items))
    own = list(items.items())[share::shares]
    with contextlib.nullcontext() if name == "ops" or not own else _verified():
        for item, check in own:
            tell(starts=item)
            faulthandler.dump_traceback_later(_MOST_SECONDS_OF_A_CHECK, exit=True)
            if failure := _failure_of(check):
                tell(failure=f"{item}: {failure}")
    if fault := _plugin.own_fault():
        tell(failure=f"Sterling had to work around a fault: {fault}")
    if retired := sterling.stats().retired_kernels:
        tell(failure=f"{retired} of the generated Metal kernels were wrong, and were replaced")
    tell(is_finished=True)


def _failure_of(check: Callable[[], str | None]) -> str | None:
    try:
        return check()
    except Exception as error:  # whatever it is, the other checks must still run
        return f"{type(error).__name__}: {' '.join(str(error).split())[-400:]}"


@contextlib.contextmanager
def _verified() -> Iterator[None]:
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.suppress(sterling.VerificationError),
        sterling.verify(folder=folder) as report,
    ):
        yield
    for fault, fields in zip(report.faults, json.loads(report.to_json())["faults"], strict=True):
        inputs = ", ".join(map(str, fault.inputs))
        detail = {name: value for name, value in fields.items() if name not in _PRIVATE_FIELDS}
        tell(failure=f"{fault.title} is wrong for {inputs}", detail=detail)
    for reason in filter(None, [report.failure, *report.unchecked]):
        tell(failure=f"a call could not be checked: {reason}")
    if not report.checked_calls:
        tell(failure="nothing was checked on the device")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
