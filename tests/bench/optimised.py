"""Times each network after ONNX Runtime's extended optimisation against its plain export."""

import argparse
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import optimiser
import zoo
from bench import arguments
from bench.against import median_ratio
from bench.usage import run_measured

MOST_RATIO = 1.05


def compare(case: Path, options: argparse.Namespace, folder: Path) -> list[float]:
    """Prints a row, and gives its ratios of running times."""
    plain, inputs = case / "model.onnx", zoo.save_inputs(zoo.read_inputs(case), folder)
    models = {"this": options.file or optimiser.save_extended(plain, folder / "model.onnx"), "other": plain}
    flags = ["--name", "model", *zoo.input_shape_flags(case), *options.flags]
    kernels = []
    for side, model in models.items():
        run_measured([os.environ["INGOT"], "build", model, *flags, "-o", folder / side])
        kernels.append(len(json.loads((folder / side / "manifest.json").read_text())["kernels"]))

    def run_milliseconds(side: str, threads: int) -> float:
        command = [folder / side / "model", *inputs, f"--threads={threads}", f"--bench={options.seconds}"]
        return json.loads(run_measured(command).stdout)["min_ms"]

    running = [median_ratio(partial(run_milliseconds, threads=n), options.rounds) for n in options.threads]
    cells = [case.name, *(f"{ratio:.3f}" for ratio in running), *map(str, kernels)]
    print("|", " | ".join(cells), "|", flush=True)
    return running


def benchmark(options: argparse.Namespace) -> None:
    if options.file and len(options.names) != 1:
        sys.exit("--file needs one NAME, the network that it was made from")
    times = " | ".join(f"Time, {threads} thread{'s' * (threads > 1)}" for threads in options.threads)
    print(f"| Network | {times} | Kernels | Plain export's |\n|---|{'--:|' * (len(options.threads) + 2)}")
    slower = []
    for name in options.names or [name for name in zoo.NAMES if not name.startswith("hub_")]:
        with tempfile.TemporaryDirectory() as scratch:
            if max(compare(arguments.case_folder(name), options, Path(scratch))) > MOST_RATIO:
                slower.append(name)
    if slower:
        sys.exit(f"over {MOST_RATIO} times as slow as the plain export: {', '.join(slower)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/bench/optimised", description=__doc__)
    parser.add_argument(
        "names",
        metavar="NAME",
        nargs="*",
        type=arguments.model_name,
        help="a zoo name or a case's folder (default: the seeded networks)",
    )
    parser.add_argument("--file", type=Path, help="what another optimiser has made of the one NAME")
    arguments.add_timing(parser, [1, 2], rounds=15, seconds=0.2)
    arguments.run(benchmark, parser.parse_args())


if __name__ == "__main__":
    main()
