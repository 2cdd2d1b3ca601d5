"""Uploads a numpy array straight from its own memory, on the calling thread.

TensorFlow copies an array so that the tensor cannot change with it, and again if the copy is not
aligned. For a batch of images those copies take longer than a training step. They are not needed
here, because the upload is itself a copy.
"""

from typing import Any

import numpy as np
from tensorflow.python import pywrap_tfe
from tensorflow.python.dlpack import dlpack
from tensorflow.python.eager import core
from tensorflow.python.framework import constant_op

# TensorFlow keeps int32 on the host.
_DTYPES = frozenset(map(np.dtype, ("float16", "float32", "float64", "int64", "uint8")))

_convert = constant_op.convert_to_eager_tensor
_execute = pywrap_tfe.TFE_Py_Execute


def _is_plain(array: np.ndarray, dtype: Any) -> bool:
    flags = array.flags
    return (
        array.size > 0
        and array.dtype in _DTYPES
        and (dtype is None or getattr(dtype, "name", None) == array.dtype.name)
        and flags.c_contiguous
        and flags.aligned
        and flags.writeable  # DLPack refuses read-only arrays
    )


def _gpu_of(context: Any) -> str | None:
    """The local GPU that a new constant would be copied to synchronously, or None."""
    context.ensure_initialized()
    if context.is_async() or not context.num_gpus():
        return None
    name: str = context.device_name or context.list_logical_devices("GPU")[0].name
    return name if name.startswith(("/job:localhost/", "/device:")) and "GPU:" in name else None


def _upload(array: np.ndarray, context: Any, gpu: str) -> Any:
    borrowed = dlpack.from_dlpack(array.__dlpack__())
    attributes = ("T", borrowed._datatype_enum())
    try:
        return _execute(context._handle, gpu, "_SterlingUpload", [borrowed], attributes, 1)[0]
    except core._NotOkStatusException as status:
        raise core._status_to_exception(status) from None


def _convert_directly(value: Any, ctx: Any, dtype: Any = None) -> Any:
    if type(value) is np.ndarray and _is_plain(value, dtype) and (gpu := _gpu_of(ctx)):
        return _upload(value, ctx, gpu)
    return _convert(value, ctx, dtype)


if _convert.__name__ not in constant_op._constant_eager_impl.__code__.co_names:
    raise ImportError("constants are not made as Sterling expects")
constant_op.convert_to_eager_tensor = _convert_directly
