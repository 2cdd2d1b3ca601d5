"""From the facts about an installation to its problems, each with the next thing to do."""

from collections.abc import Iterator
from dataclasses import dataclass

from sterling._doctor.examination import TENSORFLOW_BUILDS, Facts

_REPORT = "Report this whole output to Sterling's issue tracker."
_DRIVER = (
    "Install your GPU's Vulkan driver and the Vulkan loader: `vulkaninfo --summary` should list "
    "the GPU. To try Sterling without one, install lavapipe and set STERLING_ENGINE=vulkan."
)
_UPGRADE = "Update Sterling's checkout, and there: pip install --upgrade ."
# Each key is a phrase in the plug-in's reason for offering no device. The first match is used.
_REMEDIES = {
    "lacks the C function": "pip install --upgrade {tensorflow}",
    "LD_PRELOAD": "Unset LD_PRELOAD, or: pip install --upgrade {tensorflow}",
    "STERLING_ENGINE is off": "Unset STERLING_ENGINE.",
    ", but must": "Correct that setting, or unset it.",
    "did not load": "In Sterling's checkout: pip install --force-reinstall --no-deps .",
    "already has GPU kernels": "Keep one copy of Sterling, and no other GPU plug-in.",
    "MLX": f"{_UPGRADE}  That brings the MLX that it needs.",
    " lacks ": "Update the GPU's driver. If that does not help, the GPU is too old for Sterling.",
    "Vulkan": _DRIVER,
    "software device": _DRIVER,
}


@dataclass(frozen=True)
class Problem:
    what: str
    remedy: str


def problems(facts: Facts) -> list[Problem]:
    """A clash between packages explains any other failure, so only the clash is then reported."""
    return list(_clashes(facts)) or list(_failures(facts))


def _tensorflow_package(facts: Facts) -> str:
    return "tensorflow-cpu" if "tensorflow-cpu" in facts.versions else "tensorflow"


def _clashes(facts: Facts) -> Iterator[Problem]:
    if facts.lacks_tensorflow:
        yield Problem("TensorFlow is not installed.", f"pip install {_tensorflow_package(facts)}")
    if "tensorflow-metal" in facts.versions:
        yield Problem(
            "tensorflow-metal is installed, and TensorFlow takes only one GPU plug-in.",
            "pip uninstall tensorflow-metal",
        )
    elif facts.other_plugins and not facts.devices and (facts.crash or "plug-in" in facts.reason):
        yield Problem(
            f"Another plug-in is installed: {', '.join(facts.other_plugins)}",
            "Uninstall the package that it belongs to.",
        )
    releases = [facts.versions.get(name) for name in ("tensorflow", "tensorflow-cpu")]
    if facts.is_gpu_build and ("CUDA" in facts.reason or "ROCm" in facts.reason):
        # A nightly or ROCm build has a release that tensorflow-cpu lacks.
        release = f"=={facts.tensorflow}" if facts.tensorflow in releases else ""
        yield Problem(
            "This TensorFlow has a GPU back end of its own here, so Sterling stands aside.",
            "Programs go on using that back end. To use Sterling in its place: "
            f"{_replacement(facts)} tensorflow-cpu{release}",
        )
    elif all(releases) and releases[0] != releases[1]:
        yield Problem(
            "tensorflow and tensorflow-cpu share their files, and are of different releases.",
            f"{_replacement(facts)} tensorflow=={releases[0]}",
        )


def _replacement(facts: Facts) -> str:
    """All builds of TensorFlow write to one folder, so each must go before another comes."""
    builds = [name for name in TENSORFLOW_BUILDS if name in facts.versions] or ["tensorflow"]
    return f"pip uninstall -y {' '.join(builds)} && pip install"


def _failures(facts: Facts) -> Iterator[Problem]:
    if facts.crash:
        yield Problem(
            f"Python stopped while {facts.stage}: {facts.crash}",
            "Run this again with STERLING_ENGINE=off. If it then gets further, report both outputs "
            "to Sterling's issue tracker; if not, reinstall TensorFlow.",
        )
    if facts.reason:
        remedy = next((text for words, text in _REMEDIES.items() if words in facts.reason), _REPORT)
        remedy = remedy.format(tensorflow=_tensorflow_package(facts))
        yield Problem(f"There is no device: {facts.reason}", remedy)
    if facts.missing_patches:
        yield Problem(
            f"Some of Sterling's patches do not fit this TensorFlow: "
            f" {', '.join(facts.missing_patches)}",
            _UPGRADE,
        )
    for fault in facts.wrong_primitives:
        yield Problem(f"A primitive is wrong: {fault}", f"Do not train on this device. {_REPORT}")
    if facts.step_fault:
        yield Problem(f"A compiled training step fails: {facts.step_fault}", _REPORT)
