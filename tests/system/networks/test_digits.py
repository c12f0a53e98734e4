"""The model of models/demo recognises its sample, as ONNX Runtime does."""

from pathlib import Path

import numpy as np
import onnxruntime

import zoo
from system.networks.builds import TOLERANCE, build_case

DIGITS = Path(__file__).parents[3] / "models" / "digits"


def test_sample_gets_its_label_and_onnx_runtimes_probabilities(tmp_path):
    sample = np.load(DIGITS / "sample.npy")
    outputs = build_case(DIGITS, "native", tmp_path).run([sample])
    expected = onnxruntime.InferenceSession(DIGITS / "model.onnx").run(None, {"image": sample})
    assert outputs[0].argmax() == int((DIGITS / "sample_label.txt").read_text())
    assert zoo.relative_error(outputs, expected) <= TOLERANCE
