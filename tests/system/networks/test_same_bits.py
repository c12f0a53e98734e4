"""Outputs have the same bits for any thread count and on every target."""

import numpy as np
import pytest

import harness
from system.networks.builds import BENCHMARK_NETWORKS, for_networks


def bits(outputs):
    (output,) = outputs
    return output.view(np.uint32)


@for_networks(*BENCHMARK_NETWORKS)
@pytest.mark.parametrize("threads", [2, 3])
def test_thread_count_changes_no_bit(built, name, threads):
    build = built(name)
    np.testing.assert_array_equal(bits(build.run(threads=threads)), bits(build.run(threads=1)))


@for_networks(*BENCHMARK_NETWORKS)
@pytest.mark.parametrize("target", harness.TARGETS[1:])
def test_targets_agree_in_every_bit(built, name, target):
    np.testing.assert_array_equal(bits(built(name, target).run()), bits(built(name).run()))
