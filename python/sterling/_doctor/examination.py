"""Gathers the facts about an installation."""

import contextlib
import dataclasses
import importlib.metadata
import os
import platform
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sterling
from sterling._doctor import probe

TENSORFLOW_BUILDS = (
    "tensorflow",
    "tensorflow-cpu",
    "tensorflow-macos",
    "tensorflow-rocm",
    "tf-nightly",
    "tf-nightly-cpu",
)
_OTHER_PACKAGES = "tensorflow-metal keras tf-keras numpy mlx mlx-metal mlx-cpu"
_SETTINGS = ("STERLING_", "VK_", "TF_PLUGGABLE_", "TF_USE_LEGACY_KERAS", "KERAS_BACKEND")
_MOST_SECONDS = 600


@dataclass(frozen=True)
class Facts:
    system: str
    versions: dict[str, str]
    settings: dict[str, str]
    other_plugins: list[str]
    # The other fields come from probe.py. If it crashes, the later ones keep their defaults.
    stage: str = "starting Python"
    """What the probe was doing when it crashed, or "" if it finished."""
    crash: str = ""
    lacks_tensorflow: bool = False
    tensorflow: str = ""
    is_gpu_build: bool = False
    adapters: list[str] = field(default_factory=list)
    reason: str = ""
    """Why there is no device."""
    devices: list[dict[str, Any]] = field(default_factory=list)
    missing_patches: list[str] = field(default_factory=list)
    primitives: int = 0
    wrong_primitives: list[str] = field(default_factory=list)
    step_fault: str | None = None


def examine() -> Facts:
    versions = {"Sterling": sterling.__version__, "Python": platform.python_version()}
    for package in (*TENSORFLOW_BUILDS, *_OTHER_PACKAGES.split()):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    libraries = (
        each
        for folder in sys.path
        for each in Path(folder, "tensorflow-plugins").glob("*")
        if each.suffix in (".dll", ".dylib", ".so") and each.stem != "libsterling"
    )
    facts = Facts(
        system=platform.platform(),
        versions=versions,
        settings={k: v for k, v in sorted(os.environ.items()) if k.startswith(_SETTINGS)},
        other_plugins=sorted({str(each.resolve()) for each in libraries}),
    )
    return dataclasses.replace(facts, **_probed())


def _probed() -> dict[str, Any]:
    command = [sys.executable, "-m", probe.__name__]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_MOST_SECONDS, check=False)
        output, errors = done.stdout, done.stderr.decode(errors="replace").strip()
        crash = errors.rpartition("\n")[2][:400] or "no message"
        crash += f" (status {done.returncode})"
    except subprocess.TimeoutExpired as late:
        output, crash = late.stdout or b"", f"it had not finished after {_MOST_SECONDS} seconds"
    facts: dict[str, Any] = {}
    for news in probe.told_in(output.splitlines()):
        facts |= news
    return facts if facts.get("stage") == "" else facts | {"crash": crash}
