"""References for ops whose CPU kernel is missing, refuses a valid case or answers arbitrarily.

Each decomposition is made of other CPU ops, and shares nothing with Sterling's lowerings.
"""

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from sterling._checking.channel import aligned_empty
from sterling._checking.reference import cudnn_rnn, random_ops
from sterling._checking.reference.tensors import array_of, tensor_of

Arguments = dict[str, Any]

_INPUT_GRADIENT = "Conv2DBackpropInput"
_DEPTHWISE_TWINS = {
    f"Conv2D{kind}": f"DepthwiseConv2dNative{kind}"
    for kind in ("", "BackpropInput", "BackpropFilter")
}
_FEWEST_STACKED_WEIGHTS = 1 << 14
_MOST_STACKED_PIXELS = 256


def run(op: str, arguments: Arguments) -> Any:
    """Like `tf.raw_ops`. A stateful random op also takes its `stream`."""
    return _decomposition_of(op)(op, arguments)


def through_xla(op: str, arguments: Arguments) -> list[Any]:
    """Runs the op with the CPU's XLA. This is the last resort, since each call compiles again."""
    compiled = tf.function(lambda: _kernel(op, arguments), jit_compile=True, autograph=False)
    return list(tf.nest.flatten(compiled()))


def _kernel(op: str, arguments: Arguments) -> Any:
    if not hasattr(tf.raw_ops, op):
        raise TypeError("it has no CPU kernel")
    return getattr(tf.raw_ops, op)(**arguments)


def _with_channels_last(inner: Callable[[str, Arguments], Any], op: str, given: Arguments) -> Any:
    layout = given.get("data_format", "")
    if not layout.startswith("NC"):
        return inner(op, given)
    order = [0, *range(2, len(layout)), 1]

    def converted(name: str, value: Any) -> Any:
        if name == "explicit_paddings" and value:
            return np.reshape(value, (-1, 2))[order].ravel().tolist()
        if name in ("dilations", "input_sizes", "ksize", "orig_input_shape", "strides"):
            return np.asarray(value)[order].tolist() if len(value) == len(order) else value
        is_image = tf.is_tensor(value) and not name.startswith("filter")
        return tf.transpose(value, order) if is_image else value

    arguments = {name: converted(name, value) for name, value in given.items()}
    result = inner(op, arguments | {"data_format": f"N{layout[2:]}C"})
    return result if "Filter" in op else tf.transpose(result, np.argsort(order))


def _convolution(op: str, arguments: Arguments) -> Any:
    """The CPU's depthwise kernels ignore dilation, so this puts zeros between the filter's taps."""
    rates = arguments["dilations"][1:-1]
    if set(rates) == {1} or op == "Conv2D":
        return _in_groups(op, arguments)
    shape = _filter_shape(arguments)
    spread = [(size - 1) * rate + 1 for size, rate in zip(shape, rates, strict=False)] + shape[-2:]
    taps = tuple(slice(None, None, rate) for rate in rates)
    plain = arguments | {"dilations": [1] * len(shape)}
    if "Filter" in op:
        return _in_groups(op, plain | {"filter_sizes": spread})[taps]
    weights = np.zeros(spread, arguments["filter"].dtype.as_numpy_dtype)
    weights[taps] = arguments["filter"]
    return _in_groups(op, plain | {"filter": tf.constant(weights)})


def _filter_shape(arguments: Arguments) -> list[int]:
    if "filter" in arguments:
        return list(arguments["filter"].shape)
    return [int(size) for size in np.asarray(arguments["filter_sizes"])]


def _in_groups(op: str, arguments: Arguments) -> Any:
    shape = _filter_shape(arguments)
    is_given = "input" in arguments
    image = arguments["input"].shape if is_given else np.asarray(arguments["input_sizes"])
    groups = int(image[-1]) // max(shape[-2], 1) if len(image) == len(shape) else 1
    if groups <= 1:
        return _input_gradient(op, arguments) if op == _INPUT_GRADIENT else _kernel(op, arguments)

    if shape[-2] == 1 and _suits_depthwise_kernels(op, arguments):
        return _as_depthwise(op, arguments, shape, groups)

    def slice_of(name: str, value: Any, group: int) -> Any:
        if name.endswith("_sizes"):
            return [*map(int, value[:-1]), int(value[-1]) // groups]
        width = value.shape[-1] // groups if tf.is_tensor(value) else 0
        return value[..., group * width : (group + 1) * width] if width else value

    slices = [{n: slice_of(n, x, group) for n, x in arguments.items()} for group in range(groups)]
    return tf.concat([_kernel(op, each) for each in slices], -1)


def _suits_depthwise_kernels(op: str, arguments: Arguments) -> bool:
    return (
        op in _DEPTHWISE_TWINS
        and arguments["strides"][1] == arguments["strides"][2]
        and set(arguments["dilations"]) == {1}
        and arguments["padding"] != "EXPLICIT"
        and arguments["filter" if "filter" in arguments else "input"].dtype.is_floating
    )


def _as_depthwise(op: str, arguments: Arguments, shape: list[int], groups: int) -> Any:
    """With one channel in each group, one depthwise kernel does the work of hundreds of slices."""
    by_channel = [*shape[:2], groups, shape[-1] // groups]
    kept = {name: x for name, x in arguments.items() if name != "use_cudnn_on_gpu"}
    if "Filter" in op:
        return tf.reshape(_kernel(_DEPTHWISE_TWINS[op], kept | {"filter_sizes": by_channel}), shape)
    return _kernel(_DEPTHWISE_TWINS[op], kept | {"filter": tf.reshape(kept["filter"], by_channel)})


def _input_gradient(op: str, arguments: Arguments) -> Any:
    """Gives the CPU's kernel small images as one tall one, since it reads the filter anew for each.

    Rows of zeros between the images keep them apart.
    """
    gradient, weights = arguments["out_backprop"], arguments["filter"]
    sizes, stride = np.asarray(arguments["input_sizes"]).tolist(), arguments["strides"][1]
    count, rows, columns, channels = gradient.shape
    gap = weights.shape[0] // 2
    can_stack = (
        len(sizes) == 4
        and sizes[:2] == [count, rows * stride]
        and arguments["padding"] != "EXPLICIT"
        and (gap == 0 or stride == 1)
    )
    is_slow = 0 < rows * columns <= _MOST_STACKED_PIXELS and count > 1
    if not (can_stack and is_slow and weights.shape.num_elements() >= _FEWEST_STACKED_WEIGHTS):
        return _kernel(op, arguments)
    images = array_of(gradient)
    spaced = aligned_empty((count, rows + gap, columns, channels), images.dtype)
    spaced[:, :rows], spaced[:, rows:] = images, 0
    tall = {
        "out_backprop": tensor_of(spaced.reshape(1, -1, columns, channels)),
        "input_sizes": tf.constant([1, count * (sizes[1] + gap), *sizes[2:]]),
    }
    result = array_of(_kernel(op, arguments | tall)).reshape(count, -1, *sizes[2:])[:, : sizes[1]]
    # An infinite weight turns those zeros into NaNs.
    return _kernel(op, arguments) if gap and np.isnan(result).any() else tensor_of(result)


def _pooling(op: str, arguments: Arguments) -> Any:
    if op != "MaxPool3DGrad":
        return _kernel(op, arguments)
    # The CPU gives the whole gradient to each tied element. Two 2-D pools give it to the first.
    x, size, stride = arguments["orig_input"], arguments["ksize"], arguments["strides"]
    batch, depth, *_, channels = x.shape
    with tf.GradientTape() as tape:
        tape.watch(x)
        planes = tf.reshape(x, [-1, *x.shape[2:]])
        planes = tf.nn.max_pool2d(planes, size[2:4], stride[2:4], arguments["padding"])
        columns = tf.reshape(planes, [batch, depth, -1, channels])
        y = tf.nn.max_pool2d(columns, [size[1], 1], [stride[1], 1], arguments["padding"])
    return tape.gradient(y, x, tf.reshape(arguments["grad"], y.shape))


def _batch_norm_gradient(op: str, arguments: Arguments) -> Any:
    """Recomputes the mean and variance, since a device may put anything in the reserve spaces."""
    if not arguments["is_training"]:
        return _kernel(op, arguments)
    x = tf.cast(arguments["x"], tf.float64)
    channel = 1 if arguments["data_format"].startswith("NC") else x.shape.rank - 1
    moments = tf.nn.moments(x, [axis for axis in range(x.shape.rank) if axis != channel])
    mean, variance = (tf.cast(each, tf.float32) for each in moments)
    return _kernel(op, arguments | {"reserve_space_1": mean, "reserve_space_2": variance})


def _batch_norm(op: str, arguments: Arguments) -> Any:
    """In inference the CPU leaves the reserves unset, and the gradient's graph may read them."""
    y, mean, variance, *reserves = _kernel(op, arguments)
    if not arguments["is_training"]:
        reserves[:2] = arguments["mean"], arguments["variance"]
    return [y, mean, variance, *reserves]


def _as_unsorted(op: str, arguments: Arguments) -> Any:
    return _kernel(f"Unsorted{op.removesuffix('V2')}", arguments)


def _dynamic_slice(op: str, arguments: Arguments) -> Any:
    x = np.array(arguments["input"])
    is_update = "update" in arguments
    sizes = np.array(arguments["update"].shape if is_update else arguments["size_indices"], int)
    starts = np.clip(arguments["indices" if is_update else "start_indices"], 0, x.shape - sizes)
    window = tuple(map(slice, starts, starts + sizes))
    if is_update:
        x[window] = arguments["update"]
    return tf.constant(x if is_update else x[window])


_DECOMPOSITIONS: dict[str, Callable[[str, Arguments], Any]] = {
    "|".join(random_ops.OPS): random_ops.draw,
    r"(Conv[23]D|DepthwiseConv2dNative)(Backprop(Input|Filter)(V2)?)?": functools.partial(
        _with_channels_last, _convolution
    ),
    r"(Avg|Max)Pool(3D)?(Grad)*(V2)?": functools.partial(_with_channels_last, _pooling),
    r"DepthToSpace|SpaceToDepth": functools.partial(_with_channels_last, _kernel),
    r"FusedBatchNorm(V.)?": _batch_norm,
    r"FusedBatchNormGrad(V.)?": _batch_norm_gradient,
    r"CudnnRNN(V.)?": cudnn_rnn.forward,
    r"CudnnRNNBackprop(V.)?": cudnn_rnn.backward,
    r"Segment(Max|Min|Prod|Sum)V2": _as_unsorted,
    r"XlaDynamic(Update)?Slice": _dynamic_slice,
}


@functools.cache
def _decomposition_of(op: str) -> Callable[[str, Arguments], Any]:
    return next((f for pattern, f in _DECOMPOSITIONS.items() if re.fullmatch(pattern, op)), _kernel)
