"""Measures the processor time of a full check of a workload, on this build and on another."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from contestant import ACCEPTANCE

sys.path.insert(0, str(ACCEPTANCE))


@dataclass(frozen=True)
class Cost:
    verdict: str
    calls: int
    wall_seconds: float
    seconds: float
    """Of all the processes."""
    program_seconds: float
    """Of the one that is checked, with its driver and any software device."""

    def __str__(self) -> str:
        judge = self.seconds - self.program_seconds
        times = (self.wall_seconds, self.program_seconds, judge, self.seconds)
        return " | ".join([self.verdict, str(self.calls), *(f"{each:.0f}" for each in times)])


def train(name: str, steps: int) -> None:
    from workloads import WORKLOADS

    workload = WORKLOADS[name]("small")
    for step in range(steps):
        workload.step(step)
    print(time.process_time())


def measure(name: str, steps: int, settings: dict[str, str]) -> Cost:
    """Starts with empty caches, so that no build gains from an earlier run."""
    script = [str(Path(__file__).resolve()), "--train", "--steps", str(steps), name]
    start = time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [sys.executable, "-m", "sterling", "verify", "--json", "--out", folder, *script],
            env=os.environ | settings | {"XDG_CACHE_HOME": folder},
            stdout=subprocess.PIPE,
        ) as process,
    ):
        assert process.stdout
        *_, program_seconds, last = process.stdout.read().splitlines()
        *_, usage = os.wait4(process.pid, 0)
    report = json.loads(last)
    seconds = (time.perf_counter() - start, usage.ru_utime + usage.ru_stime, float(program_seconds))
    return Cost(report["verdict"], report["checked_calls"], *seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="resnet50_train")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--plugin", type=Path, help="the other build's library")
    parser.add_argument("--package", type=Path, help="its folder `python`")
    parser.add_argument("--at-once", type=int, default=1, help="2 runs both builds together")
    parser.add_argument("--train", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.train:
        return train(args.name, args.steps)
    if bool(args.plugin) != bool(args.package):
        parser.error("--plugin and --package go together")
    builds: dict[str, dict[str, str]] = {"This": {}}
    if args.plugin:
        paths = [str(args.package.resolve()), os.environ.get("PYTHONPATH", "")]
        builds["Other"] = {
            "TF_PLUGGABLE_DEVICE_LIBRARY_PATH": str(args.plugin.resolve()),
            "PYTHONPATH": os.pathsep.join(paths),
        }
    print("| Build | Verdict | Calls | Wall, s | Program, s | Judge, s | Processor time, s |")
    print("| --- | --- | --: | --: | --: | --: | --: |")
    seconds = []
    with ThreadPoolExecutor(args.at_once) as pool:
        costs = pool.map(lambda each: measure(args.name, args.steps, each), builds.values())
        for build, cost in zip(builds, costs, strict=True):
            print(f"| {build} | {cost} |", flush=True)
            seconds.append(cost.seconds)
    if args.plugin:
        print(f"This build takes {seconds[0] / seconds[1]:.1%} of the other's processor time.")
    return None


if __name__ == "__main__":
    main()
