"""One model or program of `field` on one side, in a process that everyday.py starts."""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from contestant import ACCEPTANCE, Measurement, counters, peak_bytes, submit, wait_for_turn

sys.path.insert(0, str(ACCEPTANCE))
from field import models, programs

TIMED_SECONDS, MOST_STEPS = 1.5, 200
WARM_UP_SECONDS, MOST_WARM_UP_STEPS = 5.0, 5
# An epoch of fewer steps has heavy ones, so the CPU is timed on one of them.
FEWEST_LIGHT_STEPS = 40


@dataclass(frozen=True)
class Subject:
    first_step: Callable[[], float]
    warm_up: Callable[[], object]
    time_steps: Callable[[], tuple[float, int]]
    """Returns the seconds of a step, and how many steps it ran."""
    few_steps: Callable[[], int]
    """Runs a few steps, and returns how many."""


def through_fit(training: models.Training, side: str) -> Subject:
    size = training.batch_size
    steps = len(training.x) // size
    if side == "cpu" and steps < FEWEST_LIGHT_STEPS:
        steps = 1

    def fit(steps: int, epochs: int = 1, *callbacks: keras.callbacks.Callback) -> float:
        x, y = training.x[: steps * size], training.y[: steps * size]
        history = training.model.fit(
            x, y, size, epochs, verbose=0, callbacks=list(callbacks), shuffle=False
        )
        return float(history.history["loss"][0])

    def time_steps() -> tuple[float, int]:
        moments: list[float] = []

        def note_time(*_: object) -> None:
            moments.append(time.perf_counter())

        epochs = 1 if steps == 1 else 2
        clock = keras.callbacks.LambdaCallback(on_epoch_begin=note_time, on_epoch_end=note_time)
        fit(steps, epochs, clock)
        return (moments[-1] - moments[-2]) / steps, epochs * steps

    def few_steps() -> int:
        fit(min(steps, 2))
        return min(steps, 2)

    return Subject(lambda: fit(1), few_steps, time_steps, few_steps)


def step_by_step(step: Callable[[], float]) -> Subject:
    def times(seconds: float, most: int) -> list[float]:
        taken: list[float] = []
        while sum(taken) < seconds and len(taken) < most:
            start = time.perf_counter()
            step()
            taken.append(time.perf_counter() - start)
        return taken

    def time_steps() -> tuple[float, int]:
        taken = times(TIMED_SECONDS, MOST_STEPS)
        return statistics.median(taken), len(taken)

    return Subject(
        step,
        lambda: times(WARM_UP_SECONDS, MOST_WARM_UP_STEPS),
        time_steps,
        lambda: len(times(TIMED_SECONDS, 3)),
    )


def subject_of(name: str, size: str, side: str) -> Subject:
    name, _, half_type = name.partition("@")
    keras.utils.set_random_seed(0)
    if half_type:
        keras.config.set_dtype_policy(f"mixed_{half_type}")
    if hasattr(models, name):
        return through_fit(getattr(models, name)(size), side)
    return step_by_step(getattr(programs, name)(size))


def device_seconds(subject: Subject) -> float:
    """The sum of a step's kernels by the device's own clock, or 0 if the engine has none."""
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    import sterling

    if sterling.device().engine != "vulkan":
        return 0
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            steps = subject.few_steps()
        (file,) = Path(folder).rglob("*.xplane.pb")
        planes = xplane_pb2.XSpace.FromString(file.read_bytes()).planes
    lines = [line for plane in planes if plane.name == "/device:GPU:0" for line in plane.lines]
    picoseconds: int = sum(event.duration_ps for line in lines for event in line.events)
    return picoseconds / 1e12 / steps


def compete(size: str, mode: str, name: str, side: str) -> Measurement:
    subject = subject_of(name, size, side)
    start = time.perf_counter()
    first = np.asarray(subject.first_step())
    first_seconds = time.perf_counter() - start
    subject.warm_up()
    wait_for_turn()

    before = counters(side)
    seconds, steps = subject.time_steps()
    per_step = {key: (total - before[key]) / steps for key, total in counters(side).items()}
    result = Measurement({"the result": first}, first_seconds, seconds, peak_bytes(side), per_step)
    if side == "sterling" and mode == "profile":
        result.device_seconds = device_seconds(subject)
    return result


if __name__ == "__main__":
    *arguments, record = sys.argv[1:]
    submit(compete(*arguments), Path(record))
