"""Slice, Split, Pad and CenterCropPad."""

import numpy as np

from compiler.ops.movement import INT64, Movement, mixed_dtypes


def test_slice_bounds_and_steps(tmp_path):
    cases = Movement()
    x = cases.input(cases.array([7]))
    for start in (INT64.min, -8, -2, 0, 3, 7, INT64.max):
        parts = [
            cases.op("Slice", x, *(cases.ints([value]) for value in (start, end, 0, step)))
            for end in (INT64.min, -8, -1, 0, 4, 8)
            for step in (-9, -2, -1, 1, 3)
        ]
        cases.output(cases.op("Concat", *parts, axis=0))
    for start, end, step, kept in [
        (0, INT64.max, INT64.max, [0]),
        (INT64.max, INT64.min, INT64.min, [6]),
        (INT64.min, INT64.max, 3, [0, 3, 6]),
        (3, INT64.max, -1, []),
    ]:
        sliced = cases.op("Slice", x, cases.ints([start]), cases.ints([end]), "", cases.ints([step]))
        cases.expect(sliced, cases.inputs[x][kept])
    empty = cases.array([0, 2])
    backwards = (cases.ints([value]) for value in (-1, INT64.min, 0, -1))
    cases.expect(cases.op("Slice", cases.input(empty), *backwards), empty)
    cases.check(tmp_path, optimisation="-O0")


def test_split_forms(tmp_path):
    cases = Movement()
    for dtype, (size, lengths, by_count) in zip(
        mixed_dtypes(4),
        [(7, [3, 3, 1], True), (4, [2, 2, 0], True), (0, [0, 0], True), (5, [0, 4, 1], False)],
        strict=True,
    ):
        x = cases.array([2, size], dtype)
        inputs, attributes = ([], {"num_outputs": len(lengths)}) if by_count else ([cases.ints(lengths)], {})
        names = cases.op_with_outputs("Split", len(lengths), cases.input(x), *inputs, axis=-1, **attributes)
        for name, part in zip(names, np.split(x, np.cumsum(lengths)[:-1], axis=1), strict=True):
            cases.expect(name, part)
    cases.check(tmp_path)


def test_attribute_forms(tmp_path):
    cases = Movement(opset=9)
    x = cases.random(4, 6)
    cases.output(cases.op("Slice", x, starts=[1, -4], ends=[INT64.max, -1]))
    cases.output(cases.op("Slice", x, starts=[2], ends=[100], axes=[1]))
    cases.output(
        *cases.op_with_outputs("Split", 2, x, split=[1, 5], axis=1), *cases.op_with_outputs("Split", 2, x)
    )
    cases.output(
        cases.op("Pad", x, pads=[1, -2, 0, 3], value=1.5), cases.op("Pad", x, pads=[0, 2, 0, 1], mode="edge")
    )
    cases.check(tmp_path)


def test_pad_sweep(tmp_path):
    cases = Movement()
    for index, dtype in enumerate(mixed_dtypes(24)):
        mode = ("constant", "edge", "reflect", "wrap")[(index + index // 4) % 4]
        x = cases.array(cases.shape(1 + index % 3), dtype)
        axes = cases.rng.permutation(x.ndim)[: cases.rng.integers(1, 4)]
        widths, kept, pads = [(0, 0)] * x.ndim, [slice(None)] * x.ndim, []
        for axis in axes:
            size = x.shape[axis]
            before, after = cases.rng.integers(
                -((size - 1) // 2), 3 * size if index % 5 == 0 else size + 1, 2
            )
            widths[axis], kept[axis] = (
                (max(before, 0), max(after, 0)),
                slice(max(-before, 0), size + min(after, 0)),
            )
            pads.append((before, after))
        value = cases.array([], dtype)
        inputs = (
            cases.operand(x),
            cases.ints(np.array(pads).T.ravel()),
            cases.operand(value),
            cases.ints(axes - x.ndim),
        )
        options = {"constant_values": value} if mode == "constant" else {}
        cases.expect(cases.op("Pad", *inputs, mode=mode), np.pad(x[tuple(kept)], widths, mode, **options))
    cases.check_guarded(tmp_path)


def test_pad_edges(tmp_path):
    cases = Movement()
    x, value = cases.array([3]), np.float32(7)
    for array, pads, mode, expected in [
        (x, [-5, 4], "constant", np.full(2, value)),
        (x, [-1, -2], "reflect", x[:0]),
        (x[:0], [1, 2], "constant", np.full(3, value)),
        (x[:2], [5, 6], "reflect", np.pad(x[:2], (5, 6), "reflect")),
        (x, [3, 3], "wrap", np.tile(x, 3)),
        (np.zeros((0, 2), np.float32), [0, 1, 0, 1], "edge", np.zeros((0, 4), np.float32)),
        (np.array(value), [], "edge", np.array(value)),
    ]:
        cases.expect(
            cases.op("Pad", cases.input(array), cases.ints(pads), cases.input(value), mode=mode), expected
        )
    x = cases.array([7, 4, 2])
    name = cases.op("CenterCropPad", cases.input(x), cases.ints([7, 4]), axes=[-2, 0])
    cases.expect(name, np.pad(x[1:5], [(0, 0), (1, 2), (0, 0)]))
    cases.check_guarded(tmp_path)


def test_refusals(tmp_path):
    cases = Movement()
    x, one = cases.random(5), cases.ints([1])
    cases.op("Slice", x, one, one, "", cases.ints([0]))
    cases.op("Slice", x, one, cases.ints([1, 2]))
    cases.op_with_outputs("Split", 3, x, cases.ints([INT64.max, INT64.max, 7]))
    cases.op_with_outputs("Split", 4, x, num_outputs=4)
    cases.op("Pad", x, one)
    cases.op("Pad", x, cases.ints([INT64.max, INT64.max]))
    cases.op("Pad", x, cases.ints([-3, -3]))
    cases.op("Pad", x, cases.ints([-5, 1]), mode="edge")
    cases.op("Pad", x, cases.ints([1, 1]), one)
    cases.op("CenterCropPad", x, cases.ints([-1]))
    cases.assert_refused(
        tmp_path,
        [
            "a step is 0",
            "differ in length",
            f"does not split into [{INT64.max}",
            "does not split into 4",
            "1 pads but needs 2",
            f"pads of {INT64.max}",
            "pads of -3 and -3",
            "mode edge has no elements",
            "constant_value is int64",
            "negative size",
        ],
    )
