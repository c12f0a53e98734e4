"""A float32 kernel that reads a narrow layer's result in place must widen each element."""

import numpy as np
import pytest

import harness
from compiler.sizes.growing import Grower
from system.combinations import onnx_models


@pytest.mark.parametrize("mode", ["float16", pytest.param("mixed_bfloat16", marks=pytest.mark.long)])
def test_trees_and_selections_after_a_narrow_layer(mode, tmp_path):
    g = onnx_models.Sketch()
    eighths = g.tensor(
        1, 16, 4, fill=lambda shape, _: np.float32(g.generator.permutation(64) - 32).reshape(shape) / 8
    )
    x = g.op("MatMul", eighths, g.constant(np.eye(4, dtype=np.float32)))
    onnx_models.forest(Grower(g, [], 0), x)
    g.output(*g.op_with_outputs("TopK", 2, x, g.ints(3), axis=1))
    g.case("Unique", x)
    g.case("NonZero", x)
    g.case("ArgMax", x, axis=1)
    scores = g.op("Transpose", x, perm=[0, 2, 1])
    g.case("NonMaxSuppression", x, scores, g.ints(5), g.constant(np.float32([0.13])))
    flags = [f"--precision={mode}"]
    outputs = harness.run(g.model(), g.arrays, tmp_path, flags=flags, optimisation="-O0").outputs
    for name, actual, wanted in zip(g.outputs, outputs, g.reference(), strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-6, strict=True, err_msg=name)
