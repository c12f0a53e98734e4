"""Where a narrow group rounds, bit for bit against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import harness
from compiler.optimise.fusing import BLACKLIST, FP16, OFF, Net
from graphs import BFLOAT16

SHAPE = (4, 50)


def half(array):
    return array.astype(np.float16).astype(np.float32)


def wide(net, name):
    return net.inputs[name].astype(np.float32)


def enhanced(manifest):
    entries = [each for each in manifest["rewrites"] if each["rule"] == "enhance_precision"]
    assert not any(each["exact"] for each in entries)
    return {" ".join(each["nodes"]) for each in entries}


@pytest.mark.parametrize(
    ("dtype", "flag", "rounds_each"),
    [
        (np.float16, f"{BLACKLIST}=", False),
        (BFLOAT16, f"{BLACKLIST}=Add,TrueDiv", False),
        (np.float16, f"{BLACKLIST}=Mul,Add,TrueDiv", True),
        (BFLOAT16, f"{BLACKLIST}=all", True),
        (np.float16, "--exact", True),
        (np.float16, OFF, True),
    ],
)
def test_a_group_rounds_once_unless_all_of_it_is_listed(tmp_path, dtype, flag, rounds_each):
    net = Net(dtype)
    a, b, c = (net.data(*SHAPE) for _ in range(3))
    product = net.op("Identity", net.op("Mul", a, b, name="mul"))
    net.output(net.op("Div", net.op("Add", product, c, name="add"), b, name="div"))

    def between(array):
        return array.astype(dtype).astype(np.float32) if rounds_each else array

    expected = between(between(wide(net, a) * wide(net, b)) + wide(net, c)) / wide(net, b)
    result = net.run(tmp_path, FP16 if dtype == np.float16 else "--precision_mode_v2=mixed_bfloat16", flag)
    harness.assert_same_bits(result.outputs[0], expected.astype(dtype))
    assert enhanced(result.manifest) == (set() if rounds_each else {"mul add div"})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("dtype", "reach"), [(np.float16, 15), (BFLOAT16, 100)])
def test_a_model_that_is_stored_narrow_keeps_every_rounding(tmp_path, dtype, reach):
    net = Net(dtype)

    def spanning():
        return net.input((net.drawn(*SHAPE) * 2 ** net.random.uniform(-reach, reach, SHAPE)).astype(dtype))

    def on_square(op, *more, **attributes):
        x = spanning()
        return net.op(op, net.op("Mul", x, x), *(each or x for each in more), **attributes)

    def on_sum(op):
        x = spanning()
        return net.op(op, net.op("Add", x, spanning()), x)

    net.output(on_square("IsInf"), on_square("Div", None), on_square("Equal", net.number(0)))
    net.output(on_square("Floor"), on_square("Sqrt"), on_square("Sign"), on_sum("Sub"), on_sum("Greater"))
    net.output(net.op("IsNaN", on_square("Mul", net.number(0))))
    net.output(net.op("Cast", on_square("Neg"), to=TensorProto.FLOAT))
    net.output(net.op("IsInf", net.op("Transpose", on_square("Relu"))))
    pairs = net.input(np.full((50, 2), ml_dtypes.finfo(dtype).max, dtype))
    net.output(net.op("IsInf", net.op("ReduceSum", pairs, net.constant([1]))))
    rows = on_square("Abs")
    net.output(net.op("Div", rows, net.op("ReduceMax", rows, net.constant([1]))))
    result = net.run(tmp_path)
    expected = ReferenceEvaluator(net.model()).run(None, net.inputs)
    for name, actual, wanted in zip(net.outputs, result.outputs, expected, strict=True):
        harness.assert_same_bits(actual, wanted, name)
    assert len(result.manifest["kernels"]) <= len(net.outputs) + 2


def test_ascir_names_mean_onnx_operators(tmp_path):
    net = Net(np.float16)

    def start():
        return net.op("Add", net.data(9), net.data(9))

    for op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Div", "Max", "Min"):
        net.output(net.op(op, start(), net.data(9)))
    net.output(net.op("Not", net.op("Equal", start(), net.data(9))), net.op("Log", start()))
    net.output(net.op("Reciprocal", net.op("Sqrt", start())), net.op("Pow", start(), net.number(2)))
    net.output(net.op("ReduceMax", start()), net.op("ReduceMin", start()))
    names = "Add,Eq,Ne,Lt,Le,Gt,Ge,TrueDiv,Ln,Rsqrt,Square,Maximum,Minimum"
    assert len(enhanced(net.inspect(tmp_path, FP16, f"{BLACKLIST}=Add"))) == len(net.outputs)
    left = enhanced(net.inspect(tmp_path, FP16, f"{BLACKLIST}={names}"))
    assert {group.split()[1] for group in left} == set(net.outputs[-2:])
    assert enhanced(net.inspect(tmp_path, FP16, f"{BLACKLIST}={names},Max,Min")) == set()


def test_sums_are_enhanced_under_all(tmp_path):
    net = Net(np.float16)
    # Few enough bits for the float32 sums to be exact in any order, and too many for float16's products.
    a, b = (net.input(np.float16(net.random.integers(128, 256, SHAPE) / 128)) for _ in range(2))
    axis = net.constant([1])
    total = net.op("ReduceSum", net.op("Mul", a, b), axis)
    net.output(net.op("Sub", total, net.number(100)))
    net.output(net.op("Div", net.op("Mul", b, a), net.op("ReduceSum", a, axis)))
    net.output(net.op("Sub", net.op("ReduceMax", net.op("Mul", a, a), axis), net.number(3)))
    x, y = wide(net, a), wide(net, b)
    expected = [
        (x * y).sum(1, keepdims=True) - 100,
        x * y / x.sum(1, keepdims=True),
        half(x * x).max(1, keepdims=True) - 3,
    ]
    for actual, wanted in zip(net.run(tmp_path, FP16, f"{BLACKLIST}=all").outputs, expected, strict=True):
        harness.assert_same_bits(actual, wanted.astype(np.float16))


def test_edges_casts_rules_and_epilogues_keep_their_roundings(tmp_path):
    net = Net()
    a, b = net.data(*SHAPE), net.data(*SHAPE)
    x, y = half(net.inputs[a]), half(net.inputs[b])
    expected = []

    def case(name, value):
        net.output(name)
        expected.append(half(value))

    def product(name=""):
        return net.op("Mul", a, b, name=name)

    case(net.op("Relu", net.op("Add", product(), a)), np.maximum(x * y + x, 0))
    alone = net.data(*SHAPE)
    case(net.op("Mul", net.op("Identity", alone), b), half(net.inputs[alone]) * y)
    cast = net.op("Cast", net.op("Cast", product(), to=TensorProto.FLOAT16), to=TensorProto.FLOAT)
    case(net.op("Add", cast, a), half(x * y) + x)
    pinned = net.op("Add", net.op("Relu", product()), a, name="pinned")
    case(net.op("Mul", net.op("Mul", pinned, b), b), half(np.maximum(half(x * y), 0) + x) * y * y)
    case(net.op("Add", product(), a, name="widened"), half(x * y) + net.inputs[a])
    diagonal = net.op("MatMul", a, net.constant(np.eye(SHAPE[1], dtype=np.float32) * 3))
    case(net.op("Add", net.op("Mul", diagonal, b), a), half(half(3 * x) * y) + x)
    rules = tmp_path / "rules.cfg"
    rules.write_text(
        "pinned::InputDtype:float16,float16,OutputDtype:float16\n"
        "widened::InputDtype:float32,float32,OutputDtype:float16\n"
    )
    result = net.run(tmp_path, "--precision_mode_v2=fp16", "--customize_dtypes", rules)
    for name, actual, wanted in zip(net.outputs, result.outputs, expected, strict=True):
        harness.assert_same_bits(actual, wanted, name)
