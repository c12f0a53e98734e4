"""Winograd's algorithm in integers: around its tiles and blocks, and at the edge of what makes it exact."""

import itertools
import re

import numpy as np
import pytest

import harness
import integer_rule as rule
from compiler.integers.convolutions import SAME, TARGETS, Layers
from compiler.kernels import sweep
from integer_rule import Quantised
from ranged import Ranged


def tiles(program: harness.Program) -> list[str]:
    return re.findall(r"Winograd F\((\dx\d, \dx\d)\)", sweep.flattened(program.source))


@pytest.mark.parametrize("target", TARGETS)
def test_sizes_around_tiles_vectors_and_blocks(tmp_path, target):
    layers = Layers()
    for x_shape, filters in [
        ((1, 64, 8, 8), 64),
        ((2, 60, 7, 11), 63),
        ((1, 68, 12, 15), 49),
        ((1, 96, 6, 9), 65),
        ((1, 128, 2, 23), 48),
        ((1, 44, 35, 39), 47),
        ((1, 300, 7, 8), 33),
    ]:
        layers.drawn(x_shape, (filters, x_shape[1], 3, 3), **SAME)
    x = Quantised.random(layers.rng, (1, 64, 13, 10), np.int8)
    weights, bias = (
        Quantised.weights(layers.rng, (61, 64, 3, 3), 0),
        layers.rng.integers(-999, 999, 61, np.int32),
    )
    layers.expect(*rule.qlinear(layers, "Conv", x, weights, bias, np.int8, **SAME))
    program = layers.check_on(tmp_path, target)
    if target == "avx2":
        assert len(tiles(program)) == len(layers.outputs)
        for variant in ("_ragged", "part < ", "job->kept", "_few", "F(3x"):
            assert variant in program.source


@pytest.mark.parametrize("target", TARGETS)
def test_other_windows(tmp_path, target):
    layers = Layers()
    layers.drawn((1, 128, 12, 16), (96, 128, 2, 2), pads=[1, 0, 0, 1])
    layers.drawn((1, 96, 9, 12), (96, 96, 3, 2), pads=[0, 1, 3, 0])
    layers.drawn((2, 192, 56), (192, 192, 3), pads=[1, 1])
    layers.drawn((1, 64, 12, 12), (64, 64, 4, 4))
    layers.drawn((1, 128, 10, 10), (128, 64, 3, 3), group=2)
    program = layers.check_on(tmp_path, target)
    if target == "avx2":
        assert {"4x4, 2x2", "1x4, 1x3", "3x3, 4x4"} <= set(tiles(program))


@pytest.mark.parametrize("target", TARGETS)
def test_transforms_at_the_ends_of_int16(tmp_path, target):
    """Each image and each filter follows the signs of one position's factors, along both axes."""
    layers = Layers()

    def patterns(rows, low, high):
        signs = np.array([np.outer(down, across) for down, across in itertools.product(rows, rows)])
        return np.repeat(np.where(np.concatenate([signs, -signs]) > 0, high, low)[:, None], 64, axis=1)

    x = patterns(
        [(1, 0, -1, 0, 1, 0), (0, -1, -1, 1, 1, 0), (0, 1, -1, -1, 1, 0), (0, 1, 0, -1, 0, 1)], 0, 255
    )
    for taps, zero in ((3, 0), (3, 255), (4, 0)):
        weights = patterns([[1] * taps, [1, -1, 1, -1][:taps]], -128, 127)
        layers.sums(x.astype(np.uint8), np.tile(weights, (8, 1, 1, 1)).astype(np.int8), zero)
    program = layers.check_on(tmp_path, target)
    if target == "avx2":
        assert set(tiles(program)) == {"4x4, 3x3", "3x3, 4x4"}


def filter_of(mass: int, channels: int) -> np.ndarray:
    """Weights of one sign that add up to the mass."""
    step = 127 if mass > 0 else -128
    weights = np.zeros(channels * 9, np.int8)
    weights[: mass // step], weights[mass // step] = step, mass % step
    return weights.reshape(channels, 3, 3)


# The level of every input, its zero point, whether the build knows that, and the last filter's sum.
EDGES = [
    ((255, 0, True), 2**25 // 255),
    ((255, 0, True), -(2**25 // 255)),
    ((0, 128, True), -(2**18 - 1)),
    ((0, 255, False), 2**25 // 255),
]


@pytest.mark.parametrize("target", TARGETS)
def test_sums_at_the_edge_of_the_proof(tmp_path, target):
    """One step beyond the edge, the largest tile would lose the sum's top bit."""
    for beyond in (0, 1):
        layers = Layers()
        for place, ((level, zero, is_known), mass) in enumerate(EDGES):
            weights = layers.rng.integers(-9, 9, (48 + place, 240, 3, 3), np.int8)
            weights[-1] = filter_of(mass + beyond * np.sign(mass), 240)
            sums = layers.sums(
                np.full((1, 240, 16, 16), level, np.uint8), weights, zero, is_known=is_known, **SAME
            )
            assert 0 <= (np.abs(sums).max() - 2**25) * (1 if beyond else -1) <= 255
        found = tiles(layers.check_on(tmp_path, target))
        if target == "avx2":
            assert [tile == "4x4, 3x3" for tile in found] == [not beyond] * len(EDGES)


@pytest.mark.long
@pytest.mark.parametrize("target", TARGETS)
def test_the_largest_sums_take_the_smallest_tile_or_none(tmp_path, target):
    layers = Layers()
    for channels in (1824, 1828):
        x, weights = np.full((1, channels, 8, 8), 255, np.uint8), np.full((64, channels, 3, 3), -128, np.int8)
        assert (layers.sums(x, weights, 0, **SAME).min() < -(2**29)) == (channels > 1824)
    found = tiles(layers.check_on(tmp_path, target))
    if target == "avx2":
        assert found == ["2x2, 3x3"]


@pytest.mark.parametrize(
    ("flags", "count"),
    [
        ([], 1),
        (["--exact"], 1),
        (["--knob=arithmetic=winograd6"], 1),
        (["--knob=arithmetic=direct"], 0),
        (["--knob=FIDELITY=HiFi4"], 0),
        (["--exact", "--knob=arithmetic=direct"], 0),
    ],
)
def test_only_its_knob_turns_it_off(tmp_path, flags, count):
    layers = Layers()
    layers.drawn((1, 64, 24, 24), (64, 64, 3, 3), **SAME)
    assert (
        tiles(harness.generate(layers.model(), tmp_path, target="avx2", flags=flags)) == ["4x4, 3x3"] * count
    )


@pytest.mark.long
def test_maps_that_a_run_chooses(tmp_path):
    g = Ranged(10, batch=(0, 2), height=(1, 20), width=(1, 35))
    x = g.tensor(
        "batch", 60, "height", "width", fill=lambda shape, _: rule.levels(g.generator, shape, np.uint8)
    )
    weights = rule.levels(g.generator, (64, 60, 3, 3), np.int8)
    g.case("ConvInteger", x, g.constant(weights), g.scalar(9, np.uint8), **SAME)
    program = g.build(tmp_path, share_all=True)
    for sizes in [(1, 1, 1), (2, 20, 35), (0, 9, 9), (1, 5, 7), (1, 5, 8), (2, 2, 33), (1, 19, 4)]:
        g.resize(dict(zip(g.ranges, sizes, strict=True)))
        expected = rule.conv(g.arrays[0].astype(np.int64) - 9, weights, **SAME)
        np.testing.assert_array_equal(program.run(g.arrays, threads=2)[0], expected, str(sizes))
    generated = harness.generate(g.model(), tmp_path, target="avx2", flags=g.flags())
    assert tiles(generated) == ["4x4, 3x3"]
    assert generated.manifest["memory"]["weight_bytes"] < 1.05 * weights.size


def test_a_layer_in_bands(tmp_path):
    layers = Layers()
    x = Quantised.random(layers.rng, (1, 48, 70, 46), np.uint8)
    name, levels = rule.qlinear(layers, "Conv", x, Quantised.weights(layers.rng, (48, 48, 3, 3), 0), **SAME)
    taps = rule.levels(layers.rng, (48, 1, 3, 3), np.int8)
    sums = layers.op("ConvInteger", name, layers.constant(taps), group=48, **SAME)
    layers.expect(sums, rule.conv(levels, taps, 48, **SAME), np.int32)
    options = {"flags": ["--knob=whole_map_pixels=100"]}
    layers.check(tmp_path, sanitizers="address,undefined", optimisation="-O0", share_all=True, **options)
    generated = harness.generate(layers.model(), tmp_path, target="avx2", **options)
    assert tiles(generated) and "band_layers" in {each["rule"] for each in generated.manifest["rewrites"]}


@pytest.mark.parametrize("flags", [[], ["--knob=whole_map_pixels=100"]])
def test_it_is_listed_only_where_the_target_takes_it(tmp_path, flags):
    layers = Layers()
    x = Quantised.random(layers.rng, (1, 48, 70, 46), np.uint8)
    name, _ = rule.qlinear(layers, "Conv", x, Quantised.weights(layers.rng, (48, 48, 3, 3), 0), **SAME)
    taps = layers.constant(rule.levels(layers.rng, (48, 1, 3, 3), np.int8))
    layers.output(layers.op("ConvInteger", name, taps, group=48, **SAME))
    outcomes = set()
    for target in ("avx2", "cortex_m4"):
        program = harness.generate(layers.model(), tmp_path, target=target, flags=flags)
        outcomes.add(is_taken := bool(tiles(program)))
        for file in (program.c_file, program.folder / "manifest.json", program.folder / "report.html"):
            assert ("integer_winograd" in file.read_text()) == is_taken, (target, file.name)
    assert outcomes == {True, False}
