"""Quantises a case as users of ONNX Runtime do: QDQ, uint8 activations, int8 weights for each channel."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from zoo.cache import fetch_from
from zoo.case import read_inputs

Feed = dict[str, np.ndarray]


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds: list[Feed]) -> None:
        self._feeds: Iterator[Feed] = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def literal_session(model: Path) -> onnxruntime.InferenceSession:
    """Without optimisations it follows the operators' text, and none of its kernels saturates."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options)


def make(case: Path, folder: Path) -> Path:
    """Returns `folder`, a case with the same inputs. hub_minilm has a published file, which is dynamic."""
    model, data = folder / "model.onnx", folder / "test_data_set_0"
    shutil.copytree(case / data.name, data)
    names = [value.name for value in literal_session(case / model.name).get_inputs()]
    feed = dict(zip(names, read_inputs(case), strict=True))
    if case.name == "hub_minilm":
        shutil.copyfile(fetch_from(Path(__file__).with_name("published_int8.py")) / model.name, model)
    else:
        quantization.quant_pre_process(case / model.name, model, skip_symbolic_shape=True)
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            model, model, Samples([feed]), per_channel=True, activation_type=unsigned
        )
    for index, output in enumerate(literal_session(model).run(None, feed)):
        onnx.save_tensor(onnx.numpy_helper.from_array(output), data / f"output_{index}.pb")
    return folder


def cosine(actual: list[np.ndarray], expected: list[np.ndarray]) -> float:
    """Of the output that agrees least. One tie that rounds the other way moves many later levels."""
    pairs = (
        (a.astype(float).ravel(), b.astype(float).ravel()) for a, b in zip(actual, expected, strict=True)
    )
    return float(np.min([a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in pairs]))
