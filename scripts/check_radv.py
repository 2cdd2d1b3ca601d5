"""Builds the pipelines of full-size workloads with AMD's real compiler, without a card.

Mesa's RADV runs on a stand-in for the kernel's driver, with each device's real limits. Nothing is
executed, so this checks registers, occupancy and the length of submissions, and no result.
"""

import argparse
import contextlib
import dataclasses
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEVICES = {"Vega": "vega10", "RDNA2": "navi21", "RDNA3": "navi31"}
LEAST_WAVES = 2
MOST_SUBMISSION_SECONDS = 0.2


@dataclasses.dataclass(frozen=True)
class Pipeline:
    name: str
    registers: int
    spilled: int
    waves: int

    @property
    def is_product(self) -> bool:
        return " in tiles of " in self.name

    @property
    def is_faulty(self) -> bool:
        return self.spilled > 0 or (self.is_product and self.waves < LEAST_WAVES)


def environment(radv: Path, device: str) -> dict[str, str]:
    (libraries,) = radv.glob("usr/lib/*-linux-gnu")
    (driver,) = radv.glob("usr/share/vulkan/icd.d/radeon_icd*.json")
    return os.environ | {
        "LD_PRELOAD": str(libraries / "libamdgpu_noop_drm_shim.so"),
        "LD_LIBRARY_PATH": str(libraries),
        "VK_ICD_FILENAMES": str(driver),
        "AMDGPU_GPU_ID": device,
        "STERLING_ENGINE": "vulkan",
        "STERLING_VULKAN_SELF_TEST": "0",
        "STERLING_VULKAN_TILE_TIMING": "0",
    }


def dump_steps(folder: Path) -> None:
    """Traces one step of each workload. Their results are all zeros."""
    sys.path.insert(0, str(ROOT / "tests/acceptance"))
    import keras
    import numpy as np
    import tensorflow as tf

    from workloads import WORKLOADS

    # The stand-in has 4 GB, and the driver crashes if none is left for its own scratch memory.
    limit = tf.config.LogicalDeviceConfiguration(memory_limit=3400)
    tf.config.set_logical_device_configuration(tf.config.list_physical_devices("GPU")[0], [limit])
    os.environ["STERLING_DUMP"] = str(folder)
    for name, make in WORKLOADS.items():
        step = make("full").step
        # A check of indices reads a zero as a failure. Its cluster has been written by then.
        with contextlib.suppress(tf.errors.OpError):
            step(0)
        print(name, len(list(folder.glob("*_cluster.txt"))), "programs so far", flush=True)
    for policy, head_size in (
        ("mixed_float16", 64),
        ("mixed_float16", 128),
        ("mixed_bfloat16", 64),
    ):
        x = keras.Input((2048, 512))
        attention = keras.layers.MultiHeadAttention(4, head_size, dropout=0.1, dtype=policy)
        model = keras.Model(x, attention(x, x, use_causal_mask=True))
        model.compile("adam", "mse")
        model.train_on_batch(*np.zeros((2, 2, 2048, 512), np.float32))
    tf.function(lambda x: tf.nn.relu(x @ x), autograph=False)(tf.zeros((8192, 8192)))


def pipelines_in(report: str) -> list[Pipeline]:
    def figure(text: str, label: str) -> int:
        return int(re.findall(rf"^{label}: (\d+)", text, re.MULTILINE)[0])

    labels = ("VGPRs", "Spilled VGPRs", "Subgroups per SIMD")
    return [
        Pipeline(text.partition("\n")[0], *(figure(text, label) for label in labels))
        for text in re.split(r"^kernel: ", report, flags=re.MULTILINE)[1:]
    ]


def check(build: Path, family: str, programs: list[Path]) -> bool:
    # Without a cache of either kind, since the driver reports only on what it compiles.
    quiet = {"RADV_DEBUG": "shaderstats,nocache", "XDG_CACHE_HOME": os.devnull}
    done = subprocess.run(
        [build / "build_pipelines", *programs],
        env=environment(build / "radv", DEVICES[family]) | quiet,
        capture_output=True,
        text=True,
        check=False,
    )
    (build / "radv" / f"{family}.txt").write_text(done.stderr)
    if done.returncode != 0:
        print(f"{family}: {done.stderr[-1000:]}")
        return False
    name, seconds = done.stdout.splitlines()
    pipelines = pipelines_in(done.stderr)
    products = [each for each in pipelines if each.is_product]
    faulty = [each for each in pipelines if each.is_faulty]
    print(
        f"{family}, {name}: {len(pipelines)} pipelines, {sum(p.spilled > 0 for p in pipelines)} "
        f"with spills; {len(products)} products, with at most "
        f"{max(p.registers for p in products)} registers and at least "
        f"{min(p.waves for p in products)} waves; longest submission {1e3 * float(seconds):.0f} ms",
        *faulty,
        sep="\n  ",
    )
    return not faulty and float(seconds) <= MOST_SUBMISSION_SECONDS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that holds build_pipelines and radv")
    parser.add_argument("--dump-only", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    build = options.build.resolve()
    steps = build / "radv" / "steps"
    if options.dump_only:
        dump_steps(steps)
        return 0
    if not (steps / "complete").exists():
        command = [sys.executable, __file__, str(build), "--dump-only"]
        subprocess.run(command, env=environment(build / "radv", DEVICES["RDNA3"]), check=True)
        (steps / "complete").touch()
    programs = sorted(steps.glob("*_cluster.txt"))
    with ThreadPoolExecutor() as pool:
        return 0 if all(list(pool.map(lambda x: check(build, x, programs), DEVICES))) else 1


if __name__ == "__main__":
    sys.exit(main())
