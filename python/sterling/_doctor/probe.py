"""Finds the facts that need TensorFlow. This process may crash, so it prints each one at once."""

import dataclasses
import importlib.util
import json
import os
import pkgutil
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from sterling import _patches, _plugin
from sterling._commands import native_engine

_MARK = "sterling-probe "


def tell(**facts: Any) -> None:
    print(_MARK + json.dumps(facts), flush=True)


def told_in(output: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """The facts of each `tell` among a process's lines of output."""
    lines = (line.decode(errors="replace") for line in output)
    return (json.loads(line.removeprefix(_MARK)) for line in lines if line.startswith(_MARK))


def _step_fault() -> str:
    """Runs a compiled training step whose result is known. Returns what went wrong, or ""."""
    import tensorflow as tf

    with tf.device("GPU:0"):
        weights = tf.Variable([[1.0], [-1.0]])

        def step(x: Any) -> None:
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.nn.relu(x @ weights))
            weights.assign_sub(0.5 * tape.gradient(loss, weights))

        try:
            tf.function(step, jit_compile=True, autograph=False)(tf.constant([[3.0, 1], [1, 2]]))
            found = weights.numpy().ravel().tolist()
        except tf.errors.OpError as error:
            return " ".join(error.message.split())[:300]
    return "" if found == [-0.5, -1.5] else f"it gives {found}, not [-0.5, -1.5]"


def main() -> None:
    tell(stage="importing TensorFlow")
    if importlib.util.find_spec("tensorflow") is None:
        return tell(stage="", lacks_tensorflow=True)
    import tensorflow as tf

    build = tf.sysconfig.get_build_info()
    tell(
        stage="listing the devices",
        tensorflow=tf.__version__,
        is_gpu_build=bool(build.get("is_cuda_build") or build.get("is_rocm_build")),
    )
    try:
        setting = os.environ.get("STERLING_ENGINE") or "auto"
        if (native_engine() if setting == "auto" else setting) == "vulkan":
            tell(adapters=_plugin.vulkan_adapters())
        devices = _plugin.devices()
    except _plugin.NoDeviceError as error:
        return tell(stage="", reason=str(error))

    patches = [each.name for each in pkgutil.iter_modules(_patches.__path__)]
    if not build.get("is_cuda_build"):
        patches.remove("gpu_alias")
    tell(
        stage="testing the primitives",
        devices=[dataclasses.asdict(each) for each in devices],
        missing_patches=[x for x in patches if f"{_patches.__name__}.{x}" not in sys.modules],
    )
    results = [_plugin.primitive_faults(ordinal) for ordinal in range(len(devices))]
    tell(
        stage="running a training step",
        primitives=len(results[0]),
        wrong_primitives=[
            f"{name} on GPU:{ordinal}: {fault}"
            for ordinal, faults in enumerate(results)
            for name, fault in faults.items()
            if fault
        ],
    )
    return tell(step_fault=_step_fault(), stage="")


if __name__ == "__main__":
    main()
