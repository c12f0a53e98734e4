"""How run-time extents pass through each class of operator."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import harness
from compiler.sizes.selections import Selections


def test_indexing_and_selection(tmp_path):
    g = Selections()
    rows, some = g.mask(12), g.mask(12, fewest=3)
    x, filled, table = g.chosen(rows, 12, 3), g.chosen(some, 12, 3), g.input(g.random(12, 3))
    found = g.case("NonZero", g.op("Less", x, g.scalar(0, np.float32)))
    tuples, places = g.op("Transpose", found), g.op("Squeeze", g.op("NonZero", rows), g.ints(0))
    values = g.case("GatherND", x, tuples)
    g.case("ScatterND", x, tuples, g.op("Neg", values))
    g.case("ScatterND", table, g.op("Unsqueeze", places, g.ints(1)), x, reduction="add")
    g.case("Gather", filled, g.ints(-1, 0, -3))
    g.case("Gather", x, g.scalar(1), axis=1)
    best = g.op("ArgMax", x, axis=1)
    g.case("GatherElements", x, best, axis=1)
    g.case("ScatterElements", x, best, g.chosen(g.twin(rows), 12, 1), axis=1, reduction="mul")
    g.case("OneHot", best, g.scalar(3), g.constant(np.float32([0, 1])))
    g.output(*g.op_with_outputs("TopK", 2, filled, g.ints(2), axis=0))
    g.output(*g.op_with_outputs("TopK", 2, filled, g.op("Min", g.size(filled), g.ints(5)), axis=0, largest=0))
    g.output(*g.op_with_outputs("TopK", 2, g.chosen(some, 12, 40), g.input(np.array([3]))))
    g.case("Compress", filled, g.op("Greater", g.op("Reshape", filled, g.ints(-1)), g.scalar(0, np.float32)))
    small = g.op("Compress", g.input(g.generator.integers(0, 2, (12, 2, 2))), some, axis=0)
    g.output(*g.op_with_outputs("Unique", 4, g.chosen(rows, 12, 2, dtype=np.int64), sorted=0))
    g.output(*g.op_with_outputs("Unique", 4, small, axis=0))
    g.output(*g.op_with_outputs("Unique", 4, small, axis=-1, sorted=0))
    g.check(tmp_path)


def test_layers_over_a_batch(tmp_path):
    g = Selections()
    rows, some = g.mask(80), g.mask(7, fewest=1)
    x, images = g.chosen(rows, 80, 120), g.chosen(some, 7, 8, 14, 14)

    def weights(*shape):
        return g.constant(g.random(*shape) / 8)

    hidden = g.case("Gemm", x, weights(100, 120), weights(100), transB=1)
    g.case("MatMul", g.op("LayerNormalization", hidden, weights(100)), weights(100, 2))
    narrow = g.chosen(rows, 80, 3)
    g.case("MatMul", g.op("Transpose", narrow), g.chosen(g.twin(rows), 80, 2))
    g.case("Gemm", narrow, narrow, g.chosen(g.twin(rows), 80, 1), transB=1)
    g.case("MatMul", g.chosen(some, 7, 2, 3), g.chosen(g.twin(some), 7, 3, 2))
    features = g.op("Relu", g.op("Conv", images, weights(16, 8, 3, 3), weights(16), pads=[1] * 4))
    g.case("Flatten", g.op("MaxPool", features, kernel_shape=[7, 7], strides=[7, 7]))
    g.case("Resize", images, "", "", g.op("Concat", g.size(images), g.ints(8, 3, 5), axis=0), mode="linear")
    corners = g.op("Abs", g.chosen(some, 7, 4))
    image_numbers = g.op("Compress", g.constant(np.arange(7) % 2), some)
    g.case("RoiAlign", g.input(g.random(2, 2, 4, 4)), corners, image_numbers, sampling_ratio=2)
    g.check(tmp_path, share_all=True)


def subgraph(nodes, inputs=()):
    outputs = [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes]
    return helper.make_graph(nodes, "inner", list(inputs), outputs)


def test_control_flow(tmp_path):
    g = Selections()
    mask = g.mask(6)
    x = g.chosen(mask, 6, 2)
    count = g.op("Squeeze", g.size(x))
    nothing = numpy_helper.from_array(np.zeros((0, 2), np.float32))
    g.case(
        "If",
        g.op("Less", count, g.scalar(2)),
        then_branch=subgraph([helper.make_node("Constant", [], ["nothing"], value=nothing)]),
        else_branch=subgraph([helper.make_node("Concat", [x, x], ["twice"], axis=0)]),
    )
    body = subgraph(
        [
            helper.make_node("Identity", ["goes"], ["goes_on"]),
            helper.make_node("Gather", [x, "turn"], ["row"]),
        ],
        [
            helper.make_tensor_value_info("turn", TensorProto.INT64, []),
            helper.make_tensor_value_info("goes", TensorProto.BOOL, []),
        ],
    )
    rows = g.op("Loop", count, g.scalar(True, bool), body=body)
    g.case("Reshape", rows, g.ints(-1))
    static = [helper.make_node("Neg", [g.input(g.random(rows))], [f"of_{rows}"]) for rows in (2, 3)]
    is_short = g.op("Less", count, g.scalar(4))
    g.case("If", is_short, then_branch=subgraph(static[:1]), else_branch=subgraph(static[1:]))
    g.case("Add", x, g.chosen(g.twin(mask), 6, 1))
    g.check(tmp_path, compiler="clang", sanitizers="", target="generic")


def test_narrow_types_keep_their_extents(tmp_path):
    g = Selections()
    x = g.chosen(g.mask(9), 9, 4)
    g.case("Softmax", g.op("MatMul", x, g.constant(g.random(4, 3))), axis=0)
    g.output(*g.op_with_outputs("TopK", 2, x, g.input(np.array([2]))))
    g.case("Concat", x, g.input(g.random(1, 4)), axis=0)
    program = harness.build(g.model(), tmp_path, flags=[harness.PARTITIONING, "--precision_mode_v2=fp16"])
    assert "float16" in {node["dtype"] for node in program.manifest["nodes"]}
    for _ in g.each_mask():
        for actual, expected in zip(program.run(g.arrays), g.reference(), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-2, strict=True)


def test_narrow_modes_do_not_round_what_decides_a_shape(tmp_path):
    g = Selections()
    close = g.input(np.float32([1e-10, 0, 1, 1.0001]))
    g.case("NonZero", close)
    g.case("Unique", close)
    boxes = g.input(np.float32([[[0, 4096, 1, 4097], [0, 4096, 1, 4097.5], [5, 5, 6, 6]]]))
    scores, least = g.input(np.float32([[[0.9, 0.8, 0.5001]]])), g.constant(np.float32([0.5]))
    g.case("NonMaxSuppression", boxes, scores, g.ints(3), least, least)
    count = g.op("Cast", g.size(g.chosen(g.mask(2051), 2051)), to=TensorProto.FLOAT)
    half = g.op("Cast", g.op("Mul", count, g.scalar(0.5, np.float32)), to=TensorProto.INT64)
    g.case("Slice", g.input(np.arange(2051)), g.ints(0), half)
    g.check(tmp_path, flags=["--precision_mode_v2=fp16"])
