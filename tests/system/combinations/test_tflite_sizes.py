"""The sizes that a TFLite file leaves open take ranges."""

import numpy as np
import pytest

import harness
import tflite_files
from command_support import ingot
from compiler.read.tflite import cases
from tflite_files import Net

GROUPS = ("network", "layers", "arithmetic", "activations", "movement", "only_floats", "lstm")


def opened(net):
    """Gives the flags that make each input's first axis a range around its size."""
    graph, flags = net.model.subgraphs[0], []
    for tensor in (graph.tensors[index] for index in graph.inputs if graph.tensors[index].shape):
        first, *others = tensor.shape
        tensor.shapeSignature = [-1, *others]
        flags.append(
            f"--input_shape={tensor.name}:" + ",".join([f"{min(first, 2)}..{first + 2}", *map(str, others)])
        )
    return flags


@pytest.mark.long
@pytest.mark.parametrize("case", [f"{group}-float32" for group in GROUPS] + ["network-int8", "movement-int8"])
def test_a_range_changes_no_result(case, tmp_path):
    net = cases.make(case)
    (frame,), is_float = net.frames(1), case.endswith("float32")
    (expected,) = (tflite_files.litert_results if is_float else tflite_files.micro_results)(
        net.bytes(), [frame]
    )
    flags = opened(net)
    outputs = harness.run(net.save(tmp_path), frame, tmp_path, flags=flags, optimisation="-O0").outputs
    for actual, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, 1e-4 * is_float, 2e-5 * is_float, strict=True)


def test_shapes_that_the_model_computes_follow_the_batch(tmp_path):
    """As Keras flattens a map, and makes a first state."""
    net = Net()
    x, ints = net.input((1, 3, 2), "float32"), net.integers
    shape = net.op("SHAPE", x, shape=(3,), dtype="int32", kind="Shape", outType=2)
    span = ints([0]), ints([1]), ints([1])
    batch = net.op("STRIDED_SLICE", shape, *span, shape=(), kind="StridedSlice", shrinkAxisMask=1)
    flat = net.op("PACK", batch, ints(6), shape=(2,), kind="Pack", valuesCount=2)
    twos = net.op("FILL", flat, net.constant(np.array(2, np.float32)), shape=(1, 6), dtype="float32")
    net.output(net.op("MUL", net.op("RESHAPE", x, flat, shape=(1, 6)), twos, kind="Mul"))
    net.graph.tensors[x.index].shapeSignature = [-1, 3, 2]
    net.graph.tensors[-1].shapeSignature = [-1, 6]
    assert not ingot("inspect", net.save(tmp_path), "--dim=batch=3").stderr
    program = harness.build(net.save(tmp_path), tmp_path, flags=["--dim=batch=1..4"], optimisation="-O0")
    for size in (1, 4):
        array = tflite_files.draw(net.random, (size, 3, 2), "float32")
        harness.assert_same_bits(*program.run([array]), 2 * array.reshape(size, 6))
