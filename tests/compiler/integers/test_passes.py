"""The core passes that cut, copy or share products, on those of bytes."""

import numpy as np
import pytest

import harness
import integer_rule as rule
from compiler.ops.expectations import Cases
from ranged import Ranged


def test_an_input_too_wide_to_stage_is_padded_with_its_zero_point(tmp_path):
    cases = Cases(10)
    x, weights = (
        rule.levels(cases.rng, (1, 9, 172, 173), np.uint8),
        rule.levels(cases.rng, (2, 9, 2, 2), np.int8),
    )
    geometry = {"dilations": [170, 171], "pads": [2, 1, 0, 3]}
    inputs = cases.input(x), cases.constant(weights), cases.input(np.array(77, np.uint8))
    sums = rule.conv(x.astype(np.int64) - 77, weights, **geometry)
    cases.expect(cases.op("ConvInteger", *inputs, **geometry), sums, np.int32)
    program = cases.check(tmp_path, sanitizers="address,undefined", optimisation="-O0")
    assert "convolution of [1, 9, 174, 177]" in program.source


@pytest.mark.parametrize("rows", [(40, 40), (1, 40)])
def test_a_product_shares_a_loop_with_the_rows_after_it(tmp_path, rows):
    g = Ranged(21, rows=rows)

    def drawn(shape, _):
        return rule.levels(g.generator, shape, np.uint8)

    factors = g.tensor(3, "rows", 12, fill=drawn), g.tensor(3, 12, 33, fill=drawn)
    sums = g.op("MatMulInteger", *factors, g.tensor(fill=drawn), g.scalar(128, np.uint8))
    g.case("Softmax", g.op("Mul", g.op("Cast", sums, to=1), g.scalar(2**-14, np.float32)))
    program = g.check(tmp_path, share_all=True)
    shared = [each["nodes"] for each in program.manifest["rewrites"] if each["rule"] == "fuse_rows"]
    assert sums in shared[0]


def test_gears_share_their_weights(tmp_path):
    g = Ranged(21, width=(2, 40))
    x = g.tensor(1, 48, 3, "width", fill=lambda shape, _: rule.levels(g.generator, shape, np.uint8))
    zeros = g.scalar(9, np.uint8), g.scalar(128, np.uint8)
    weights = [rule.levels(g.generator, shape, np.uint8) for shape in ((96, 48, 1, 1), (48, 1, 3, 3))]
    for levels in weights:
        g.case("ConvInteger", x, g.constant(levels), *zeros, group=48 // levels.shape[1], pads=[1, 1, 1, 1])
    flags = ["--input_shape", f"{x}:1,48,3,-1", "--dynamic_dims", "2;40"]
    program = harness.build(g.model(), tmp_path, flags=flags, optimisation="-O0")
    for width in (2, 40):
        g.resize({"width": width})
        for actual, wanted in zip(program.run(g.arrays), g.reference(), strict=True):
            np.testing.assert_array_equal(actual, wanted, strict=True)
    assert program.manifest["memory"]["weight_bytes"] < 1.15 * sum(levels.size for levels in weights)
