"""Movement, elementwise and reduction operators along axes that a run chooses, against ONNX Runtime.

Most cases are built twice: with ranges on the inputs, and with masks that give the same axes extents.
"""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import command_support
import harness
from ranged import Ranged

END, BEGINNING = np.iinfo(np.int64).max, np.iinfo(np.int64).min
# `twin` always equals `rows`, which only a run can tell.
RANGES = {"rows": (0, 21), "twin": (0, 21), "columns": (1, 5), "filled": (3, 12)}
SIZES = [
    {"rows": rows, "twin": rows, "columns": columns, "filled": filled}
    for rows, columns, filled in ((0, 1, 3), (1, 5, 4), (2, 2, 12), (8, 1, 7), (9, 4, 8), (21, 5, 12))
]


class Masked(Ranged):
    """Its inputs have the bounds as their shapes, and a mask for each name picks the actual elements."""

    def __init__(self, opset, **ranges):
        super().__init__(opset, **ranges)
        self.masks = {}

    def tensor(self, *shape, **options):
        x = super().tensor(
            *(self.ranges[size][1] if size in self.ranges else size for size in shape), **options
        )
        for axis, size in enumerate(shape):
            x = self.op("Compress", x, self.mask(size), axis=axis) if size in self.ranges else x
        return x

    def mask(self, name):
        if name not in self.masks:
            self.masks[name] = super().tensor(
                self.ranges[name][1],
                fill=lambda shape, sizes: self.generator.permutation(*shape) < sizes[name],
            )
        return self.masks[name]

    def flags(self):
        """These rules would take the extents out of some cases."""
        return ["--disable_rewrite", "masked_reduce,defer_extract,mask_put_to_where"]


@pytest.fixture(params=[Ranged, pytest.param(Masked, marks=pytest.mark.long)])
def g(request):
    return request.param(19, **RANGES)


def floats(g, x):
    return g.op("Cast", x, to=TensorProto.FLOAT)


def test_elementwise_operators_and_reductions(g, tmp_path):
    x, y, filled = g.tensor("rows", 5), g.tensor("twin", 1), g.tensor("filled", 3)
    both = g.tensor("rows", "columns")
    g.case("Where", g.op("Less", x, y), g.op("Sigmoid", x), g.tensor(5))
    g.case("Mul", y, g.op("Transpose", y))
    g.case("Add", x, g.op("Slice", filled, g.ints(0, 0), g.ints(1, 1)))
    # Its rows are 1 in some runs, and then repeat.
    g.case(
        "Add",
        x,
        g.op(
            "Slice",
            x,
            g.ints(0),
            g.op(
                "Sub",
                g.op("Mul", g.size(x), g.op("Mod", g.size(x), g.ints(2))),
                g.op("Sub", g.op("Mod", g.size(x), g.ints(2)), g.ints(1)),
            ),
        ),
    )
    g.case("Cast", g.op("Clip", both, "", g.scalar(0.5, np.float32)), to=TensorProto.INT32)
    for op in ("ReduceSum", "ReduceProd", "ReduceL2"):
        g.case(op, both, g.ints(0), keepdims=0)
    g.case("ReduceSum", both)
    g.case("ReduceMax", x, g.ints(1))
    for op in ("ReduceMax", "ReduceMin", "ReduceMean", "ReduceLogSumExp"):
        g.case(op, filled, g.ints(0))
    integers = g.tensor("filled", dtype=np.int32)
    g.case("ReduceMean", integers)
    g.case("ArgMin", integers, select_last_index=1)
    g.case("ArgMax", g.op("Sub", filled, g.scalar(np.inf, np.float32)), select_last_index=1)
    g.case("ArgMax", x, axis=1, keepdims=0)
    g.case("Hardmax", both)
    g.case("Softmax", both, axis=0)
    g.case("LogSoftmax", both)
    g.case("CumSum", x, g.scalar(0), reverse=1, exclusive=1)
    g.check(tmp_path, SIZES)


def test_shapes(g, tmp_path):
    x, other, both = g.tensor("rows", 4), g.tensor("filled", 4), g.tensor("rows", "columns")
    count = g.size(x)
    g.case("Shape", both)
    g.case("Size", both)
    g.case("Squeeze", g.op("Transpose", g.op("Unsqueeze", both, g.ints(0, -1))), g.ints(0))
    for shape in (
        (-1, 2),
        (2, -1),
        (2, count, 2),
        (g.op("Mul", count, g.size(x, 1)), 1),
        (g.size(g.tensor("twin")), 4),
    ):
        g.case("Reshape", x, g.ints(*shape), allowzero=int(-1 not in shape))
    g.case("Reshape", g.op("Transpose", both), g.ints(-1))
    g.case("Reshape", g.tensor("filled", "columns", 6), g.ints(0, -1, 2))
    g.case("Flatten", g.tensor(2, "rows", 3), axis=2)
    g.case("Concat", x, g.tensor(2, 4), other, x, axis=0)
    g.case("Concat", both, x, g.tensor("twin", 1), axis=1)
    whole = g.op("Neg", g.tensor(21, 4))
    g.case("Concat", g.op("Slice", whole, g.ints(0), count), other, axis=0)
    g.case("Abs", whole)  # the rows beyond the slice are still needed
    g.case("Tile", both, g.ints(2, 3))
    g.case("Tile", other, g.op("Shape", both))
    g.case("Expand", g.tensor(3), g.ints(count, 1))
    seven = numpy_helper.from_array(np.array([7], np.int32))
    g.case("ConstantOfShape", g.op("Add", g.op("Shape", both), g.ints(1, 0)), value=seven)
    g.output(*g.op_with_outputs("Split", 2, x, g.ints(1, 3), axis=1))
    g.output(*g.op_with_outputs("Split", 2, g.op("Concat", other, x, axis=0), g.ints(g.size(other), count)))
    g.output(*g.op_with_outputs("Split", 2, other, num_outputs=2))
    blocks = g.case("DepthToSpace", g.tensor(2, 8, "filled", "columns"), blocksize=2)
    g.case("SpaceToDepth", blocks, blocksize=2)
    g.case("Trilu", both, g.op("Squeeze", g.op("Sub", g.size(both, 1), count)))
    g.case("EyeLike", both, k=1)
    g.check(tmp_path, SIZES)


def test_slices(g, tmp_path):
    x, table = g.tensor("rows", 2), g.weights(9, 2)
    count = g.size(x)
    half, minus = g.op("Div", count, g.ints(2)), g.op("Neg", count)
    for data, start, stop, step in (
        *((x, *span) for span in ((1, -1, 1), (-3, END, 2), (0, 2, 1), (9, END, 1), (BEGINNING, -5, END))),
        *((x, *span) for span in ((END, BEGINNING, -2), (-2, 3, -1), (-30, BEGINNING, -1), (4, -30, -END))),
        (x, half, END, 1),
        (x, 0, END, g.size(g.tensor("columns"))),
        (table, half, count, 1),
        (table, minus, END, 1),
        (table, g.op("Sub", count, g.ints(5)), minus, -2),
    ):
        g.case("Slice", data, g.ints(start), g.ints(stop), g.ints(0), g.ints(step))
    g.check(tmp_path, SIZES)


def test_slices_and_ranges_at_positions_from_the_data(tmp_path):
    g = Ranged(19, rows=(0, 9), turn=(0, 99))
    spans = [(1, 4, 1), (-3, END, 2), (END, BEGINNING, -1), (BEGINNING, END, END), (5, -20, -3), (7, 2, 1)]
    ranges = [(0, 5, 1), (END - 3, END, 2), (4, -7, -3), (3, 3, 1), (BEGINNING, END, 1 << 62), (2, 9, -1)]

    def chosen(table, place, *shape):
        return g.tensor(
            *shape, fill=lambda _, sizes: np.full(shape, table[sizes["turn"] % len(table)][place])
        )

    g.tensor("turn")
    x, (start, stop, step) = g.tensor("rows", 3), (chosen(spans, place, 1) for place in range(3))
    g.case("Slice", x, start, stop, g.ints(0), step)
    g.case("Slice", x, start, stop, chosen([[0], [-1], [1], [-2]], 0, 1))
    counted = g.op("Range", *(chosen(ranges, place) for place in range(3)))
    g.output(counted)
    program = g.build(tmp_path, ["--max_extent", f"{counted}=5"])
    for turn in range(12):
        g.resize({"rows": (9, 0, 4, 6, 1)[turn % 5], "turn": turn})
        first, second, third = program.run(g.arrays)
        np.testing.assert_array_equal(third, np.array(range(*ranges[turn % 6]), np.int64), strict=True)
        data, span = g.inputs[x], spans[turn % 6]
        np.testing.assert_array_equal(first, data[slice(*span)], strict=True)
        wanted = data[:, slice(*span[:2])] if turn % 4 in (1, 2) else data[slice(*span[:2])]
        np.testing.assert_array_equal(second, wanted, strict=True)


def test_shapes_from_the_data(tmp_path):
    g = Ranged(19, rows=(1, 6))
    x = g.tensor("rows", 4)

    def given(values):
        return g.tensor(len(values(1)), fill=lambda _, sizes: np.array(values(sizes["rows"])))

    g.case("Reshape", x, given(lambda rows: [2, 2 * rows]))
    g.case("Expand", x, given(lambda rows: [7 - rows, rows, 1]))
    g.case("Tile", x, given(lambda rows: [rows % 3, 2]))
    g.case("ConstantOfShape", given(lambda rows: [rows - 1]))
    for mode in ("constant", "edge"):
        g.case("Pad", x, given(lambda rows: [rows, 3 - rows, 1, rows - 1]), mode=mode)
    flags = [f"--max_extent={name}=13" for name in g.outputs]
    g.output(*g.op_with_outputs("Split", 2, x, given(lambda rows: [rows // 2, rows - rows // 2])))
    program = g.check(tmp_path, flags=flags)
    for place, operand in enumerate(g.arrays[1:], 1):
        for value in (END, BEGINNING, -20, 14):
            with pytest.raises(harness.CommandError, match="gave status 2"):
                program.run([*g.arrays[:place], np.full_like(operand, value), *g.arrays[place + 1 :]])


def test_ranges_and_arithmetic_on_shapes(g, tmp_path):
    count, width = (g.op("Squeeze", g.size(g.tensor(name))) for name in ("rows", "columns"))
    real, width = floats(g, count), g.op("Max", width, g.scalar(1))

    def single(value):
        return g.scalar(value, np.float32)

    g.case("Range", g.scalar(0), count, g.scalar(1))
    g.case("Range", width, g.op("Add", count, width), g.scalar(3))
    g.case("Range", count, g.scalar(2), g.op("Neg", width))
    g.case("Range", real, single(1), single(-2))
    g.case("Range", single(0.5), real, single(0.75))
    thirds = g.op("Div", g.op("Sub", real, single(2)), single(3))
    for size in (
        g.op("Floor", g.op("Add", thirds, single(1))),
        g.op("Ceil", g.op("Mul", real, single(0.25))),
        g.op("Add", thirds, single(2)),
        g.op("Mul", real, single(1.3)),
        g.op("Sqrt", real),
        g.op("Div", real, floats(g, width)),
        g.op("Mod", g.op("Neg", count), g.scalar(8)),
        g.op("Mod", g.op("Sub", count, g.scalar(7)), width),
        g.op("Div", g.op("Sub", count, g.scalar(3)), g.scalar(4)),
    ):
        g.case("ConstantOfShape", g.op("Unsqueeze", g.op("Cast", size, to=TensorProto.INT64), g.ints(0)))
    g.check(tmp_path, SIZES)


def test_pads(g, tmp_path):
    x, filled = g.tensor("rows", 4), g.tensor("filled", "columns")
    to_multiple = g.op("Mod", g.op("Neg", g.size(x)), g.ints(8))
    g.case("Reshape", g.op("Pad", x, g.ints(0, 0, to_multiple, 0)), g.ints(-1, 8, 4))
    g.case("Pad", x, g.ints(0, 1, g.op("Sub", g.ints(5), g.size(x)), 0), g.scalar(-1, np.float32))
    g.case("Pad", x, g.ints(0, 1, 0, 2), mode="edge")
    g.case("Pad", filled, g.ints(-2, 1, 3, -1))
    g.case("Pad", filled, g.ints(g.size(x), 2, 1, g.size(x)), mode="edge")
    shorter = g.op("Sub", g.size(filled, 1), g.ints(1))
    for mode in ("reflect", "wrap"):
        g.case("Pad", filled, g.ints(2, 0, 1, 0), mode=mode)
        g.case("Pad", filled, g.ints(0, shorter, g.op("Div", g.size(filled), g.ints(2)), 0), mode=mode)
    g.case("CenterCropPad", filled, g.ints(7, 2))
    g.case("CenterCropPad", g.tensor(6, 2), g.op("Shape", filled))
    g.check(tmp_path, SIZES)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_pads_longer_than_the_axis(mode, tmp_path):
    """ONNX Runtime lacks these."""
    g = Ranged(19, length=(0, 9))
    g.case("Pad", g.tensor(2, "length"), g.ints(0, 5, 0, 7), mode=mode)
    program = g.build(tmp_path)
    for length in (1, 2, 3, 6, 9):
        g.resize({"length": length})
        np.testing.assert_array_equal(*program.run(g.arrays), np.pad(*g.arrays, ((0, 0), (5, 7)), mode))
    g.assert_run_fails(program, {"length": 0}, "size")


def test_gathers_and_scatters(g, tmp_path):
    x, filled = g.tensor("rows", 3), g.tensor("filled", 3)
    places = g.indices("rows", below="filled")
    g.case("Gather", filled, places)
    g.case("Gather", x, g.indices("twin", 2, below="rows"))
    g.case("Gather", filled, g.ints(-1, 0, -3))
    g.case("Gather", filled, g.scalar(-2))
    g.case("Gather", filled, g.op("Squeeze", g.op("Div", g.size(filled), g.ints(2))))
    g.case("Gather", x, g.scalar(1), axis=1)
    tuples = g.op("Unsqueeze", places, g.ints(1))
    g.case("GatherND", filled, tuples)
    g.case(
        "GatherND", g.tensor("filled", "columns", 2), g.indices("filled", 1, below="columns"), batch_dims=1
    )
    g.case("ScatterND", filled, tuples, g.tensor("twin", 3), reduction="add")
    best = g.op("ArgMax", x, axis=1)
    g.case("GatherElements", x, best, axis=1)
    g.case("GatherElements", filled, g.indices(2, "columns", below=3), axis=1)
    g.case("ScatterElements", x, best, g.tensor("twin", 1), axis=1, reduction="mul")
    g.case("OneHot", best, g.op("Squeeze", g.size(filled)), g.constant(np.float32([0, 1])))
    lengths = g.indices("columns", below="filled", signed=False)
    g.case("ReverseSequence", g.tensor("filled", "columns", 2), lengths)
    g.check(tmp_path, SIZES)


@pytest.mark.long
def test_large_bounds(tmp_path):
    g = Masked(19, rows=(1, 8209), twin=(1, 8209))
    x, column = g.tensor("rows", 3), g.tensor("twin", 1)
    g.case("Gather", g.tensor(2, 8209), g.op("NonZero", g.mask("rows")), axis=1)
    g.case("Cast", g.op("Sub", g.tensor(3), g.op("Mul", x, column)), to=TensorProto.FLOAT16)
    g.case("Concat", x, column, axis=1)
    g.case("ReduceMax", x)
    g.case("ReduceMean", x, g.ints(0))
    g.case("ReduceSum", g.op("Transpose", x), g.ints(0), keepdims=0)
    g.case("ArgMin", x, axis=1)
    g.case("Softmax", x)
    g.check(tmp_path, [{"rows": rows, "twin": rows} for rows in (1, 82, 2463, 8209)])


def test_a_long_sum_of_gathered_terms(tmp_path):
    """Its axes do not merge, and its bound is enough for two rounds."""
    g = Ranged(19, batch=(1, 300), length=(1, 300))
    g.case(
        "NegativeLogLikelihoodLoss",
        g.tensor("batch", 3, "length"),
        g.indices("batch", "length", below=3, signed=False),
    )
    g.check(tmp_path, [{"batch": 2, "length": 7}, {"batch": 300, "length": 299}])


def lowered(g, folder):
    model = command_support.save(g.model(), folder)
    result = command_support.ingot(
        "build", model, "-o", folder, "--no_compile", "--dump_after=lower", *g.flags()
    )
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def test_equal_sizes_are_known_to_be(tmp_path):
    g = Ranged(19, past=(0, 100), length=(1, 412))
    x, table = g.tensor("length", 2), g.weights(512, 2)
    length, past = g.size(x), g.size(g.tensor("past"))
    total = g.op("Add", past, length)

    def part(data, start, stop):
        return g.op("Slice", data, g.ints(start), g.ints(stop))

    g.case("Add", x, part(table, 0, length))
    g.case("Add", x, part(table, past, total))
    g.case("Add", part(x, 1, END), part(x, 0, -1))
    g.case("Add", part(x, 0, 3), part(x, -3, END))
    counted = g.op("Range", g.op("Squeeze", past), g.op("Squeeze", total), g.scalar(1))
    g.case("Add", x, g.op("Unsqueeze", floats(g, counted), g.ints(1)))
    padded = g.op("Pad", x, g.ints(0, 0, g.op("Mod", g.op("Neg", length), g.ints(8)), 0))
    g.case("Add", x, part(g.op("Reshape", g.op("Reshape", padded, g.ints(-1, 16)), g.ints(-1, 2)), 0, length))
    turned = g.op("Mod", g.ints(-3), length)
    g.case("Add", x, g.op("Concat", part(x, turned, END), part(x, 0, turned), axis=0))
    # As PyTorch writes expand(length, -1).
    shape = g.ints(length, -1)
    wanted = g.op("Where", g.op("Equal", shape, g.ints(-1, -1)), g.ints(1, 1), shape)
    g.case("Add", x, g.op("Expand", g.tensor(1, 2), wanted))
    graph = lowered(g, tmp_path)
    assert "map" in graph
    assert "check" not in graph
    assert "measure" not in graph


def test_a_reshape_needs_no_more_room_than_its_input(tmp_path):
    g = Ranged(19, rows=(0, 1000), twin=(0, 1000))
    parts = g.op("Reshape", g.tensor("rows", 364), g.ints(g.size(g.tensor("twin")), -1, 4))
    g.case("ReduceSum", g.op("CumSum", parts, g.scalar(1)), g.ints(2))
    sizes = [{"rows": rows, "twin": twin} for rows, twin in ((1000, 1000), (1000, 1), (2, 7))]
    program = g.check(tmp_path, sizes, atol=1e-2)
    assert program.manifest["memory"]["arena_bytes"] < 2 * 1000 * 364 * 4


def test_sizes_that_do_not_fit_end_the_run(tmp_path):
    g = Ranged(19, length=(1, 20), even=(2, 9), unit=(1, 3), some=(0, 4), wanted=(1, 4))
    x = g.tensor("length", 2)
    g.case("Add", x, g.op("Slice", g.weights(12, 2), g.ints(0), g.size(x)))
    g.case("Reshape", g.tensor("even"), g.ints(2, -1))
    g.case("Squeeze", g.tensor("unit", 2), g.ints(0))
    g.case("Gather", g.tensor("some", 2), g.tensor(3, fill=lambda shape, _: np.ones(shape, np.int64)))
    g.case("Expand", g.tensor(3), g.size(g.tensor("wanted")))
    fitting = {"length": 12, "even": 8, "unit": 1, "some": 2, "wanted": 1}
    program = g.check(tmp_path, [fitting])
    for misfit in ({"length": 13}, {"even": 7}, {"unit": 2}, {"wanted": 2}):
        g.assert_run_fails(program, fitting | misfit, "size")
    for misfit in ({"some": 1}, {"some": 0}):
        g.assert_run_fails(program, fitting | misfit, "index")


@pytest.mark.parametrize(
    ("op", "operands", "phrase"),
    [
        ("Squeeze", [], "name the axes to remove"),
        ("Squeeze", [[1]], "whose size is not 1"),
        ("Reshape", [[100, 7]], "cannot reshape"),
        ("Expand", [[1, 12]], "do not broadcast"),
        ("Gather", [5], "index 5 is out of range"),
        ("Pad", [[-5, 0, 0, 0]], "do not suit"),
    ],
)
def test_what_no_run_can_do_is_refused(op, operands, phrase, tmp_path):
    g = Ranged(19, batch=(1, 4), length=(2, 9))
    g.case(op, g.tensor("batch", "length"), *map(g.constant, operands))
    assert phrase in command_support.refusal(command_support.save(g.model(), tmp_path), *g.flags())
