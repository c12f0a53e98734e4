"""Times quantised networks against ONNX Runtime and OpenVINO on the same file, and compares their sizes."""

import argparse
import json
import os
import random
import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import zoo
from bench import arguments
from bench.conversions import Absent, peer_command
from bench.figures import RUNTIMES, ratios
from bench.players import Binary, Peer
from bench.usage import run_measured
from zoo import quantised

NAMES = ("resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0", "kws", "hub_minilm")
LEAST_SPEED_UP, LEAST_MEAN, MOST_WEIGHTS, MOST_ARENA = 1.0, 1.25, 1.15, 0.5


def build(case: Path, flags: list[str], folder: Path) -> dict[str, int]:
    """Returns the manifest's sizes."""
    flags = ["--name", "model", *zoo.input_shape_flags(case), *flags]
    run_measured([os.environ["INGOT"], "build", case / "model.onnx", *flags, "-o", folder])
    return json.loads((folder / "manifest.json").read_text())["memory"]


def race(case: Path, threads: int, options: argparse.Namespace, scratch: Path) -> dict[str, list[float]]:
    """Returns each round's milliseconds, of the engines that can run it. A peer's outputs may be wrong."""
    flags = [*zoo.save_inputs(zoo.read_inputs(case), scratch), f"--threads={threads}"]
    flags.append(f"--bench={options.seconds}")
    players: dict[str, Binary | Peer] = {
        "ingot": Binary([scratch / "built" / "model", *flags, "-o", scratch / "ingot"])
    }
    with ExitStack() as peers:
        for engine in RUNTIMES:
            peer = Peer([*peer_command(engine, case, scratch), *flags, "-o", scratch / engine])
            peers.callback(peer.close)
            try:
                peer.wait_for_time()
            except Absent:
                continue
            players[engine] = peer
        times: dict[str, list[float]] = {engine: [] for engine in players}
        for number in range(options.rounds):
            for engine in random.Random(number).sample(list(players), len(players)):
                times[engine].append(players[engine].take_turn())
    return times


def compare(plain: Path, options: argparse.Namespace, scratch: Path, misses: list[str]) -> list[float]:
    """Prints a row, and gives its speed-ups."""
    case = quantised.make(plain, scratch / "case")
    sizes = build(case, options.flags, scratch / "built")
    floats = build(plain, [*options.flags, "--no_compile"], scratch / "float32")
    cells, speed_ups = [plain.name], []
    for threads in options.threads:
        times = race(case, threads, options, scratch)
        ours = times.pop("ingot")
        speed_ups.append(statistics.median(ratios(min(times.values(), key=statistics.median), ours)))
        medians = [statistics.median(each) for each in (ours, *times.values())]
        cells += ["; ".join(f"{median:.3g}" for median in medians), f"{speed_ups[-1]:.2f}"]
    weights = sizes["weight_bytes"] / (case / "model.onnx").stat().st_size
    arena = sizes["arena_bytes"] / max(floats["arena_bytes"], 1)
    cosines = [
        quantised.cosine(zoo.load_outputs(scratch / engine), zoo.read_outputs(case))
        for engine in ("ingot", *times)
    ]
    cells += [f"{weights:.2f}", f"{arena:.2f}", "; ".join(f"{cosine:.4f}" for cosine in cosines)]
    print("|", " | ".join(cells), "|", flush=True)
    aims = {
        "speed": min(speed_ups) >= LEAST_SPEED_UP,
        "weights": weights <= MOST_WEIGHTS,
        "arena": arena <= MOST_ARENA,
    }
    misses += [f"{plain.name}'s {aim}" for aim, is_met in aims.items() if not is_met]
    return speed_ups


def benchmark(options: argparse.Namespace) -> None:
    print(f"Times and cosines are those of {'; '.join(('ingot', *RUNTIMES))}.\n")
    timed = [f"ms, {threads} thread{'s' * (threads > 1)} | Speed-up" for threads in options.threads]
    print(f"| Network | {' | '.join(timed)} | Weights over the file | Arena over float32's | Cosine |")
    print(f"|---|{'--:|' * (2 * len(timed) + 3)}")
    rows, misses = [], list[str]()
    for name in options.names or NAMES:
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(compare(arguments.case_folder(name), options, Path(scratch), misses))
    means = [statistics.geometric_mean(column) for column in zip(*rows, strict=True)]
    print("\nGeometric mean of the speed-ups:", "; ".join(f"{mean:.2f}" for mean in means))
    if min(means) < LEAST_MEAN:
        misses.append("the mean")
    if misses:
        sys.exit(f"short of the aim: {', '.join(misses)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/bench/quantised", description=__doc__)
    parser.add_argument(
        "names",
        metavar="NAME",
        nargs="*",
        type=arguments.model_name,
        help=f"a zoo name or a case's folder, in float32 (default: {' '.join(NAMES)})",
    )
    arguments.add_timing(parser, [1, 2], rounds=7, seconds=0.3)
    arguments.run(benchmark, parser.parse_args())


if __name__ == "__main__":
    main()
