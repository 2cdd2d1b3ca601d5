"""Writes the table and the chart of step times into a page of the manual."""

import math
import re
from pathlib import Path
from statistics import geometric_mean

PURE_KERAS = [
    "mlp",
    "mlp_sgd",
    "multilabel",
    "resnet50_infer",
    "resnet50_train",
    "mobilenet_v3_small",
    "crnn_ctc",
    "text_lstm",
    "text_gru",
    "text_rnn",
    "lstm_attention_cnn",
    "gpt2_small",
]
TENSORFLOW_ONLY = ["gan", "ssd", "ssd_train", "faster_rcnn", "faster_rcnn_train"]
CUDA_PEERS = ["jax", "torch", "jax_default", "torch_default"]

Row = dict[str, float]  # milliseconds, by side
Times = dict[str, Row]


def speedup(row: Row, *peers: str) -> float | None:
    """Over the fastest of `peers` that ran."""
    theirs = [row[peer] for peer in peers if peer in row]
    return min(theirs) / row["sterling"] if theirs else None


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def table(times: Times) -> str:
    def with_default(row: Row, peer: str) -> str:
        default = row.get(f"{peer}_default")
        return (figure(row.get(peer)) + (f" ({figure(default)})" if default else "")).strip()

    def mean(names: list[str], *peers: str) -> str:
        ratios = [ratio for name in names if (ratio := speedup(times[name], *peers))]
        return f"**{figure(geometric_mean(ratios))}**" if ratios else ""

    lines = [
        ["ms per step", "Sterling", "CPU", "JAX", "PyTorch", "CPU ÷ Sterling", "CUDA ÷ Sterling"],
        ["---", *["--:"] * 6],
    ]
    for name, row in times.items():
        steps = [figure(row.get(side)) for side in ("sterling", "cpu")]
        steps += [with_default(row, peer) for peer in ("jax", "torch")]
        ratios = [figure(speedup(row, "cpu")), figure(speedup(row, "jax", "torch"))]
        lines.append([f"`{name}`", *steps, *ratios])
    workloads = [n for n in times if n in PURE_KERAS + TENSORFLOW_ONLY and n != "gpt2_small"]
    larger = [name for name in workloads if not name.startswith("mlp")]
    means = [mean(workloads, "cpu"), mean(larger, "jax", "torch")]
    lines.append(["geometric mean", *[""] * 4, *means])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def chart(times: Times) -> str:
    """A dot for each side, on a logarithmic axis of time."""
    sides = {
        "cpu": ("TensorFlow, CPU", "#8a8a8a"),
        "torch": ("Keras on PyTorch", "#cc79a7"),
        "jax": ("Keras on JAX", "#e69f00"),
        "sterling": ("Sterling", "#0072b2"),
    }
    rows = {name: row for name, row in times.items() if name in PURE_KERAS + TENSORFLOW_ONLY}
    sides = {side: look for side, look in sides.items() if any(side in x for x in rows.values())}
    decades = math.ceil(math.log10(max(max(row.values()) for row in rows.values())))
    left, width, top, pitch = 150, 540, 56, 22
    bottom = top + pitch * len(rows)

    def text(x: float, y: float, anchor: str, words: str) -> str:
        return f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}">{words}</text>'

    def dot(x: float, y: float, colour: str) -> str:
        return f'<circle cx="{x:.0f}" cy="{y:.0f}" r="5" fill="{colour}"/>'

    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for i, (label, colour) in enumerate(reversed(sides.values())):
        parts += [dot(left + 140 * i, 20, colour), text(left + 140 * i + 10, 20, "start", label)]
    for decade in range(decades + 1):
        x = left + width * decade / decades
        parts.append(f'<path d="M{x:.0f} {top - 12}V{bottom - 10}" stroke="#ddd"/>')
        parts.append(text(x, bottom + 4, "middle", f"{10**decade:,} ms"))
    for i, (name, row) in enumerate(rows.items()):
        y = top + pitch * i
        parts += [text(left - 12, y, "end", name), f'<path d="M{left} {y}h{width}" stroke="#eee"/>']
        for side, (_, colour) in sides.items():
            if side in row:
                parts.append(dot(left + width * max(math.log10(row[side]), 0) / decades, y, colour))
    size = f'width="{left + width + 50}" height="{bottom + 24}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, *parts, "</svg>\n"])


def write_report(times: Times, page: Path) -> None:
    """Replaces what stands between the page's two `<!-- steps -->` lines."""
    page.with_suffix(".svg").write_text(chart(times))
    marked = re.compile(r"(?<=<!-- steps -->\n).*(?=<!-- steps -->)", re.DOTALL)
    page.write_text(marked.sub(table(times), page.read_text()))
