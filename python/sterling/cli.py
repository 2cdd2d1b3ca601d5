"""The `sterling` command."""

import argparse
import os
import platform
import sys
from collections.abc import Sequence

import sterling

_SETTINGS = """\
Once Sterling is installed, TensorFlow sees GPU:0 and programs need no change.

environment:
  STERLING_ENGINE  auto    a hardware GPU, or else no device (the default)
                   vulkan  Vulkan, accepting a software device
                   mlx     Apple's MLX, accepting a software device
                   off     no device
"""


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.command is None:
        parser.print_help()
        return 0
    try:
        return _demo(options.epochs)
    except sterling.NoDeviceError as error:
        print(f"sterling {options.command} needs a device: {error}", file=sys.stderr)
        if sys.platform == "linux" and os.environ["STERLING_ENGINE"] == "vulkan":
            print("Debian's mesa-vulkan-drivers package has a software device.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sterling",
        description="A GPU for TensorFlow whose answers can be checked.",
        epilog=_SETTINGS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"sterling {sterling.__version__}")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    demo = commands.add_parser(
        "demo",
        help="train a small network on the device and on the CPU, and compare",
        description="Trains one convolutional network on handwritten digits twice, on the device "
        "and on the CPU, and compares the losses. Without a GPU it uses a software device. The "
        "exit status is 1 if the two disagree.",
    )
    demo.add_argument("--epochs", type=_positive, default=10, help="(default: %(default)s)")
    return parser


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def _demo(epochs: int) -> int:
    # TensorFlow reads these as it loads. Naming an engine admits its software device.
    if os.environ.get("STERLING_ENGINE", "") in ("", "auto"):
        apple_silicon = sys.platform == "darwin" and platform.machine() == "arm64"
        os.environ["STERLING_ENGINE"] = "mlx" if apple_silicon else "vulkan"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    os.environ["KERAS_BACKEND"] = "tensorflow"

    from sterling import demo

    return demo.run(epochs)
