"""A file past a limit is refused at once and in little memory, and one just inside it still builds."""

import json
import resource
import subprocess

import numpy as np
import pytest

import harness
from command_support import INGOT, assert_failed, environment
from graphs import Graph
from robustness.limits import hostile
from robustness.limits.hostile import CASES, chain, computing, counting, described, model, square
from system.docs.declarations import declared

# A refusal is promised within these. A build gets longer, but not the minutes that unbounded folding took.
MOST_BYTES, REFUSAL_SECONDS, BUILD_SECONDS = 10**9, 2, 10
LEFT_TO_KERNELS = "some are computed at run time"


def build_within(seconds, make, folder):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    command = [INGOT, "build", *make(folder), "--no_compile", "-o", folder / "out"]
    return subprocess.run(
        command, env=environment(), preexec_fn=cap, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("name", CASES)
def test_past_a_limit(name, tmp_path):
    assert_failed(build_within(REFUSAL_SECONDS, CASES[name].make, tmp_path), 2, CASES[name].phrase)


def test_every_limit_has_a_case():
    # The first is half of one limit, and the others are no refusals.
    others = {None, "parser_growth", "fold_budget", "fold_growth"}
    assert {case.limit for case in CASES.values()} | others == set(declared()["limits"]) | {None}


def long_window(slide):
    return computing(lambda g: slide(g, g.input(np.zeros((1, 2, 8 + (1 << 22)), np.float32))))


INSIDE = {
    "32 branches": model(lambda: hostile.nested_subgraphs(32)),
    "32 loops": model(lambda: hostile.nested_subgraphs(32, "Loop")),
    "32 functions": hostile.doubling_functions(31, body=lambda level: [hostile.call(f"F{level}", "a", "b")]),
    "32 blocks": described(hostile.nested_blocks(32)),
    "128 turns": model(lambda: hostile.growing_loops(1, 128)),
    "unrolled loops in one another": model(lambda: hostile.growing_loops(2, 8)),
    "a long pool": long_window(lambda g, x: g.op("AveragePool", x, kernel_shape=[1 << 22])),
    "a long filter": long_window(
        lambda g, x: g.op(
            "Conv",
            x,
            g.op("Slice", g.op("Transpose", x, perm=[1, 0, 2]), *map(g.constant, ([8], [1 << 23], [2]))),
            group=2,
        )
    ),
    "an input of 64 GiB": model(hostile.open_batch, f"--dim=n={1 << 34}"),
}


@pytest.mark.parametrize("name", INSIDE)
def test_just_inside_a_limit(name, tmp_path):
    result = build_within(BUILD_SECONDS, INSIDE[name], tmp_path)
    assert (result.returncode, result.stderr) == (0, "")


COSTLY_CONSTANTS = {
    "a Range of 2^30": lambda g: counting(g, 1 << 30),
    "a sum of 2^30 zeros": lambda g: g.op("ReduceSum", hostile.zeros(g, 1 << 15, 1 << 15)),
    "many products": lambda g: chain(g, square(g, 200), 10, lambda x: g.op("MatMul", x, x)),
    "many powers": lambda g: chain(g, counting(g, 1 << 20), 50, lambda x: g.op("Pow", x, x)),
}


@pytest.mark.parametrize("name", COSTLY_CONSTANTS)
def test_a_small_model_cannot_fold_for_long(name, tmp_path):
    assert_failed(
        build_within(BUILD_SECONDS, computing(COSTLY_CONSTANTS[name]), tmp_path), 0, LEFT_TO_KERNELS
    )


def test_a_constant_that_is_left_to_kernels_has_its_value_and_its_shape(tmp_path):
    g = Graph()
    large = square(g, 4000)
    shape = g.op("Div", g.op("Shape", large), g.constant([2000]))
    g.output(g.op("ReduceMax", large, g.constant([0])), g.op("Reshape", g.input(hostile.WEIGHTS), shape))
    result = harness.run(g.model(), g.arrays, tmp_path)
    assert result.manifest["memory"]["weight_bytes"] < 1 << 20
    for actual, expected in zip(result.outputs, g.reference(), strict=True):
        harness.assert_same_bits(actual, expected)


def test_stored_constants_buy_more_folding(tmp_path):
    def product(g):
        weights = g.constant(np.ones((260, 260), np.float32))
        return g.op("Add", g.input(np.float32([1])), g.op("MatMul", weights, weights))

    assert declared()["limits"]["fold_budget"] < 260**3
    result = build_within(BUILD_SECONDS, computing(product), tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert len(json.loads((tmp_path / "out" / "manifest.json").read_text())["kernels"]) == 1
