"""Times Whisper-tiny against ONNX Runtime on the same three files, from the features to the last token.

The engines take turns, and each must give PyTorch's tokens. It prints a Markdown table, then the targets
that are missed; with any, the exit status is 1.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import zoo
from bench import arguments, targets
from bench.conversions import Absent
from bench.players import Peer
from bench.targets import Check
from bench.usage import run_measured
from zoo import speech

LEAST_SPEED_UP = 1.2
PLAYER = (sys.executable, "-P", "-m", "bench.whisper_players")


def compare(built: Path, threads: int, rounds: int) -> Check:
    with ExitStack() as stack:
        players, times = {}, {}
        for engine, model in {"ingot": built, "onnxruntime": zoo.fetch("whisper")}.items():
            command = [*PLAYER, engine, model, speech.transcript(), threads]
            players[engine] = stack.enter_context(closing(Peer(list(map(str, command)))))
            players[engine].wait_for_time()
        for number in range(rounds):
            for engine in random.Random(number).sample(list(players), len(players)):
                times.setdefault(engine, []).append(players[engine].take_turn())
    speed_up = targets.median_ratio(times["onnxruntime"], times["ingot"])
    cells = [threads, *(f"{statistics.median(times[engine]):.0f}" for engine in players), f"{speed_up:.2f}"]
    cells += [f"{player.peak_bytes / 1e6:.0f}" for player in players.values()]
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return Check(f"whisper on {threads}: the speed-up over ONNX Runtime", speed_up, LEAST_SPEED_UP)


def benchmark(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        built = options.built or Path(scratch) / "built"
        if not options.built:
            command = [
                os.environ["INGOT"],
                "build",
                speech.describe(Path(scratch)),
                "--shared",
                "--no_binary",
            ]
            print(f"It builds in {run_measured([*command, *options.flags, '-o', built]).seconds:.0f} s.\n")
        heads = ["Threads", "ingot, ms", "ONNX Runtime, ms", "Speed-up", "ingot, MB", "ONNX Runtime, MB"]
        print("|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|", flush=True)
        try:
            targets.judge([compare(built, threads, options.rounds) for threads in options.threads])
        except Absent:
            sys.exit("an engine has failed; see its message above")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="tests/bench/whisper", description=__doc__)
    parser.add_argument("--built", metavar="DIR", type=Path, help="time this build, made with --shared")
    arguments.add_timing(parser, threads=[1, 2], rounds=5, seconds=None)
    given = parser.parse_args()
    if given.built and given.flags:
        parser.error("--flags are for the build, so drop them or --built")
    arguments.run(benchmark, given)
