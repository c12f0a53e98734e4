"""Small graphs that share weights, and descriptions that list them as entries."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import ModelProto, TensorProto, numpy_helper

from command_support import make_model, node, save, value

WORDS, WIDTH = 150, 40
RANDOM = np.random.default_rng(0)
TABLE = RANDOM.standard_normal((WORDS, WIDTH)).astype(np.float32)
MIXER = RANDOM.standard_normal((WIDTH, WIDTH)).astype(np.float32)


def constants(**arrays: np.ndarray) -> list[TensorProto]:
    return [numpy_helper.from_array(np.ascontiguousarray(array), name) for name, array in arrays.items()]


def embedder() -> ModelProto:
    nodes = [node("Gather", "table ids", "rows"), node("MatMul", "rows mixer", "embedded")]
    inputs = [value("ids", ["length"], TensorProto.INT64)]
    return make_model(nodes, inputs, [value("embedded", None)], constants(table=TABLE, mixer=MIXER))


def scorer() -> ModelProto:
    """It has the embedder's weights under other names, and both transposed."""
    nodes = [node("Gemm", "x a", "mixed", transB=1), node("MatMul", "mixed b", "scores")]
    inputs = [value("x", ["rows", WIDTH])]
    return make_model(nodes, inputs, [value("scores", None)], constants(a=MIXER.T, b=TABLE.T))


def describe(
    folder: Path, models: dict[str, ModelProto], own_settings: dict | None = None, **members: object
) -> Path:
    entries = {name: save(model, folder, f"{name}.onnx").name for name, model in models.items()}
    for name, settings in (own_settings or {}).items():
        entries[name] = {"graph": entries[name], "settings": settings}
    path = folder / "net.json"
    path.write_text(json.dumps({"format": 1, "entries": entries} | members))
    return path


def reference(model: ModelProto, **feed: np.ndarray) -> dict[str, np.ndarray]:
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True))


def assert_close(actual: np.ndarray, expected: np.ndarray) -> None:
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-3)
