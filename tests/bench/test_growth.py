"""A node costs the generator no more instructions in a larger graph."""

import onnx
import pytest

import harness
from bench.growth_graphs import CASES
from command_support import INGOT

COUNTED_INGOT = INGOT.parent / "tests/unit/lua/counted_ingot"


@pytest.mark.parametrize("name", ["convolutions", "wide_concat", "wide_sum", "skips", "masks"])
def test_work_grows_in_step_with_the_graph(tmp_path, name):
    assert COUNTED_INGOT.exists(), "build the target counted_ingot too"
    nodes, work = [], []
    for size in (200, 500, 1500):  # Over a shorter span, single steps in the cost hide the slope.
        graph = CASES[name].graph(size)
        onnx.save(graph.model(), tmp_path / "model.onnx")
        command = ("build", tmp_path / "model.onnx", "--no_compile", "--target=avx2", "-o", tmp_path / "out")
        nodes.append(len(graph.nodes))
        work.append(int(harness.execute(COUNTED_INGOT, *command).split()[-1]))
    early, late = ((work[i + 1] - work[i]) / (nodes[i + 1] - nodes[i]) for i in (0, 1))
    assert 0 < late < 1.03 * early
