"""A Peer of players.py whose every turn is one transcription. It ends if the tokens are not PyTorch's."""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np

from bench.decoder_players import end_turn
from zoo import speech


class Runtime:
    """No cache is copied between runs, and the threads of a session that has finished do not spin."""

    def __init__(self, export: Path, threads: int) -> None:
        import onnxruntime

        self._sessions, self._held = {}, {}
        self._value = onnxruntime.OrtValue.ortvalue_from_numpy
        for name, file in speech.GRAPHS.items():
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
            options.add_session_config_entry("session.force_spinning_stop", str(int(name != "step")))
            session = onnxruntime.InferenceSession(export / file, options, providers=["CPUExecutionProvider"])
            self._sessions[name] = session, [each.name for each in session.get_outputs()]

    def _decode(self, name: str, tokens: np.ndarray, feed: dict) -> np.ndarray:
        session, outputs = self._sessions[name]
        logits, *presents = session.run_with_ort_values(outputs, feed | {"input_ids": self._value(tokens)})
        for output, value in zip(outputs[1:], presents, strict=True):
            self._held[output.replace("present", "past_key_values")] = value
        return logits.numpy()[:, -1:].copy()

    def start(self, features: np.ndarray, prompt: np.ndarray) -> np.ndarray:
        session, outputs = self._sessions["encode"]
        (encoded,) = session.run_with_ort_values(outputs, {"input_features": self._value(features)})
        return self._decode("start", prompt, {"encoder_hidden_states": encoded})

    def step(self, token: np.ndarray) -> np.ndarray:
        return self._decode("step", token, self._held)


def play(options: argparse.Namespace) -> None:
    engine = {"ingot": speech.Ingot, "onnxruntime": Runtime}[options.engine](options.model, options.threads)
    features = np.load(options.transcript / "features.npy")
    greedy = json.loads((options.transcript / "greedy.json").read_text())
    while True:
        start = time.perf_counter()
        tokens = speech.transcribe(engine, features, greedy)
        milliseconds = 1000 * (time.perf_counter() - start)
        if tokens != greedy["tokens"]:
            sys.exit(f"{options.engine} gives {tokens}, and PyTorch {greedy['tokens']}")
        end_turn([milliseconds])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["ingot", "onnxruntime"])
    parser.add_argument("model", type=Path, help="a build's folder, or the export's")
    parser.add_argument("transcript", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("--turns", action="store_true", required=True)
    play(parser.parse_args())
