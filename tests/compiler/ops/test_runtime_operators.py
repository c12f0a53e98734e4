"""The operators that ONNX Runtime's optimisers write, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest

import command_support
import harness
import optimiser
import zoo
from compiler.ops.expectations import Cases
from ranged import Ranged

DOMAIN = "com.microsoft"


class Fused(Ranged):
    def fused(self, op, *inputs, outputs=(0,), **attributes):
        """A node of ONNX Runtime's domain, of which those results are outputs."""
        names = self.op_with_outputs(op, max(outputs) + 1, *inputs, domain=DOMAIN, **attributes)
        self.nodes[-1].output[:] = [name if index in outputs else "" for index, name in enumerate(names)]
        self.output(*(names[index] for index in outputs))

    def counts(self, *shape, low, high):
        """An int32 input, whose limits are formulas."""

        def fill(actual, sizes):
            first, last = (eval(str(limit), {}, dict(sizes)) for limit in (low, high))
            return self.generator.integers(first, last + 1, actual).astype(np.int32)

        return self.tensor(*shape, fill=fill)

    def _model(self, inputs, constants, outputs):
        model = super()._model(inputs, constants, outputs)
        model.opset_import.append(onnx.helper.make_opsetid(DOMAIN, 1))
        return model


def test_activations_and_normalisations(tmp_path):
    g = Fused(batch=(1, 3), length=(1, 9))
    x, skip = g.tensor("batch", "length", 12), g.tensor("batch", "length", 12)
    gain, shift, bias = (g.weights(12) for _ in range(3))
    g.fused("Gelu", x)
    g.fused("BiasGelu", x, bias)
    g.fused("FastGelu", x)
    g.fused("FastGelu", x, bias)
    g.fused("QuickGelu", x)
    g.fused("QuickGelu", x, alpha=1.0)
    g.fused("SkipLayerNormalization", x, skip, gain)
    g.fused("SkipLayerNormalization", x, skip, gain, shift, bias, epsilon=0.1, outputs=(0, 1, 2, 3))
    g.fused("SkipLayerNormalization", x, g.tensor("length", 12), gain, "", bias)
    g.fused("SkipSimplifiedLayerNormalization", x, skip, gain)
    g.fused("SkipSimplifiedLayerNormalization", x, skip, gain, bias, epsilon=0.1, outputs=(0, 3))
    g.case("SimplifiedLayerNormalization", x, gain, epsilon=0.1)
    g.case("SimplifiedLayerNormalization", x, g.tensor("length", 12), axis=1)
    g.check(tmp_path)


def test_embeddings(tmp_path):
    g = Fused(batch=(1, 3), length=(1, 9))
    ids, kinds, places, mask = (g.counts("batch", "length", low=0, high=high) for high in (19, 1, 8, 2))
    words, table, segments, *norm = (g.weights(*shape) for shape in [(20, 8), (9, 8), (2, 8), (8,), (8,)])
    op = "EmbedLayerNormalization"
    g.fused(op, ids, kinds, words, table, segments, *norm, mask, epsilon=0.1, outputs=(0, 1, 2))
    g.fused(op, ids, "", words, table, "", *norm, outputs=(0, 1))
    g.fused(op, ids, kinds, words, table, segments, *norm, "", places, mask_index_type=0)
    g.check(tmp_path)


@pytest.mark.long
def test_products(tmp_path):
    g = Fused(batch=(1, 3), rows=(3, 7))
    image, filters, bias = g.tensor("batch", 4, "rows", 5), g.weights(6, 4, 3, 3, scale=0.3), g.weights(6)
    convolutions = {"Relu": [], "Tanh": [], "Sigmoid": [], "LeakyRelu": [0.2], "Clip": [-0.5, 0.7]}
    for name, values in (convolutions | {"HardSigmoid": [0.3, 0.4]}).items():
        params = {"activation_params": values} if values else {}
        g.fused("FusedConv", image, filters, bias, activation=name, **params)
    g.fused("FusedConv", image, filters, "", g.tensor("batch", 6, "rows", 5), activation="Relu", pads=[1] * 4)
    g.fused("FusedConv", image, g.weights(6, 2, 1, 2), group=2, strides=[2, 1], dilations=[1, 2])
    x, weights = g.tensor("rows", 5), g.weights(5, 6)
    for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"):
        g.fused("FusedGemm", x, weights, activation=name)
    for name in ("Elu", "LeakyRelu", "ThresholdedRelu"):
        g.fused("FusedGemm", x, weights, bias, activation=name, activation_alpha=0.3, alpha=0.5, beta=2.0)
    g.fused("FusedGemm", x, weights, activation="Selu", activation_alpha=0.3, activation_gamma=1.5)
    curve = {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4}
    g.fused("FusedGemm", g.tensor(5, "rows"), g.weights(6, 5), transA=1, transB=1, **curve)

    def operand(rows, columns, swaps, rows_first):
        rows, columns = (columns, rows) if swaps else (rows, columns)
        return g.tensor(rows, "batch", 2, columns) if rows_first else g.tensor("batch", 2, rows, columns)

    for a, batch_a, b, batch_b in itertools.product((0, 1), repeat=4):
        flags = {"transA": a, "transBatchA": batch_a, "transB": b, "transBatchB": batch_b}
        g.fused("FusedMatMul", operand("rows", 5, a, batch_a), operand(5, 4, b, batch_b), alpha=0.5, **flags)
    g.fused("FusedMatMul", g.tensor(5), weights, transA=1)
    g.fused("TransposeMatMul", x, x, transB=1)
    g.check(tmp_path)


def test_attention_with_padding(tmp_path):
    g = Fused(batch=(1, 3), length=(1, 9))
    layer = g.tensor("batch", "length", 8), g.weights(8, 24, scale=0.4), g.weights(24)
    lowest = float(np.finfo(np.float32).min)
    g.fused(
        "Attention", *layer, g.counts("batch", low=0, high="length"), num_heads=2, mask_filter_value=lowest
    )
    mask = g.counts("batch", "length", low=0, high=1)
    g.fused("Attention", *layer, mask, num_heads=2, mask_filter_value=-3.0, unidirectional=1)
    for samples in ("batch", 1):
        g.fused(
            "Attention", *layer, g.counts(samples, 1, low=0, high=0), num_heads=2, mask_filter_value=lowest
        )
    g.check(tmp_path)


@pytest.mark.long
def test_attention(tmp_path):
    g = Fused(batch=(1, 3), length=(1, 5), past=(1, 4))
    x, total = g.tensor("batch", "length", 8), "past + length"
    layer = x, g.weights(8, 24, scale=0.4), g.weights(24)
    mild = {"num_heads": 2, "mask_filter_value": -3.0}
    g.fused("Attention", *layer, num_heads=4, scale=0.3, outputs=(0, 1))
    g.fused(
        "Attention", x, g.weights(8, 20, scale=0.4), g.weights(20), num_heads=2, qkv_hidden_sizes=[4, 4, 12]
    )
    g.fused("Attention", *layer, g.counts("2 * batch", low=0, high="length"), **mild)
    g.fused(
        "Attention", *layer, g.counts("batch", "length", "length", low=0, high=1), unidirectional=1, **mild
    )
    g.fused("Attention", *layer, "", "", g.tensor(1, 2, "length", "length"), num_heads=2)
    mask, past = g.counts("batch", total, low=0, high=1), g.tensor(2, "batch", 2, "past", 4)
    g.fused("Attention", *layer, mask, past, unidirectional=1, outputs=(0, 1), **mild)

    op, bias = "MultiHeadAttention", g.weights(24)
    own, other = ([g.tensor("batch", rows, 8) for _ in range(2)] for rows in ("length", "past"))
    caches = [g.tensor("batch", 2, "past", 4) for _ in range(2)]
    g.fused(op, x, other[0], g.tensor("batch", "past", 6), g.weights(22), num_heads=2, scale=0.2)
    g.fused(op, x, *other, "", g.counts("batch", low=1, high="past"), num_heads=2)
    g.fused(op, x, *other, num_heads=2, unidirectional=1)
    g.fused(op, x, *caches, bias, num_heads=2)
    scores = g.tensor("batch", 1, "length", total)
    g.fused(op, x, *own, bias, mask, scores, *caches, unidirectional=1, outputs=(0, 1, 2), **mild)
    g.check(tmp_path)


def test_the_last_causal_query_sees_every_key(tmp_path):
    g = Fused(queries=(1, 5), keys=(1, 5))
    inputs = [g.tensor(1, rows, 8) for rows in ("queries", "keys", "keys")]
    g.fused("MultiHeadAttention", *inputs, num_heads=2, unidirectional=1)
    g.check(tmp_path, [{"queries": q, "keys": k} for q, k in [(1, 4), (3, 5), (5, 3), (4, 4)]])


def test_rotary_embeddings(tmp_path):
    g = Fused(batch=(1, 3), length=(1, 5))
    x, by_head = g.tensor("batch", "length", 16), g.tensor("batch", 2, "length", 8)
    ids, first = (
        g.op("Cast", g.counts(*shape, low=0, high=6), to=7) for shape in [("batch", "length"), (1,)]
    )
    whole, half = ([g.weights(12, pairs) for _ in range(2)] for pairs in (4, 2))
    g.fused("RotaryEmbedding", x, ids, *whole)
    g.fused("RotaryEmbedding", by_head, first, *whole, interleaved=1)
    g.fused("RotaryEmbedding", x, first, *half, num_heads=2, rotary_embedding_dim=4, scale=1.0)
    g.check(tmp_path)


GROUPS = {"num_heads": 4, "kv_num_heads": 2, "outputs": (0, 1, 2)}


def grouped_inputs(g):
    return [g.tensor("batch", "length", width) for width in (64, 32, 32)]


def caches_of(g, rows):
    return [g.tensor("batch", 2, rows, 16) for _ in range(2)]


def test_grouped_queries_with_a_growing_cache(tmp_path):
    g = Fused(batch=(1, 1), length=(1, 5), past=(0, 6))
    total = g.op("Cast", g.size(g.tensor("past + length")), to=6)
    lengths = g.counts("batch", low="past + length - 1", high="past + length - 1"), total
    angles = g.weights(12, 8), g.weights(12, 8)
    packed = g.tensor("batch", "length", 128), "", ""
    g.fused("GroupQueryAttention", *packed, *caches_of(g, "past"), *lengths, *angles, do_rotary=1, **GROUPS)
    g.check(tmp_path, atol=1e-4)


@pytest.mark.long
def test_grouped_queries_in_a_cache_with_room(tmp_path):
    g = Fused(batch=(1, 3), length=(1, 3), used=(1, 5))
    last = g.counts("batch", low="length", high="used + length - 1")
    total = g.counts(low="used + length", high="used + length")
    given = *grouped_inputs(g), *caches_of(g, 8), last, total
    angles, op = (g.weights(12, 8), g.weights(12, 8)), "GroupQueryAttention"
    ids = g.op("Cast", g.counts("batch", "length", low=0, high=11), to=7)
    g.fused(op, *given, scale=0.1, softcap=0.5, **GROUPS)
    g.fused(op, *given, local_window_size=2, smooth_softmax=1, **GROUPS)
    g.fused(op, *given, causal=0, **GROUPS)
    g.fused(op, *given, *angles, do_rotary=1, rotary_interleaved=1, **GROUPS)
    scores = g.tensor("batch", 1, "length", "used + length")
    g.fused(op, *given, *angles, ids, scores, g.weights(4), do_rotary=1, **GROUPS)
    sizes = [{"batch": b, "length": n, "used": u} for b, n, u in [(3, 1, 5), (2, 1, 1), (1, 3, 5), (1, 2, 2)]]
    program = g.check(tmp_path, sizes, atol=1e-4)
    g.declared[last] = ("batch",), lambda shape, _: np.full(shape, 8, np.int32)
    g.assert_run_fails(program, sizes[0], "index")


@pytest.mark.long
@pytest.mark.parametrize("spare", [0, 2])
def test_grouped_queries_on_another_layers_cache(tmp_path, spare):
    g = Fused(batch=(1, 3), length=(1, 3), used=(0, 5))
    last = g.counts("batch", low="used + length - 1 - used * (batch > 1)", high="used + length - 1")
    total = g.op("Cast", g.size(g.tensor("used + length")), to=6)
    inputs = g.tensor("batch", "length", 64), g.tensor("batch", 0, 32), g.tensor("batch", 0, 32)
    given = "GroupQueryAttention", *inputs, *caches_of(g, f"used + length + {spare}"), last, total
    g.fused(*given, local_window_size=2, **GROUPS)
    g.fused(*given, g.weights(12, 8), g.weights(12, 8), do_rotary=1, **GROUPS)
    sizes = [(3, 1, 5), (1, 1, 0), (1, 3, 5), (2, 3, 0)]
    g.check(tmp_path, [dict(zip(g.ranges, each, strict=True)) for each in sizes], atol=1e-4)


@pytest.mark.long
def test_grouped_queries_on_padded_prompts(tmp_path):
    g = Fused(batch=(1, 3), length=(1, 6))
    inputs = grouped_inputs(g)
    lengths = g.counts("batch", low=0, high="length - 1"), g.op("Cast", g.size(inputs[0], 1), to=6)
    given = "GroupQueryAttention", *inputs, "", "", *lengths
    g.fused(*given, **GROUPS)
    g.fused(*given, local_window_size=2, **GROUPS)
    g.fused(*given, causal=0, **GROUPS)
    ids = g.op("Cast", g.counts("batch", "length", low=0, high=5), to=7)
    g.fused(*given, g.weights(12, 8), g.weights(12, 8), ids, do_rotary=1, **GROUPS)
    g.check(tmp_path)


def test_inputs_that_fall_short_are_not_filled_in(tmp_path):
    g = Cases()
    x, angles, one_position = g.random(1, 3, 16), g.random(8, 8), g.input(np.int64([[2]]))
    given = x, x, x, "", "", g.constant(np.int32([2])), g.constant(np.int32(3)), angles, angles
    form = {"num_heads": 1, "kv_num_heads": 1, "do_rotary": 1, "domain": DOMAIN}
    g.op("RotaryEmbedding", x, one_position, angles, angles, domain=DOMAIN)
    g.op("GroupQueryAttention", *given, g.input(np.int64([[2, 3]])), **form)
    g.op("GroupQueryAttention", *given, "", g.random(1, 1, 3, 2), **form)
    g.op("GroupQueryAttention", *given, causal=0, local_window_size=2, **form)
    scale, zero = g.constant(np.float32(1)), g.constant(np.uint8(0))
    factor = g.input(np.ones((2, 2), np.uint8)), scale, zero
    g.op("QGemm", *factor, *factor, "", "", zero, domain=DOMAIN)
    phrases = [
        "position_ids has shape [1, 1] but must have [1, 3]",
        "position_ids has shape [1, 2] but must have [1, 3]",
        "attention_bias has 2 columns for 3 keys",
        "local_window_size needs causal",
        "both y_scale and y_zero_point",
    ]
    g.assert_refused(tmp_path, phrases)


def test_what_is_not_implemented_is_refused_by_name(tmp_path):
    g = Cases()
    x, count = g.random(1, 2, 8), g.input(np.ones(1, np.int32))
    g.op("Attention", x, x, num_heads=2, do_rotary=1, domain=DOMAIN)
    g.op("Attention", x, x, "", "", "", "", count, num_heads=2, domain=DOMAIN)
    g.op("FusedConv", x, x, activation="Mystery", domain=DOMAIN)
    g.op("FusedConv", x, x, activation="Clip", domain=DOMAIN)
    g.op("BiasGelu", x, name="unbiased", domain=DOMAIN)
    g.op("Gelu", x, colour=1, domain=DOMAIN)
    g.op_with_outputs("SimplifiedLayerNormalization", 2, x, x)
    g.op("MultiHeadAttention", x, num_heads=2, domain=DOMAIN)
    g.op(
        "GroupQueryAttention",
        x,
        x,
        x,
        "",
        "",
        count,
        count,
        *[""] * 5,
        x,
        num_heads=1,
        kv_num_heads=1,
        domain=DOMAIN,
    )
    g.op("ReorderInput", x, domain="com.microsoft.nchwc")
    phrases = [
        "attribute do_rotary is",
        "input past_sequence_length is not implemented",
        "attribute activation is 'Mystery'",
        "0 activation_params",
        "'unbiased' (BiasGelu): input 1 is missing",
        "attribute 'colour' is not implemented",
        "output inv_std_var is not implemented",
        "packed query or key is not implemented",
        "input k_scale is not implemented",
        "ORT_ENABLE_EXTENDED",
    ]
    g.assert_refused(tmp_path, phrases)


@pytest.mark.parametrize(
    "name", ["kws", "policy", *(pytest.param(name, marks=pytest.mark.long) for name in ("minilm", "hub_vit"))]
)
def test_an_optimised_network_gets_the_kernels_of_its_plain_export(tmp_path, name):
    case = zoo.fetch(name)
    optimised = optimiser.save_extended(case / "model.onnx", tmp_path / "model.onnx")
    assert any(node.domain == DOMAIN for node in onnx.load(optimised, load_external_data=False).graph.node)

    def kernels(model):
        found = command_support.inspect(model, *zoo.input_shape_flags(case))["kernels"]
        return sorted((each["kind"], each["macs"], each["tier"], each.get("tiling", "")) for each in found)

    assert kernels(optimised) == kernels(case / "model.onnx")


def test_a_cut_at_a_fused_node_keeps_all_of_its_work(tmp_path):
    g = Cases()
    x, weights = g.normal(3, 4), g.normal(4, 5)
    layer = g.op("FusedGemm", g.input(x), g.constant(weights), activation="Relu", name="layer", domain=DOMAIN)
    g.output(g.op("Neg", layer))
    [y] = command_support.compute(command_support.save(g.model(), tmp_path), [x], "--cut_at", "layer:0")
    np.testing.assert_allclose(y, np.maximum(x @ weights, 0), atol=1e-5)


def test_nothing_overflows_within_a_node_of_float16(tmp_path):
    g, random = Fused(), np.random.default_rng(0)
    x, skip = (g.input(random.uniform(3e4, 6e4, (3, 16)).astype(np.float16)) for _ in range(2))
    small = g.input(random.uniform(50, 200, (3, 16)).astype(np.float16))
    gain, shift = (g.constant(random.uniform(1, 2, 16).astype(np.float16)) for _ in range(2))
    bias = g.constant(np.full(16, 3e4, np.float16))
    g.fused("FusedMatMul", small, small, transB=1, alpha=1 / 64)
    for last in ((), (bias,)):
        g.fused("SkipLayerNormalization", x, skip, gain, shift, *last)
        g.fused("SkipSimplifiedLayerNormalization", x, skip, gain, *last)
    g.fused("SkipSimplifiedLayerNormalization", small, small, gain, outputs=(0, 3))
    g.output(g.op("Neg", g.outputs[-1]))
    outputs = harness.run(g.model(), g.arrays, tmp_path, optimisation="-O0").outputs
    for name, actual, expected in zip(g.outputs, outputs, g.reference(), strict=True):
        assert actual.dtype == np.float16
        np.testing.assert_allclose(actual, expected, 1e-3, 1e-3, err_msg=name)
