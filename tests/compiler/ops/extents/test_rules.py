"""How run-time extents pass through each class of operator."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import harness
from compiler.ops.extents.selections import Selections

END = np.iinfo(np.int64).max


def test_elementwise_and_reductions(tmp_path):
    g = Selections()
    rows, columns, some = g.mask(21), g.mask(5), g.mask(21, fewest=1)
    x, y, filled = g.chosen(rows, 21, 5), g.chosen(g.twin(rows), 21, 1), g.chosen(some, 21, 3)
    both = g.op("Compress", x, columns, axis=1)
    g.case("Where", g.op("Less", x, y), g.op("Sigmoid", x), g.input(g.random(5)))
    g.case("Mul", y, g.op("Transpose", y))
    g.case("Add", x, g.op("Slice", filled, g.ints(0, 0), g.ints(1, 1)))  # an extent that is always 1
    g.case("Cast", g.op("Clip", both, "", g.scalar(0.5, np.float32)), to=TensorProto.INT32)
    for op in ("ReduceSum", "ReduceProd", "ReduceL2"):
        g.case(op, both, g.ints(0), keepdims=0)
    g.case("ReduceSum", both)
    g.case("ReduceMax", x, g.ints(1))
    for op in ("ReduceMax", "ReduceMin", "ReduceMean", "ReduceLogSumExp"):
        g.case(op, filled, g.ints(0))
    integers = g.chosen(some, 21, dtype=np.int32)
    g.case("ReduceMean", integers)
    g.case("ArgMin", integers, select_last_index=1)
    g.case("ArgMax", g.op("Sub", filled, g.scalar(np.inf, np.float32)), select_last_index=1)
    g.case("ArgMax", x, axis=1, keepdims=0)
    g.case("Softmax", both, axis=0)
    g.case("LogSoftmax", both)
    g.case("CumSum", x, g.scalar(0), reverse=1, exclusive=1)
    g.check(tmp_path)


def test_shapes(tmp_path):
    g = Selections()
    rows, columns = g.mask(7), g.mask(4, fewest=1)
    x, other = g.chosen(rows, 7, 4), g.chosen(g.mask(3), 3, 4)
    both, count = g.op("Compress", x, columns, axis=1), g.size(x)
    g.case("Shape", both)
    g.case("Size", both)
    g.case("Squeeze", g.op("Transpose", g.op("Unsqueeze", both, g.ints(0, -1))), g.ints(0))
    g.case("Reshape", x, g.ints(-1, 2))
    g.case("Reshape", both, g.ints(-1))
    g.case("Reshape", x, g.ints(2, -1))
    g.case("Reshape", x, g.op("Concat", g.ints(2), count, g.ints(2), axis=0), allowzero=1)
    g.case("Reshape", x, g.op("Concat", g.op("Mul", count, g.size(x, 1)), g.ints(1), axis=0), allowzero=1)
    g.case("Flatten", g.chosen(rows, 2, 7, 3, axis=1), axis=2)
    g.case("Concat", x, g.input(g.random(2, 4)), other, x, axis=0)
    g.case("Concat", both, x, g.chosen(g.twin(rows), 7, 1), axis=1)
    whole = g.op("Neg", g.input(g.random(7, 4)))
    g.case("Concat", g.op("Slice", whole, g.ints(0), count), other, axis=0)
    g.case("Abs", whole)  # the rows beyond the slice are still needed
    g.case("Tile", both, g.ints(2, 3))
    g.case("Expand", g.input(g.random(3)), g.op("Concat", count, g.ints(1), axis=0))
    seven = numpy_helper.from_array(np.array([7], np.int32))
    g.case("ConstantOfShape", g.op("Add", g.op("Shape", both), g.ints(1, 0)), value=seven)
    g.case("Range", g.scalar(0), g.op("Squeeze", count), g.scalar(1))
    as_float = g.op("Cast", g.op("Squeeze", count), to=TensorProto.FLOAT)
    g.case("Range", as_float, g.scalar(1, np.float32), g.scalar(-2, np.float32))
    for start, stop, step in ((1, -1, 1), (-3, END, 2), (0, 2, 1), (END, -END, -2), (9, END, 1)):
        g.case("Slice", x, g.ints(start), g.ints(stop), g.ints(0), g.ints(step))
    g.case("Slice", g.input(g.random(9)), g.op("Div", count, g.ints(2)), count)
    g.case("Pad", x, g.ints(0, 1, 0, 2), mode="edge")
    up_to_five = g.op("Concat", g.ints(0, 1), g.op("Sub", g.ints(5), count), g.ints(0), axis=0)
    g.case("Pad", x, up_to_five, g.scalar(-1, np.float32))
    g.output(*g.op_with_outputs("Split", 2, x, g.ints(1, 3), axis=1))
    lengths = g.op("Concat", g.size(other), count, axis=0)
    g.output(*g.op_with_outputs("Split", 2, g.op("Concat", other, x, axis=0), lengths))
    g.check(tmp_path)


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


def test_large_bounds_go_in_bands(tmp_path):
    g = Selections()
    mask = g.mask(8209, fewest=1)  # a prime, so the last band reaches beyond the bound
    x, column = g.chosen(mask, 8209, 3), g.chosen(g.twin(mask), 8209, 1)
    g.case("Gather", g.input(g.random(2, 8209)), g.op("NonZero", mask), axis=1)
    g.case("Cast", g.op("Sub", g.input(g.random(3)), g.op("Mul", x, column)), to=TensorProto.FLOAT16)
    g.case("Concat", x, column, axis=1)
    g.case("ReduceMax", x)
    g.case("ReduceMean", x, g.ints(0))
    g.case("ReduceSum", g.op("Transpose", x), g.ints(0), keepdims=0)
    g.case("ArgMin", x, axis=1)
    g.case("Softmax", x)
    program = g.check(tmp_path)
    assert program.source.count("for (ptrdiff_t turn") >= len(g.outputs)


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
    program = g.check(tmp_path, share_all=True)
    assert program.source.count("for (ptrdiff_t turn") >= 2, "Gemm and Conv stop where the batch ends"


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
