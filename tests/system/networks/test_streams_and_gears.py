"""Whole networks with state, and with several shapes in one binary."""

import subprocess
import wave
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import harness
import zoo
from compiler.plan.gears.gear_support import assert_shares_memory, opened, shape_flag
from system.networks.builds import FASTEST_TARGET, build_case

SILERO = zoo.THIRD_PARTY / "silero_vad_16k"
SPEECH = Path("/usr/share/pocketsphinx/test/data")  # Debian's pocketsphinx-testdata
FRAMES, HOP, CONTEXT = 1000, 512, 64


def speech():
    parts = [np.zeros(CONTEXT, np.int16)]
    for path in sorted(SPEECH.glob("*/*.wav")):
        with wave.open(str(path)) as file:
            parts.append(np.frombuffer(file.readframes(file.getnframes()), np.int16))
    samples = np.concatenate(parts) / np.float32(32768)
    return np.lib.stride_tricks.sliding_window_view(samples, HOP + CONTEXT)[::HOP][:FRAMES]


@pytest.mark.skipif(not SILERO.is_dir(), reason="the third-party models are not here")
def test_silero_follows_onnx_runtime_through_speech(tmp_path):
    frames, session = speech(), onnxruntime.InferenceSession(SILERO / "model.onnx")
    state, expected = np.zeros((2, 1, 128), np.float32), []
    for frame in frames:
        chance, state = session.run(None, {"input": frame[None], "state": state})
        expected.append(chance.item())
    binary = build_case(SILERO, FASTEST_TARGET, tmp_path, ["--state=stateN:state"]).folder / "network"
    result = subprocess.run([binary, "--stream"], input=frames.tobytes(), capture_output=True, check=True)
    actual = np.frombuffer(result.stdout, np.float32)
    assert (len(actual), actual.min() < 0.1, actual.max() > 0.9) == (FRAMES, True, True)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-3)
    print(f"largest difference: {np.abs(actual - expected).max():.2g}")


@pytest.mark.parametrize(
    ("name", "axis", "flag"),
    [("hub_minilm", 1, "--dynamic_dims=32;128"), ("resnet18", 0, "--dynamic_batch_size=1;3")],
)
@pytest.mark.long
def test_each_gear_has_the_bits_of_its_own_build(tmp_path, name, axis, flag):
    case = zoo.fetch(name)
    model, arrays = opened(onnx.load(case / "model.onnx")), zoo.read_inputs(case)
    onnx.save(model, tmp_path / "model.onnx")

    def shapes(size):
        return [(*array.shape[:axis], size, *array.shape[axis + 1 :]) for array in arrays]

    def build(size, *flags):
        named = {value.name: shape for value, shape in zip(model.graph.input, shapes(size), strict=True)}
        (tmp_path / str(size)).mkdir()
        flags = [shape_flag(**named), "--cflags=-O1", *flags]
        return build_case(tmp_path, FASTEST_TARGET, tmp_path / str(size), flags)

    joined, alone = build(-1, flag), []
    for size in map(int, flag.split("=")[1].split(";")):
        inputs = [np.resize(array, shape) for array, shape in zip(arrays, shapes(size), strict=True)]
        alone.append(build(size))
        harness.assert_same_bits(joined.run(inputs, threads=2)[0], alone[-1].run(inputs)[0])
    assert_shares_memory(joined.manifest, [single.manifest for single in alone])
