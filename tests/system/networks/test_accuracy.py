"""The benchmark networks give ONNX Runtime's outputs."""

import pytest

import zoo
from system.networks.builds import BENCHMARK_NETWORKS, TOLERANCE, for_networks


@for_networks(*BENCHMARK_NETWORKS, "shufflenet_v2", "lstm")
@pytest.mark.long(but_one_in=2)
def test_outputs_match_onnx_runtime(built, name):
    build = built(name)
    assert zoo.relative_error(build.run(), zoo.read_outputs(build.case)) <= TOLERANCE
