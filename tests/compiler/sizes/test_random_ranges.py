"""Random graphs with ranges, against ONNX Runtime and, bit for bit, against builds for other bounds.

They run under AddressSanitizer, with each of the caller's tensors in a heap block of its actual size.
TEST_RANDOM_RANGES=N tries N graphs.
"""

import os
import random

import numpy as np
import pytest

import harness
from compiler.sizes.growing import Grower
from ranged import Ranged

GRAPHS = int(os.environ.get("TEST_RANDOM_RANGES", "24"))
CHAINS, STEPS = 2, 7
# Vectors, register tiles and rounds of partial sums end at these.
EDGES = (4, 6, 8, 12, 14, 16, 24, 32, 48, 64)


def runs_within(ranges, generator):
    """Both ends, mixed ends, and each side of some edges."""
    runs = [{name: span[end] for name, span in ranges.items()} for end in (0, 1)]
    runs += [{name: generator.choice(span) for name, span in ranges.items()} for _ in range(2)]
    for _ in range(3):
        edges = {
            name: generator.choice([e for e in EDGES if e <= high] or [2])
            for name, (_, high) in ranges.items()
        }
        for beside in (-1, 0, 1):
            runs.append({name: int(np.clip(edges[name] + beside, *span)) for name, span in ranges.items()})
    return runs


@pytest.mark.long(but_one_in=6)
@pytest.mark.parametrize("seed", range(GRAPHS))
def test_every_size_agrees_whatever_the_bounds(seed, tmp_path):
    generator = random.Random(seed)
    ranges = {
        "batch": (1, generator.choice([2, 3, 5])),
        "rows": (generator.choice([1, 1, 3, 8]), generator.choice([15, 33, 70])),
        "columns": (generator.choice([1, 2, 5]), generator.choice([9, 26, 50])),
    }
    g, runs = Ranged(**ranges), runs_within(ranges, generator)
    grower = Grower(g, runs, seed)
    for _ in range(CHAINS):
        grower.grow(STEPS)
    target, other_target = (harness.TARGETS[(seed + turn) % len(harness.TARGETS)] for turn in (0, 1))
    wider = {name: (1, high * generator.choice([2, 5]) + 1) for name, (_, high) in ranges.items()}
    wide = g.build(tmp_path, ranges=wider, sanitizers="", target=other_target)
    program = g.check(tmp_path, runs, same_as=[wide], atol=1e-4, target=target, share_all=True)

    g.resize(run := runs[-2])
    tight = {name: (size, size + 1) for name, size in run.items()}
    g.assert_same_bits(program, g.build(tmp_path, ranges=tight, sanitizers=""))
    if not grower.may_take_winograd:
        g.assert_fixed_builds_agree(program, tmp_path, [run])
