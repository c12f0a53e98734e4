"""WEIGHT_TERMS, ACT_TERMS and TERM_STACK, against a NumPy model of them and against ONNX Runtime."""

from functools import partial

import numpy as np
import pytest

import harness
import zoo
from compiler.source.halves.halves_model import Terms, conv, conv_transpose, matmul, rounded
from graphs import Graph

DIRECT = "--knob=FIDELITY=HiFi4"


class Layers(Graph):
    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(1)

    def drawn(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)

    def conv(self, x, *shape, op="Conv", name="", **attributes):
        weights = self.drawn(*shape) / np.sqrt(np.prod(shape[1:]), dtype=np.float32)
        bias = self.drawn(shape[op == "ConvTranspose"])
        return self.op(op, x, self.constant(weights), self.constant(bias), name=name, **attributes)

    def up_block(self):
        up = self.conv(
            self.input(self.drawn(1, 11, 3, 4)), 11, 9, 2, 2, op="ConvTranspose", name="up", strides=(2, 2)
        )
        skip = self.conv(self.input(self.drawn(1, 3, 6, 8)), 9, 3, 1, 1, name="skip")
        self.output(self.conv(self.op("Add", up, skip), 8, 9, 3, 3, name="last", pads=(1, 1, 1, 1)))

    def run(self, folder, *flags):
        return harness.run(self.model(), self.arrays, folder, flags=flags, optimisation="-O0")

    def manifest(self, folder, *flags):
        return harness.generate(self.model(), folder, flags=flags).manifest


def rules(manifest):
    return {each["rule"]: each["exact"] for each in manifest["rewrites"]}


def count(manifest, kind):
    return sum(each["kind"] == kind for each in manifest["kernels"])


@pytest.mark.parametrize(
    "terms", [Terms(2, 1), Terms(1, 2), Terms(2, 2), Terms(2, 2, "off"), Terms(2, 2, "all")], ids=str
)
def test_every_kind_of_layer(tmp_path, terms):
    graph, expected = Layers(), []
    image, rows = graph.drawn(1, 6, 3, 4), graph.drawn(3, 6)
    names = {4: graph.input(image), 2: graph.input(rows)}

    def layer(op, product, x, shape, filters=0, **attributes):
        weights, bias = graph.drawn(*shape), graph.drawn(filters)
        biases = [graph.constant(bias)] if filters else []
        graph.output(graph.op(op, names[x.ndim], graph.constant(weights), *biases, **attributes))
        sums = terms.sums(product, x, weights)
        expected.append(terms.stored(sums + bias.reshape(-1, *[1] * (x.ndim - 2)) if filters else sums))

    layer("Conv", partial(conv, pad=1), image, (5, 6, 3, 3), 5, pads=(1, 1, 1, 1))
    layer("Conv", partial(conv, groups=2), image, (4, 3, 1, 2), 4, group=2)
    layer("Conv", partial(conv, groups=6), image, (6, 1, 2, 2), 6, group=6)
    layer("ConvTranspose", conv_transpose, image, (6, 3, 2, 2), 3, strides=(2, 2))
    layer("ConvTranspose", conv_transpose, image, (6, 2, 3, 3), strides=(2, 2))
    layer("Gemm", lambda x, weights: matmul(x, weights.T), rows, (7, 6), 7, transB=1)
    layer("MatMul", matmul, image, (6, 4, 5))
    left = graph.drawn(9, 3)
    graph.output(graph.op("MatMul", graph.constant(left), names[2]))
    expected.append(terms.stored(terms.sums(lambda x, weights: matmul(weights, x), rows, left)))

    result = graph.run(tmp_path, *terms.flags, DIRECT, "--knob=DW_KERNEL=0")
    for name, actual, wanted in zip(graph.outputs, result.outputs, expected, strict=True):
        harness.assert_same_bits(actual, wanted, name)
    fired = rules(result.manifest)
    assert ("weight_terms" in fired, "act_terms" in fired) == (terms.weights == 2, terms.activations == 2)
    assert ("merge_terms" in fired) == (terms.stack == "all")
    assert ("stack_terms" in fired) == (terms.stack == "exact" and terms.weights == 2)


def test_activations_stay_float32_between_layers(tmp_path):
    graph, terms = Layers(), Terms(2, 2)
    x, first, taps, last = (
        graph.drawn(*shape) for shape in [(1, 3, 5, 5), (4, 3, 1, 1), (4, 1, 2, 2), (2, 4, 1, 1)]
    )
    y = graph.op(
        "Mul", graph.op("Conv", graph.input(x), graph.constant(first)), graph.constant(np.float32(0.3))
    )
    y = graph.op(
        "Conv", graph.op("MaxPool", y, kernel_shape=(1, 2)), graph.constant(taps), group=4, name="depthwise"
    )
    graph.output(graph.op("Conv", y, graph.constant(last)))
    result = graph.run(tmp_path, *terms.flags)

    scaled = terms.sums(conv, x, first) * np.float32(0.3)
    filtered = conv(np.maximum(scaled[..., 1:], scaled[..., :-1]), taps, groups=4)
    harness.assert_same_bits(result.outputs[0], terms.sums(conv, filtered, last))
    assert {each["dtype"] for each in result.manifest["nodes"]} == {"float32"}
    assert all("activation_halves=2" in each["reason"] for each in result.manifest["nodes"])
    assert [each["kind"] for each in result.manifest["kernels"] if "depthwise" in each["nodes"]] == ["window"]


def test_knobs_follow_their_nodes(tmp_path):
    graph = Layers()
    x, first, last, bias = (graph.drawn(*shape) for shape in [(5, 4), (4, 6), (6, 7), (7,)])
    y = graph.op("MatMul", graph.input(x), graph.constant(first), name="wide")
    graph.output(graph.op("Gemm", y, graph.constant(last), graph.constant(bias)))
    result = graph.run(tmp_path, *Terms(1, 1).flags, "--knob=WEIGHT_TERMS@wide=2", "--knob=ACT_TERMS@wide=2")
    between = Terms(2, 2).sums(matmul, x, first)
    harness.assert_same_bits(result.outputs[0], rounded(Terms(1, 1).sums(matmul, between, last) + bias))
    assert [each["dtype"] for each in result.manifest["nodes"]] == ["float32", "bfloat16"]


@pytest.mark.parametrize("stack", ["exact", "all"])
def test_infinities_stay_infinite(tmp_path, stack):
    # The weights' low terms are zero, of the high one's sign, and of the other.
    weights = np.array([[1, 1.001, 0.999, -2], [1, 1, 1, np.inf]], np.float32)
    x = np.array([[np.inf, -1], [-np.inf, 1], [1, 1], [1, 0.999], [np.nan, 1]], np.float32)
    graph = Layers()
    graph.output(graph.op("MatMul", graph.input(x), graph.constant(weights)))
    actual = graph.run(tmp_path, *Terms(2, 2, stack).flags).outputs[0]
    np.testing.assert_allclose(actual, graph.reference()[0], rtol=1e-4)


def test_stacking_keeps_the_bits_of_winograd_and_of_fused_activations(tmp_path):
    graph = Layers()
    x = graph.input(graph.drawn(1, 16, 12, 12))
    # With twice the filters, the first of these would get a tile too.
    for filters in (16, 64):
        y = graph.conv(x, filters, 16, 3, 3, pads=(1, 1, 1, 1))
        graph.output(graph.op("Tanh", graph.op("Mul", y, graph.op("Sigmoid", y))))
    off, stacked = (graph.run(tmp_path, *Terms(2, 1, stack).flags) for stack in ("off", "exact"))
    for actual, expected in zip(stacked.outputs, off.outputs, strict=True):
        harness.assert_same_bits(actual, expected)
    assert "winograd" in rules(stacked.manifest)
    assert (count(off.manifest, "conv"), count(stacked.manifest, "conv")) == (4, 2)


def test_stacking_does_not_sway_the_choice_of_winograd(tmp_path):
    graph = Layers()
    for channels in (2, 3, 4, 6, 8, 16):
        x = graph.input(graph.drawn(1, channels, 8, 8))
        graph.output(graph.conv(x, 16, channels, 3, 3, pads=(1, 1, 1, 1)))

    def chosen(stack):
        rewrites = graph.manifest(tmp_path, *Terms(2, 1, stack).flags)["rewrites"]
        return {each["nodes"][0] for each in rewrites if each["rule"] == "winograd"}

    assert set() < chosen("off") == chosen("exact") < set(graph.outputs)


def test_other_layers_take_no_terms(tmp_path):
    graph = Layers()
    x = graph.input(graph.drawn(4, 4))
    graph.output(graph.op("MatMul", x, x), graph.op("MatMul", x, graph.constant(graph.drawn(4, 4))))
    mixed = graph.manifest(tmp_path, *Terms(2, 2).flags)
    assert [each["dtype"] for each in mixed["nodes"]] == ["bfloat16", "float32"]
    assert ["_halves" in each["reason"] for each in mixed["nodes"]] == [False, True]


@pytest.mark.parametrize(("form", "convs"), [("s", 1), ("e", 2), ("p", 4), ("t", 1), ("r", 2), ("q", 4)])
def test_subpixel_forms(tmp_path, form, convs):
    graph = Layers()
    graph.up_block()
    manifest = graph.manifest(tmp_path, *Terms(2, 1).flags, f"--knob=SUBPIXEL_Z={form}")
    assert count(manifest, "conv") == convs + 1


@pytest.mark.parametrize("form", "srq")
def test_composed_weights_are_split(tmp_path, form):
    graph = Layers()
    graph.up_block()
    result = graph.run(tmp_path, *Terms(2, 2).flags, f"--knob=SUBPIXEL_Z={form}")
    assert "subpixel" in rules(result.manifest)
    assert zoo.relative_error(result.outputs, graph.reference()) < 2e-5


@pytest.mark.parametrize(("layer", "convs"), [("up", 4 * 2 + 1), ("skip", 4 + 2), ("last", 4 + 1)])
def test_each_part_of_a_block_follows_its_own_layer(tmp_path, layer, convs):
    graph = Layers()
    graph.up_block()
    manifest = graph.manifest(tmp_path, *Terms(1, 1).flags, f"--knob=ACT_TERMS@{layer}=2")
    assert "subpixel" in rules(manifest)
    assert count(manifest, "conv") == convs


def test_a_block_that_rules_make_bfloat16_is_rewritten(tmp_path):
    graph = Layers()
    graph.up_block()
    lines = [
        f"OpType::{op}:InputDtype:bfloat16,bfloat16,OutputDtype:bfloat16\n"
        for op in ("Conv", "ConvTranspose", "Add")
    ]
    for taken, is_rewritten in ((lines, True), (lines[:2], False)):
        (tmp_path / "rules.cfg").write_text("".join(taken))
        fired = rules(
            graph.manifest(tmp_path, "--customize_dtypes", tmp_path / "rules.cfg", "--knob=WEIGHT_TERMS=2")
        )
        assert "weight_terms" in fired
        assert ("subpixel" in fired) == is_rewritten
