"""The judge's process.

It reads a pickled report from its working folder, judges calls until something arrives on the
second of its two sockets, and then writes the report back. It names faults on standard output.
"""

import contextlib
import functools
import pickle
from pathlib import Path

import numpy as np
import tensorflow as tf

from sterling._checking import channel, socket_passing
from sterling._checking.judge_process import ORDERS_FILE, REPORT_FILE
from sterling._checking.judging.dispatcher import Dispatcher
from sterling._checking.judging.ledger import Ledger
from sterling._checking.judging.program_under_test import ProgramUnderTest
from sterling._checking.report import Report
from sterling._checking.reporting import summary
from sterling._checking.reporting.findings import Fault


def main() -> None:
    listener, stop = socket_passing.received_sockets()
    report, address, folder = pickle.loads(Path(ORDERS_FILE).read_bytes())
    report.versions["TensorFlow"] = tf.__version__
    tf.config.set_visible_devices(tf.config.list_physical_devices("CPU"))
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    # Otherwise the threads of CropAndResizeGradImage lose each other's updates.
    tf.config.experimental.enable_op_determinism()
    tf.random.set_seed(0)
    np.seterr(all="ignore")

    def announce(fault: Fault) -> None:
        with contextlib.suppress(OSError):  # the terminal may have gone
            print(f"\nsterling: {summary.headline(fault)}", flush=True)

    dispatcher = Dispatcher(Ledger(report, folder, announce))
    written = 0

    def handle(program: ProgramUnderTest, message: channel.Message) -> None:
        nonlocal written
        dispatcher.handle(program, message)
        # A guarded program may look at its report at any time.
        if report.budget and (progress := _progress(report)) > written:
            written = progress
            with contextlib.suppress(OSError):
                _write(report)

    def connect(connection: channel.Channel) -> channel.Handler:
        return functools.partial(handle, ProgramUnderTest(connection))

    channel.serve(listener, address, stop, connect)
    _write(report)


def _progress(report: Report) -> int:
    """An op counts once when it is checked in a spot, and twice when it is checked in full."""
    return sum(2 * each.covered_ops - each.spot_checked_ops for each in report.units)


def _write(report: Report) -> None:
    draft = Path(f"{REPORT_FILE}.draft")
    draft.write_bytes(pickle.dumps(report))
    draft.replace(REPORT_FILE)
