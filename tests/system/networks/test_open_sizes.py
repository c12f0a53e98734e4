"""Whole networks, each built once for its ranges, against ONNX Runtime."""

import onnxruntime
import pytest

import harness
import zoo
from zoo.skipping import fetch_or_skip
from zoo.workloads import WORKLOADS, spectrogram_cosine

# The benchmark compares at every size of a workload.
SIZES = {
    "hub_minilm": [(1, 3), (3, 40), (8, 9), (1, 512)],
    "odd_unet": [(16, 16), (37, 53), (16, 512)],
    "hub_wav2vec2": [(400,), (4001,)],
    "tagger": [(1,), (7,), (1000,)],
    "hub_kokoro": [(12,)],
    "hub_piper": [(3,), (89,)],
}


@pytest.mark.long
@pytest.mark.parametrize("name", SIZES)
def test_one_build_agrees_at_every_size(name, tmp_path):
    model, workload = fetch_or_skip(name) / "model.onnx", WORKLOADS[name]
    program, session = (
        harness.build(model, tmp_path, flags=workload.flags()),
        onnxruntime.InferenceSession(model),
    )
    for sizes in SIZES[name]:
        inputs = workload.inputs(sizes)
        actual = program.run(inputs, threads=2)
        expected = session.run(
            None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)}
        )
        if workload.is_sound:
            assert spectrogram_cosine(actual[0], expected[0]) >= 0.99
        else:
            assert zoo.relative_error(actual, expected) <= 1e-4
