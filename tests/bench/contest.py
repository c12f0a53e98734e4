"""Builds one model, and times every engine at every thread count on it, in interleaved rounds."""

import argparse
import json
import math
import os
import random
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx

import zoo
from bench import fma_peak
from bench.conversions import Absent, peer_command
from bench.figures import ENGINES, RUNTIMES, Entry, Figures
from bench.players import Binary, Peer
from bench.usage import run_measured

MOST_ERROR = 1e-2  # of the largest output; beyond it a peer computes something else
SLOW_MS = 1000  # A peer that is slower, and that the speed-up does not rest on, is timed once.
ROUNDS, LONG_ROUNDS = 5, 3  # The fewer where one of the runtimes is that slow.


class Contest:
    def __init__(self, case: Path, options: argparse.Namespace, scratch: Path) -> None:
        self._case, self._options, self._scratch = case, options, scratch
        self._input_flags = zoo.save_inputs(zoo.read_inputs(case), scratch)
        self._players: dict[tuple[int, str], Binary | Peer] = {}
        self._figures = self._build()

    def play(self, peak_program: Path) -> Figures:
        figures, options = self._figures, self._options
        with ExitStack() as peers:
            first_calls = [
                self._enter(threads, engine, peers) for threads in options.threads for engine in ENGINES
            ]
            is_long = any(engine in RUNTIMES and ms > SLOW_MS for engine, ms in first_calls)
            for number in range(options.rounds or (LONG_ROUNDS if is_long else ROUNDS)):
                for threads in options.threads:
                    peak = fma_peak.measure(peak_program, threads)
                    figures.peak_gflops[threads] = max(peak, figures.peak_gflops.get(threads, 0))
                order = list(self._players)
                random.Random(number).shuffle(order)  # No engine always follows the same load.
                for threads, engine in order:
                    self._take_turn(threads, engine)
        for threads in options.threads:
            self._check_outputs(threads)
        return figures

    def _build(self) -> Figures:
        model, built = self._case / "model.onnx", self._scratch / "built"
        flags = ["--name", "model", *zoo.input_shape_flags(self._case), *self._options.flags]
        build = [os.environ["INGOT"], "build", model, *flags]
        generation = run_measured([*build, "--no_compile", "-o", self._scratch / "generated"])
        seconds = run_measured([*build, "-o", built]).seconds
        return Figures(
            name=self._case.name,
            multiplications=json.loads((built / "manifest.json").read_text())["multiplications"],
            weight_bytes=_weight_bytes(onnx.load(model, load_external_data=False).graph),
            binary_bytes=(built / "model").stat().st_size,
            build_seconds=seconds,
            generator_bytes=generation.peak_bytes,
        )

    def _outputs(self, threads: int, engine: str) -> Path:
        return self._scratch / f"{engine}.{threads}"

    def _enter(self, threads: int, engine: str, peers: ExitStack) -> tuple[str, float]:
        """Returns the engine, and the milliseconds of its first call if it made one."""
        entry = self._figures.entries.setdefault(threads, {})[engine] = Entry()
        flags = [*self._input_flags, "-o", self._outputs(threads, engine)]
        flags += [f"--threads={threads}", f"--bench={self._options.seconds}"]
        if engine == "ingot":
            self._players[threads, engine] = Binary([self._scratch / "built" / "model", *flags])
            return engine, 0
        try:
            if self._options.runtimes_only and engine not in RUNTIMES:
                raise Absent("-")
            if engine == "emx-onnx-cgen" and threads > 1:
                raise Absent("no threads")
            peer = Peer([*peer_command(engine, self._case, self._scratch), *flags])
            peers.callback(peer.close)
            first_call = peer.wait_for_time()
        except Absent as reason:
            entry.absence = str(reason)
            return engine, 0
        if engine == "emx-onnx-cgen" and first_call > SLOW_MS:  # Plain C sets nothing up in its first call.
            entry.milliseconds, entry.peak_bytes = [first_call], peer.peak_bytes
        else:
            self._players[threads, engine] = peer
        return engine, first_call

    def _take_turn(self, threads: int, engine: str) -> None:
        entry, player = self._figures.entries[threads][engine], self._players[threads, engine]
        try:
            entry.milliseconds.append(player.take_turn())
            entry.peak_bytes = player.peak_bytes
        except Absent as reason:
            entry.milliseconds, entry.absence = [], str(reason)
        if entry.absence or (engine not in ("ingot", *RUNTIMES) and min(entry.milliseconds) > SLOW_MS):
            del self._players[threads, engine]

    def _check_outputs(self, threads: int) -> None:
        entries = self._figures.entries[threads]
        if entries["onnxruntime"].absence:
            expected = zoo.read_outputs(self._case)
        else:
            expected = zoo.load_outputs(self._outputs(threads, "onnxruntime"))
        for engine, entry in entries.items():
            if entry.absence:
                continue
            actual = zoo.load_outputs(self._outputs(threads, engine))
            if engine == "ingot":
                entry.error = zoo.relative_error(actual, expected)
                continue
            entry.error = _peer_error(actual, expected)
            if entry.error is None or entry.error > MOST_ERROR:
                entry.milliseconds, entry.absence = [], "wrong output"


def _peer_error(actual: list[np.ndarray], expected: list[np.ndarray]) -> float | None:
    """ncnn drops axes of length one and has fewer types, so only the values count."""
    if [array.size for array in actual] != [array.size for array in expected]:
        return None
    alike = [got.reshape(to.shape).astype(to.dtype) for got, to in zip(actual, expected, strict=True)]
    error = zoo.relative_error(alike, expected)
    return error if math.isfinite(error) else None


def _weight_bytes(graph: onnx.GraphProto) -> int:
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    tensors = [*graph.initializer, *(each.t for each in attributes if each.HasField("t"))]
    own = sum(math.prod(t.dims) * onnx.helper.tensor_dtype_to_np_dtype(t.data_type).itemsize for t in tensors)
    return own + sum(_weight_bytes(each.g) for each in attributes if each.HasField("g"))
