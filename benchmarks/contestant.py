"""One subject on one side, in a process of its own, which gets ready and then waits its turn."""

import os
import pickle
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

ACCEPTANCE = Path(__file__).resolve().parent.parent / "tests" / "acceptance"
WARM_UP_SECONDS, TIMED_SECONDS = 0.3, 1.0

PEER = {"STERLING_ENGINE": "off"}
# Without the drivers' own caches, so that only Sterling's counts.
OURS = {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}
TORCH = PEER | {"KERAS_BACKEND": "torch"}
JAX = PEER | {"KERAS_BACKEND": "jax", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
ENVIRONMENTS = {
    "sterling": OURS,
    "warm": OURS,
    "cpu": PEER,
    "jax": JAX | {"JAX_DEFAULT_MATMUL_PRECISION": "highest"},
    "torch": TORCH | {"NVIDIA_TF32_OVERRIDE": "0"},
    "jax_default": JAX,
    "torch_default": TORCH,
}


@dataclass
class Measurement:
    first_outputs: dict[str, np.ndarray]
    first_seconds: float
    step_seconds: float
    peak_bytes: int = 0
    per_step: dict[str, float] = field(default_factory=dict)
    device_seconds: float = 0


class Contestant:
    """The parent's handle on such a process. It runs `script`, or else this file."""

    def __init__(self, name: str, side: str, folder: Path, script: Sequence[str] = ()) -> None:
        self._record = folder / f"{name}.{side}"
        self._log = folder / f"{name}.{side}.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [sys.executable, *(script or [__file__]), name, side, str(self._record)],
                env=os.environ | ENVIRONMENTS[side] | {"XDG_CACHE_HOME": str(folder / name)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def wait_until_ready(self) -> None:
        self._wait_for("ready")

    def measure(self) -> Measurement:
        """Raises RuntimeError, with the end of its messages, if the process has failed."""
        assert self._process.stdin
        self._process.stdin.close()
        self._wait_for("done")
        self._process.kill()
        self._process.wait()
        if not self._record.exists():
            raise RuntimeError(" ".join(self._log.read_text().split())[-300:])
        return Measurement(**pickle.loads(self._record.read_bytes()))

    def _wait_for(self, word: str) -> None:
        assert self._process.stdout
        for line in self._process.stdout:
            if line.strip() == word:
                return


def wait_for_turn() -> None:
    print("ready", flush=True)
    sys.stdin.read()


def submit(measurement: Measurement, record: Path) -> None:
    record.write_bytes(pickle.dumps(vars(measurement)))
    print("done", flush=True)


def counters(side: str) -> dict[str, int]:
    if ENVIRONMENTS[side] is not OURS:
        return {}
    import sterling

    stats = sterling.stats()
    totals = {
        name: getattr(stats, name) for name in ("launches", "dispatches", "compiles", "host_syncs")
    }
    return totals | {"fallbacks": sum(stats.fallbacks.values())}


def peak_bytes(side: str) -> int:
    if ENVIRONMENTS[side] is OURS:
        import sterling

        return sterling.stats().peak_bytes
    if side.startswith("torch"):
        import torch

        return int(torch.cuda.max_memory_allocated())
    if side.startswith("jax"):
        import jax

        return int((jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0))
    return 0


def compete(name: str, side: str) -> Measurement:
    sys.path.insert(0, str(ACCEPTANCE))
    from subjects import PRODUCTS_PER_STEP, SUBJECTS

    step = SUBJECTS[name]()
    start = time.perf_counter()
    first_outputs = step(0)
    first_seconds = time.perf_counter() - start
    step(1)
    wait_for_turn()

    def step_times(seconds: float, fewest: int) -> list[float]:
        times: list[float] = []
        while len(times) < fewest or sum(times) < seconds:
            start = time.perf_counter()
            step(2 + len(times))
            times.append(time.perf_counter() - start)
        return times

    if side != "cpu":
        step_times(WARM_UP_SECONDS, 1)  # an idle GPU lowers its clock
    before = counters(side)
    times = step_times(TIMED_SECONDS, 3)
    per_step = {key: (n - before[key]) / len(times) for key, n in counters(side).items()}
    median = statistics.median(times) / (PRODUCTS_PER_STEP if name.startswith("matmul") else 1)
    return Measurement(first_outputs, first_seconds, median, peak_bytes(side), per_step)


if __name__ == "__main__":
    subject, chosen_side, record = sys.argv[1:]
    submit(compete(subject, chosen_side), Path(record))
