"""Times everyday models through `fit`, and plain TensorFlow programs, on Sterling and its peers.

`jax` is Keras on JAX with TF32 off, and `jax_default` the same with its own defaults. A model's
name may end in @float16 or @bfloat16, for mixed precision. Where the CPU runs too, Sterling's first
step must agree with it before its time counts.
"""

import argparse
import json
import sys
from pathlib import Path

from contestant import Measurement
from step_report import CUDA_PEERS, figure
from steps import Results, checked, print_results, run_field

MODELS = ["tabular", "recommender", "lstm_language", "resnet50", "unet", "convnext", "long_context"]
MODELS += ["vit", "gpt2_small"]
MIXED = ["resnet50@float16", "unet@float16", "convnext@float16", "long_context@bfloat16"]
MIXED += ["vit@bfloat16"]
# Its scores would not fit a peer that stores them, so it runs only by name.
ON_REQUEST = ["context_32768"]
PROGRAMS = ["eager_loop", "new_lengths", "decode", "conjugate_gradient", "gaussian_process"]
COLUMNS = {
    "sterling": "Sterling",
    "device": "Its kernels alone",
    "cpu": "CPU",
    "jax": "JAX, TF32 off",
    "jax_default": "JAX, its defaults",
    "torch": "PyTorch, TF32 off",
    "torch_default": "PyTorch, its defaults",
}


def can_run(name: str, peer: str) -> bool:
    """The programs need TensorFlow, and the CPU is no fair peer or reference in half types."""
    return name not in PROGRAMS if peer in CUDA_PEERS else "@" not in name


def milliseconds(results: Results) -> dict[str, float]:
    measured = {side: each for side, each in results.items() if isinstance(each, Measurement)}
    row = {side: 1e3 * each.step_seconds for side, each in measured.items()}
    if "sterling" in measured and measured["sterling"].device_seconds:
        row["device"] = 1e3 * measured["sterling"].device_seconds
    return row


def table(times: dict[str, dict[str, float]]) -> str:
    sides = [side for side in COLUMNS if any(side in row for row in times.values())]
    lines = [["ms per step", *(COLUMNS[side] for side in sides)], ["---", *["--:"] * len(sides)]]
    lines += [[f"`{name}`", *(figure(row.get(s)) for s in sides)] for name, row in times.items()]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"{', '.join(MODELS + PROGRAMS)} (default: all)"
    )
    parser.add_argument(
        "--against",
        default="cpu,jax,jax_default",
        help="peers, separated by commas (default: %(default)s)",
    )
    parser.add_argument(
        "--size",
        choices=["full", "small"],
        default="full",
        help="small only shows that everything runs",
    )
    parser.add_argument(
        "--at-once", type=int, default=1, metavar="N", help="get N processes ready together"
    )
    parser.add_argument("--profile", action="store_true", help="also sum each step's kernels")
    parser.add_argument("--json", type=Path, help="save the milliseconds per step here")
    args = parser.parse_args()
    args.against = [peer for peer in args.against.split(",") if peer]
    models = MODELS + ON_REQUEST
    mixed = [f"{name}@{half_type}" for name in models for half_type in ("float16", "bfloat16")]
    unknown = set(args.names) - {*models, *mixed, *PROGRAMS}
    if unknown := unknown | (set(args.against) - {"cpu", *CUDA_PEERS}):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    if args.at_once < 1:
        parser.error("--at-once must be at least 1")
    return args


def main() -> int:
    args = parse_arguments()
    sides = {
        name: ["sterling", *(peer for peer in args.against if can_run(name, peer))]
        for name in args.names or [*MODELS, *MIXED, *PROGRAMS]
    }
    script = [
        str(Path(__file__).with_name("everyday_contestant.py")),
        args.size,
        "profile" if args.profile else "plain",
    ]
    field = [(name, side) for name in sides for side in sides[name]]
    outcomes = run_field(field, args.at_once, script)

    times = {}
    for name in sides:
        results = checked({side: next(outcomes) for side in sides[name]})
        print_results(name, results)
        times[name] = milliseconds(results)
        if args.json:
            args.json.write_text(json.dumps(times, indent=2))
    print(f"\n{table(times)}")
    return 0 if all("sterling" in row for row in times.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
