"""Times the workloads' steps on this build and on another, to show whether a change slowed them.

A machine's speed drifts by more than most changes do, so the two builds take many short turns.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from contestant import ACCEPTANCE

sys.path.insert(0, str(ACCEPTANCE))

TURN_SECONDS, FEWEST_STEPS = 0.08, 3


def serve(name: str) -> None:
    """Answers each line of standard input with a step's seconds."""
    from subjects import SUBJECTS

    step = SUBJECTS[name]()

    def turn() -> list[float]:
        times: list[float] = []
        while len(times) < FEWEST_STEPS or sum(times) < TURN_SECONDS:
            start = time.perf_counter()
            step(len(times))
            times.append(time.perf_counter() - start)
        return times

    turn()
    for _ in sys.stdin:
        print(statistics.median(turn()), flush=True)


class Build:
    """A process that runs one workload."""

    def __init__(self, name: str, settings: dict[str, str]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, __file__, "--serve", name],
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def seconds(self) -> float:
        assert self._process.stdin and self._process.stdout
        print(file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline())

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()


def compare(name: str, other: Build, this: Build, turns: int) -> str:
    pairs = [(other.seconds(), this.seconds()) for _ in range(turns)]
    before, after = (1e3 * statistics.median(side) for side in zip(*pairs, strict=True))
    low, ratio, high = statistics.quantiles([ours / theirs for theirs, ours in pairs])
    return f"| `{name}` | {before:.2f} | {after:.2f} | {ratio:.3f} ({low:.2f} to {high:.2f}) |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="see subjects.py (default: 16)")
    parser.add_argument("--plugin", type=Path, required=True, help="the other build's library")
    parser.add_argument("--package", type=Path, required=True, help="its folder `python`")
    parser.add_argument("--turns", type=int, default=9)
    parser.add_argument("--at-once", type=int, default=1, help="workloads to get ready together")
    args = parser.parse_args()
    from workloads import WORKLOADS

    names = args.names or list(WORKLOADS)
    other_settings = {
        "TF_PLUGGABLE_DEVICE_LIBRARY_PATH": str(args.plugin),
        "PYTHONPATH": os.pathsep.join([str(args.package), os.environ.get("PYTHONPATH", "")]),
    }
    print("| ms | Other | This | Ratio (quartiles) |")
    print("| --- | --: | --: | --: |")
    for first in range(0, len(names), args.at_once):
        heat = {
            name: (Build(name, other_settings), Build(name, {}))
            for name in names[first : first + args.at_once]
        }
        builds = [build for pair in heat.values() for build in pair]
        for build in builds:
            build.seconds()  # waits until it is ready
        for name, pair in heat.items():
            print(compare(name, *pair, args.turns), flush=True)
        for build in builds:
            build.stop()


if __name__ == "__main__":
    serve(sys.argv[2]) if sys.argv[1:2] == ["--serve"] else main()
