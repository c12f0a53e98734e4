"""What fast convolutions may not change: zeros, signs, ties, and the outputs that do not read a value."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import harness
from compiler.kernels.sweep import TARGETS
from graphs import Graph

SAME = {"pads": (1, 1, 1, 1)}
FAST_RULES = {"winograd", "subpixel", "fold_batchnorm"}
MAP, TAPS = (1, 32, 16, 16), (32, 32, 3, 3)


class Layers(Graph):
    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(2)

    def drawn(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)

    def whole(self, lowest, highest, shape):
        return self.random.integers(lowest, highest + 1, shape).astype(np.float32)

    def number(self, value):
        return self.constant(np.float32(value))

    def conv(self, x, weights=None, **attributes):
        weights = self.drawn(*TAPS) / 17 if weights is None else weights
        return self.op("Conv", x, self.constant(weights), **(attributes or SAME))

    def up_block(self, x, weights=None):
        taps = self.drawn(self.inputs[x].shape[1], 32, 2, 2) / 6
        doubled = self.op("ConvTranspose", x, self.constant(taps), strides=(2, 2))
        return self.conv(doubled, weights)


def rewritten(manifest, rules=FAST_RULES):
    return {name for each in manifest["rewrites"] if each["rule"] in rules for name in each["nodes"]}


def test_weights_made_by_hand_give_exact_sums(tmp_path):
    graph = Layers()
    mask = graph.input((graph.random.random(MAP) < 0.004).astype(np.float32))
    counts = graph.input(graph.whole(-20, 20, MAP))
    few_by_hand = np.concatenate([np.ones((1, *TAPS[1:]), np.float32) / 64, graph.drawn(31, *TAPS[1:])])
    graph.output(
        graph.conv(mask, np.ones(TAPS, np.float32)),
        graph.conv(counts, graph.whole(-3, 3, TAPS)),
        graph.conv(counts, graph.whole(-1000, 1000, TAPS) / 4096),
        graph.op("Split", graph.conv(counts, few_by_hand), graph.constant([1, 31]), axis=1, name="first"),
        graph.op("Mul", graph.conv(counts, np.ones(TAPS, np.float32)), graph.constant(graph.drawn(32, 1, 1))),
    )
    next(node for node in graph.nodes if node.name == "first").output.append("rest")
    ones = graph.constant(np.ones((32, 32, 2, 2), np.float32))
    graph.output(
        graph.conv(graph.op("ConvTranspose", counts, ones, strides=(2, 2)), graph.whole(-2, 2, TAPS))
    )
    result = harness.run(graph.model(), graph.arrays, tmp_path)
    for name, actual, expected in zip(graph.outputs, result.outputs, graph.reference(), strict=True):
        np.testing.assert_array_equal(actual, expected, name)


def test_only_learned_weights_take_a_fast_form(tmp_path):
    graph = Layers()
    x, learned = graph.input(graph.drawn(*MAP)), graph.drawn(*TAPS)
    causal = np.array([1, 1, 1, 1, 1, 0, 0, 0, 0], np.float32).reshape(3, 3)
    dying = np.concatenate([-1e-6 * np.abs(learned[:8]), 0 * learned[8:16], learned[16:]])
    pruned = learned * (graph.random.random(TAPS) < 0.2)
    fast = [graph.conv(x, weights) for weights in (learned, dying, pruned, learned * 1e-6)]
    direct = [
        add(x, weights)
        for weights in (np.abs(learned), -np.abs(learned), learned * causal, learned * 1e37, learned * 1e-37)
        for add in (graph.conv, graph.up_block)
    ]
    graph.output(*fast, *direct)
    taken = rewritten(harness.generate(graph.model(), tmp_path).manifest)
    assert set(fast) <= taken
    assert not taken & set(direct)


def test_readers_that_magnify_a_last_bit_get_the_direct_sums(tmp_path):
    graph = Layers()
    x, zero, two = graph.input(graph.drawn(*MAP)), graph.number(0), graph.number(2)
    small = graph.input(graph.drawn(1, 32, 8, 8))

    def through_branch(y):
        body = helper.make_graph(
            [helper.make_node("Neg", [y], ["inner"])],
            "body",
            [],
            [helper.make_empty_tensor_value_info("inner")],
        )
        choice = graph.input(np.array(True))
        return graph.op("Sqrt", graph.op("If", choice, then_branch=body, else_branch=body))

    def normalised(y):
        variance = graph.op("ReduceMean", graph.op("Pow", y, two), graph.constant([2, 3]))
        return graph.op("Div", y, graph.op("Sqrt", variance))

    magnifying = [
        *(lambda y, op=op: graph.op(op, y) for op in ("Sqrt", "Log", "Reciprocal", "Floor", "Round", "Sign")),
        *(lambda y, op=op: graph.op(op, y, zero) for op in ("Equal", "Greater", "LessOrEqual")),
        lambda y: graph.op("Div", two, graph.op("Add", y, graph.number(1e-8))),
        lambda y: graph.op("Pow", y, graph.number(0.5)),
        lambda y: graph.op("Cast", graph.op("Relu", graph.op("Transpose", y)), to=TensorProto.INT32),
        lambda y: graph.op("QuantizeLinear", graph.op("MaxPool", y, kernel_shape=(2, 2)), two),
        lambda y: graph.op("Ceil", graph.op("Mul", y, graph.constant(graph.drawn(32, 1, 1)))),
        through_branch,
    ]
    harmless = [
        lambda y: graph.op("LeakyRelu", y),
        lambda y: graph.op("Div", y, two),
        lambda y: graph.op("Cast", y, to=TensorProto.FLOAT16),
        lambda y: graph.op("Sqrt", graph.conv(y)),
        lambda y: graph.op("Add", y, graph.op("Floor", graph.op("Cast", graph.op("Size", y), to=1))),
        normalised,
    ]
    convs = {}
    for reader in (*magnifying, *harmless):
        convs[reader] = {graph.conv(x), graph.up_block(small)}
        graph.output(reader(graph.op("Add", *sorted(convs[reader]))))
    taken = rewritten(harness.generate(graph.model(), tmp_path).manifest)
    assert [reader for reader in magnifying if convs[reader] & taken] == []
    assert [reader for reader in harmless if convs[reader] - taken] == []


ODD_VALUES = (np.nan, np.inf, -np.inf, -3.4e38, 1e30, 1e8, 1e4)


def with_odd_values(x, random):
    """A batch with each odd value at a few places of one sample, and last a sample that is mostly zeros."""
    batch = np.repeat(x, len(ODD_VALUES) + 1, axis=0)
    for sample, value in zip(batch, ODD_VALUES, strict=False):
        sample.flat[random.integers(0, sample.size, 2)] = value
        sample[(-1,) * sample.ndim] = value
    batch[-1] *= random.random(x.shape[2:]) < 0.03
    return batch


@pytest.mark.parametrize(
    ("fidelity", "tolerance", "targets"), [("HiFi3", 1e-5, TARGETS), ("HiFi2", 5e-5, TARGETS[:1])]
)
def test_a_value_reaches_only_the_outputs_that_read_it(tmp_path, fidelity, tolerance, targets):
    """Each output is held to the sizes of its own inputs, which the same layers give with even weights."""
    graph, sizes = Layers(), Layers()
    shapes = [(1, 33, 17, 18), (1, 32, 120), (1, 48, 12, 16), (1, 32, 10, 10), (1, 64, 23, 32)]
    for each in (graph, sizes):
        x = [each.input(with_odd_values(each.drawn(*shape), each.random)) for shape in shapes]
        each.output(
            each.conv(x[0], each.drawn(35, 33, 3, 3) / 17),
            each.conv(x[1], each.drawn(64, 32, 3) / 10, pads=(2, 0)),
            each.up_block(x[2], each.drawn(64, 32, 3, 3) / 17),
            each.conv(x[3], each.drawn(64, 32, 5, 5) / 28, pads=(2, 2, 2, 2)),
            each.conv(x[4], each.drawn(96, 64, 3, 3) / 24, strides=(2, 2), **SAME),
        )
    sizes.inputs = {name: np.abs(array) for name, array in sizes.inputs.items()}
    sizes.constants = {name: 0 * array + np.abs(array).mean() for name, array in sizes.constants.items()}
    flags = ["--knob", f"FIDELITY={fidelity}"]
    first, *others = (
        harness.run(graph.model(), graph.arrays, tmp_path, target=target, flags=flags, threads=2)
        for target in targets
    )
    assert set(graph.outputs) <= rewritten(first.manifest, {"winograd"})
    for index, (expected, size) in enumerate(zip(graph.reference(), sizes.reference(), strict=True)):
        actual, is_ordinary = first.outputs[index], size < 1e38
        assert is_ordinary.mean() > 0.8
        assert (np.abs(actual[is_ordinary] - expected[is_ordinary]) <= tolerance * size[is_ordinary]).all()
        np.testing.assert_array_equal(np.isnan(actual[0]), np.isnan(expected[0]))
        np.testing.assert_array_equal(np.isfinite(actual[1:3]), np.isfinite(expected[1:3]))
        for other in others:
            harness.assert_same_bits(other.outputs[index], actual)


def test_a_channel_in_large_units_hides_no_outlier(tmp_path):
    graph = Layers()
    units = np.ones((33, 1, 1), np.float32)
    units[[0, 20, 32]] = np.float32([1e7, 1e3, 1e5])[:, None, None]
    x = graph.drawn(3, 33, 16, 16) * units
    x[:, 1, 6, 6] = (1e8, 1e6, 1e4)
    graph.output(graph.conv(graph.input(x), graph.drawn(32, 33, 3, 3) / 17 / units))
    first, *others = (harness.run(graph.model(), graph.arrays, tmp_path, target=each) for each in TARGETS)
    assert set(graph.outputs) <= rewritten(first.manifest, {"winograd"})
    errors = np.abs(first.outputs[0] - graph.reference()[0])
    errors[..., 5:8, 5:8] = 0
    assert errors.max() < 1e-5
    for other in others:
        harness.assert_same_bits(other.outputs[0], first.outputs[0])


def test_a_transposed_convolution_passes_nan_only_through_its_taps(tmp_path):
    graph = Layers()
    cases = [
        ((5,), (150,), {"strides": (70,), "pads": (80, 3)}),
        ((4,), (70,), {"strides": (90,), "output_padding": (7,)}),
        ((3, 4), (11, 20), {"strides": (9, 10), "pads": (1, 12, 0, 2), "group": 2}),
        ((4,), (66,), {"strides": (67,), "dilations": (2,)}),
    ]
    for sizes, kernel, attributes in cases:
        x = graph.drawn(2, 4, *sizes)
        x[(0, 1, *(1 for _ in sizes))] = np.nan
        weights = graph.constant(graph.drawn(4, 3, *kernel))
        graph.output(graph.op("ConvTranspose", graph.input(x), weights, **attributes))
    outputs = harness.run(graph.model(), graph.arrays, tmp_path, optimisation="-O0").outputs
    for actual, expected in zip(outputs, graph.reference(), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_a_sample_has_the_same_bits_in_every_batch(tmp_path):
    graph = Layers()
    for shape in [(128, 4, 4), (64, 2, 6), (64, 7, 7), (96, 12), (32, 3, 3)]:
        batch = graph.drawn(8, *shape)
        weights = graph.drawn(shape[0], shape[0], *(3 for _ in shape[1:]))
        for count in (1, 3, 8):
            graph.output(graph.conv(graph.input(batch[:count]), weights, pads=(1, 1) * (len(shape) - 1)))
    outputs = harness.run(graph.model(), graph.arrays, tmp_path, optimisation="-O0").outputs
    for alone, few, many in zip(outputs[::3], outputs[1::3], outputs[2::3], strict=True):
        harness.assert_same_bits(few[:1], alone)
        harness.assert_same_bits(many[:3], few)


def test_an_up_block_that_is_stored_narrow_keeps_its_overflow(tmp_path):
    graph = Layers()
    x = graph.input(graph.drawn(1, 32, 4, 4) * 1e4)
    graph.output(graph.up_block(x, graph.drawn(*TAPS) / 1000))
    graph.constants["c0"] *= 30
    for arrays in (graph.inputs, graph.constants):
        arrays.update({name: array.astype(np.float16) for name, array in arrays.items()})
    doubled, result = graph.reference([graph.nodes[0].name, *graph.outputs])
    assert (np.abs(doubled) > 65520).any(axis=1).all() and np.abs(result).max() < 65504
    assert not np.isfinite(harness.run(graph.model(), graph.arrays, tmp_path).outputs[0]).any()
