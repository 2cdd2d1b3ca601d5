"""Converts between numpy's arrays and TensorFlow's tensors, with as few copies as possible."""

from typing import Any

import numpy as np
import tensorflow as tf

from sterling._checking.channel import ALIGNMENT, Array, aligned_empty

_SHARED_TYPES = {np.dtype(each.as_numpy_dtype) for each in (tf.float32, tf.float16, tf.bfloat16)}


def array_of(tensor: Any) -> Array:
    if tensor.shape.rank == 0:  # TensorFlow does not convert a bfloat16 scalar to an array
        return np.asarray(tensor.numpy(), tensor.dtype.as_numpy_dtype)
    return np.asarray(tensor, object if tensor.dtype == tf.string else None)


def tensor_of(x: Array) -> Any:
    """Shares the array's memory where TensorFlow can. No kernel writes to its inputs."""
    if x.dtype not in _SHARED_TYPES or x.size == 0:
        return tf.constant(x)
    if not (x.flags.c_contiguous and x.flags.writeable and x.ctypes.data % ALIGNMENT == 0):
        given, x = x, aligned_empty(x.shape, x.dtype)  # `tf.constant` would copy twice
        x[...] = given
    if x.dtype == np.float32:
        return tf.experimental.dlpack.from_dlpack(x.__dlpack__())
    # numpy cannot export bfloat16.
    bits = tf.experimental.dlpack.from_dlpack(x.view(np.int16).__dlpack__())
    return tf.raw_ops.Bitcast(input=bits, type=tf.as_dtype(x.dtype))
