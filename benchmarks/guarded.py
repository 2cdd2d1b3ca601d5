"""Measures what a budgeted check costs a model of `field`, and how fast it covers the ops."""

import argparse
import resource
import sys
import time
from dataclasses import dataclass

from contestant import ACCEPTANCE

import sterling

sys.path.insert(0, str(ACCEPTANCE))
from field import models

PERIODS = 4


@dataclass(frozen=True)
class Period:
    steps: int
    seconds: float


def train(training: models.Training, seconds: float) -> Period:
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        training.model.fit(training.x, training.y, training.batch_size, verbose=0, shuffle=False)
        steps += len(training.x) // training.batch_size
    return Period(steps, time.perf_counter() - start)


def seconds_per_step(periods: list[Period]) -> float:
    return sum(each.seconds for each in periods) / sum(each.steps for each in periods)


def memory() -> str:
    stats, host = sterling.stats(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    device = f"{stats.bytes_in_use / 1e6:.0f} MB, at most {stats.peak_bytes / 1e6:.0f}"
    return f"the device holds {device}, and the process at most {host / 1e6:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("--size", choices=["full", "small"], default="full")
    parser.add_argument("--budget", default="5%")
    parser.add_argument("--seconds", type=float, default=120, help="of guarded training")
    args = parser.parse_args()
    training = getattr(models, args.name)(args.size)
    train(training, 1e-3)
    plain = [train(training, args.seconds / 10)]
    print(f"Unguarded: {1e3 * seconds_per_step(plain):.1f} ms; {memory()}", flush=True)
    guarded = []
    with sterling.verify(budget=args.budget) as report:
        for _ in range(PERIODS):
            guarded.append(train(training, args.seconds / PERIODS))
            print(f"Guarded: {1e3 * seconds_per_step(guarded[-1:]):.1f} ms; {memory()}", flush=True)

    step = max(report.units, key=lambda unit: unit.ops)
    steps = sum(each.steps for each in guarded)
    print(report)
    print(f"Slowed by {seconds_per_step(guarded) / seconds_per_step(plain) - 1:.1%}.")
    print(
        f"Of {step.parts} parts, it began checks at the steps",
        *(at for at, _ in step.error_by_step),
    )
    print(f"In {steps} steps they covered {step.covered_ops} of {step.ops} ops.")


if __name__ == "__main__":
    main()
