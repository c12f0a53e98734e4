"""Times a random forest, an XGBoost and a LightGBM model of 500 trees against ONNX Runtime.

It also takes the names of scikit-learn pipelines without trees.
It prints a Markdown table, then the targets that are missed; with any, the exit status is 1.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx

import zoo
from bench import arguments, targets
from bench.players import Binary, Peer
from bench.targets import Check
from bench.usage import run_measured
from zoo import cache

NAMES = ("random_forest", "xgboost", "lightgbm")
PIPELINES = ("logistic", "svc", "svc_probabilities", "mlp")
LEAST_SPEED_UPS = {1: 3, 1000: 1.5}  # by the number of rows
MOST_BUILD_SECONDS = 60


def without_zip_map(model: onnx.ModelProto) -> onnx.ModelProto:
    """So that ONNX Runtime is not charged for making a Python dictionary of each row."""
    for node in model.graph.node:
        if node.op_type == "ZipMap":
            node.CopyFrom(onnx.helper.make_node("Identity", node.input, node.output))
            port = next(port for port in model.graph.output if port.name == node.output[0])
            port.CopyFrom(onnx.helper.make_empty_tensor_value_info(port.name))
    return model


def play(name: str, options: argparse.Namespace, scratch: Path) -> Iterator[Check]:
    folder = cache.fetch_from(
        cache.SUPPORT / "zoo" / ("pipelines.py" if name in PIPELINES else "ensembles.py"), "converters"
    )
    path, rows = folder / f"{name}.onnx", np.load(folder / "rows.npy")
    plain = without_zip_map(onnx.load(path))
    onnx.save(plain, scratch / "plain.onnx")
    shape = f"--input_shape={plain.graph.input[0].name}:1~{max(LEAST_SPEED_UPS)},{rows.shape[1]}"
    build = [os.environ["INGOT"], "build", path, shape, *options.flags, "--name=model", "-o", scratch / "out"]
    seconds = run_measured(build).seconds
    yield Check(f"{name}: the build's seconds", seconds, most=MOST_BUILD_SECONDS)
    for count, least in LEAST_SPEED_UPS.items():
        for threads in options.threads:
            flags = [
                *zoo.save_inputs([rows[:count]], scratch),
                f"--threads={threads}",
                f"--bench={options.seconds}",
            ]
            binary = Binary([scratch / "out" / "model", *flags])
            command = [
                sys.executable,
                "-P",
                "-m",
                "bench.peer",
                "onnxruntime",
                scratch / "plain.onnx",
                *flags,
            ]
            with closing(Peer(command)) as peer:
                peer.wait_for_time()
                turns = [(binary.take_turn(), peer.take_turn()) for _ in range(options.rounds)]
            ours, theirs = map(list, zip(*turns, strict=True))
            speed_up = targets.median_ratio(theirs, ours)
            yield Check(f"{name}, {count} rows on {threads}: the speed-up", speed_up, least=least)
            cells = [
                name,
                f"{seconds:.0f}",
                count,
                threads,
                f"{statistics.median(ours):.3g}",
                f"{speed_up:.2f}",
            ]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


def benchmark(options: argparse.Namespace) -> None:
    print("| Model | Build, s | Rows | Threads | ms | Speed-up |\n" + "|---" * 6 + "|", flush=True)
    checks: list[Check] = []
    for name in options.names or NAMES:
        with tempfile.TemporaryDirectory() as scratch:
            checks += play(name, options, Path(scratch))
    targets.judge(checks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="tests/bench/trees", description=__doc__)
    parser.add_argument("names", metavar="NAME", nargs="*", type=arguments.one_of(NAMES + PIPELINES))
    arguments.add_timing(parser, threads=[1], rounds=5, seconds=0.15)
    arguments.run(benchmark, parser.parse_args())
