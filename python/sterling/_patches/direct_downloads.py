"""Downloads a small tensor, such as a step's loss, on the calling thread.

TensorFlow's own copy waits for two other threads to wake, which takes longer than the download.
"""

from typing import Any

from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context, core
from tensorflow.python.framework import dtypes, ops

# The plug-in keeps a host copy of a value this small, so a second read costs no second download.
_MOST_ELEMENTS = 128
_DTYPES = frozenset(
    each.as_datatype_enum for each in (dtypes.float32, dtypes.float64, dtypes.int64, dtypes.bool)
)

_numpy = ops._EagerTensorBase._numpy
_execute = pywrap_tfe.TFE_Py_Execute


def _on_host(tensor: Any) -> Any:
    """A host copy of the tensor, or the tensor itself if TensorFlow should download it."""
    device = tensor.backing_device
    if not ("GPU:" in device and device.startswith("/job:localhost/")):
        return tensor
    dtype, eager = tensor._datatype_enum(), context.context()
    if dtype not in _DTYPES or eager.is_async() or not 0 < tensor._num_elements() <= _MOST_ELEMENTS:
        return tensor
    try:
        return _execute(eager._handle, device, "_SterlingDownload", [tensor], ("T", dtype), 1)[0]
    except core._NotOkStatusException:
        return tensor  # TensorFlow's download will meet the same failure, and report it as usual


def _numpy_directly(self: Any) -> Any:
    return _numpy(_on_host(self))


if _numpy.__name__ not in ops._EagerTensorBase.numpy.__code__.co_names:
    raise ImportError("tensors are not read as Sterling expects")
ops._EagerTensorBase._numpy = _numpy_directly
