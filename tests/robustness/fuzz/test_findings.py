"""What the fuzzer has found, each with its whole kind. All of it ends in a build or in a clear error."""

import numpy as np
import pytest

import harness
from command_support import assert_failed, ingot, save
from graphs import Graph


@pytest.mark.parametrize(
    ("op", "dtype", "attributes", "phrase"),
    [
        ("ReduceMean", bool, {}, "input 0 is bool"),
        ("GatherND", np.float32, {"axis": 0}, "attribute 'axis' is not implemented"),
        ("Transpose", np.float32, {"axis": 0}, "attribute 'axis' is not implemented"),
        ("ReduceMax", np.float32, {"axis": 0}, "attribute 'axis' is not implemented"),
    ],
)
def test_a_rewrite_hides_no_fault_of_its_node(op, dtype, attributes, phrase, tmp_path):
    g = Graph()

    def add(name, *inputs):
        return g.op(name, *inputs, **(attributes if name == op else {}))

    places = add("Transpose", add("NonZero", g.input(np.ones(4, bool))))
    chosen = add("GatherND", g.input(np.ones(4, dtype)), places)
    g.output(add("ReduceMax", chosen), add("ReduceMean", chosen))
    result = ingot("build", save(g.model(), tmp_path), "--no_compile", "-o", tmp_path, harness.PARTITIONING)
    assert_failed(result, 2, phrase)
