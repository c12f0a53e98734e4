"""Times ingot against itself: a fresh process, ten times the batch or the pixels, and too many threads.

If a ratio is over its limit, the exit status is 1.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx

import zoo
from bench import arguments, targets
from bench.figures import ratios
from bench.table import median_and_spread
from bench.usage import Command, run_measured

Timer = Callable[[], float]  # returns milliseconds
Comparison = tuple[str, float, Timer, Timer]  # what changes, the limit, the usual and the changed time
GROWTH = 10
MOST_FRESH, MOST_GROWN, MOST_CROWDED = 2, 11, 1.5  # times the usual time


class Model:
    """A network that takes one batch of images, of any size."""

    def __init__(self, case: Path, options: argparse.Namespace, scratch: Path) -> None:
        self._options, self._scratch = options, scratch
        (self.images,) = zoo.read_inputs(case)
        model = onnx.load(case / "model.onnx")
        self._input = model.graph.input[0].name
        del model.graph.value_info[:]
        for number, value in enumerate((model.graph.input[0], *model.graph.output)):
            for axis, dimension in enumerate(value.type.tensor_type.shape.dim):
                dimension.dim_param = f"size_{number}_{axis}"
        onnx.save(model, scratch / "model.onnx")

    def build(self, shape: tuple[int, ...], most_threads: int) -> Command:
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        flags = ["--input_shape", f"{self._input}:{','.join(map(str, shape))}", "--name", "model"]
        flags += [f"--max_threads={most_threads}", *self._options.flags, "-o", folder / "built"]
        run_measured([os.environ["INGOT"], "build", self._scratch / "model.onnx", *flags])
        return [folder / "built" / "model", *zoo.save_inputs([np.resize(self.images, shape)], folder)]

    def steady(self, command: Command, threads: int) -> Timer:
        flags = [f"--threads={threads}", f"--bench={self._options.seconds}"]
        return lambda: json.loads(run_measured([*command, *flags]).stdout)["median_ms"]


def whole_process(command: Command, threads: int) -> Timer:
    def timer() -> float:
        start = time.perf_counter()
        subprocess.run([*command, f"--threads={threads}"], stdout=subprocess.DEVNULL, check=True)
        return 1e3 * (time.perf_counter() - start)

    return timer


def comparisons(model: Model, counts: list[int]) -> Iterator[Comparison]:
    cores = len(os.sched_getaffinity(0))
    crowds = sorted({cores + 1, 2 * cores, 4 * cores})
    most = max(*crowds, *counts)
    batch, channels, height, width = model.images.shape
    # Strides round odd sizes up, which would add work, so the sides grow by whole factors.
    taller = max(factor for factor in range(1, math.isqrt(GROWTH) + 1) if GROWTH % factor == 0)
    usual = model.build(model.images.shape, most)
    grown = {
        "batch": model.build((GROWTH * batch, channels, height, width), most),
        "pixels": model.build((batch, channels, taller * height, GROWTH // taller * width), most),
    }
    for threads in counts:
        steady, on = model.steady(usual, threads), f"{threads} thread{'s' * (threads > 1)}"
        yield f"A fresh process, from start to exit, {on}", MOST_FRESH, steady, whole_process(usual, threads)
        for what, command in grown.items():
            yield f"{GROWTH} times the {what}, {on}", MOST_GROWN, steady, model.steady(command, threads)
    for threads in crowds:
        timers = model.steady(usual, cores), model.steady(usual, threads)
        yield f"{threads} threads, against {cores}", MOST_CROWDED, *timers


def benchmark(options: argparse.Namespace) -> None:
    print("| Model | Change | Usual ms | Changed ms | Ratio |\n|---|---|--:|--:|--:|", flush=True)
    checks = []
    for case in map(arguments.case_folder, options.names):
        with tempfile.TemporaryDirectory() as scratch:
            for change, most, *timers in comparisons(Model(case, options, Path(scratch)), options.threads):
                rounds = [[timer() for timer in timers] for _ in range(options.rounds)]
                usual, changed = map(list, zip(*rounds, strict=True))
                cells = map(median_and_spread, (usual, changed, ratios(changed, usual)))
                print("|", " | ".join([case.name, change, *cells]), "|", flush=True)
                ratio = targets.median_ratio(changed, usual)
                checks.append(targets.Check(f"{case.name}: {change}: the ratio", ratio, most=most))
    targets.judge(checks)


def image_network(text: str) -> str:
    inputs = zoo.read_inputs(arguments.case_folder(arguments.model_name(text)))
    if [array.ndim for array in inputs] != [4]:
        raise argparse.ArgumentTypeError(f"{text} does not take one batch of images")
    return text


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/scaling", description=__doc__)
    parser.add_argument(
        "names",
        metavar="NAME",
        nargs="*",
        type=image_network,
        default=["resnet50"],
        help="a network that works on images of any size, as for tests/bench/run (default: resnet50)",
    )
    arguments.add_timing(parser, threads=[1, 2], rounds=5)
    return parser.parse_intermixed_args()


if __name__ == "__main__":
    arguments.run(benchmark, parse_options())
