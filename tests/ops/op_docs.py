"""Writes docs/ops.md from the plug-in's registry and the table of op cases."""

from pathlib import Path

import sterling
from sterling._doctor.op_table import COMPLEX_FORMS, FAMILIES
from sterling._doctor.op_table.records import FLOATS, INTEGERS

PAGE = Path(__file__).parents[2] / "docs" / "ops.md"

INTRODUCTION = """\
# Ops

These {count} ops run on the device. Any other op runs on TensorFlow's CPU kernel, and
`sterling.stats().fallbacks` counts it if it is numeric. Nodes with a string or quantised type stay
on the CPU and are not counted.

A listed op also falls back, and is counted, with complex128, with complex64 where the tables below
do not name it, with a type that the engine lacks, or in a rare form such as these:

| Op | Left to the CPU |
|---|---|
| `Cast` | `Truncate=True` between floats |
| `Conv` | a `groups` attribute other than 1 |
| convolutions | an empty filter, or an input without channels |
| `Concat`, `ConcatV2` | scalars |
| `MaxPool` | a window over the channels |
| `Einsum` | a label that repeats in the output |
| `ScatterNd`, `TensorScatter*`, `ResourceScatterNd*` | indices of rank 1 |
| random numbers | the ThreeFry algorithm |
| `NonMaxSuppression*` | more than 4096 boxes to keep |
| `CTCLoss` | `preprocess_collapse_repeated=True` |
| `*DynamicStitch` | more than 256 rows |
| `DynamicPartition`, `SparseSplit` | more than 32 parts |
| ops on sparse tensors | over 2^62 dense elements; unordered entries where order is expected |
| `Unique*V2` | an axis other than the first, or rows of more than 8 elements |
| `ResourceSparseApply*`, `ResourceScatterDiv` | a repeated index (optimizers merge those first) |
| `Segment*`, `SparseSegment*` | a last segment id beyond twice the number of ids, plus 64 |
| `Lu`, `MatrixInverse`, `MatrixSolve*` | a singular matrix |
| `BandedTriangularSolve`, `TridiagonalSolve` | more than 256 rows, or a singular matrix |
| `EuclideanNorm`, `MaxPool*GradGrad*` | integers |
| `Dilation2D*` | a rate greater than the image |
| `*Ftrl*`, `*ProximalAdagrad` | a learning rate of zero |
| `MatrixSolveLs` | `fast=False` |
| `TridiagonalSolve` | `perturb_singular=True` |
| `RaggedRange` | floats |
| `ApproxTopK` | `aggregate_to_topk=False` |
| `CheckNumerics*` | a failure, so that the CPU words the error |

An op waits for the device once if the data decides the size of its result (`Where`, `Unique*`,
`SegmentSum`, `NonMaxSuppression*` and their like), or decides that it is left to the CPU.
`RaggedTensorToTensor`, `RaggedGather` and `RaggedRange` work out their sizes on the host. They wait
only for splits or indices that the device has computed, and each new size is a new program.

`Svd`, `Eig` and `SelfAdjointEigV2` run on the CPU on purpose: the signs of their vectors depend on
the algorithm. The samplers whose results a device could not repeat run there too. In
`ParameterizedTruncatedNormal` each sample starts where the rejections of the last one ended, and
Poisson and binomial counts are decided in float64, which Metal lacks.

Some ops take a half type that their CPU kernel lacks, as they do in XLA: 3-D pooling, `LRN`, and
others in [`widened_forms.cc`](../src/ops/widened_forms.cc). They compute in float32 and round once.

[Accuracy](accuracy.md) has the error of each function, and
[Differences](differences.md) what is unlike the CPU.

## CudnnRNN

These ops have no CPU kernel. They take LSTM, GRU and plain cells, stacked and bidirectional, with
lengths and in either time layout. `num_proj`, `skip_input` and dropout between stacked layers raise
`UnimplementedError`; Keras uses none of them.

Keras's layers [do not use them](plugin.md#loading) beside Sterling. They serve saved graphs that
contain them. As on CUDA, they take each sequence's length in place of a mask, and give zeros
beyond it.

GRU gates are read in the order update, reset, candidate, which is how Keras packs them on a
TensorFlow built without CUDA. A CUDA build swaps the first two. Sterling sees that swap in a
SavedModel as it is loaded, but not in a bare `GraphDef`.

## The tables

*Host inputs* are those whose values decide the program, such as axes and shapes: each new value of
one compiles a new program. `python tests/ops/op_docs.py` writes this page from the registry, and
[Contributing](contributing.md#adding-an-op) shows how to add an op.
"""


def described(dtypes):
    names = list(dtypes)
    for group, members in (("floats", FLOATS), ("integers", INTEGERS)):
        if set(members) <= set(names):
            names = [group, *(name for name in names if name not in members)]
    return ", ".join(names)


def page():
    host_inputs = sterling.lowered_ops()
    with_complex = {case.op for case in COMPLEX_FORMS}
    lines = [INTRODUCTION.format(count=len(host_inputs))]
    for family in FAMILIES:
        title = family.__doc__.rstrip(".")
        lines += [
            f"## {title}",
            "",
            "| Op | Host inputs | Tested with |",
            "|---|---|---|",
        ]
        for case in sorted(family.CASES, key=lambda case: case.op):
            inputs = ", ".join(f"`{name}`" for name in host_inputs[case.op])
            dtypes = [*case.dtypes, *(["complex64"] if case.op in with_complex else [])]
            lines.append(f"| `{case.op}` | {inputs} | {described(dtypes)} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
