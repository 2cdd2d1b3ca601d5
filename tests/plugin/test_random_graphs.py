"""Random programs equal the CPU. STERLING_TEST_GRAPHS=first:stop chooses other seeds."""

import os

import pytest
import random_graphs
from observing import assert_as_on_cpu

SEEDS = range(*map(int, os.environ.get("STERLING_TEST_GRAPHS", "0:200").split(":")))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed):
    assert_as_on_cpu(lambda: random_graphs.run(seed), tolerance=1e-3)
