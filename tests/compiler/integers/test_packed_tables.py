"""Weights of the storage types stay packed in the binary, and GatherBlockQuantized reads their rows."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

import command_support
import harness
from compiler.kernels.sweep import FEW_INTEGER_TARGETS
from graphs import Graph

RANDOM = np.random.default_rng(0)


def levels(dtype, shape):
    if dtype == np.uint8:
        return RANDOM.integers(0, 256, shape, np.uint8)
    return RANDOM.integers(-8, 8, shape).astype(dtype)


def scales(shape, dtype=np.float32):
    return RANDOM.uniform(0.5, 2, shape).astype(dtype)


def blocked(shape, axis, length):
    return tuple(-(-size // length) if place == axis else size for place, size in enumerate(shape))


def gather(graph, dtype, shape, indices, *, has_zero, bits=4, axes=(0, 1), scale=np.float32, given=False):
    """With `given`, the table is an input."""

    def stored(unpacked):
        return levels(dtype, blocked(unpacked, len(shape) - 1, 8 // bits) if dtype == np.uint8 else unpacked)

    blocks, operand = blocked(shape, axes[1], 16), graph.input if given else graph.constant
    zero = [operand(stored(blocks))] if has_zero else []
    operands = (operand(stored(shape)), graph.input(indices), operand(scales(blocks, scale)), *zero)
    attributes = {"bits": bits, "block_size": 16, "gather_axis": axes[0], "quantize_axis": axes[1]}
    graph.output(graph.op("GatherBlockQuantized", *operands, domain="com.microsoft", **attributes))


def with_domain(graph):
    model = graph.model()
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


@pytest.mark.parametrize("target", FEW_INTEGER_TARGETS)
def test_gather_block_quantized(target, tmp_path):
    graph, every = Graph(), np.arange(-67, 67)
    for bits in (2, 4, 8):
        gather(graph, np.uint8, (67, 48), every, has_zero=True, bits=bits)
        gather(graph, np.uint8, (67, 40), np.int32([[66, 67], [-68, 3]]), has_zero=False, bits=bits)
    gather(graph, np.uint8, (5, 2, 48), np.array(3), has_zero=True, axes=(0, 2), given=True)
    gather(graph, ml_dtypes.int4, (67, 33), every, has_zero=True, scale=np.float16)
    gather(graph, ml_dtypes.uint4, (67, 32), every, has_zero=False)
    gather(graph, ml_dtypes.uint4, (67, 19), every, has_zero=True, axes=(0, 0))
    gather(graph, ml_dtypes.int4, (32, 5, 7), np.array([[6, 0, -2]]), has_zero=False, axes=(2, 0))
    gather(graph, ml_dtypes.float8_e4m3fn, (67, 32), every, has_zero=False)
    model = with_domain(graph)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, graph.inputs)
    sanitizers = "address,undefined" if target == harness.TARGETS[0] else ""
    outputs = harness.run(model, graph.arrays, tmp_path, target=target, sanitizers=sanitizers).outputs
    for name, actual, wanted in zip(graph.outputs, outputs, expected, strict=True):
        harness.assert_same_bits(actual, wanted, name)


@pytest.mark.parametrize("target", FEW_INTEGER_TARGETS)
def test_dequantised_constants(target, tmp_path):
    graph, shape = Graph(25), (3, 35, 24)
    cases = [
        (ml_dtypes.int4, (), {}),
        (ml_dtypes.uint4, (35,), {}),
        (ml_dtypes.int2, blocked(shape, 2, 8), {"axis": -1, "block_size": 8}),
        (ml_dtypes.uint2, blocked(shape, 2, 7), {"axis": 2, "block_size": 7}),
        (ml_dtypes.float4_e2m1fn, blocked(shape, 1, 16), {"block_size": 16}),
        (ml_dtypes.float8_e5m2, blocked(shape, 1, 5), {"block_size": 5}),
    ]
    for dtype, blocks, attributes in cases:
        zero = levels(dtype, blocks) if "int" in dtype.__name__ else np.zeros(blocks, dtype)
        operands = map(graph.constant, (levels(dtype, shape), scales(blocks), zero))
        values = graph.op("DequantizeLinear", *operands, **attributes)
        graph.output(
            graph.op("Transpose", values), graph.op("Gather", values, graph.input([34, -35]), axis=1)
        )
    expected = ReferenceEvaluator(graph.model()).run(None, graph.inputs)
    outputs = harness.run(graph.model(), graph.arrays, tmp_path, target=target).outputs
    for name, actual, wanted in zip(graph.outputs, outputs, expected, strict=True):
        harness.assert_same_bits(actual, wanted, name)


def test_packed_constants_in_fused_kernels(tmp_path):
    """In epilogues, in a softmax's rows, and cut to a length that the run gives."""
    graph = Graph()

    def values(*shape):
        return graph.op(
            "DequantizeLinear", graph.constant(levels(ml_dtypes.int4, shape)), graph.constant(scales(()))
        )

    rows, pixels = graph.input(scales((40, 19))), graph.input(scales((1, 8, 12, 13)))
    product = graph.op("MatMul", rows, graph.constant(scales((19, 35))))
    part = graph.op("Slice", values(40, 35), graph.constant([0]), graph.op("Shape", rows, end=1))
    graph.output(
        graph.op("Add", product, part), graph.op("Softmax", graph.op("Mul", part, graph.op("Tanh", product)))
    )
    layer = graph.op("Conv", pixels, graph.constant(scales((8, 8, 3, 3))), pads=[1] * 4)
    graph.output(graph.op("Add", layer, values(1, 8, 12, 13)))
    model = graph.model()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    program = harness.build(model, tmp_path, flags=["--dim", "n=1~40"])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for count in (7, 40):
        inputs = graph.inputs | {rows: graph.inputs[rows][:count]}
        for actual, wanted in zip(program.run(list(inputs.values())), session.run(None, inputs), strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-6)


def test_rows_with_a_range(tmp_path):
    graph = Graph()
    gather(graph, ml_dtypes.int4, (99, 32), np.arange(4), has_zero=True)
    model = with_domain(graph)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    program = harness.build(model, tmp_path, flags=["--dim", "n=1~40"])
    for indices in (np.array([98]), RANDOM.integers(0, 99, 37)):
        [expected] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x0": indices})
        harness.assert_same_bits(program.run([indices])[0], expected)


@pytest.mark.parametrize("reader", ["GatherBlockQuantized", "Gather", "Conv", "Mul"])
def test_weights_stay_packed(reader, tmp_path):
    graph, shape = Graph(), (512, 256)
    if reader == "GatherBlockQuantized":
        gather(graph, np.uint8, shape, np.arange(3), has_zero=True)
    else:
        shape = (512, 16, 4, 4) if reader == "Conv" else shape
        operands = map(graph.constant, (levels(ml_dtypes.int4, shape), scales(512)))
        values = graph.op("DequantizeLinear", *operands, axis=0)
        x = graph.input(
            np.arange(3) if reader == "Gather" else scales((1, 16, 6, 6) if reader == "Conv" else shape)
        )
        graph.output(graph.op(reader, *((x, values) if reader == "Conv" else (values, x))))
    model = with_domain(graph)
    result = harness.run(model, graph.arrays, tmp_path)
    [expected] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, graph.inputs)
    np.testing.assert_allclose(result.outputs[0], expected, rtol=1e-4, atol=1e-3)
    assert result.manifest["memory"]["weight_bytes"] < 1.05 * model.ByteSize()
    assert reader == "Conv" or result.manifest["memory"]["arena_bytes"] < 4096


def test_scales_of_another_shape_are_refused(tmp_path):
    graph = Graph()
    gather(graph, ml_dtypes.int4, (9, 32), np.arange(3), has_zero=False)
    graph.constants["c1"] = scales((9, 3))
    message = command_support.refusal(command_support.save(with_domain(graph), tmp_path))
    assert "scale" in message
    assert "[9, 2]" in message
