"""Small networks with an `image` section, and what OpenCV says that they should be given."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import command_support
import harness
import zoo
from command_support import Word, make_model, node, value

SANITIZERS = "address,undefined"
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
NORMALISED = {"mean": MEAN, "std": STD}


def describe(folder: Path, model: onnx.ModelProto, image: dict[str, Any], **more: object) -> Path:
    command_support.save(model, folder)
    path = folder / "net.json"
    path.write_text(json.dumps({"format": 1, "graph": "net.onnx", "image": image, **more}, indent=1))
    return path


def identity(*shape: int) -> onnx.ModelProto:
    return make_model([node("Identity", "x", "y")], [value("x", shape)])


def convolution(
    shape: Sequence[int], filters: int, kernel: int = 3, *, nhwc: bool = False, **attributes: object
) -> onnx.ModelProto:
    random = np.random.default_rng(filters)
    weights = random.normal(size=(filters, 3, kernel, kernel)).astype(np.float32) / kernel
    bias = random.normal(size=filters).astype(np.float32) / 4
    nodes = [node("Conv", "x w b", "y", name="conv", **attributes)]
    if nhwc:
        nodes = [
            node("Transpose", "x", "first", perm=[0, 3, 1, 2]),
            node("Conv", "first w b", "sums", name="conv", **attributes),
            node("Transpose", "sums", "y", perm=[0, 2, 3, 1]),
        ]
    constants = [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(bias, "b")]
    return make_model(nodes, [value("x", shape)], initializers=constants)


def reference(model: onnx.ModelProto, x: np.ndarray) -> np.ndarray:
    model.ir_version = 9
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


def frame(width: int, height: int) -> np.ndarray:
    return np.random.default_rng([width, height]).integers(0, 256, (height, width, 3), np.uint8)


def normalised(pixels: np.ndarray) -> np.ndarray:
    """NHWC."""
    return ((pixels.astype(np.float32) / 255 - np.float32(MEAN)) / np.float32(STD))[None]


def cropped(pixels: np.ndarray, short_side: int, width: int, height: int) -> np.ndarray:
    rows, columns = (side * short_side // min(pixels.shape[:2]) for side in pixels.shape[:2])
    top, left = (rows - height) // 2, (columns - width) // 2
    return cv2.resize(pixels, (columns, rows))[top : top + height, left : left + width]


def invoke(program: harness.Program, *words: Word, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        [program.folder / program.name, *words],
        input=stdin,
        env=os.environ | {"ASAN_OPTIONS": harness.ASAN_OPTIONS},
        capture_output=True,
        timeout=command_support.SECONDS,
        check=False,
    )


def run_file(program: harness.Program, path: Path, *words: Word) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory(dir=program.folder) as scratch:
        harness.execute(program.folder / program.name, "-i", path, "-o", scratch, *words)
        return zoo.load_outputs(Path(scratch))
