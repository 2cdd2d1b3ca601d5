"""For each op, its free axes: those along which it treats every index by itself.

Cutting all of an op's tensors alike along free axes gives a smaller call of the same op. A rule
labels each axis of each tensor, as an einsum does, and leaves None where the op mixes the indices:

    MatMul                  (m, None), (None, n) -> (m, n)
    Conv2D                  (batch, None, None, None), filter -> (batch, None, None, None)

Axes with one label may differ in length, and are then cut in proportion. So the Reshape of [4, 6]
to [24] is (a, None) -> (a,), and row 1 becomes elements 6 to 11. An axis of length 1 is never cut,
which is all that broadcasting needs.
"""

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence

import numpy as np

from sterling._checking.channel import Array
from sterling._checking.graphs.nodes import Node

Shape = tuple[int, ...]
Labels = Sequence[Hashable]
SizesFor = Callable[[Sequence[Shape], Sequence[Shape]], Sequence[int]]
"""Gives an input that spells out sizes, from the shapes of the inputs and outputs once cut."""


@dataclasses.dataclass(frozen=True)
class Use:
    """A node with the shapes that it has in one call."""

    node: Node
    inputs: list[Shape]
    outputs: list[Shape]
    """They end in the final value of each variable that the node writes."""
    values: Mapping[int, Array]
    """Of the inputs that its rule `reads`."""


@dataclasses.dataclass(frozen=True)
class Axes:
    """A tensor that is left out, like an axis at the end of one, has no label."""

    inputs: Sequence[Labels] = ()
    outputs: Sequence[Labels] = ()
    sizes: Mapping[int, SizesFor] = dataclasses.field(default_factory=dict)
    """By the number of the input."""
    only_from_the_start: bool = False


@dataclasses.dataclass(frozen=True)
class Rule:
    axes: Callable[[Use], Axes]
    reads: tuple[int, ...] = ()
    """The inputs whose values it needs."""
    shape_input: int | None = None
    """The input that spells out the shape of the first output."""

    def __call__(self, use: Use) -> Axes:
        axes = self.axes(use)
        if self.shape_input is None:
            return axes
        return dataclasses.replace(axes, sizes={self.shape_input: lambda _, outputs: outputs[0]})


def _each(use: Use, labels: Callable[[Shape], Labels]) -> Axes:
    return Axes([labels(x) for x in use.inputs], [labels(x) for x in use.outputs])


def _from_the_end(shape: Shape) -> Labels:
    return range(-len(shape), 0)


def _all_but(rank: int, mixed: Collection[int]) -> list[Hashable]:
    taken = {int(axis) % max(rank, 1) for axis in mixed}
    return [None if axis in taken else axis for axis in range(rank)]


def _elementwise(use: Use) -> Axes:
    return _each(use, _from_the_end)


def _leading(use: Use, but: int = 0) -> Axes:
    """The tensors agree in their first axes, and the last `but` axes of the largest are mixed."""
    free = max(map(len, use.inputs)) - but
    return _each(use, lambda shape: range(min(free, len(shape))))


def _pairwise(use: Use) -> Axes:
    labels = [[(i, axis) for axis in range(len(x))] for i, x in enumerate(use.inputs)]
    return Axes(labels, labels)


def _made_from_nothing(use: Use) -> Axes:
    return Axes([], [_from_the_end(use.outputs[0])])


def _broadcast(use: Use) -> Axes:
    return Axes([_from_the_end(use.inputs[0])], [_from_the_end(use.outputs[0])])


def _tile(use: Use) -> Axes:
    pairs = enumerate(zip(use.inputs[0], use.outputs[0], strict=True))
    labels = [axis if before in (1, after) else None for axis, (before, after) in pairs]
    return Axes([labels], [labels], {1: lambda x, y: np.floor_divide(y[0], x[0]).tolist()})


def _drawn_in_order(use: Use) -> Axes:
    return Axes([], [[0]], only_from_the_start=True)


def _reduction(use: Use) -> Axes:
    labels = _all_but(len(use.inputs[0]), use.values[1].ravel())
    keeps = len(use.outputs[0]) == len(labels)
    return Axes([labels], [[each for each in labels if keeps or each is not None]])


def _along_given_axes(use: Use) -> Axes:
    labels = _all_but(len(use.inputs[0]), use.values[1].ravel())
    return Axes([labels], [labels])


def _unchanged(use: Use, data: slice = slice(1)) -> Axes:
    """The op joins, splits, pads or cuts the `data` inputs along the axes whose lengths differ."""
    numbers = range(len(use.inputs))[data]
    lengths = zip(*use.inputs[data], *use.outputs, strict=True)
    labels = [axis if len(set(each)) == 1 else None for axis, each in enumerate(lengths)]
    inputs = [labels if i in numbers else [] for i in range(len(use.inputs))]
    return Axes(inputs, [labels] * len(use.outputs))


def _sliced(node: Node, whole: Shape, part: Shape, strides: Array) -> tuple[Labels, Labels]:
    """Labels the axes that a strided slice takes from end to end."""

    def has(mask: str, i: int) -> bool:
        return bool(node.settings[f"{mask}_mask"] >> i & 1)

    entries = range(len(strides))
    spanned = len(whole) - sum(not has("new_axis", i) and not has("ellipsis", i) for i in entries)
    axes = iter(range(len(whole)))
    kept: list[int | None] = []
    for i in entries:
        if has("ellipsis", i):
            kept += [next(axes) for _ in range(spanned)]
        elif has("new_axis", i):
            kept.append(None)
        elif has("shrink_axis", i):
            next(axes)
        else:
            axis = next(axes)
            kept.append(axis if strides[i] == 1 else None)
    pairs = zip([*kept, *axes], part, strict=True)
    labels = [axis if axis is not None and whole[axis] == n else None for axis, n in pairs]
    return [axis if axis in labels else None for axis in range(len(whole))], labels


def _strided_slice(use: Use) -> Axes:
    whole, part = _sliced(use.node, use.inputs[0], use.outputs[0], use.values[3])
    return Axes([whole], [part])


def _strided_slice_gradient(use: Use) -> Axes:
    whole, part = _sliced(use.node, use.outputs[0], use.inputs[4], use.values[3])
    return Axes([[], [], [], [], part], [whole])


def _stacking(use: Use) -> Axes:
    rank = max(len(use.inputs[0]), len(use.outputs[0]))
    stacked = _all_but(rank, [use.node.settings["axis"]])
    single = [each for each in stacked if each is not None]
    return _each(use, lambda shape: stacked if len(shape) == rank else single)


def _transpose(use: Use) -> Axes:
    rank = len(use.inputs[0])
    return Axes([range(rank)], [[int(axis) % rank for axis in use.values[1]]])


def _reshape(use: Use) -> Axes:
    """Two axes match if as many elements lie before each."""

    def labels(shape: Shape) -> list[Hashable]:
        return [math.prod(shape[:axis]) if n > 1 else None for axis, n in enumerate(shape)]

    before, after = labels(use.inputs[0]), labels(use.outputs[0])
    shared = {*before} & {*after}
    before, after = ([x if x in shared else None for x in each] for each in (before, after))
    return Axes([before], [after])


def _squeeze(use: Use) -> Axes:
    # Unless it names its axes, it would also drop those that were cut to one index.
    return _reshape(use) if use.node.settings["squeeze_dims"] else Axes()


def _product(use: Use) -> Axes:
    settings = use.node.settings
    turns_a = settings.get("transpose_a") or settings.get("adj_x")
    turns_b = settings.get("transpose_b") or settings.get("adj_y")
    a, b, result = (_from_the_end(shape[:-2]) for shape in (*use.inputs, *use.outputs))
    return Axes(
        [
            [*a, *([None, "row"] if turns_a else ["row", None])],
            [*b, *(["column", None] if turns_b else [None, "column"])],
        ],
        [[*result, "row", "column"]],
    )


def _einsum(use: Use) -> Axes:
    def labels(term: str, shape: Shape) -> list[Hashable]:
        first, _, last = term.partition("...")
        return [*first, *range(len(first) + len(last) - len(shape), 0), *last]

    terms, result = use.node.settings["equation"].replace(" ", "").split("->")
    kept = labels(result, use.outputs[0])
    operands = map(labels, terms.split(","), use.inputs)
    return Axes([[x if x in kept else None for x in each] for each in operands], [kept])


def _by_image(use: Use, images: tuple[int, ...] = (0,)) -> Axes:
    inputs = [["batch"] if i in images else [] for i in range(len(use.inputs))]
    return Axes(inputs, [["batch"]] * len(use.outputs))


def _channels(node: Node, shape: Shape, label: Hashable) -> Labels:
    is_second = node.settings["data_format"].startswith("NC") and len(shape) > 1
    return [None, label] if is_second else [*[None] * (len(shape) - 1), label][: len(shape)]


def _by_channel(use: Use) -> Axes:
    return _each(use, lambda shape: _channels(use.node, shape, "channel"))


def _bias(use: Use) -> Axes:
    labels = range(len(use.inputs[0]))
    channel = len(_channels(use.node, use.inputs[0], "channel")) - 1
    return Axes([labels, [channel]], [labels])


def _filter_gradient(use: Use) -> Axes:
    image, _, gradient = use.inputs
    taps = [None] * (len(use.outputs[0]) - 2)
    entering, leaving = _channels(use.node, image, "in"), _channels(use.node, gradient, "out")
    if image[len(entering) - 1] != use.outputs[0][-2]:
        return Axes()  # it has groups
    return Axes([entering, [], leaving], [[*taps, "in", "out"]])


def _depthwise_filter_gradient(use: Use) -> Axes:
    image, gradient = (_channels(use.node, use.inputs[i], "channel") for i in (0, 2))
    return Axes([image, [], gradient], [[None, None, "channel"]])


def _gather(use: Use) -> Axes:
    if use.node.settings["batch_dims"]:
        return Axes()
    table = _all_but(len(use.inputs[0]), [int(use.values.get(2, 0))])
    axis, indices = table.index(None), _from_the_end(use.inputs[1])
    return Axes([table, indices], [[*table[:axis], *indices, *table[axis + 1 :]]])


def _one_hot(use: Use) -> Axes:
    labels = _all_but(len(use.outputs[0]), [use.node.settings["axis"]])
    return Axes([[each for each in labels if each is not None]], [labels])


def _into_rows(use: Use, data: tuple[int, ...]) -> Axes:
    """The op puts together rows of the `data` inputs. The axes within a row are free."""
    rank = len(use.outputs[0]) - 1

    def labels(shape: Shape) -> Labels:
        return [axis if axis >= -rank else None for axis in range(-len(shape), 0)]

    inputs = [labels(shape) if i in data else [] for i, shape in enumerate(use.inputs)]
    return Axes(inputs, [labels(use.outputs[0])])


def _with(rule: Callable[..., Axes], **settings: object) -> Callable[[Use], Axes]:
    return functools.partial(rule, **settings)


_ELEMENTWISE = r"""Abs|A?(cos|sin|tan)h?|Atan2|Add(N|V2)?|Assign(Add|Sub)?VariableOp|Cast|Ceil
    |CheckNumerics|ClipByValue|Complex(Abs)?|Conj|(Cos|Sin|Tan)h?|Digamma|(Div|Mul)(NoNan)?
    |(Elu|Inv|LeakyRelu|Reciprocal|Relu6?|Rsqrt|Selu|Sigmoid|Softplus|Softsign|Sqrt|Tanh)(Grad)?
    |(Not)?Equal|Erf(c|inv)?|Exp(m1)?|Floor(Div|Mod)?|(Greater|Less)(Equal)?|Identity|Imag
    |Is(Finite|Inf|Nan)|Lgamma|Log(1p)?|Logical(And|Not|Or)|(Max|Min)imum|Mod|Neg|(Ones|Zeros)Like
    |Pow|PreventGradient|Real(Div)?|ResourceApply.*|Rint|Round|SelectV2|Sign|Snapshot|Square
    |SquaredDifference|StopGradient|Sub|Truncate(Div|Mod)|X(divy|log1py|logy)
    |Bitwise(And|Or|Xor)|Invert|(Left|Right)Shift"""
_CONVOLUTION = "(Conv[23]D|DepthwiseConv2dNative)"
_RULES = {
    _ELEMENTWISE: Rule(_elementwise),
    "Select": Rule(_leading),
    "IdentityN": Rule(_pairwise),
    "BiasAdd": Rule(_bias),
    "Fill": Rule(_made_from_nothing, shape_input=0),
    "BroadcastTo": Rule(_broadcast, shape_input=1),
    "Tile": Rule(_tile),
    "Random(StandardNormal|Uniform(Int)?)|StatelessRandom(Normal|Uniform(Int)?)(V2)?": Rule(
        _drawn_in_order, shape_input=0
    ),
    "All|Any|Arg(Max|Min)|EuclideanNorm|Max|Mean|Min|Prod|Sum": Rule(_reduction, reads=(1,)),
    "Cum(prod|sum|ulativeLogsumexp)|ReverseV2": Rule(_along_given_axes, reads=(1,)),
    "(Log)?Softmax|(Sparse)?SoftmaxCrossEntropyWithLogits|TopKV2": Rule(_with(_leading, but=1)),
    "MatrixBandPart": Rule(_with(_leading, but=2)),
    "(Mirror)?Pad(V2)?|SplitV": Rule(_unchanged),
    "Split": Rule(_with(_unchanged, data=slice(1, 2))),
    "ConcatV2": Rule(_with(_unchanged, data=slice(-1))),
    "Slice": Rule(_unchanged, shape_input=2),
    "StridedSlice": Rule(_strided_slice, reads=(3,)),
    "StridedSliceGrad": Rule(_strided_slice_gradient, reads=(3,), shape_input=0),
    "Pack|Unpack": Rule(_stacking),
    "Transpose": Rule(_transpose, reads=(1,)),
    "Reshape": Rule(_reshape, shape_input=1),
    "ExpandDims": Rule(_reshape),
    "Squeeze": Rule(_squeeze),
    "(Batch)?MatMul(V.)?": Rule(_product),
    "Einsum": Rule(_einsum),
    f"""{_CONVOLUTION}|(Avg|Max)Pool(3D|V2)?|DepthToSpace|SpaceToDepth|LRN
    |Resize(Bicubic|Bilinear|NearestNeighbor(Grad)?)""": Rule(_by_image),
    "Resize(Bicubic|Bilinear)Grad": Rule(_with(_by_image, images=(0, 1))),
    "MaxPool(3D)?Grad(V2)?|LRNGrad": Rule(_with(_by_image, images=(0, 1, 2))),
    "AvgPool(3D)?Grad": Rule(_with(_by_image, images=(1,)), shape_input=0),
    f"(?!Conv3DBackpropInput$){_CONVOLUTION}BackpropInput(V2)?": Rule(
        _with(_by_image, images=(2,)), shape_input=0
    ),
    "Conv2DBackpropFilter|Conv3DBackpropFilterV2": Rule(_filter_gradient, shape_input=1),
    "DepthwiseConv2dNativeBackpropFilter": Rule(_depthwise_filter_gradient, shape_input=1),
    "BiasAddGrad|FusedBatchNorm(Grad)?(V.)?": Rule(_by_channel),
    "GatherV2": Rule(_gather, reads=(2,)),
    "ResourceGather": Rule(_gather),
    "OneHot": Rule(_one_hot),
    "UnsortedSegment(Max|Min|Prod|Sum)": Rule(_with(_into_rows, data=(0,))),
    "ResourceScatter(Add|Div|Max|Min|Mul|Sub|Update)": Rule(_with(_into_rows, data=(0, 2))),
}
_NO_FREE_AXES = Rule(lambda _: Axes())


@functools.cache
def rule_of(op: str) -> Rule:
    rules = (rule for ops, rule in _RULES.items() if re.fullmatch(ops, op, re.VERBOSE))
    return next(rules, _NO_FREE_AXES)
