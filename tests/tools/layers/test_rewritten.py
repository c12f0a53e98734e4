"""Builds in which rewrites merge the model's nodes, or the data decides sizes."""

import numpy as np
import pytest
from PIL import Image

from graphs import Graph
from system.images.image_support import NORMALISED, describe, frame, normalised
from tools.layers.reports import QUICK_COMPILES, prepare, report

RANDOM = np.random.default_rng(8)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def segmenter(x):
    graph = Graph()

    def layer(op, x, shape, name, **attributes):
        return graph.op(op, x, graph.constant(normal(*shape) / 6), name=name, **attributes)

    x = layer("Conv", graph.input(x, "x"), (8, 3, 3, 3), "stem", strides=[2, 2], pads=[1] * 4)
    x = layer("Conv", graph.op("Relu", x), (8, 8, 1, 1), "mix")
    x = graph.op(
        "BatchNormalization", x, *(graph.constant(abs(normal(8)) + 1) for _ in range(4)), name="norm"
    )
    x = layer("ConvTranspose", x, (8, 8, 2, 2), "up", strides=[2, 2])
    x = layer("Conv", x, (16, 8, 3, 3), "fine", pads=[1] * 4)
    # The layer before a class map's ArgMax keeps exact sums, so it cannot end a sub-pixel block.
    graph.output(layer("Conv", x, (16, 16, 1, 1), "scores"))
    return graph


@pytest.mark.parametrize("mode", ["origin", "fp16"])
def test_an_image_deployment(mode, tmp_path):
    pixels = frame(16, 16)
    graph = segmenter(normalised(pixels).transpose(0, 3, 1, 2))
    image = {"max_width": 64, "max_height": 64, "class_map": {"frame_size": True, "mask": [1]}, **NORMALISED}
    (tmp_path / "data").mkdir()
    Image.fromarray(pixels).save(tmp_path / "data" / "frame.png")
    words = ["verify", describe(tmp_path, graph.model(), image), "--data", tmp_path / "data"]
    layers = report(words, tmp_path, "--precision_mode_v2", mode, QUICK_COMPILES)
    assert layers["follows_build"]
    names = ["stem", "mix", "norm", "up", "fine", "scores"]
    for name, reference in zip(names, graph.reference(names), strict=True):
        row = layers["rows"][name]
        assert row["range"] == pytest.approx([reference.min(), reference.max()], rel=1e-4), name
        assert row["own_error"]["rel_l2"] < (2e-3 if mode == "fp16" else 1e-5), name
        assert ("error" in row) != ("note" in row), name
    if mode == "origin":
        assert "folds" in layers["rows"]["mix"]["note"]
        assert "sub-pixel" in layers["rows"]["up"]["note"]


def test_a_fault_in_a_tensor_whose_size_the_data_decides(tmp_path):
    graph = Graph()
    x = graph.input(normal(64) * 300)
    chosen = graph.op("Compress", x, graph.op("Greater", x, graph.constant(np.float32(0))), name="choose")
    squares = graph.op("Mul", chosen, chosen, name="square")
    graph.output(graph.op("Sqrt", graph.op("ReduceSum", squares, name="sum"), name="root"))
    flags = ["--precision_mode_v2=fp16", "--exact", "--experimental_enable_jit_executor_v2=true"]
    layers = report(prepare(graph, tmp_path), tmp_path, *flags, "--gate", "rel_l2<=0.01")
    (reference,) = graph.reference(["square"])
    assert layers["rows"]["square"]["range"] == [reference.min(), reference.max()]
    assert layers["rows"]["square"]["overflows"][0]["count"] == np.sum(reference >= 65520)
    assert layers["culprit"]["node"] == "square"
    assert layers["fix"]["passes"]
