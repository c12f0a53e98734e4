"""Measures `ingot build --no_compile` on graphs of many shapes, at one size and at ten times that size.

If the CPU time or the peak memory grows more than twelvefold, the exit status is 1.
"""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

import onnx

from bench import arguments, growth_weights, targets
from bench.growth_graphs import CASES, Case
from bench.usage import Usage, run_measured

GROWTH, MOST_GROWN = 10, 12


def generate(case: Case, nodes: int) -> Usage:
    with tempfile.TemporaryDirectory() as scratch:
        model, folder = Path(scratch, "model.onnx"), Path(scratch, "built")
        onnx.save(case.graph(nodes).model(), model)
        return run_measured([os.environ["INGOT"], "build", model, "--no_compile", *case.flags, "-o", folder])


def graph_checks(options: argparse.Namespace) -> list[targets.Check]:
    few, many = options.nodes, GROWTH * options.nodes
    print(f"| Graph | s, {few:,} nodes | s, {many:,} | Ratio | MB, {few:,} nodes | MB, {many:,} | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|", flush=True)
    checks = []
    for name in options.names or CASES:
        # The small build runs on both sides of the large one, since the machine's speed drifts.
        before, large, after = (generate(CASES[name], nodes) for nodes in (few, many, few))
        seconds = statistics.mean([before.cpu_seconds, after.cpu_seconds]), large.cpu_seconds
        megabytes = before.peak_bytes / 1e6, large.peak_bytes / 1e6
        cells = [name]
        for what, digits, (small, grown) in (("time", 1, seconds), ("memory", 0, megabytes)):
            cells += [f"{small:.{digits}f}", f"{grown:.{digits}f}", f"{grown / small:.1f}"]
            checks.append(targets.Check(f"{name}: the ratio of the {what}", grown / small, most=MOST_GROWN))
        print("|", " | ".join(cells), "|", flush=True)
    return checks


def benchmark(options: argparse.Namespace) -> None:
    targets.judge(growth_weights.checks(options.weights) if options.weights else graph_checks(options))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/growth", description=__doc__)
    parser.add_argument(
        "names",
        metavar="NAME",
        nargs="*",
        type=arguments.one_of(CASES),
        help=f"of {', '.join(CASES)} (default: all)",
    )
    size = parser.add_mutually_exclusive_group()
    size.add_argument(
        "--nodes", type=arguments.count, default=2000, help="of the smaller graph (default: %(default)s)"
    )
    size.add_argument(
        "--weights",
        metavar="MB",
        type=arguments.count,
        help="instead, build and run models with this much external data (on disk, five times that)",
    )
    options = parser.parse_intermixed_args()
    if options.weights and options.names:
        parser.error("--weights takes no NAME")
    return options


if __name__ == "__main__":
    arguments.run(benchmark, parse_options())
