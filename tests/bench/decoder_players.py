"""A decoder in ingot or in ONNX Runtime, behind one interface.

As a program it is a Peer of players.py. Its turns alternate between a prompt and single tokens after it.
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

CHUNK, PROMPTS, ENOUGH_MS = 128, 3, 300


def feed_of(names: Sequence[str], tokens: Sequence[int], past: int) -> dict[str, np.ndarray]:
    feed = {
        "input_ids": np.array([tokens], np.int64),
        "attention_mask": np.ones((1, past + len(tokens)), np.int64),
        "position_ids": np.arange(past, past + len(tokens), dtype=np.int64)[None],
    }
    return {name: array for name, array in feed.items() if name in names}


class Ingot:
    def __init__(self, folder: Path, threads: int) -> None:
        import ingot

        self._model = ingot.load(folder, threads=threads)
        self._names = [each.name for each in self._model.get_inputs()]
        self._length = 0

    def reset(self) -> None:
        self._model.reset()
        self._length = 0

    def run(self, tokens: Sequence[int]) -> np.ndarray:
        """Returns the last token's logits."""
        for start in range(0, len(tokens), CHUNK):
            chunk = tokens[start : start + CHUNK]
            (logits,) = self._model.run(None, feed_of(self._names, chunk, self._length))
            self._length += len(chunk)
        return logits[0, -1]


class Runtime:
    """The cache is never copied between runs. With `room`, past and present are one buffer, bound once."""

    def __init__(self, model: Path, threads: int, room: int = 0) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        self._names = [each.name for each in self._session.get_inputs()]
        self._value, self._is_shared = onnxruntime.OrtValue.ortvalue_from_numpy, room > 0
        self._first = {
            each.name: self._value(np.zeros((1, each.shape[1], room, each.shape[3]), np.float32))
            for each in self._session.get_inputs()
            if each.name.startswith("past_key_values")
        }
        self._presents = [name.replace("past_key_values", "present") for name in self._first]
        self._binding = self._session.io_binding()
        self._binding.bind_output("logits")
        for (name, value), present in zip(self._first.items(), self._presents, strict=True):
            self._binding.bind_ortvalue_input(name, value)
            self._binding.bind_ortvalue_output(present, value)
        self.reset()

    def reset(self) -> None:
        self._cache, self._length = self._first, 0

    def run(self, tokens: Sequence[int]) -> np.ndarray:
        feed = feed_of(self._names, tokens, self._length)
        self._length += len(tokens)
        if self._is_shared:
            for name, array in feed.items():
                self._binding.bind_cpu_input(name, array)
            self._binding.bind_output("logits")
            self._session.run_with_iobinding(self._binding)
            return self._binding.get_outputs_as_ortvaluevector()[0].numpy()[0, -1]
        values = {name: self._value(array) for name, array in feed.items()} | self._cache
        logits, *presents = self._session.run_with_ort_values(["logits", *self._presents], values)
        self._cache = dict(zip(self._first, presents, strict=True))
        return logits.numpy()[0, -1]


def milliseconds(player: Ingot | Runtime, tokens: Sequence[int]) -> float:
    start = time.perf_counter()
    player.run(tokens)
    return 1000 * (time.perf_counter() - start)


def end_turn(times: list[float]) -> None:
    print(json.dumps({"min_ms": min(times), "median_ms": statistics.median(times)}), flush=True)
    if not sys.stdin.readline():
        sys.exit()


def play(options: argparse.Namespace) -> None:
    end_turn([0])  # so that the memory of Python and NumPy is known
    player = (
        Ingot(options.model, options.threads)
        if options.model.is_dir()
        else Runtime(options.model, options.threads, options.room)
    )
    prompt, rest = options.tokens[: options.prompt_length], options.tokens[options.prompt_length :]
    player.run(prompt)
    while True:
        times = []
        while len(times) < PROMPTS and sum(times) < ENOUGH_MS:
            player.reset()
            times.append(milliseconds(player, prompt))
        end_turn(times)
        end_turn([milliseconds(player, [token]) for token in rest])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a build's folder, or an ONNX file")
    for number in ("threads", "room", "prompt_length"):
        parser.add_argument(number, type=int)
    parser.add_argument("tokens", type=int, nargs="+")
    parser.add_argument("--turns", action="store_true", required=True)
    play(parser.parse_args())
