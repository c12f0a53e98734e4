"""The losses in every type, and with labels that are ignored or out of range."""

import numpy as np
import pytest

import harness
from compiler.ops.expectations import FLOATS, Cases


def test_every_type(tmp_path):
    g = Cases(13)
    for dtype, reduction in zip(FLOATS, ("mean", "none", "mean", "sum"), strict=True):
        labels = g.rng.choice([0, 1, 2, -100], (4, 5)).astype(np.int32)
        inputs = [
            g.random(4, 3, 5, dtype=dtype),
            g.input(labels),
            g.input(g.rng.uniform(1, 2, 3).astype(dtype)),
        ]
        outputs = g.op_with_outputs(
            "SoftmaxCrossEntropyLoss", 2, *inputs, ignore_index=-100, reduction=reduction
        )
        g.expect_reference(dtype, *outputs)
    g.check(tmp_path)


def test_labels(tmp_path):
    g = Cases(13)
    x = g.input(np.array([[-np.inf, -2], [-3, -4]], np.float32))
    g.expect(
        g.op("NegativeLogLikelihoodLoss", x, g.input(np.array([9, 1]), "labels"), ignore_index=9),
        np.float32(4),
    )
    g.expect(g.op("NegativeLogLikelihoodLoss", x, g.constant([1, 0])), np.float32(2.5))
    program = g.check(tmp_path, sanitizers="address")
    g.inputs["labels"] = np.array([2, 1])
    with pytest.raises(harness.CommandError, match="range"):
        program.run(g.arrays)


def test_refusals(tmp_path):
    g = Cases(13)
    x, labels = g.random(2, 3), g.constant([0, 1])
    g.op("NegativeLogLikelihoodLoss", x, g.constant([0]))
    g.op("NegativeLogLikelihoodLoss", x, labels, g.random(2))
    g.op("SoftmaxCrossEntropyLoss", x, labels, reduction="max")
    g.assert_refused(tmp_path, ["target has shape [1]", "weight has shape [2]", "one of mean, sum, none"])
