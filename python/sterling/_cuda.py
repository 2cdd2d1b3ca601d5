"""Tells the plug-in, as it loads, whether a CUDA build of TensorFlow could use a GPU itself.

It does not ask CUDA, because that would start the driver: a program could then no longer set
CUDA_VISIBLE_DEVICES, or fork.
"""

import ctypes
import sys
from pathlib import Path

from tensorflow.python.platform.build_info import build_info

_CUDNN_NAMES = ("libcudnn.so.8", "libcudnn.so.9", "libcudnn.so.10")


def state() -> str:
    """Returns "usable", "unusable", or "absent" for any other build."""
    if not build_info.get("is_cuda_build"):
        return "absent"
    return "usable" if _loads("libcuda.so.1") and any(map(_has_cudnn, _CUDNN_NAMES)) else "unusable"


def _has_cudnn(name: str) -> bool:
    """TensorFlow also looks in the package that `tensorflow[and-cuda]` installs."""
    return any(Path(each, "nvidia/cudnn/lib", name).exists() for each in sys.path) or _loads(name)


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
