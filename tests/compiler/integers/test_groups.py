"""Operators between DequantizeLinear and QuantizeLinear run on integers, by the written rule."""

import dataclasses
import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper

import command_support
import harness
import integer_rule as rule
from compiler.ops.expectations import Cases
from integer_rule import Quantised
from ranged import Ranged

BYTES = (np.uint8, np.int8)
WIDE = ((np.uint16, np.int8), (np.int16, np.uint8))
PADS = {"pads": [1, 1, 1, 1]}


def types_of(program, *ops):
    return {node["dtype"] for node in program.manifest["nodes"] if node["op"] in ops}


def biases(cases, count):
    return cases.rng.integers(-9999, 9999, count, np.int32)


@pytest.mark.parametrize("types", [BYTES, *(pytest.param(pair, marks=pytest.mark.long) for pair in WIDE)])
def test_products_follow_the_rule(tmp_path, types):
    cases = Cases(21)
    pairs = itertools.cycle(itertools.product(types, types))
    for op, x_shape, shape, axis, filters, attributes in (
        ("Conv", (2, 6, 5, 4), (5, 6, 3, 3), 0, 5, PADS),
        ("Conv", (1, 6, 7), (4, 3, 2), None, 4, {"group": 2, "strides": [2]}),
        ("Conv", (1, 9, 5, 4), (9, 1, 3, 3), 0, 9, {"group": 9, **PADS}),
        ("ConvTranspose", (1, 6, 3, 4), (6, 5, 2, 2), 1, 5, {"strides": [2, 2]}),
        ("ConvTranspose", (1, 6, 3, 4), (6, 2, 3, 3), None, 4, {"strides": [2, 2], "group": 2, **PADS}),
        ("ConvTranspose", (1, 3, 4), (3, 16, 2), 1, 16, {"strides": [2]}),
        ("ConvTranspose", (1, 4, 5), (4, 3, 2), 1, 6, {"strides": [3], "group": 2}),
        ("MatMul", (2, 3, 19), (19, 7), 1, 7, {}),
        ("MatMul", (19,), (2, 19, 7), None, 7, {}),
    ):
        x_type, weight_type = next(pairs)
        x = Quantised.random(cases.rng, x_shape, x_type)
        for weights in (
            Quantised.weights(cases.rng, shape, axis),
            Quantised.random(cases.rng, shape, weight_type, axis),
        ):
            cases.expect(*rule.qdq(cases, op, x, weights, biases(cases, filters), x_type, **attributes))
    program = cases.check(tmp_path, optimisation="-O0")
    assert "float32" not in types_of(program, "Conv", "ConvTranspose", "MatMul")


def test_what_quantisers_write_around_a_product(tmp_path):
    cases = Cases(21)
    x, weights = Quantised.random(cases.rng, (5, 24), np.int8), Quantised.weights(cases.rng, (24, 6), 1)
    shared, (sums, scale) = x.as_input(cases), rule.layer("MatMul", x, weights)
    y, bias = rule.requantised(sums, scale), biases(cases, 6)
    turned = dataclasses.replace(weights, levels=weights.levels.T, axis=0)

    def expect(product, steps):
        cases.expect(y.quantise(cases, product), rule.saturated(steps, y.zero))

    steps = np.float32(sums) * (scale / y.scale)
    trained = weights.dequantise(cases, weights.quantise(cases, cases.constant(weights.real)))
    product = cases.op("MatMul", shared, trained)
    expect(product, steps)
    cases.expect(product, np.float32(sums) * scale)
    expect(cases.op("Relu", product), np.maximum(steps, 0))
    bounds = np.float32([-3, 5]) * y.scale
    expect(cases.op("Clip", product, *map(cases.constant, bounds)), np.clip(steps, -3, 5))
    offset = cases.normal(6)
    expect(cases.op("Add", cases.constant(offset), product), steps + offset / y.scale)
    other = Quantised(bias, np.asarray(np.float32(1e-4)), np.asarray(np.int32(0)))
    expect(cases.op("Gemm", shared, trained, other.as_constant(cases)), steps + other.real / y.scale)
    cube = dataclasses.replace(turned, levels=turned.levels.reshape(6, 4, 6)).as_constant(cases)
    flat = cases.op("Reshape", cube, cases.constant([6, 24]))
    expect(cases.op("MatMul", shared, cases.op("Transpose", flat)), steps)
    quarters = Quantised(bias, scale[0] / 4, np.zeros(6, np.int32), 0).as_constant(cases)
    operands = cases.op("Transpose", shared), turned.as_constant(cases), quarters
    gemm = cases.op("Gemm", *operands, transA=1, transB=1, alpha=0.5, beta=2.0)
    expect(gemm, np.float32(sums + bias) * (scale / 2 / y.scale))
    expect(
        cases.op("Transpose", cases.op("Gemm", turned.as_constant(cases), shared, transB=1)),
        steps,
    )
    assert types_of(cases.check(tmp_path, optimisation="-O0"), "MatMul", "Gemm") == {"int8"}


@pytest.mark.parametrize("dtype", [pytest.param(np.uint8, marks=pytest.mark.long), np.int8])
def test_moves_and_pools_stay_in_bytes(tmp_path, dtype):
    cases = Cases(21)
    x = Quantised.random(cases.rng, (1, 8, 6, 6), dtype)
    x = dataclasses.replace(x, zero=np.asarray(dtype(77)))
    real, c = x.as_input(cases), cases.constant
    other = Quantised.random(cases.rng, (1, 3, 6, 6), dtype).as_input(cases)
    moved = [
        cases.op("MaxPool", real, kernel_shape=[3, 3], strides=[2, 2], **PADS),
        cases.op("Concat", real, real, axis=2),
        cases.op("Concat", other, real, axis=1),
        cases.op("Resize", real, "", c(np.float32([1, 1, 2, 2]))),
        cases.op("Pad", real, c([0, 0, 1, 2, 0, 1, 0, 1])),
        cases.op("Flatten", cases.op("Transpose", real)),
        *cases.op_with_outputs("Split", 2, real, axis=1, num_outputs=2),
        cases.op("Slice", real, c([1]), c([5]), c([3])),
        cases.op("Gather", real, cases.input(np.int64([5, 0])), axis=2),
    ]
    cases.output(*(x.quantise(cases, name) for name in moved), moved[0])
    windows = rule.conv(x.centred, np.ones((8, 1, 3, 3), int), 8, **PADS)
    counts = rule.conv(np.ones((1, 1, 6, 6), int), np.ones((1, 1, 3, 3), int), **PADS)
    for mean, sums, count in (
        (cases.op("AveragePool", real, kernel_shape=[3, 3], **PADS), windows, counts),
        (cases.op("GlobalAveragePool", real), x.centred.sum((2, 3), keepdims=True), 36),
        (cases.op("ReduceMean", real, c([1]), keepdims=0), x.centred.sum(1), 8),
    ):
        y = rule.requantised(sums, x.scale / np.float32(count), dtype)
        cases.expect(y.quantise(cases, mean), y.levels)
    program = cases.check(tmp_path, optimisation="-O0")
    ops = {node["op"] for node in program.manifest["nodes"]} - {"QuantizeLinear", "DequantizeLinear"}
    assert types_of(program, *ops) == {np.dtype(dtype).name}


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_table_is_read_as_bytes(tmp_path, axis):
    cases = Cases(21)
    table, rows = Quantised.random(cases.rng, (500, 64), np.int8, axis), np.int64([[3, -1], [499, 0]])
    cases.expect(cases.op("Gather", table.as_constant(cases), cases.input(rows)), table.real[rows])
    assert cases.check(tmp_path).manifest["memory"]["weight_bytes"] < 1.15 * table.levels.size


@pytest.mark.parametrize("turns", [2, 500])
def test_groups_in_a_loop(tmp_path, turns):
    cases, body = Cases(21), Cases(21)
    x, weights = Quantised.random(cases.rng, (3, 8), np.int8), Quantised.weights(cases.rng, (8, 8), 1)
    outer = weights.as_constant(cases)
    body.nodes, body.constants = [helper.make_node("Identity", ["go"], ["on"])] * 9, cases.constants
    result = x.quantise(body, body.op("MatMul", x.dequantise(body, "state"), outer))
    types = {"turn": TensorProto.INT64, "go": TensorProto.BOOL, "state": TensorProto.INT8}
    inputs = [helper.make_tensor_value_info(name, dtype, None) for name, dtype in types.items()]
    graph = helper.make_graph(
        body.nodes[8:], "body", inputs, [*map(helper.make_empty_tensor_value_info, ["on", result])]
    )
    loop = cases.op("Loop", cases.constant(turns), "", cases.input(x.levels), body=graph)
    for _ in range(turns):
        sums, scale = rule.layer("MatMul", x, weights)
        x = dataclasses.replace(x, levels=rule.saturated(np.float32(sums) * (scale / x.scale), x.zero))
    cases.expect(loop, x.levels)
    assert types_of(cases.check(tmp_path), "MatMul") == {"int8"}


def test_what_runs_in_floats_is_named(tmp_path):
    cases = Cases(21)
    x, weights = Quantised.random(cases.rng, (4, 16), np.uint8), Quantised.weights(cases.rng, (16, 6), 0)
    plain = Quantised.weights(cases.rng, (16, 6)).as_constant(cases)
    blocks = cases.constant(weights.levels), cases.constant(np.full((2, 6), 0.01, np.float32))
    for name, left, right in (
        ("depth", x.as_input(cases), weights.as_constant(cases)),
        ("input", cases.input(x.real, "real"), plain),
        ("blocks", x.as_input(cases), cases.op("DequantizeLinear", *blocks, axis=0, block_size=8, name="w")),
        ("whole", x.as_input(cases), plain),
    ):
        cases.output(cases.op("MatMul", left, right, name=name))
    cases.check(tmp_path)
    text = command_support.ingot("inspect", command_support.save(cases.model(), tmp_path)).stdout
    assert text.split("Quantised groups that run in floats\n")[1].split("\n\n")[0].splitlines() == [
        "  depth   MatMul in float32: the terms of a sum have different scales in its second input",
        "  input   MatMul in float32: 'real' is not quantised",
        "  blocks  MatMul in float32: 'w' has a scale for each block",
    ]


def test_scales_of_zero_or_below(tmp_path):
    cases = Cases(21)
    x, weights = (
        Quantised.random(cases.rng, (1, 2, 4, 4), np.uint8),
        Quantised.weights(cases.rng, (4, 2, 1, 1), 0),
    )
    weights, bias = (
        dataclasses.replace(weights, scale=np.float32([0, -1, 1, 0]) / 64),
        np.float32([0, 1, -1, 2]),
    )
    for x_scale, y_scale in itertools.product(np.float32([0, -1 / 64, 1 / 64]), repeat=2):
        x = dataclasses.replace(x, scale=np.asarray(x_scale))
        y = dataclasses.replace(x, scale=np.asarray(y_scale))
        sums, scale = rule.layer("Conv", x, weights)
        real, pairs = x.as_input(cases), x.real.reshape(1, 2, 4, 2, 2)
        product = cases.op("Conv", real, weights.as_constant(cases), cases.constant(bias))
        for name, value in (
            (cases.op("Relu", product), np.maximum(sums * scale + bias[:, None, None], 0)),
            (cases.op("MaxPool", real, kernel_shape=[1, 2], strides=[1, 2]), pairs.max(4)),
        ):
            with np.errstate(all="ignore"):
                cases.expect(y.quantise(cases, name), rule.saturated(np.nan_to_num(value / y_scale), y.zero))
    cases.check(tmp_path, optimisation="-O0")


@pytest.mark.parametrize("scale", [np.nan, np.inf])
def test_scales_that_are_no_numbers(tmp_path, scale):
    cases = Cases(21)
    levels, zero = cases.input(np.ones((2, 2), np.uint8)), cases.constant(np.uint8(0))
    scales = [cases.constant(np.float32(scale), name) for name in "abc"]
    cases.op("QuantizeLinear", cases.random(2), scales[0])
    cases.op("DequantizeLinear", levels, scales[1])
    cases.op("QLinearMatMul", *[levels, cases.constant(np.float32(1)), zero] * 2, scales[2], zero)
    cases.assert_refused(tmp_path, [f"its scale '{name}' holds NaN or an infinity" for name in "abc"])


def test_a_precision_mode_leaves_the_groups_alone(tmp_path):
    cases = Cases(21)
    x, weights = Quantised.random(cases.rng, (9, 300), np.uint8), Quantised.weights(cases.rng, (300, 300), 1)
    product = cases.op("MatMul", x.as_input(cases), weights.as_constant(cases))
    cases.output(x.quantise(cases, cases.op("Tanh", cases.op("Add", product, x.as_input(cases)))))
    levels, scale, zero = cases.op_with_outputs("DynamicQuantizeLinear", 3, x.as_input(cases))
    sums = cases.op("MatMulInteger", levels, cases.constant(weights.levels), zero)
    factor = cases.op("Mul", scale, cases.constant(weights.scale))
    cases.output(cases.op("Mul", cases.op("Cast", sums, to=TensorProto.FLOAT), factor))
    plain, narrow = (
        harness.run(cases.model(), cases.arrays, tmp_path, flags=flags).outputs
        for flags in ([], ["--precision_mode_v2", "fp16"])
    )
    for actual, expected in zip(narrow, plain, strict=True):
        harness.assert_same_bits(actual, expected)


def test_groups_with_ranges(tmp_path):
    g, rng = Ranged(21, batch=(1, 2), width=(2, 9)), np.random.default_rng(0)

    def exact(shape, dtype, scale, axis=None):
        """Powers of two, with which ONNX Runtime's floats are exact too."""
        drawn = Quantised.random(rng, shape, dtype, axis)
        return dataclasses.replace(drawn, scale=np.full_like(drawn.scale, scale), zero=drawn.zero // 4)

    def rounded(name, scale):
        y = exact((), np.int8, scale)
        return y.dequantise(g, y.quantise(g, name))

    x = rounded(g.tensor("batch", 4, 4, "width"), 2**-6)
    y = rounded(g.op("Conv", x, exact((6, 4, 3, 3), np.uint8, 2**-9, 0).as_constant(g), **PADS), 2**-5)
    y = g.op("MaxPool", y, kernel_shape=[2, 2])
    up = g.op("ConvTranspose", y, exact((6, 2, 2, 2), np.int8, 2**-8).as_constant(g), strides=[2, 2])
    g.output(rounded(g.op("Concat", up, g.op("Relu", up), axis=3), 2**-5))
    g.case("MatMul", x, g.op("Transpose", x, perm=[0, 1, 3, 2]))
    g.case("GlobalAveragePool", y)
    g.case("AveragePool", y, kernel_shape=[3, 3], **PADS)
    program = g.check(tmp_path, optimisation="-O0")
    assert types_of(program, "Conv", "ConvTranspose", "MatMul", "GlobalAveragePool", "AveragePool") == {
        "int8"
    }


def test_a_later_quantisation_reaches_the_sums(tmp_path):
    cases = Cases(21)
    x, weights = (
        Quantised.random(cases.rng, (1, 8, 32, 32), np.int8),
        Quantised.weights(cases.rng, (32, 8, 1, 1), 0),
    )
    sums, scale = rule.layer("Conv", x, weights)
    y = rule.requantised(np.maximum(sums, 0).reshape(1, 32, 16, 2, 16, 2).max((3, 5)), scale, np.int8)
    product = cases.op("Conv", x.as_input(cases), weights.as_constant(cases))
    pooled = cases.op("MaxPool", cases.op("Relu", product), kernel_shape=[2, 2], strides=[2, 2])
    cases.expect(y.quantise(cases, cases.op("Flatten", pooled)), y.levels.reshape(1, -1))
    assert cases.check(tmp_path).manifest["memory"]["arena_bytes"] < 2 * sums.size


def test_a_normalisation_does_not_change_the_weights(tmp_path):
    cases = Cases(21)
    x, weights = (
        Quantised.random(cases.rng, (1, 8, 5, 5), np.uint8),
        Quantised.weights(cases.rng, (6, 8, 3, 3), 0),
    )
    product = cases.op("Conv", x.as_input(cases), weights.as_constant(cases))
    statistics = [cases.constant(np.abs(cases.normal(6))) for _ in range(4)]
    cases.output(cases.op("BatchNormalization", product, *statistics))
    assert types_of(cases.check(tmp_path), "Conv") == {"uint8"}


@pytest.mark.parametrize("dtype", [pytest.param(np.int8, marks=pytest.mark.long), np.int16])
def test_words_keep_their_weights_narrow(tmp_path, dtype):
    cases = Cases(21)
    x, weights = (
        Quantised.random(cases.rng, (1, 64, 4, 4), np.uint16),
        Quantised.random(cases.rng, (128, 64, 3, 3), dtype, 0),
    )
    cases.expect(*rule.qdq(cases, "Conv", x, weights, biases(cases, 128), np.int16, **PADS))
    program = cases.check(tmp_path, optimisation="-O0")
    assert program.manifest["memory"]["weight_bytes"] < 1.15 * weights.levels.nbytes


@pytest.mark.parametrize("use", ["sum", "joined", "token", "blocks"])
def test_other_constants_stay_narrow(tmp_path, use):
    cases = Cases(21)
    table, x = (
        Quantised.random(cases.rng, (64, 256), np.int8, 0),
        Quantised.random(cases.rng, (2, 256), np.int8),
    )
    if use == "sum":
        cases.output(
            cases.op("Add", cases.random(2, 256, 64), cases.op("Transpose", table.as_constant(cases)))
        )
    elif use == "blocks":
        inputs = cases.constant(table.levels), cases.constant(cases.normal(64, 4))
        real = cases.op("DequantizeLinear", *inputs, axis=1, block_size=64)
        cases.output(cases.op("Gather", real, cases.input(np.int64([63, 2]))))
    else:
        joined = cases.op("Concat", table.as_constant(cases), x.as_input(cases), axis=0)
        cases.output(x.quantise(cases, joined) if use == "token" else joined)
    assert cases.check(tmp_path).manifest["memory"]["weight_bytes"] < 1.15 * table.levels.size


def test_a_rule_for_a_node_is_heeded(tmp_path):
    cases = Cases(21)
    x, weights = Quantised.random(cases.rng, (4, 16), np.uint8), Quantised.weights(cases.rng, (16, 6))
    for name in ("ruled", "kept"):
        cases.output(cases.op("MatMul", x.as_input(cases), weights.as_constant(cases), name=name))
    (tmp_path / "types.cfg").write_text("ruled:InputDtype:float16,float16,OutputDtype:float16\n")
    flags = "--customize_dtypes", tmp_path / "types.cfg"
    nodes = command_support.inspect(command_support.save(cases.model(), tmp_path), *flags)["nodes"]
    ruled, kept = (node for node in nodes if node["op"] == "MatMul")
    assert (ruled["dtype"], kept["dtype"]) == ("float16", "uint8")
    assert ruled["float_reason"].endswith("types.cfg:1 asks for that")


@pytest.mark.parametrize("dtype", BYTES)
def test_elementwise_nodes_have_the_type_of_the_levels_that_they_store(tmp_path, dtype):
    cases = Cases(21)
    x, weights = Quantised.random(cases.rng, (5, 24), dtype), Quantised.weights(cases.rng, (24, 24), 1)
    real = x.as_input(cases)
    product = cases.op("MatMul", real, weights.dequantise(cases, cases.constant(weights.levels)))
    biased = cases.op("Add", product, cases.constant(cases.normal(24)), name="bias")
    for name in (
        cases.op("Relu", biased, name="rectifier"),
        cases.op("Mul", real, cases.op("Sigmoid", real, name="gate"), name="gated"),
        cases.op("Add", real, cases.random(5, 24), name="reads_floats"),
        cases.op("Softmax", real, name="mixes"),
        cases.op("Tanh", real, name="is_output"),
    ):
        cases.output(x.quantise(cases, name))
    cases.output("is_output", cases.op("Neg", real, name="stores_floats"))
    types = {
        node["name"]: node["dtype"] for node in harness.generate(cases.model(), tmp_path).manifest["nodes"]
    }
    assert {types[name] for name in ("bias", "rectifier", "gate", "gated")} == {dtype.__name__}
    assert {types[name] for name in ("reads_floats", "mixes", "is_output", "stores_floats")} == {"float32"}
