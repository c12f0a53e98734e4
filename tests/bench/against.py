"""Times this ingot's binaries and builds against another commit's, in interleaved rounds."""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import commits
import zoo
from bench import arguments
from bench.figures import ratios
from bench.usage import run_measured

MOST_RATIO = 1.03
SIDES = ("this", "other")


def median_ratio(measure: Callable[[str], float], rounds: int) -> float:
    figures = {side: [] for side in SIDES}
    for number in range(rounds):
        for side in SIDES[:: -1 if number % 2 else 1]:
            figures[side].append(measure(side))
    return float(np.median(ratios(*figures.values())))


def compare(case: Path, programs: dict[str, Path], options: argparse.Namespace, folder: Path) -> list[float]:
    """Prints a row, and gives its ratios of running times."""
    inputs = zoo.save_inputs(zoo.read_inputs(case), folder)
    flags = ["--name", "model", *zoo.input_shape_flags(case), *options.flags]

    def build_seconds(side: str) -> float:
        command = [programs[side], "build", case / "model.onnx", *flags, "-o", folder / side]
        return run_measured(command).cpu_seconds

    def run_milliseconds(side: str, threads: int) -> float:
        command = [folder / side / "model", *inputs, "-o", folder / f"{side}_outputs", f"--threads={threads}"]
        return json.loads(run_measured([*command, f"--bench={options.seconds}"]).stdout)["min_ms"]

    building = median_ratio(build_seconds, options.builds)
    running = [median_ratio(partial(run_milliseconds, threads=n), options.rounds) for n in options.threads]
    this, other = (
        [array.tobytes() for array in zoo.load_outputs(folder / f"{side}_outputs")] for side in SIDES
    )
    cells = [
        case.name,
        *(f"{ratio:.3f}" for ratio in (*running, building)),
        "same" if this == other else "other",
    ]
    print("|", " | ".join(cells), "|", flush=True)
    return running


def benchmark(options: argparse.Namespace) -> None:
    programs = {"this": Path(os.environ["INGOT"]), "other": commits.ingot_at(options.commit)}
    times = " | ".join(f"Time, {threads} thread{'s' * (threads > 1)}" for threads in options.threads)
    print(f"| Network | {times} | Build time | Bits |\n|---|{'--:|' * (len(options.threads) + 1)}---|")
    slower = []
    for name in options.names or [name for name in zoo.NAMES if not name.startswith("hub_")]:
        with tempfile.TemporaryDirectory() as scratch:
            if max(compare(arguments.case_folder(name), programs, options, Path(scratch))) > MOST_RATIO:
                slower.append(name)
    if slower:
        sys.exit(f"over {MOST_RATIO} times as slow as {options.commit}: {', '.join(slower)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/bench/against", description=__doc__)
    parser.add_argument("commit", metavar="COMMIT")
    parser.add_argument(
        "names",
        metavar="NAME",
        nargs="*",
        type=arguments.model_name,
        help="a zoo name or a case's folder (default: the seeded networks)",
    )
    arguments.add_timing(parser, [1, 2], rounds=15, seconds=0.2)
    parser.add_argument(
        "--builds", type=arguments.count, default=1, help="rounds of building (default: %(default)s)"
    )
    arguments.run(benchmark, parser.parse_args())


if __name__ == "__main__":
    main()
