"""Writes a case's test data, with ONNX Runtime's outputs as the expected ones."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def write_test_data(case: Path, feed: Mapping[str, np.ndarray]) -> None:
    session = onnxruntime.InferenceSession(case / "model.onnx")
    inputs = {value.name: feed[value.name] for value in session.get_inputs()}
    outputs = dict(
        zip((value.name for value in session.get_outputs()), session.run(None, inputs), strict=True)
    )
    data = case / "test_data_set_0"
    data.mkdir()
    for role, tensors in (("input", inputs), ("output", outputs)):
        for index, (name, array) in enumerate(tensors.items()):
            onnx.save_tensor(onnx.numpy_helper.from_array(array, name), data / f"{role}_{index}.pb")
