"""Times a binary with several shapes against a build of each shape alone, and compares bits and memory.

If a gear is over 5% slower, or has other bits, the exit status is 1.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx

import zoo
from bench import arguments, targets
from bench.figures import ratios
from bench.table import median_and_spread
from bench.usage import Command, run_measured
from compiler.plan.gears.gear_support import opened, shape_flag

# For each network: the flag, the axes that vary, and their sizes.
CASES = {
    "hub_minilm": ("--dynamic_dims", [1], [[32], [64], [128]]),
    "resnet18": ("--dynamic_batch_size", [0], [[1], [2], [8]]),
    "unet": ("--dynamic_image_size", [2, 3], [[128, 160], [256, 256]]),
}
MOST_RATIO = 1.05


class Network:
    def __init__(self, name: str, options: argparse.Namespace, scratch: Path) -> None:
        self._options, self._scratch, self._axes = options, scratch, CASES[name][1]
        model = opened(onnx.load(zoo.fetch(name) / "model.onnx"))
        arrays = zoo.read_inputs(zoo.fetch(name))
        self._inputs = {value.name: array for value, array in zip(model.graph.input, arrays, strict=True)}
        onnx.save(model, scratch / "model.onnx")

    def _shapes(self, sizes: list[int]) -> dict[str, tuple[int, ...]]:
        changed = dict(zip(self._axes, sizes, strict=True))
        return {
            name: tuple(changed.get(axis, size) for axis, size in enumerate(array.shape))
            for name, array in self._inputs.items()
        }

    def build(self, sizes: list[int], *flags: str) -> tuple[Path, dict[str, int]]:
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        words = [shape_flag(**self._shapes(sizes)), *flags, *self._options.flags, "--name=model", "--json"]
        result = run_measured(
            [os.environ["INGOT"], "build", self._scratch / "model.onnx", *words, "-o", folder]
        )
        return folder / "model", json.loads(result.stdout)["memory"]

    def input_flags(self, sizes: list[int]) -> Command:
        arrays = [np.resize(self._inputs[name], shape) for name, shape in self._shapes(sizes).items()]
        return zoo.save_inputs(arrays, self._scratch)


def output_bytes(command: Command, folder: Path) -> list[bytes]:
    run_measured([*command, "-o", folder])
    return [array.tobytes() for array in zoo.load_outputs(folder)]


def fastest(command: Command, threads: int, seconds: float) -> float:
    return json.loads(run_measured([*command, f"--threads={threads}", f"--bench={seconds}"]).stdout)["min_ms"]


def compare(name: str, options: argparse.Namespace, scratch: Path) -> Iterator[targets.Check]:
    (flag, axes, gears), network = CASES[name], Network(name, options, scratch)
    labels = [",".join(map(str, sizes)) for sizes in gears]
    joined, joined_memory = network.build([-1] * len(axes), f"{flag}={';'.join(labels)}")
    for sizes, label in zip(gears, labels, strict=True):
        alone, memory = network.build(sizes)
        commands = [[binary, *network.input_flags(sizes)] for binary in (alone, joined)]
        is_same = output_bytes(commands[0], scratch / "alone") == output_bytes(
            commands[1], scratch / "joined"
        )
        yield targets.Check(f"{name} {label}: the sameness of the bits", is_same, least=1)
        cells = [name, label, "same" if is_same else "differ"]
        cells += [f"{joined_memory[key] / memory[key]:.3f}" for key in ("weight_bytes", "arena_bytes")]
        for threads in options.threads:
            rounds = [
                [fastest(each, threads, options.seconds) for each in commands] for _ in range(options.rounds)
            ]
            usual, changed = map(list, zip(*rounds, strict=True))
            cells.append(median_and_spread(ratios(changed, usual)))
            ratio = targets.median_ratio(changed, usual)
            yield targets.Check(f"{name} {label}: the ratio on {threads}", ratio, most=MOST_RATIO)
        print("|", " | ".join(cells), "|", flush=True)


def benchmark(options: argparse.Namespace) -> None:
    heads = [
        "Network",
        "Sizes",
        "Bits",
        "Weights",
        "Arena",
        *(f"Time on {count}" for count in options.threads),
    ]
    print("|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|", flush=True)
    checks = []
    for name in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            checks += compare(name, options, Path(scratch))
    targets.judge(checks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="tests/bench/gears", description=__doc__)
    arguments.add_timing(parser, threads=[1, 2], rounds=9, seconds=0.2)
    arguments.run(benchmark, parser.parse_args())
