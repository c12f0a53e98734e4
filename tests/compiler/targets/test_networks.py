"""Whole networks have the same bits on every target, from gcc and clang, and under a user's own flags.

TEST_ALL_TARGETS=1 takes every combination.
"""

import itertools
from functools import cache

import pytest

import emulation
import harness
import zoo
from zoo.skipping import fetch_or_skip

NETWORKS = ("kws", "mobilenet_v2", "resnet18", "minilm")
PRECISIONS = {"float32": (), "mixed_float16": ("--precision_mode_v2", "mixed_float16")}
# In the GNU dialects, which are the default, gcc contracts products and sums.
DIALECTS = {"ours": "-std=c11", "users": "-std=gnu17"}
SLICE = [
    ("kws", "float32", "neon", "gcc", "users"),
    ("kws", "float32", "avx512", "clang", "users"),
    ("kws", "float32", "sse2", "gcc", "users"),
    ("kws", "mixed_float16", "sse2", "clang", "users"),
    ("kws", "mixed_float16", "neon", "clang", "users"),
    ("kws", "mixed_float16", "avx512", "gcc", "ours"),
]
WHOLE = itertools.product(NETWORKS, PRECISIONS, emulation.NEEDS, ("gcc", "clang"), DIALECTS)
CASES = [
    pytest.param(*case, marks=pytest.mark.xdist_group(case[0]))
    for case in (WHOLE if emulation.EVERYWHERE else SLICE)
    if case[2] in harness.ALL_TARGETS
]


def outputs(folder, name, precision, **options):
    case = fetch_or_skip(name)
    flags = [*zoo.input_shape_flags(case), *PRECISIONS[precision]]
    return harness.run(case / "model.onnx", zoo.read_inputs(case), folder, flags=flags, **options).outputs


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return cache(lambda name, precision: outputs(tmp_path_factory.mktemp(name), name, precision))


@pytest.mark.parametrize(("name", "precision", "target", "compiler", "dialect"), CASES)
def test_the_same_bits(expected, tmp_path, name, precision, target, compiler, dialect):
    options = {"target": target, "compiler": compiler, "optimisation": "-O2", "cflags": [DIALECTS[dialect]]}
    actual = outputs(tmp_path, name, precision, **options)
    for got, wanted in zip(actual, expected(name, precision), strict=True):
        harness.assert_same_bits(got, wanted)
