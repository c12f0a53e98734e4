"""Whisper against PyTorch on a public recording: Optimum's export as entries, and the example."""

import json
import runpy
import shutil
import subprocess
import wave

import numpy as np
import onnx
import pytest

import zoo
from command_support import INGOT, ROOT, SECONDS, build, environment
from zoo import speech

EXAMPLE = ROOT / "models" / "whisper"
audio = runpy.run_path(str(EXAMPLE / "audio.py"))


@pytest.fixture(scope="module")
def transcript():
    try:
        zoo.fetch("whisper")
        return speech.transcript()
    except zoo.Unavailable as error:
        pytest.skip(str(error))


def write_wav(path, frames: bytes, rate=16000, channels=1, width=2):
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, width, rate, 0, "NONE", ""))
        file.writeframes(frames)
    return path


@pytest.mark.long
def test_the_export_gives_pytorch_s_tokens_with_each_weight_once(transcript, tmp_path):
    manifest = build(speech.describe(tmp_path), tmp_path / "out", "--shared", "--no_binary")
    greedy, features = (
        json.loads((transcript / "greedy.json").read_text()),
        np.load(transcript / "features.npy"),
    )
    for threads in (1, 2):
        engine = speech.Ingot(tmp_path / "out", threads)
        for _ in range(2):
            assert speech.transcribe(engine, features, greedy) == greedy["tokens"]
    encoder, decoder = (
        [
            np.prod(each.dims)
            for each in onnx.load(zoo.fetch("whisper") / speech.GRAPHS[name]).graph.initializer
        ]
        for name in ("encode", "start")
    )
    # The file has the table twice. The decoder's weights fit float16.
    assert manifest["memory"]["weight_bytes"] < 1.05 * (4 * sum(encoder) + 2 * (sum(decoder) - max(decoder)))


@pytest.mark.long
def test_the_example_transcribes_as_pytorch_does(transcript, tmp_path):
    recording, text = (
        transcript / "recording.wav",
        json.loads((transcript / "greedy.json").read_text())["text"],
    )
    samples = audio["read"](recording)
    np.testing.assert_allclose(audio["features"](samples), np.load(transcript / "features.npy"), atol=1e-3)
    folder = shutil.copytree(EXAMPLE, tmp_path / "models" / "whisper")
    (tmp_path / "runtime").symlink_to(ROOT / "runtime")

    def transcribe(*arguments):
        options = {"capture_output": True, "text": True, "timeout": 10 * SECONDS}
        return subprocess.run(
            [folder / "transcribe", *arguments], env=environment(INGOT=INGOT), check=False, **options
        )

    result = transcribe()
    if "cannot fetch" in result.stderr:
        pytest.skip(f"cannot download from Hugging Face: {result.stderr.splitlines()[-1]}")
    assert result.returncode == 0, result.stderr
    assert result.stdout == text[: text.index(" He was")] + "\n"
    assert result.stdout in (EXAMPLE / "README.md").read_text()

    twice = np.tile(np.pad(samples, (0, 2 * 16000)), 2)
    long = write_wav(tmp_path / "long.wav", (twice * 32767).astype("<i2").repeat(6).tobytes(), 48000, 2)
    whole, *parts = transcribe(recording, long, "--language=en").stdout.splitlines()
    assert whole == text
    assert [part.count("leisure") for part in parts] == [1, 1]
    for wrong, phrase in (
        (folder / "model.json", "ffmpeg"),
        ("absent.wav", "absent.wav"),
        ("--language=xx", " de "),
    ):
        refused = transcribe(wrong)
        assert (refused.returncode, phrase in refused.stderr, "Built" in refused.stderr) == (2, True, False)


@pytest.mark.parametrize(
    ("rate", "channels", "width"), [(16000, 1, 2), (8000, 1, 1), (44100, 2, 3), (48000, 6, 4)]
)
def test_the_example_reads_any_pcm_file(tmp_path, rate, channels, width):
    def tone(rate):
        return 0.5 * np.sin(2 * np.pi * 440 * np.arange(rate // 2) / rate)

    words = (tone(rate) * 2**31).astype("<i4").repeat(channels).view(np.uint8).reshape(-1, 4)
    frames = words[:, 4 - width :] ^ (128 if width == 1 else 0)
    samples = audio["read"](write_wav(tmp_path / "tone.wav", frames.tobytes(), rate, channels, width))
    np.testing.assert_allclose(samples[200:-200], tone(16000)[200:-200], atol=0.02 if width == 1 else 1e-3)


def test_the_example_reads_floats_and_refuses_damage(tmp_path):
    floats = np.linspace(-1, 1, 50, dtype="<f4")
    path = write_wav(tmp_path / "floats.wav", floats.tobytes(), width=4)
    contents = bytearray(path.read_bytes())
    contents[20] = 3
    path.write_bytes(contents[:-1])
    np.testing.assert_array_equal(audio["read"](path), floats[:-1])
    for damaged in (
        b"",
        contents[:30],
        contents[:20] + b"\x55" + contents[21:],
        contents[:22] + bytes(2) + contents[24:],
    ):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="no WAV file"):
            audio["read"](path)
