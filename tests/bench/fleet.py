"""Compares a build for all of x86-64 with one for the best target of this CPU: size, speed and bits.

It prints a Markdown table, then the targets that are missed; with any, the exit status is 1.
"""

import argparse
import json
import os
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path

import emulation
import zoo
from bench import arguments, targets
from bench.targets import Check
from bench.usage import run_measured
from zoo import quantised

NAMES = ("resnet50", "mobilenet_v2", "mobilenet_v2:int8")
MOST_SIZE, MOST_TIME = 1.15, 1.05
EMULATED_CPUS = ("Nehalem", "Haswell")


def network(text: str) -> str:
    arguments.model_name(text.removesuffix(":int8"))
    return text


def build(case: Path, target: str, options: argparse.Namespace, scratch: Path) -> tuple[Path, float]:
    """Returns the binary, and the seconds that it took."""
    flags = ["--name=model", "--target", target, *zoo.input_shape_flags(case), *options.flags]
    usage = run_measured([os.environ["INGOT"], "build", case / "model.onnx", *flags, "-o", scratch / target])
    return scratch / target / "model", usage.seconds


def time_ratio(fleet: Path, single: Path, flags: list[str], rounds: int) -> tuple[float, float]:
    """Returns the fleet's fastest run in milliseconds, and that over the single target's."""
    times: dict[Path, list[float]] = {fleet: [], single: []}
    for number in range(rounds):
        for binary in random.Random(number).sample(list(times), len(times)):
            times[binary].append(json.loads(run_measured([binary, *flags]).stdout)["min_ms"])
    return min(times[fleet]), min(times[fleet]) / min(times[single])


def count_other_bits(fleet: Path, single: Path, inputs: list[str], emulates: bool) -> int:
    """Returns how many of the ways to run the fleet give other outputs than the single target."""

    def outputs(*command: str | Path) -> list[bytes]:
        run_measured([*command, *inputs, "-o", fleet.parent / "results"])
        return [array.tobytes() for array in zoo.load_outputs(fleet.parent / "results")]

    built = json.loads(fleet.with_name("manifest.json").read_text())["targets"]
    commands = [(fleet, "--target", target) for target in built if target in emulation.RUNNABLE]
    emulated = [("qemu-x86_64", "-cpu", cpu, fleet) for cpu in EMULATED_CPUS if emulates]
    expected = outputs(single)
    return sum(outputs(*command) != expected for command in (*commands, *emulated))


def compare(name: str, options: argparse.Namespace, scratch: Path) -> Iterator[Check]:
    case = arguments.case_folder(name.removesuffix(":int8"))
    if name.endswith(":int8"):
        case = quantised.make(case, scratch / "case")
    single, single_seconds = build(case, options.target, options, scratch)
    fleet, seconds = build(case, "x86-64", options, scratch)
    inputs = zoo.save_inputs(zoo.read_inputs(case), scratch)
    size = fleet.stat().st_size / single.stat().st_size
    yield Check(f"{name}: the size over a single target's", size, most=MOST_SIZE)
    cells = [name, f"{fleet.stat().st_size / 1e6:.1f}", f"{size:.3f}", f"{seconds:.0f}; {single_seconds:.0f}"]
    for threads in options.threads:
        flags = [*inputs, f"--target={options.target}", f"--threads={threads}", f"--bench={options.seconds}"]
        milliseconds, ratio = time_ratio(fleet, single, flags, options.rounds)
        yield Check(f"{name} on {threads}: the time over a single target's", ratio, most=MOST_TIME)
        cells += [f"{milliseconds:.3g}", f"{ratio:.3f}"]
    yield Check(
        f"{name}: runs with other bits", count_other_bits(fleet, single, inputs, options.emulate), most=0
    )
    print("|", " | ".join(cells), "|", flush=True)


def benchmark(options: argparse.Namespace) -> None:
    print(f"x86-64, running as {options.target}, over {options.target} alone.\n")
    heads = ["Network", "MB", "Size over", "Seconds to build each"]
    heads += [f"{head}, {count}" for count in options.threads for head in ("ms", "Time over")]
    print("|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|", flush=True)
    checks: list[Check] = []
    for name in options.names or NAMES:
        with tempfile.TemporaryDirectory() as scratch:
            checks += compare(name, options, Path(scratch))
    targets.judge(checks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="tests/bench/fleet", description=__doc__)
    parser.add_argument(
        "names",
        metavar="NAME",
        nargs="*",
        type=network,
        help=f"a zoo name or a case's folder; :int8 after it quantises it (default: {' '.join(NAMES)})",
    )
    parser.add_argument(
        "--target",
        choices=[target for target in emulation.RUNNABLE if target != "generic"],
        default=emulation.NATIVE[0],
        help="the one to compare with and to force (default: %(default)s)",
    )
    parser.add_argument(
        "--emulate",
        action="store_true",
        help=f"compare the bits under QEMU too, as {' and '.join(EMULATED_CPUS)}",
    )
    arguments.add_timing(parser, threads=[1, 2], rounds=7, seconds=0.3)
    arguments.run(benchmark, parser.parse_args())
