"""Times fusion, the slow-path rules and measured tilings, beside ingot without each and ORT."""

import argparse
import json
import os
import shlex
import sys
import tempfile
import textwrap
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

import zoo
from bench import arguments
from bench.fusion_cases import CASES
from bench.table import median_and_spread
from bench.usage import Command, run_measured

MOST_ERROR = 1e-4
COLUMNS = (
    "Case",
    "Threads",
    "Kernels",
    "Kernels off",
    "ingot ms",
    "Off ms",
    "ORT ms",
    "Over off",
    "Over ORT",
)
COLUMNS += ("Build s", "Error")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/fusion", description=__doc__)
    parser.add_argument(
        "names",
        metavar="CASE",
        nargs="*",
        type=arguments.one_of(CASES),
        help=f"{', '.join(CASES)} (default: all, or none with --pgo)",
    )
    parser.add_argument(
        "--pgo",
        metavar="NAME",
        type=arguments.model_name,
        action="append",
        default=[],
        help="a network to build with measured tilings: a zoo name, or a folder as for tests/bench/run",
    )
    arguments.add_timing(parser, threads=[1], rounds=7)
    return parser.parse_intermixed_args()


def time_in_turns(
    commands: dict[str, Command], threads: int, options: argparse.Namespace, folder: Path
) -> dict[str, list[float]]:
    """Returns each engine's milliseconds by round, and leaves its outputs in a folder of its name."""
    engines, times = list(commands), {engine: [] for engine in commands}
    for number in range(options.rounds):
        first = number % len(engines)  # No engine always follows the same load.
        for engine in engines[first:] + engines[:first]:
            # Large outputs are written once, so that the disk's work disturbs few turns.
            flags = [f"--threads={threads}", f"--bench={options.seconds}"]
            flags += ["-o", folder / engine] if number == 0 else []
            times[engine].append(json.loads(run_measured([*commands[engine], *flags]).stdout)["median_ms"])
    return times


def compare(
    name: str,
    model: Path,
    arrays: Sequence[np.ndarray],
    flags: dict[str, Sequence[str]],
    options: argparse.Namespace,
) -> None:
    """`flags` has those of the builds "on" and "off"."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        inputs, commands, builds = zoo.save_inputs(arrays, folder), {}, {}
        for engine, own in flags.items():
            built = folder / f"built_{engine}"
            build = [
                os.environ["INGOT"],
                "build",
                model,
                "--name=model",
                "-o",
                built,
                "--json",
                "--ignore_env",
            ]
            builds[engine] = run_measured([*build, *options.flags, *own])
            commands[engine] = [built / "model", *inputs]
        commands["ort"] = [sys.executable, "-P", "-m", "bench.peer", "onnxruntime", model, *inputs]
        kernels = [str(len(json.loads(builds[engine].stdout)["kernels"])) for engine in ("on", "off")]
        for threads in options.threads:
            times = time_in_turns(commands, threads, options, folder)
            expected = zoo.load_outputs(folder / "ort")
            error = np.max([zoo.relative_error(zoo.load_outputs(folder / each), expected) for each in flags])
            figures = [times[engine] for engine in ("on", "off", "ort")]
            figures += [np.divide(times[engine], times["on"]) for engine in ("off", "ort")]
            cells = [name, str(threads), *kernels, *map(median_and_spread, figures)]
            print("|", " | ".join([*cells, f"{builds['on'].seconds:.1f}", f"{error:.1e}"]), "|", flush=True)
            if not error <= MOST_ERROR:
                sys.exit(f"{name}: the outputs differ from ONNX Runtime's by more than {MOST_ERROR}")


def legend(names: Sequence[str], options: argparse.Namespace) -> str:
    offs = [f"`{shlex.join(CASES[name].off_flags)}` for {name}" for name in names]
    offs += ["the default tilings for pgo, whose build time includes the tuning"] if options.pgo else []
    return textwrap.fill(
        f"Off is ingot with {'; '.join(offs)}. ORT is ONNX Runtime {version('onnxruntime')}. "
        f"Times are medians over interleaved rounds ({options.rounds} of {options.seconds} s), "
        "± half the interquartile range. Speed-ups are taken round by round. "
        "Error is the largest difference of either build from ORT, as a share of the largest output.",
        width=110,
        break_on_hyphens=False,
    )


def benchmark(options: argparse.Namespace) -> None:
    names = options.names or ([] if options.pgo else list(CASES))
    print("|", " | ".join(COLUMNS), "|\n|---" + "|--:" * (len(COLUMNS) - 1) + "|", flush=True)
    for name in names:
        graph = CASES[name].graph()
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            Path(file.name).write_bytes(graph.model().SerializeToString())
            compare(name, Path(file.name), graph.arrays, {"on": [], "off": CASES[name].off_flags}, options)
    for case in map(arguments.case_folder, options.pgo):
        shapes = zoo.input_shape_flags(case)
        flags = {"on": [*shapes, "--autofuse_enable_pgo=true"], "off": shapes}
        compare(f"pgo {case.name}", case / "model.onnx", zoo.read_inputs(case), flags, options)
    print(f"\n{legend(names, options)}")


if __name__ == "__main__":
    arguments.run(benchmark, parse_options())
