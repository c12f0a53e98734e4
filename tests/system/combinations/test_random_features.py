"""Random graphs with random sets of features agree with ONNX Runtime, TFLite Micro or LiteRT.

Each is built twice. The second build lacks the features that must not change a bit, is for another target,
and shares even its smallest kernels among threads.
TEST_RANDOM_FEATURES=N tries N cases, and M..N those seeds.
"""

import os
import random

import pytest

import emulation
import harness
from system.combinations import running, uses
from system.combinations.cases import Case
from system.combinations.table import FEATURES, combine

SEEDS = range(*map(int, os.environ.get("TEST_RANDOM_FEATURES", "48").split("..")))
STEPS = 3
# Calibration takes as long as three cases.
CHANCES = {"int8": 0.08, "tflite": 0.15}
CHANCE = 0.25


def some_features(generator):
    drawn = []
    for name in generator.sample(list(FEATURES), len(FEATURES)):
        if generator.random() < CHANCES.get(name, CHANCE) and combine([*drawn, name]):
            drawn.append(name)
    return drawn


@pytest.mark.long(but_one_in=12)
@pytest.mark.parametrize("seed", SEEDS)
def test_results_are_right_and_the_same_everywhere(seed, tmp_path):
    generator = random.Random(seed)
    features = some_features(generator)
    print("features:", *features)
    case = Case(features, seed, tmp_path, STEPS)
    results = uses.build(case)
    target = generator.choice(emulation.RUNNABLE[1:] or emulation.RUNNABLE)
    other = harness.build(
        case.path, tmp_path, target=target, flags=case.numeric_flags, optimisation="-O0", share_all=True
    )
    running.assert_same_bits(results, running.through_binary(case, other, threads=2))
