"""Times the full-size workloads on Sterling and on its peers, in one run on one machine.

    steps.py [--against cpu,torch,jax,warm] NAME ...

Each measurement has a process of its own. Sterling's first step must agree with the CPU's
before its time counts. The peers are Keras on PyTorch or JAX with CUDA, with TF32 off.
Sterling starts with no cached pipelines, and `warm` is Sterling again with those that it left.
"""

import argparse
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "acceptance"))

MATMUL = "matmul_4096"
PEER = {"STERLING_ENGINE": "off"}
# Without the drivers' own caches, so that only Sterling's counts.
OURS = {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}
ENVIRONMENTS = {
    "sterling": OURS,
    "warm": OURS,
    "cpu": PEER,
    "torch": PEER | {"KERAS_BACKEND": "torch", "NVIDIA_TF32_OVERRIDE": "0"},
    "jax": PEER | {"KERAS_BACKEND": "jax", "JAX_DEFAULT_MATMUL_PRECISION": "highest"},
}
Outputs = dict[str, np.ndarray]


@dataclass
class Measurement:
    first_outputs: Outputs
    first_seconds: float
    step_seconds: float
    peak_bytes: int = 0
    per_step: dict[str, float] = field(default_factory=dict)


def matmul_step(repeats: int) -> Callable[[int], Outputs]:
    """Several products, which the CUDA peers leave to cuBLAS, and one small download."""
    import keras

    a, b = np.random.default_rng(0).standard_normal((2, 4096, 4096), dtype=np.float32)
    x, y = keras.ops.convert_to_tensor(a), keras.ops.convert_to_tensor(b)

    def step(_batch: int) -> Outputs:
        for _ in range(repeats):
            product = keras.ops.matmul(x, y)
        return {"corner": keras.ops.convert_to_numpy(product[-8:, -8:])}

    return step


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
    if side == "torch":
        import torch

        return int(torch.cuda.max_memory_allocated())
    return 0


def measure(name: str, side: str) -> Measurement:
    """The median step over two seconds, and at least three steps, after two to warm up."""
    from workloads import WORKLOADS

    repeats = 20 if name == MATMUL and side != "cpu" else 1
    step = matmul_step(repeats) if name == MATMUL else WORKLOADS[name]("full").step

    def timed(i: int) -> tuple[Outputs, float]:
        start = time.perf_counter()
        return step(i), time.perf_counter() - start

    first_outputs, first_seconds = timed(0)
    step(1)
    before = counters(side)
    times: list[float] = []
    while len(times) < 3 or sum(times) < 2:
        times.append(timed(2 + len(times))[1])
    per_step = {key: (n - before[key]) / len(times) for key, n in counters(side).items()}
    median = statistics.median(times) / repeats
    return Measurement(first_outputs, first_seconds, median, peak_bytes(side), per_step)


def measure_apart(name: str, side: str, folder: Path) -> Measurement:
    record = folder / f"{side}.pickle"
    command = [sys.executable, __file__, name, "--side", side, "--record", str(record)]
    env = os.environ | ENVIRONMENTS[side] | {"XDG_CACHE_HOME": str(folder)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(" ".join(done.stderr.split())[-300:])
    return Measurement(**pickle.loads(record.read_bytes()))


def disagreements(ours: Outputs, cpu: Outputs) -> list[str]:
    from accept import FIRST_ARRAYS, FIRST_LOSS, distance

    errors = {key: distance(ours[key], value) for key, value in cpu.items()}
    return [
        f"{key} is off by {error:.1e}"
        for key, error in errors.items()
        if error > (FIRST_ARRAYS if cpu[key].ndim else FIRST_LOSS)
    ]


def describe(side: str, result: Measurement, ours: Measurement | None) -> str:
    facts = [f"{1e3 * result.step_seconds:9.2f} ms"]
    if ours and ENVIRONMENTS[side] is not OURS:
        facts.append(f"Sterling is {result.step_seconds / ours.step_seconds:.2f} times as fast")
    facts.append(f"first step {result.first_seconds:.1f} s")
    if result.peak_bytes:
        facts.append(f"peak {result.peak_bytes / 1e6:.0f} MB")
    facts += [f"{count:.0f} {key}" for key, count in result.per_step.items()]
    return f"  {side:9}{', '.join(facts)}"


def compare(name: str, peers: list[str]) -> bool:
    """Prints one workload's figures. Returns whether Sterling ran it, and rightly."""
    results, faults = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for side in ["sterling", *peers]:
            try:
                results[side] = measure_apart(name, side, Path(folder))
            except RuntimeError as error:
                faults[side] = f"failed: {error}"
    if {"sterling", "cpu"} <= results.keys():
        wrong = disagreements(results["sterling"].first_outputs, results["cpu"].first_outputs)
        if wrong:
            faults["sterling"] = "WRONG: " + "; ".join(wrong)
            del results["sterling"]
    lines = [describe(side, result, results.get("sterling")) for side, result in results.items()]
    lines += [f"  {side:9}{fault}" for side, fault in faults.items()]
    print(name if "cpu" in results else f"{name} (answers not checked)", *lines, sep="\n")
    sys.stdout.flush()
    return "sterling" in results


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="+", metavar="NAME", help=f"a workload, or {MATMUL}")
    parser.add_argument("--against", default="cpu", help="peers, separated by commas")
    parser.add_argument("--side", choices=ENVIRONMENTS, help=argparse.SUPPRESS)
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.record:
        args.record.write_bytes(pickle.dumps(vars(measure(args.names[0], args.side))))
        return 0
    peers = [peer for peer in args.against.split(",") if peer]
    if unknown := set(peers) - ENVIRONMENTS.keys():
        parser.error(f"unknown peers: {', '.join(sorted(unknown))}")
    passed = [compare(name, peers) for name in args.names]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
