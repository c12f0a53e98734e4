"""Times one binary for a range of sizes against ONNX Runtime, and against a build for each shape alone.

It prints a Markdown table, then the targets that are missed; with any, the exit status is 1.
"""

import argparse
import json
import os
import random
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import zoo
from bench import arguments, targets
from bench.players import Binary, Peer
from bench.targets import Check
from bench.usage import run_measured
from zoo.workloads import WORKLOADS, Sizes, spectrogram_cosine

LEAST_MEAN_SPEED_UPS = {"hub_minilm": 1.15, "hub_piper": 1.2}
MOST_OVER_FIXED = {"hub_minilm": 1.1}
LEAST_COSINE = 0.99


class Network:
    def __init__(self, name: str, options: argparse.Namespace, scratch: Path) -> None:
        self._name, self._options, self._scratch = name, options, scratch
        self._workload, self._model = WORKLOADS[name], zoo.fetch(name) / "model.onnx"
        self._speed_ups: dict[int, list[float]] = {threads: [] for threads in options.threads}

    def _build(self, engine: str, sizes: Sizes | None = None) -> str:
        flags = [*self._workload.flags(sizes), *self._options.flags, "--name=model", "--json"]
        usage = run_measured(
            [os.environ["INGOT"], "build", self._model, *flags, "-o", self._scratch / engine]
        )
        arena = json.loads(usage.stdout)["memory"]["arena_bytes"]
        return f"{self._name} builds in {usage.seconds:.0f} s, with an arena of {arena / 2**20:.0f} MiB."

    def _times(self, engines: list[str], sizes: Sizes, threads: int) -> dict[str, list[float]]:
        flags = zoo.save_inputs(self._workload.inputs(sizes), self._scratch)
        flags += [f"--threads={threads}", f"--bench={self._options.seconds}"]
        players: dict[str, Binary | Peer] = {
            engine: Binary([self._scratch / engine / "model", *flags, "-o", self._scratch / f"{engine}.out"])
            for engine in engines
        }
        times: dict[str, list[float]] = {engine: [] for engine in [*engines, "peer"]}
        with ExitStack() as stack:
            command = [sys.executable, "-P", "-m", "bench.peer", "onnxruntime", self._model, *flags]
            players["peer"] = peer = Peer([*command, "-o", self._scratch / "peer.out"])
            stack.callback(peer.close)
            peer.wait_for_time()
            for number in range(self._options.rounds):
                for engine in random.Random(number).sample(list(players), len(players)):
                    times[engine].append(players[engine].take_turn())
        return times

    def _agreement(self, label: str) -> Check:
        ours, theirs = (zoo.load_outputs(self._scratch / f"{engine}.out") for engine in ("ranged", "peer"))
        if self._workload.is_sound:
            return Check(f"{label}: the cosine", spectrogram_cosine(ours[0], theirs[0]), least=LEAST_COSINE)
        return Check(f"{label}: the error", zoo.relative_error(ours, theirs), most=targets.MOST_OWN_ERROR)

    def _compare(self, sizes: Sizes) -> Iterator[Check]:
        shape = "x".join(map(str, sizes))
        has_fixed = bool(sizes) and (self._options.fixed or self._name in MOST_OVER_FIXED)
        if has_fixed:
            self._build("fixed", sizes)
        cells = []
        for threads in self._options.threads:
            label = f"{self._name} {shape} on {threads}"
            times = self._times(["ranged", "fixed"] if has_fixed else ["ranged"], sizes, threads)
            speed_up = targets.median_ratio(times["peer"], times["ranged"])
            self._speed_ups[threads].append(speed_up)
            yield Check(f"{label}: the speed-up", speed_up, least=1)
            over_fixed = targets.median_ratio(times["ranged"], times.get("fixed", []))
            if self._name in MOST_OVER_FIXED:
                yield Check(
                    f"{label}: the time over a fixed build's", over_fixed, most=MOST_OVER_FIXED[self._name]
                )
            cells += [f"{statistics.median(times['ranged']):.4g}", f"{speed_up:.2f}"]
            cells.append(f"{over_fixed:.2f}" if has_fixed else "")
        yield (agreement := self._agreement(f"{self._name} {shape}"))
        print("|", " | ".join([self._name, shape, f"{agreement.value:.4g}", *cells]), "|", flush=True)

    def play(self, notes: list[str]) -> Iterator[Check]:
        notes.append(self._build("ranged"))
        for sizes in self._workload.sizes:
            yield from self._compare(sizes)
        for threads, speed_ups in self._speed_ups.items():
            mean = statistics.geometric_mean(speed_ups)
            notes[-1] += f" Its speed-ups on {threads} have a geometric mean of {mean:.2f}."
            yield Check(f"{self._name} on {threads}: the mean", mean, LEAST_MEAN_SPEED_UPS.get(self._name, 1))


def benchmark(options: argparse.Namespace) -> None:
    heads = ["Network", "Sizes", "Error or cosine"]
    heads += [f"{head}, {count}" for count in options.threads for head in ("ms", "Speed-up", "Over fixed")]
    print("|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|", flush=True)
    checks: list[Check] = []
    notes: list[str] = []
    for name in options.names or WORKLOADS:
        with tempfile.TemporaryDirectory() as scratch:
            checks += Network(name, options, Path(scratch)).play(notes)
    print("", *notes, sep="\n")
    targets.judge(checks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="tests/bench/ranges", description=__doc__)
    parser.add_argument("names", metavar="NAME", nargs="*", type=arguments.one_of(WORKLOADS))
    parser.add_argument(
        "--fixed", action="store_true", help="time fixed builds of every network, not only MiniLM"
    )
    arguments.add_timing(parser, threads=[1, 2], rounds=5, seconds=0.15)
    arguments.run(benchmark, parser.parse_args())
