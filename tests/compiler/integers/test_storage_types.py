"""ONNX's 2-, 4-, 6- and 8-bit storage types against ml_dtypes, in the kernels and folded."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import command_support
import harness
from compiler.kernels.sweep import FEW_INTEGER_TARGETS
from graphs import Graph

TYPES = {name: dtype for name, dtype in harness.ML_DTYPES.items() if name != "bfloat16"}
INTEGERS = [dtype for name, dtype in TYPES.items() if "int" in name]
POWER = TYPES["float8e8m0"]
FLOATS = [dtype for dtype in TYPES.values() if dtype not in (*INTEGERS, POWER)]
OPSET = 28
# A build's target, and whether its operands are constants, which the evaluator folds.
PLACES = [
    *((target, False) for target in FEW_INTEGER_TARGETS),
    ("generic", True),
]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def info(dtype):
    return (ml_dtypes.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(dtype)


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def every_code(dtype):
    return np.arange(2 ** info(dtype).bits).astype(np.uint8).view(dtype)


def drawn(dtype, shape, seed=0):
    """No NaN and no infinity."""
    codes = every_code(dtype)
    return np.random.default_rng(seed).choice(codes[np.isfinite(np.float32(codes))], shape)


def edges(dtype):
    """Each value, each midpoint, and their neighbours in float32, from beyond one end to beyond the other."""
    values = np.unique(np.abs(np.float64(every_code(dtype))))
    values = values[np.isfinite(values)]
    values = np.append(values, 2 * values[-1] - values[-2])
    points = np.float32([*values, *(values[1:] + values[:-1]) / 2, 1e-45, 1e-38, 3e38, np.inf])
    points = np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, 0)])
    return np.concatenate([points, -points])


def branch(name):
    result = helper.make_empty_tensor_value_info(f"{name}_chosen")
    return helper.make_graph([helper.make_node("Identity", [name], [result.name])], name, [], [result])


class Cases:
    """Outputs with the values that they must have, all in one build."""

    def __init__(self, target, folded=False):
        self.graph, self.target, self.expected = Graph(OPSET), target, []
        self.operand = self.graph.constant if folded else self.graph.input

    def expect(self, expected, op, *operands, **attributes):
        names = [each if isinstance(each, str) else self.operand(each) for each in operands]
        self.graph.output(self.graph.op(op, *names, **attributes))
        self.expected.append(expected)

    def check(self, folder):
        """With no expected value of its own, an output is held to ONNX's evaluator."""
        model, arrays = self.graph.model(), self.graph.arrays
        result = harness.run(model, arrays, folder, target=self.target)
        for name, actual, own in zip(self.graph.outputs, result.outputs, self.expected, strict=True):
            expected = ReferenceEvaluator(model).run([name], self.graph.inputs)[0] if own is None else own
            harness.assert_same_bits(actual, expected, f"{name}, {expected.dtype}")


@pytest.mark.parametrize(("target", "folded"), PLACES)
def test_every_code_has_its_value(target, folded, tmp_path):
    cases = Cases(target, folded)
    for dtype in TYPES.values():
        codes = np.resize(every_code(dtype), 259)
        x = cases.operand(codes)
        for wide in (np.float32, np.int8 if dtype in INTEGERS else np.float64):
            cases.expect(codes.astype(wide), "Cast", x, to=code(wide))
    for dtype in (TYPES["float8e5m2"], TYPES["float8e4m3fnuz"]):
        codes = every_code(dtype)
        cases.expect(np.isnan(codes), "IsNaN", codes)
        cases.expect(np.isinf(codes), "IsInf", codes)
        cases.expect(np.float32(codes) != 0, "Cast", codes, to=TensorProto.BOOL)
        cases.expect(codes.view(np.uint8), "BitCast", codes, to=TensorProto.UINT8)
    cases.check(tmp_path)


@pytest.mark.parametrize(("target", "folded"), PLACES)
def test_rounding_edges(target, folded, tmp_path):
    cases = Cases(target, folded)
    for dtype in FLOATS:
        x = np.append(edges(dtype), np.float32([np.nan] if info(dtype).bits == 8 else []))
        name = cases.operand(x)
        cases.expect(numpy_helper.saturate_cast(x, dtype), "Cast", name, to=code(dtype))
        cases.expect(x.astype(dtype), "CastLike", name, cases.graph.constant(drawn(dtype, 1)), saturate=0)
    for dtype in INTEGERS:
        for x in (np.arange(-20, 21, 0.25, np.float32), np.arange(-20, 21)):
            cases.expect(x.astype(np.int32).astype(dtype), "Cast", x, to=code(dtype))
        cases.expect(np.zeros(1, dtype), "Cast", np.float32([np.nan]), to=code(dtype))
    cases.check(tmp_path)


@pytest.mark.parametrize(("target", "folded"), PLACES)
def test_powers_of_two(target, folded, tmp_path):
    """Beyond the range, ONNX's table of special values decides, from which its evaluator departs."""
    cases, least, most = Cases(target, folded), np.float32(2**-127), np.float32(2**127)
    x = np.append(np.abs(edges(POWER)), np.float32([0, np.nan]))
    name = cases.operand(x)
    for mode in ("up", "down", "nearest"):
        clipped = numpy_helper.to_float8e8m0(np.clip(x, least, most), round_mode=mode)
        cases.expect(clipped, "Cast", name, to=code(POWER), round_mode=mode)
        strict = np.where((x < least) | (x > most), np.float32(np.nan).astype(POWER), clipped)
        cases.expect(strict, "Cast", name, to=code(POWER), round_mode=mode, saturate=0)
    cases.check(tmp_path)


@pytest.mark.parametrize("folded", [False, True])
def test_wide_numbers_are_rounded_once(folded, tmp_path):
    cases, small = Cases(harness.TARGETS[0], folded), TYPES["float8e4m3fn"]
    ties = np.array([1.0625 + 2**-40, 1.1875 - 2**-40, 1e300, -1e-300])
    cases.expect(np.float32([1.125, 1.125, 448, -0.0]).astype(small), "Cast", ties, to=code(small))
    above = np.array([2**40, 2**40 + 1])
    cases.expect(np.float32([2**40, 2**41]).astype(POWER), "Cast", above, to=code(POWER))
    other = every_code(TYPES["float8e5m2"])
    cases.expect(np.float32(other).astype(small), "Cast", other, to=code(small), saturate=0)
    cases.check(tmp_path)


@pytest.mark.parametrize(("target", "folded"), PLACES)
def test_quantising_and_dequantising(target, folded, tmp_path):
    cases, random = Cases(target, folded), np.random.default_rng(1)
    layouts = [
        ((), {}),
        ((5,), {"axis": 0}),
        ((5, 3), {"block_size": 8}),
        ((3, 19), {"axis": 0, "block_size": 2}),
    ]
    for index, dtype in enumerate((*INTEGERS, *FLOATS)):
        shape, attributes = layouts[index % len(layouts)]
        scale = np.float32(random.uniform(0.5, 2, shape))
        zero = drawn(dtype, shape) if dtype in INTEGERS else np.zeros(shape, dtype)
        x = np.float32(random.normal(0, float(info(dtype).max), (5, 19)))
        cases.expect(None, "QuantizeLinear", x, scale, zero, saturate=index % 2, **attributes)
        cases.expect(None, "DequantizeLinear", drawn(dtype, (5, 19)), scale, zero, **attributes)
    powers, small = np.float32(2.0 ** random.integers(-9, 9, (5, 3))), TYPES["float4e2m1"]
    x, one = np.float32([-2, -0.5, 0, 3]), np.ones((), small)
    cases.expect((x + 1).astype(small), "QuantizeLinear", x, np.float32(1), one)
    cases.expect(x - 1, "DequantizeLinear", x.astype(small), np.float32(1), one)
    levels, blocks = drawn(small, (5, 24)), {"block_size": 8}
    values = np.float32(levels) * powers.repeat(8, 1)
    cases.expect(values, "DequantizeLinear", levels, powers.astype(POWER), output_dtype=1, **blocks)
    cases.expect(levels, "QuantizeLinear", values, powers.astype(POWER), output_dtype=code(small), **blocks)
    cases.check(tmp_path)


def test_layers_between_pairs_of_them(tmp_path):
    """Whole numbers and powers of two keep every step exact."""
    cases, random = Cases(harness.TARGETS[0]), np.random.default_rng(3)
    graph, one = cases.graph, np.float32(1)
    int4, e4 = TYPES["int4"], TYPES["float8e4m3fn"]
    x, w = random.integers(0, 8, (3, 32)), random.integers(-7, 8, (32, 17))
    for levels, weights, scale in (
        (e4, e4, one),
        (int4, np.int8, one),
        (np.uint8, int4, one),
        (np.int8, np.int8, one.astype(POWER)),
    ):
        step, zero = graph.constant(scale), graph.constant(np.zeros((), levels))
        pixels = graph.op(
            "DequantizeLinear", graph.op("QuantizeLinear", graph.input(np.float32(x)), step, zero), step, zero
        )
        sums = graph.op(
            "MatMul", pixels, graph.op("DequantizeLinear", graph.constant(w.astype(weights)), step)
        )
        expected = numpy_helper.saturate_cast(np.float32(x @ w) / 16, levels)
        cases.expect(expected, "QuantizeLinear", sums, graph.constant(np.float32(16)), zero)
    step, zero = graph.constant(np.float32(1)), graph.constant(np.uint8(0))
    pixels = graph.op("DequantizeLinear", graph.input(np.uint8(x)), step, zero)
    sums = graph.op("MatMul", pixels, graph.op("DequantizeLinear", graph.constant(np.int8(w)), step))
    for dtype in (int4, e4):
        expected = numpy_helper.saturate_cast(np.float32(x @ w), dtype)
        cases.expect(expected, "QuantizeLinear", sums, step, output_dtype=code(dtype))
    cases.check(tmp_path)


def test_qlinear_matmul_of_float8(tmp_path):
    """Whole numbers keep the sums exact."""
    cases, random = Cases(harness.TARGETS[0]), np.random.default_rng(2)
    a, b = random.integers(-7, 8, (2, 3, 9)), random.integers(0, 8, (9, 5))
    e4, e5, scales = TYPES["float8e4m3fn"], TYPES["float8e5m2"], np.float32([0.5, 0.25, 0.125])
    for types in ((e4, e5, e4), (np.int8, np.uint8, e5), (e5, np.uint8, np.int8)):
        zeros = [np.zeros((), dtype) for dtype in types]
        left, right = (a.astype(types[0]), scales[0], zeros[0]), (b.astype(types[1]), scales[1], zeros[1])
        expected = numpy_helper.saturate_cast(np.float32(a @ b), types[2])
        cases.expect(expected, "QLinearMatMul", *left, *right, scales[2], zeros[2])
    cases.check(tmp_path)


@pytest.mark.parametrize("folded", [False, True])
def test_operators_that_move_data(folded, tmp_path):
    """As constants, the tensors are large enough to be packed."""
    cases = Cases(harness.TARGETS[0], folded)
    graph, rows = cases.graph, np.array([36, 0, -19, 18])
    for dtype in (TYPES["int4"], TYPES["uint2"], TYPES["float8e4m3fn"]):
        x = drawn(dtype, (37, 21))
        name, mask = cases.operand(x), np.float32(x) > 1
        cases.expect(x.T, "Transpose", name)
        cases.expect(np.concatenate([x, x], 1), "Concat", name, name, axis=1)
        cases.expect(np.pad(x.view(np.uint8), 1).view(dtype), "Pad", name, graph.constant([1] * 4))
        cases.expect(x[rows], "Gather", name, graph.input(rows))
        cases.expect(x[:, rows // 2], "Gather", name, graph.input(rows // 2), axis=1)
        backwards = graph.op("Slice", name, *(graph.constant([each]) for each in (-1, -99, 1, -1)))
        cases.expect(np.where(mask, x, x[:, ::-1]), "Where", graph.input(mask), name, backwards)
        cases.expect(np.triu(x.view(np.uint8)).view(dtype), "Trilu", name)
        cases.expect(np.tile(x, (2, 1)), "Tile", name, graph.constant([2, 1]))
        cases.expect(np.pad(x, 2, "reflect"), "Pad", name, graph.constant([2] * 4), mode="reflect")
        cases.expect(x[mask], "Compress", name, graph.input(mask.ravel()))
        ends = {"then_branch": branch(name), "else_branch": branch(backwards)}
        cases.expect(x[:, ::-1], "If", graph.input(np.array(False)), **ends)
        scattered = x.copy()
        scattered[[3, 5]] = x[:2]
        cases.expect(scattered, "ScatterND", name, graph.input(np.array([[3], [5]])), x[:2])
        fill = numpy_helper.from_array(x[0, :1])
        cases.expect(np.full(3, x[0, 0]), "ConstantOfShape", graph.constant([3]), value=fill)
    cases.check(tmp_path)


def test_high_bits_of_an_input_are_ignored(tmp_path):
    cases, octets = Cases(harness.TARGETS[0]), np.arange(256).astype(np.uint8)
    for dtype in (TYPES["int4"], TYPES["uint2"], TYPES["float6e3m2"]):
        low = octets % 2 ** info(dtype).bits
        cases.expect(np.float32(low.view(dtype)), "Cast", octets.view(dtype), to=TensorProto.FLOAT)
    cases.check(tmp_path)


def test_each_form_of_an_initializer_loads(tmp_path):
    graph, arrays = Graph(OPSET), [drawn(dtype, 11) for dtype in TYPES.values() for _ in range(3)]
    graph.output(*(graph.op("Identity", graph.constant(array)) for array in arrays))
    model = graph.model()
    for index in range(0, len(arrays), 3):
        typed, external = model.graph.initializer[index : index + 2]
        typed.CopyFrom(helper.make_tensor(typed.name, typed.data_type, [11], np.float32(arrays[index])))
        assert typed.int32_data
        onnx.external_data_helper.set_external_data(external, "weights")
    onnx.save(model, tmp_path / "model.onnx")
    assert (tmp_path / "weights").exists()
    for actual, expected in zip(
        harness.run(tmp_path / "model.onnx", [], tmp_path).outputs, arrays, strict=True
    ):
        harness.assert_same_bits(actual, expected)


def test_an_initializer_of_the_wrong_length_is_refused(tmp_path):
    graph = Graph(OPSET)
    graph.output(graph.op("Identity", graph.constant(drawn(TYPES["int4"], 5))))
    model = graph.model()
    model.graph.initializer[0].raw_data = bytes(5)
    assert "5 bytes of data, but int4 [5] needs 3" in command_support.refusal(
        command_support.save(model, tmp_path)
    )


@pytest.mark.parametrize(
    ("op", "count", "attributes"),
    [
        ("Add", 2, {}),
        ("MatMul", 2, {}),
        ("Equal", 2, {}),
        ("Unique", 1, {}),
        ("ArgMax", 1, {}),
        ("NonZero", 1, {}),
    ],
)
def test_arithmetic_is_refused(op, count, attributes, tmp_path):
    graph = Graph(OPSET)
    graph.output(graph.op(op, *[graph.input(drawn(TYPES["int4"], (3, 3)))] * count, **attributes))
    message = command_support.refusal(command_support.save(graph.model(), tmp_path))
    assert "input 0 is int4, which has no arithmetic; add a Cast" in message


@pytest.mark.parametrize("extension", ["npy", "pb"])
def test_verify_reads_and_compares_them(extension, tmp_path):
    graph, x = Graph(OPSET), drawn(TYPES["int4"], (3, 5))
    y = np.float32(x).astype(TYPES["float8e5m2"])
    graph.output(graph.op("Cast", graph.input(x), to=code(y.dtype)))
    model, sample = graph.model(), tmp_path / "data" / "test_data_set_0"
    model.graph.output[0].type.tensor_type.elem_type = code(y.dtype)
    path = command_support.save(model, tmp_path)
    sample.mkdir(parents=True)

    def save(name, array):
        if extension == "npy":
            np.save(sample / name, array)
        else:
            onnx.save_tensor(numpy_helper.from_array(array), sample / f"{name}.pb")

    save("input_0", x)
    for expected, status in ((y, 0), (-y, 1)):
        save("output_0", expected)
        result = command_support.ingot("verify", path, "--data", sample.parent)
        assert result.returncode == status, result.stdout + result.stderr


def test_a_narrow_mode_leaves_them_alone(tmp_path):
    graph, x = Graph(OPSET), np.float32(np.arange(-8, 8))
    for dtype in (TYPES["int4"], TYPES["float8e4m3fn"]):
        small = graph.op("Transpose", graph.op("Cast", graph.op("Neg", graph.input(-x)), to=code(dtype)))
        graph.output(small, graph.op("Relu", graph.op("Cast", small, to=TensorProto.FLOAT)))
    flags = ["--precision_mode_v2", "float16"]
    outputs = harness.run(graph.model(), graph.arrays, tmp_path, flags=flags).outputs
    assert [each.dtype for each in outputs[::2]] == [TYPES["int4"], TYPES["float8e4m3fn"]]
    np.testing.assert_array_equal([np.float32(each) for each in outputs], [x, np.maximum(x, 0)] * 2)
    path = command_support.save(graph.model(), tmp_path)
    result = command_support.ingot("verify", path, "--layers", *flags, cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
