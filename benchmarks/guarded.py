"""Measures what a budgeted check costs a model of `field`, and how soon it covers the ops."""

import argparse
import contextlib
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf
from contestant import ACCEPTANCE

import sterling
from sterling._checking.judge_process import so_far
from sterling._checking.report import Unit

sys.path.insert(0, str(ACCEPTANCE))
from field import models


@dataclass(frozen=True)
class Period:
    steps: int
    seconds: float


def train(label: str, training: models.Training, seconds: float) -> Period:
    """Trains for whole epochs, and starts a line about them."""
    tf.config.experimental.reset_memory_stats("GPU:0")
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        training.model.fit(training.x, training.y, training.batch_size, verbose=0, shuffle=False)
        steps += len(training.x) // training.batch_size
    period = Period(steps, time.perf_counter() - start)
    stats = sterling.stats()
    figures = (stats.bytes_in_use / 1e6, stats.peak_bytes / 1e6, *resident_megabytes())
    print(f"{label:10}{1e3 * seconds_per_step([period]):10.1f}", end="")
    print(*(f"{each:12,.0f}" for each in figures), sep="", end="")
    return period


def resident_megabytes() -> tuple[float, float]:
    """Of this process, and of its children, of which the judge is the only one. Linux only."""
    own = children = 0.0
    for file in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):  # the process has ended
            fields = {name: rest for name, *rest in map(str.split, file.read_text().splitlines())}
            size = int(fields.get("VmRSS:", ["0"])[0]) * 1024 / 1e6
            own += size * (int(fields["Pid:"][0]) == os.getpid())
            children += size * (int(fields["PPid:"][0]) == os.getpid())
    return own, children


def seconds_per_step(periods: list[Period]) -> float:
    return sum(each.seconds for each in periods) / sum(each.steps for each in periods)


def largest_cluster(report: sterling.Report) -> Unit:
    return max(report.units, key=lambda unit: unit.ops, default=Unit("none", 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("--size", choices=["full", "small"], default="full")
    parser.add_argument("--budget", default="5%")
    parser.add_argument("--seconds", type=float, default=120, help="the most of guarded training")
    parser.add_argument("--least", type=float, default=60, help="even if all ops are covered")
    parser.add_argument("--period", type=float, default=5, help="seconds for each line")
    args = parser.parse_args()
    training = getattr(models, args.name)(args.size)

    def unguarded(label: str, seconds: float) -> Period:
        period = train(label, training, seconds)
        print(flush=True)
        return period

    titles = "".join(f"{each:>12}" for each in ("device MB", "its peak", "host MB", "judge MB"))
    print(f"{'':10}{'ms a step':>10}{titles}  covered")
    unguarded("compiling", 1e-3)
    unguarded("warming", args.period / 2)
    before = unguarded("before", 2 * args.period)
    guarded: list[Period] = []
    covering: Period | None = None
    with sterling.verify(budget=args.budget) as report:
        while (spent := sum(each.seconds for each in guarded)) < args.seconds:
            # The guard rests after its work, so the last of that must be paid for too.
            if covering and spent >= max(args.least, covering.seconds + args.period):
                break
            guarded.append(train("guarded", training, args.period))
            step = largest_cluster(so_far(report))
            print(f"  {step.covered_ops:,} of {step.ops:,}", flush=True)
            if step.ops == 1 or not step.covered_at_step:
                covering = None  # a smaller cluster may have been the largest until now
            elif not covering:
                covering = Period(sum(each.steps for each in guarded), spent + guarded[-1].seconds)
    after = unguarded("after", 2 * args.period)

    step = largest_cluster(report)
    slowdowns = (seconds_per_step(guarded) / seconds_per_step([x]) - 1 for x in (before, after))
    print(report)
    print("Slowed by {:.1%} against before, and by {:.1%} against after.".format(*slowdowns))
    print("It checked the samples of the steps", *(at for at, _ in step.error_by_step))
    if covering:
        print(f"All {step.ops:,} ops had been checked by step {covering.steps:,},", end=" ")
        print(f"after {covering.seconds:.0f} s.")
    else:
        print(f"The ops were NOT all checked within {sum(each.steps for each in guarded):,} steps.")
    print(f"A check of every element takes {step.parts} parts.")


if __name__ == "__main__":
    main()
