"""Whole Keras programs give the CPU's answers, and a steady step stays on the device."""

import os

import pytest
from observing import python

import accept

WORKLOADS = [
    "mlp",
    "mlp_sgd",
    "multilabel",
    "resnet50_infer",
    "resnet50_train",
    "mobilenet_v3_small",
    "gan",
]


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(name):
    done = python(accept.__file__, "--engine", os.environ["STERLING_ENGINE"], "--resident", name)
    assert done.returncode == 0, done.stdout + done.stderr
