"""The first convolution with the normalisation folded in, against ONNX Runtime on OpenCV's resize."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pytest

import harness
from compiler.kernels.lanes import fired
from graphs import Graph
from system.images.image_support import (
    NORMALISED,
    SANITIZERS,
    convolution,
    describe,
    frame,
    normalised,
    reference,
)

WIDTH, HEIGHT = 29, 18
PIXELS = frame(50, 40)
X = normalised(cv2.resize(PIXELS, (WIDTH, HEIGHT)))
STRIDED = {"filters": 20, "strides": [2, 2], "pads": [1, 1, 1, 1]}
LAYERS = {
    "patches": {"filters": 16, "kernel": 4, "strides": [4, 4]},
    "channels last": {"filters": 2, "nhwc": True, "strides": [2, 2], "auto_pad": "SAME_UPPER"},
    "dilated": {"filters": 5, "dilations": [2, 3], "strides": [1, 2], "pads": [6, 0, 1, 4]},
    "unstrided": {"filters": 128, "pads": [1, 1, 1, 1]},
}


def error_of(layer: dict[str, Any], folder: Path, **options: Any) -> tuple[float, harness.Program]:
    x = X if layer.get("nhwc") else X.transpose(0, 3, 1, 2)
    model = convolution(x.shape, **layer)
    program = harness.build(describe(folder, model, NORMALISED), folder, **options)
    expected = reference(model, x)
    return np.abs(program.run([PIXELS])[0] - expected).max() / np.abs(expected).max(), program


@pytest.mark.parametrize("target", harness.TARGETS)
def test_reads_the_bytes(tmp_path: Path, target: str) -> None:
    error, program = error_of(STRIDED, tmp_path, target=target, sanitizers=SANITIZERS)
    assert error < 1e-5
    assert {"rule": "stem", "nodes": ["conv"], "exact": False} in program.manifest["rewrites"]
    assert [kernel["name"] for kernel in program.manifest["kernels"]] == ["image/resize", "conv"]


@pytest.mark.parametrize("layer", LAYERS)
def test_borders(tmp_path: Path, layer: str) -> None:
    error, program = error_of(LAYERS[layer], tmp_path, optimisation="-O0")
    assert error < 5e-5
    assert "stem" in fired(program)


@pytest.mark.parametrize(("knobs", "most"), [([], 1e-2), (["WEIGHT_TERMS=2", "ACT_TERMS=2"], 1e-4)])
def test_bfloat16(tmp_path: Path, knobs: list[str], most: float) -> None:
    flags = ["--precision_mode_v2", "mixed_bfloat16", *(f"--knob={knob}" for knob in knobs)]
    error, program = error_of(STRIDED, tmp_path, flags=flags, optimisation="-O0")
    assert error < most
    assert "stem" in fired(program)


@pytest.mark.parametrize("kind", ["huge", "tiny", "differences", "stored in float16"])
def test_weights_that_the_scale_would_spoil(tmp_path: Path, kind: str) -> None:
    pixels = np.random.default_rng(0).integers(100, 102, (HEIGHT, WIDTH, 3), np.uint8)
    learned = np.random.default_rng(1).normal(size=(4, 3, 1, 2))
    weights, image = {
        "huge": (np.float32(learned * 1e33), {"divisor": 1, "mean": [100.5] * 3, "std": [1e-4] * 3}),
        "tiny": (np.float32(learned * 1e-36), {"divisor": 1e6, "mean": [0] * 3, "std": [1] * 3}),
        "differences": (np.float32(np.eye(3)[:, :, None, None] * [1, -1]), NORMALISED),
        "stored in float16": (np.float16(learned * 1e-4), {"mean": [0] * 3, "std": [1] * 3}),
    }[kind]
    x = np.float32(pixels) / np.float32(image.get("divisor", 255)) - np.float32(image["mean"])
    graph = Graph()
    x = (x / np.float32(image["std"])).transpose(2, 0, 1)[None].astype(weights.dtype)
    graph.output(graph.op("Conv", graph.input(x), graph.constant(weights)))
    program = harness.build(describe(tmp_path, graph.model(), image), tmp_path, optimisation="-O0")
    actual, expected = np.float64(program.run([pixels])[0]), np.float64(graph.reference()[0])
    most = 1e-3 if weights.dtype == np.float16 else 1e-4
    np.testing.assert_allclose(actual, expected, rtol=0, atol=most * np.abs(expected).max())
    assert np.array_equal(actual == 0, expected == 0)


def test_off(tmp_path: Path) -> None:
    error, program = error_of(STRIDED, tmp_path, flags=["--knob=STEM_KERNEL=0"])
    assert error < 1e-6
    assert "stem" not in fired(program)
    assert "stem" not in fired(harness.generate(tmp_path / "net.json", tmp_path, flags=["--exact"]))
