"""Hands other libraries a copy on the host when they take a tensor through DLPack.

TensorFlow would label the tensor as CUDA memory, but its address is only a handle, not memory.
"""

from typing import Any

from tensorflow.python import pywrap_tfe
from tensorflow.python.framework import ops

_HOST = (1, 0)  # DLPack's kDLCPU, and its only device

_to_capsule = pywrap_tfe.TFE_ToDlpackCapsule


def _is_on_gpu(tensor: Any) -> bool:
    return isinstance(tensor, ops.EagerTensor) and "GPU:" in tensor.device + tensor.backing_device


def _to_host_capsule(tensor: Any) -> Any:
    return _to_capsule(tensor._copy_nograd(device_name="CPU:0") if _is_on_gpu(tensor) else tensor)


pywrap_tfe.TFE_ToDlpackCapsule = _to_host_capsule
# Older releases of TensorFlow have no `__dlpack_device__`.
if _device_of := getattr(pywrap_tfe, "TFE_DlpackDevice", None):
    pywrap_tfe.TFE_DlpackDevice = lambda x: _HOST if _is_on_gpu(x) else _device_of(x)
