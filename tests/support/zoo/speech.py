"""Whisper's three exported graphs as one description, and greedy transcription by any engine."""

import json
from pathlib import Path
from typing import Protocol

import numpy as np

import zoo

GRAPHS = {
    "encode": "encoder_model.onnx",
    "start": "decoder_model.onnx",
    "step": "decoder_with_past_model.onnx",
}
MOST_TOKENS = 448


def transcript() -> Path:
    """The folder with recording.wav, features.npy and PyTorch's greedy.json."""
    return zoo.fetch_from(Path(__file__).with_name("transcript.py"), "decoders")


def describe(folder: Path) -> Path:
    export = zoo.fetch("whisper")
    entries = {name: {"graph": str(export / file)} for name, file in GRAPHS.items()}
    entries["start"]["settings"] = {"dim": "decoder_sequence_length=1..224", "last_row": "logits"}
    entries["step"]["settings"] = {"dim": "decoder_sequence_length=1"}
    settings = {
        "dim": [
            "batch_size=1",
            "encoder_sequence_length=1500",
            f"past_decoder_sequence_length=0..{MOST_TOKENS - 1}",
        ],
        "state": ["last_hidden_state:encoder_hidden_states", "present.*:past_key_values.*"],
    }
    (folder / "whisper.json").write_text(json.dumps({"format": 1, "entries": entries, "settings": settings}))
    return folder / "whisper.json"


class Engine(Protocol):
    def start(self, features: np.ndarray, prompt: np.ndarray) -> np.ndarray: ...

    def step(self, token: np.ndarray) -> np.ndarray: ...


class Ingot:
    def __init__(self, folder: Path, threads: int) -> None:
        import ingot

        self._entries = ingot.load(folder, threads=threads).entries

    def start(self, features: np.ndarray, prompt: np.ndarray) -> np.ndarray:
        self._entries["encode"].run(None, {"input_features": features})
        return self._entries["start"].run(None, {"input_ids": prompt})[0]

    def step(self, token: np.ndarray) -> np.ndarray:
        return self._entries["step"].run(None, {"input_ids": token})[0]


def transcribe(engine: Engine, features: np.ndarray, greedy: dict) -> list[int]:
    """The tokens after the prompt, up to and with the last."""
    logits, tokens = engine.start(features, np.array([greedy["prompt"]]))[0, -1], []
    logits[greedy["banned_first"]] = -np.inf
    while True:
        logits[greedy["banned"]] = -np.inf
        tokens.append(int(logits.argmax()))
        if tokens[-1] == greedy["end"] or len(greedy["prompt"] + tokens) == MOST_TOKENS:
            return tokens
        logits = engine.step(np.array([tokens[-1:]]))[0, -1]
