"""ONNX Runtime's quantised operators, and the files that its quantiser writes, against ONNX Runtime."""

import dataclasses
import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import command_support
import harness
import integer_rule as rule
from compiler.ops.expectations import Cases
from integer_rule import Quantised

DOMAIN = "com.microsoft"


class Runtime(Cases):
    def own(self, op, *inputs, outputs=1, **attributes):
        self.output(*self.op_with_outputs(op, outputs, *inputs, domain=DOMAIN, **attributes))

    def operand(self, dtype, *shape):
        x = Quantised.random(self.rng, shape, dtype)
        return self.input(x.levels), *x.parameters(self)

    def weights(self, shape, axis=None, zero=3):
        """Small ones, because ONNX Runtime's own products saturate on some processors."""
        drawn = Quantised.weights(self.rng, shape, axis)
        drawn = dataclasses.replace(drawn, zero=drawn.zero + np.int8(zero), scale=drawn.scale / 8)
        return self.constant(drawn.levels // 2), *drawn.parameters(self)

    def assert_within_a_level(self, folder):
        outputs = harness.run(self.model(), self.arrays, folder, optimisation="-O0").outputs
        for name, actual, expected in zip(self.outputs, outputs, self.reference(), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
            errors = np.abs(np.float64(actual) - expected)
            assert errors.max() <= 1, name
            assert errors.mean() < (1e-6 if actual.dtype == np.float32 else 0.02), name

    def _model(self, inputs, constants, outputs):
        model = super()._model(inputs, constants, outputs)
        model.opset_import.append(onnx.helper.make_opsetid(DOMAIN, 1))
        return model


@pytest.mark.parametrize("dtype", [pytest.param(np.uint8, marks=pytest.mark.long), np.int8])
def test_operators_on_levels(tmp_path, dtype):
    g = Runtime(17)
    x, other, row = g.operand(dtype, 2, 4, 6, 5), g.operand(dtype, 2, 4, 6, 5), g.operand(dtype, 5)
    y = g.constant(np.float32(0.0313)), g.constant(dtype(np.iinfo(dtype).min + 120))
    g.own("QLinearAdd", *x, *other, *y)
    g.own("QLinearAdd", *x, *row, y[0])
    g.own("QLinearMul", *x, *row, *y)
    g.own("QLinearSigmoid", *x, *y)
    g.own("QLinearLeakyRelu", *x, *y, alpha=0.2)
    g.own("QLinearConcat", *y, *x, *other, other[0], *y, axis=1)
    g.own("QLinearWhere", g.input(g.normal(6, 1) > 0), *x, *other, *y)
    for opset in (12, 13):
        shares = g.constant(np.float32(1 / 256)), g.constant(dtype(np.iinfo(dtype).min))
        g.own("QLinearSoftmax", *x, *shares, axis=2, opset=opset)
    for last in (0, 1):
        g.own("QLinearGlobalAveragePool", *x, *y, channels_last=last)
        window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "count_include_pad": last}
        g.own("QLinearAveragePool", *x, *y, channels_last=last, **window)
    g.own("NhwcMaxPool", x[0], kernel_shape=[2, 2])
    g.own("QLinearConv", *x, *g.weights((3, 5, 2, 2), 0, 0), *y, channels_last=1)
    matrix = g.operand(dtype, 7, 7)
    for shape in ((3,), (7, 1)):
        bias = g.constant(g.rng.integers(-999, 999, shape, np.int32))
        g.own("QGemm", *matrix, *g.weights((3, 7), 0), bias, *y, alpha=0.7, transB=1)
    g.own("QGemm", *matrix, *g.weights((7, 3)), bias, transA=1)
    g.own("DequantizeLinear", *x)
    g.own("QuantizeLinear", g.random(9), y[0], g.constant(np.int16(5)))
    g.assert_within_a_level(tmp_path)


def test_averages_whose_last_window_overhangs(tmp_path):
    g = Runtime(17)
    x, y = g.operand(np.uint8, 2, 9, 6, 7), (g.constant(np.float32(0.0313)), g.constant(np.uint8(120)))
    windows = [
        {"kernel_shape": [3, 2], "strides": [2, 2], "auto_pad": "VALID"},
        {"kernel_shape": [3, 4], "strides": [2, 3], "auto_pad": "SAME_LOWER"},
        {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 1, 1], "channels_last": 1},
        {"kernel_shape": [2, 3], "strides": [3, 4], "pads": [0, 1, 1, 2]},
    ]
    for window, counts_padding in itertools.product(windows, (0, 1)):
        g.own("QLinearAveragePool", *x, *y, ceil_mode=1, count_include_pad=counts_padding, **window)
    g.assert_within_a_level(tmp_path)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_means_of_levels(tmp_path, dtype):
    """Against NumPy, since ONNX Runtime has this operator's schema but no kernel."""
    g = Runtime(17)
    x, y = Quantised.random(g.rng, (2, 5, 7, 3), dtype), Quantised.random(g.rng, (), dtype)
    operands = g.input(x.levels), *x.parameters(g), *y.parameters(g)
    forms = [((1,), 1), ((-1, 1), 0), ((1, 2, 3), 1)]
    for axes, keepdims in forms:
        g.own("QLinearReduceMean", *operands, axes=axes, keepdims=keepdims)
    outputs = harness.run(g.model(), g.arrays, tmp_path, optimisation="-O0").outputs
    for actual, (axes, keepdims) in zip(outputs, forms, strict=True):
        means = np.float64(x.real).mean(axes, keepdims=bool(keepdims))
        np.testing.assert_array_equal(actual, rule.saturated(means / y.scale, y.zero), strict=True)


def test_operators_that_give_floats(tmp_path):
    g = Runtime(17)
    x, (levels, x_scale, x_zero) = g.random(2, 5, 8), g.operand(np.uint8, 2, 5, 8)
    bias = g.constant(g.normal(24))
    for axis in (None, 1):
        weights, scale, zero = g.weights((8, 24), axis)
        g.own("DynamicQuantizeMatMul", x, weights, scale, *([zero, bias] if axis else []))
        g.own("MatMulIntegerToFloat", levels, weights, x_scale, scale, x_zero, zero, bias)
        inputs = levels, weights, bias, x_scale, scale, g.input(np.int32([5, 3])), x_zero, zero
        past = [g.random(2, 2, 2, 1, 4)] if axis else []
        g.own("QAttention", *inputs, *past, outputs=1 + len(past), num_heads=2, unidirectional=len(past))
    for direction, count, shape in (("forward", 1, (1,)), ("bidirectional", 2, (2, 12))):
        w, r = (g.constant(rule.levels(g.rng, (count, size, 12), np.int8) // 2) for size in (8, 3))
        parameters = [
            g.constant(each)
            for _ in "wr"
            for each in (np.float32(g.rng.uniform(0.004, 0.01, shape)), np.zeros(shape, np.int8))
        ]
        inputs = x, w, r, g.constant(g.normal(count, 24)), "", g.random(count, 5, 3), "", ""
        g.own("DynamicQuantizeLSTM", *inputs, *parameters, outputs=3, hidden_size=3, direction=direction)
    tables = [Quantised.random(g.rng, shape, np.uint8) for shape in ((30, 8), (9, 8), (2, 8), (8,), (8,))]
    ids = [g.input(g.rng.integers(0, count, (2, 5), np.int32)) for count in (30, 2, 1)]
    stored = [
        [g.constant(getattr(table, field)) for table in tables] for field in ("levels", "scale", "zero")
    ]
    g.own("QEmbedLayerNormalization", *ids[:2], *stored[0], ids[2], *stored[1], *stored[2], outputs=2)
    g.check(tmp_path, optimisation="-O0")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_scale_is_not_blamed_on_the_sizes(tmp_path, value):
    g = Runtime(21)
    x, levels, ids = g.random(2, 32), g.input(np.ones((2, 32), np.uint8)), g.input(np.int64([0, 1]))
    bytes_ = g.constant(np.ones((4, 1, 16), np.uint8))
    weights = g.constant(np.ones((32, 4), np.int8))

    def scale(name, *shape):
        scales = np.ones(shape, np.float32)
        scales.flat[-1] = value
        return g.constant(scales, name)

    g.own("QuantizeLinear", x, scale("a"))
    g.own("DequantizeLinear", levels, scale("b"))
    g.own("DynamicQuantizeMatMul", x, weights, scale("c", 4))
    g.own("MatMulNBits", x, bytes_, scale("d", 4), K=32, N=4, block_size=32)
    g.own(
        "GatherBlockQuantized", g.constant(np.ones((4, 16), np.uint8)), ids, scale("e", 4, 1), block_size=32
    )
    model = g.model()
    for port in model.graph.input:
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    message = command_support.refusal(command_support.save(model, tmp_path), "--dim", "batch=2")
    for name in "abcd":
        assert f"its scale '{name}' holds NaN or an infinity" in message
    assert "5 places in all" in message
    assert "quantise the model again" in message
    assert "--dim" not in message


def learned(g, *shape, fan_in):
    return g.constant(g.normal(*shape, scale=fan_in**-0.5))


def residual_network():
    g = Cases(21)

    def conv(x, filters, channels, size, **attributes):
        weights = learned(g, filters, channels, size, size, fan_in=channels * size * size)
        return g.op("Conv", x, weights, learned(g, filters, fan_in=99), pads=[size // 2] * 4, **attributes)

    x = g.op("Relu", conv(g.random(1, 3, 12, 12), 8, 3, 3))
    branch = conv(g.op("LeakyRelu", conv(x, 8, 1, 3, group=8)), 8, 8, 1)
    x = g.op("MaxPool", g.op("Relu", g.op("Add", x, branch)), kernel_shape=[2, 2], strides=[2, 2])
    x = g.op("Concat", x, g.op("Mul", x, g.op("Sigmoid", conv(x, 8, 8, 3))), axis=1)
    x = g.op("Flatten", g.op("GlobalAveragePool", g.op("AveragePool", x, kernel_shape=[2, 2])))
    g.output(g.op("Gemm", x, learned(g, 40, 16, fan_in=16), learned(g, 40, fan_in=99), transB=1))
    return g


def transformer():
    g = Cases(21)

    def linear(x, depth, width):
        product = g.op("MatMul", x, learned(g, depth, width, fan_in=depth))
        return g.op("Add", product, learned(g, width, fan_in=99))

    x = g.op("Gather", learned(g, 50, 16, fan_in=1), g.input(g.rng.integers(0, 50, (1, 6))))
    q, k, v = (g.op("Reshape", linear(x, 16, 16), g.constant([1, 6, 2, 8])) for _ in "qkv")
    scores = g.op("MatMul", g.op("Transpose", q, perm=[0, 2, 1, 3]), g.op("Transpose", k, perm=[0, 2, 3, 1]))
    mixed = g.op("MatMul", g.op("Softmax", scores), g.op("Transpose", v, perm=[0, 2, 1, 3]))
    x = g.op("Add", x, g.op("Reshape", g.op("Transpose", mixed, perm=[0, 2, 1, 3]), g.constant([1, 6, 16])))
    x = g.op("LayerNormalization", x, learned(g, 16, fan_in=1), learned(g, 16, fan_in=99))
    g.output(linear(g.op("Gelu", linear(x, 16, 32)), 32, 16))
    return g


def recurrent_network():
    g = Cases(21)
    weights = learned(g, 2, 32, 6, fan_in=6), learned(g, 2, 32, 8, fan_in=8), learned(g, 2, 64, fan_in=99)
    g.output(g.op("LSTM", g.random(7, 2, 6), *weights, hidden_size=8, direction="bidirectional"))
    return g


class Samples(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self.left = [inputs]

    def get_next(self):
        return self.left.pop() if self.left else None


def quantised_file(g, folder, form, activations, weights, per_channel):
    """With weights of 7 bits, which no processor's products saturate on."""
    model = onnx.shape_inference.infer_shapes(g.model())
    source, path = command_support.save(model, folder), folder / "quantised.onnx"
    options = {"weight_type": QuantType[weights], "per_channel": per_channel, "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, **options)
    else:
        options |= {"quant_format": QuantFormat[form], "activation_type": QuantType[activations]}
        quantization.quantize_static(source, path, Samples(g.inputs), **options)
    return path


FORMS = [
    ("QDQ", "QInt8", "QInt8", True),
    ("QOperator", "QUInt8", "QInt8", True),
    ("dynamic", "", "QInt8", False),
    *(
        pytest.param(*form, marks=pytest.mark.long)
        for form in (
            ("QDQ", "QUInt8", "QUInt8", False),
            ("QDQ", "QUInt8", "QInt8", True),
            ("QDQ", "QUInt16", "QInt8", True),
            ("QDQ", "QInt16", "QInt16", False),
            ("QOperator", "QInt8", "QInt8", False),
            ("QOperator", "QUInt8", "QUInt8", False),
            ("dynamic", "", "QUInt8", True),
        )
    ),
]


def assert_agrees(g, path, folder):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (expected,) = onnxruntime.InferenceSession(path, options).run(None, g.inputs)
    result = harness.run(path, g.arrays, folder, optimisation="-O0")
    # A tie may go the other way, but that is far less than what quantising has cost.
    assert np.abs(result.outputs[0] - expected).mean() < np.abs(g.reference()[0] - expected).mean() / 3
    return result.manifest


@pytest.mark.parametrize("network", [residual_network, transformer])
@pytest.mark.parametrize(("form", "activations", "weights", "per_channel"), FORMS)
def test_the_quantisers_files(tmp_path, network, form, activations, weights, per_channel):
    g = network()
    manifest = assert_agrees(
        g, quantised_file(g, tmp_path, form, activations, weights, per_channel), tmp_path
    )
    products = [node for node in manifest["nodes"] if node["op"] in {"Conv", "Gemm", "MatMul"}]
    assert form == "dynamic" or all("int" in node["dtype"] for node in products)
    between = [node for node in manifest["nodes"] if node["op"] in {"Add", "Mul"} and "/" not in node["name"]]
    if form != "dynamic" and network is residual_network:
        assert {node["dtype"] for node in between} == {activations[1:].lower()}


@pytest.mark.parametrize("per_channel", [pytest.param(False, marks=pytest.mark.long), True])
def test_a_quantised_lstm(tmp_path, per_channel):
    g = recurrent_network()
    manifest = assert_agrees(g, quantised_file(g, tmp_path, "dynamic", "", "QInt8", per_channel), tmp_path)
    assert [(node["op"], node["dtype"]) for node in manifest["nodes"]] == [("DynamicQuantizeLSTM", "int8")]
