"""Writes a public recording, its features, and what PyTorch's Whisper makes of it. For zoo.speech.

usage: python transcript.py FOLDER
"""

import json
import os
import sys
import wave
from pathlib import Path

import numpy as np

from zoo.decoders import checkpoint, transformers

CLIPS = Path("/usr/share/pocketsphinx/test/data/librivox")  # 25 s of Sense and Sensibility


def join_clips(path: Path) -> np.ndarray:
    frames = b""
    for clip in sorted(CLIPS.glob("*.wav")):
        with wave.open(str(clip)) as file:
            form, frames = file.getparams(), frames + file.readframes(file.getnframes())
    if not frames:
        print(f"there is no recording in {CLIPS}; install Debian's pocketsphinx-testdata", file=sys.stderr)
        sys.exit(os.EX_UNAVAILABLE)
    with wave.open(str(path), "wb") as file:
        file.setparams(form)
        file.writeframes(frames)
    return np.frombuffer(frames, "<i2") / 32768


def write(folder: Path) -> None:
    samples, files = join_clips(folder / "recording.wav"), checkpoint("openai/whisper-tiny")
    processor = transformers.WhisperProcessor.from_pretrained(files)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(files).eval()
    features = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
    result = model.generate(features, language="en", task="transcribe", return_dict_in_generate=True)
    tokens, config = result.sequences[0].tolist(), model.generation_config
    start = tokens.index(config.no_timestamps_token_id) + 1
    greedy = {"prompt": tokens[:start], "tokens": tokens[start:], "end": config.eos_token_id}
    greedy |= {"banned": config.suppress_tokens, "banned_first": config.begin_suppress_tokens}
    greedy["text"] = processor.decode(tokens, skip_special_tokens=True).strip()
    (folder / "greedy.json").write_text(json.dumps(greedy))
    np.save(folder / "features.npy", features.numpy())


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    write(Path(sys.argv[1]))
