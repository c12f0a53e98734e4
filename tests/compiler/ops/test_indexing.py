"""Gathers, scatters, and the selections that fold."""

import numpy as np
import pytest

import harness
from compiler.ops.movement import DTYPES, INT64, Movement, mixed_dtypes

COMBINATIONS = {
    "none": lambda _, new: new,
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def scattered(x, places, updates, reduction):
    result = x.astype(np.float32 if x.dtype.name in ("float16", "bfloat16") else x.dtype)
    with np.errstate(over="ignore"):
        for place, update in zip(places, updates, strict=True):
            result[place] = COMBINATIONS[reduction](result[place], update)
        return result.astype(x.dtype)


def element_indices(cases, x, axis):
    shape = [cases.rng.integers(1, 7 if place == axis else size + 1) for place, size in enumerate(x.shape)]
    indices = cases.rng.integers(-x.shape[axis], x.shape[axis], shape)
    places = [(*place[:axis], indices[place], *place[axis + 1 :]) for place in np.ndindex(*shape)]
    return indices, places


def tuple_indices(cases, outer, sizes):
    return np.stack([cases.rng.integers(-size, size, outer) for size in sizes], axis=-1)


def test_gather_sweep(tmp_path):
    cases = Movement()
    for index, dtype in enumerate(mixed_dtypes(24)):
        x = cases.array(cases.shape(1 + index % 3), dtype)
        data, axis = cases.operand(x), int(cases.rng.integers(x.ndim))
        indices, places = element_indices(cases, x, axis)
        narrow = cases.operand(indices.astype(np.int32))
        expected = np.array([x[place] for place in places]).reshape(indices.shape)
        cases.expect(cases.op("GatherElements", data, narrow, axis=axis - x.ndim), expected)
        cases.expect(cases.op("Gather", data, narrow, axis=axis), np.take(x, indices, axis))
        outer = [*x.shape[:axis], *cases.shape(index % 2)]
        tuples = tuple_indices(cases, outer, x.shape[axis : cases.rng.integers(axis, x.ndim) + 1])
        slices = np.array([x[(*place[:axis], *tuples[place])] for place in np.ndindex(*outer)])
        gathered = cases.op("GatherND", data, cases.operand(tuples), batch_dims=axis)
        cases.expect(gathered, slices.reshape([*outer, *slices.shape[1:]]))
    cases.check_guarded(tmp_path)


def test_scatter_sweep(tmp_path):
    cases = Movement()
    for index, dtype in enumerate(mixed_dtypes(24)):
        x, reduction = cases.array(cases.shape(1 + index % 3), dtype), list(COMBINATIONS)[index % 5]
        data, axis = cases.operand(x), int(cases.rng.integers(x.ndim))
        indices, places = element_indices(cases, x, axis)
        updates = cases.array(indices.shape, dtype)
        inputs = data, cases.operand(indices), cases.operand(updates)
        name = cases.op("ScatterElements", *inputs, axis=axis, reduction=reduction)
        cases.expect(name, scattered(x, places, updates.ravel(), reduction))
        tuples = tuple_indices(cases, [4], x.shape[: axis + 1])
        updates = cases.array([4, *x.shape[axis + 1 :]], dtype)
        name = cases.op("ScatterND", data, cases.operand(tuples), cases.operand(updates), reduction=reduction)
        cases.expect(name, scattered(x, map(tuple, tuples), updates, reduction))
    cases.check_guarded(tmp_path)


def test_evenly_spaced_and_empty_indices(tmp_path):
    cases = Movement()
    x = cases.random(6, 9)
    for indices in ([4, 2, 0], [3, 3, 3], [[0, 1, 2], [1, 2, 3]], [0, 1, 2, 4], [-1], np.zeros((2, 0))):
        for axis in (0, 1):
            cases.output(cases.op("Gather", x, cases.ints(indices), axis=axis))
        tuples = np.array(indices)[..., None]
        updates = cases.random(*tuples.shape[:-1], 9)
        cases.output(cases.op("ScatterND", x, cases.ints(tuples), updates, reduction="add"))
    cases.output(
        cases.op(
            "ScatterElements", x, cases.ints(np.ones((6, 9))), cases.random(6, 9), axis=1, reduction="add"
        )
    )
    none = cases.ints(np.zeros((0, 2)))
    cases.output(cases.op("GatherND", x, none), cases.op("GatherElements", x, none))
    cases.check_guarded(tmp_path)


def test_rows_are_vectors_and_even_steps_are_views(tmp_path):
    cases = Movement()
    x, rows = cases.random(6, 32), cases.input(np.array([[1], [4]]))
    cases.output(cases.op("GatherND", x, rows), cases.op("ScatterND", x, rows, cases.random(2, 32)))
    cases.output(cases.op("GatherElements", x, cases.op("Expand", rows, cases.ints([2, 32]))))
    cases.output(cases.op("Gather", x, cases.ints(range(31, 0, -2)), axis=1))
    cases.output(cases.op("Trilu", x), cases.op("Pad", x, cases.ints([2, 9, 2, 9]), mode="reflect"))
    assert {kernel["tier"] for kernel in cases.kernels(tmp_path)} == {"vector"}


def test_sequences_and_classes(tmp_path):
    cases = Movement(opset=24)
    for dtype in DTYPES[:6]:
        x, lengths = cases.array([4, 5, 9], dtype), np.array([0, 5, 1, 4])
        expected = np.stack(
            [np.concatenate([row[:n][::-1], row[n:]]) for row, n in zip(x, lengths, strict=True)]
        )
        name = cases.op(
            "ReverseSequence", cases.operand(x), cases.operand(lengths), batch_axis=0, time_axis=1
        )
        cases.expect(name, expected)
        update, starts, expected = cases.array([4, 2, 9], dtype), np.array([4, -1, INT64.max, 0]), x.copy()
        for row, start in enumerate(starts.tolist()):
            expected[row, [start % 5, (start + 1) % 5]] = update[row]
        inputs = cases.operand(x), cases.operand(update)
        cases.expect(cases.op("TensorScatter", *inputs, cases.operand(starts), mode="circular"), expected)
        cases.expect(cases.op("TensorScatter", *inputs), np.concatenate([update, x[:, 2:]], axis=1))
        values, classes = np.array([0, 3]).astype(dtype), cases.input(np.array([1.5, -2, 9, -10], np.float16))
        name = cases.op("OneHot", classes, cases.constant(np.float32([9.5])), cases.operand(values), axis=0)
        cases.expect(name, values[(np.arange(9)[:, None] == [1, 7, -1, -1]).astype(int)])
    cases.check_guarded(tmp_path)


def test_negative_classes_are_out_of_range_before_opset_11(tmp_path):
    cases = Movement(opset=9)
    name = cases.op("OneHot", cases.input(np.array([-1, 1])), cases.ints(2), cases.ints([0, 1]))
    cases.expect(name, np.array([[0, 0], [0, 1]]))
    cases.check(tmp_path)


def test_col2im(tmp_path):
    cases = Movement()
    for image, block, count, attributes in [
        ([5, 12], [2, 3], 40, {}),
        ([6, 7], [2, 2], 12, {"strides": [2, 3], "dilations": [2, 1], "pads": [1, 0, 2, 2]}),
        ([3, 4, 2], [3, 2, 1], 6, {}),
        ([9], [9], 1, {}),
    ]:
        columns = cases.random(2, 3 * int(np.prod(block)), count)
        name = cases.op("Col2Im", columns, cases.ints(image), cases.ints(block), **attributes)
        cases.output(name)
    cases.check_guarded(tmp_path)


def test_col2im_in_other_types(tmp_path):
    cases = Movement()
    for dtype in (np.float16, np.int8, np.float64, bool):
        name = cases.op(
            "Col2Im", cases.input(np.ones((1, 2, 3), dtype)), cases.ints([1, 4]), cases.ints([1, 2])
        )
        cases.expect(name, np.array([[[[1, 2, 2, 1]]]]), dtype)
    cases.check_guarded(tmp_path)


def test_indices_out_of_range_fail_the_run(tmp_path):
    cases = Movement(opset=24)
    x = cases.random(1, 3, 8)
    indices = [cases.input(np.zeros(shape, np.int64)) for shape in ([1, 1, 1], [2], [1, 1, 1], [2], [1], [1])]
    cases.output(
        cases.op("GatherElements", x, indices[0], axis=1),
        cases.op("GatherND", x, indices[1]),
        cases.op("ScatterElements", x, indices[2], cases.random(1, 1, 1), axis=1),
        cases.op("ScatterND", x, indices[3], cases.random(8)),
        cases.op("ReverseSequence", x, indices[4], batch_axis=0, time_axis=1),
        cases.op("TensorScatter", x, cases.random(1, 2, 8), indices[5]),
    )
    program = cases.check_guarded(tmp_path)
    for name in indices:
        for wrong in (4, -4, INT64.max, INT64.min, *([-1] if name in indices[4:] else [])):
            inputs = cases.inputs | {name: np.full_like(cases.inputs[name], wrong)}
            with pytest.raises(harness.CommandError, match="out of range"):
                program.run(list(inputs.values()))


def test_selections_of_constants(tmp_path):
    cases = Movement()
    x = cases.array([6, 2, 2]) % 2
    for array in (x, x[:0], np.float32([np.nan, -0.0, 2]), np.zeros(3, bool)):
        cases.expect(cases.op("NonZero", cases.constant(array)), np.array(np.nonzero(array)))
    for attributes in ({}, {"axis": 0}, {"axis": -1}):
        cases.output(
            cases.op("Compress", cases.input(x), cases.constant(np.array([False, True])), **attributes)
        )
        for is_sorted in (0, 1):
            cases.output(
                *cases.op_with_outputs("Unique", 4, cases.constant(x), sorted=is_sorted, **attributes)
            )
    cases.check(tmp_path, optimisation="-O0")


def test_the_order_of_unique_values(tmp_path):
    cases = Movement()
    for array in (np.uint64([2**63, 1, 2**63]), np.float32([np.nan, 1, np.nan, -1]), np.int8([])):
        cases.expect(cases.op("Unique", cases.constant(array)), np.unique(array))
    cases.check(tmp_path, optimisation="-O0")


def test_refusals(tmp_path):
    cases = Movement(opset=24)
    x = cases.random(2, 3)
    cases.op("GatherElements", x, cases.ints(np.zeros((1, 4))))
    cases.op("GatherND", x, cases.ints([0, 0, 0]))
    cases.op("GatherND", x, cases.ints([0, 3]))
    cases.op("GatherND", x, cases.ints([0]), batch_dims=1)
    cases.op("GatherND", cases.random(0, 3), cases.input(np.array([0])))
    cases.op("ScatterND", x, cases.ints([0]), cases.random(2))
    cases.op("ScatterND", x, cases.ints([0]), cases.ints([1, 2, 3]))
    cases.op("TensorScatter", x, x)
    cases.op("OneHot", x, cases.ints(0), cases.random(2))
    cases.op("Col2Im", cases.random(1, 4, 5), cases.ints([3, 3]), cases.ints([2, 2]))
    cases.op("Compress", x, cases.constant(np.ones(3, bool)), axis=0)
    cases.assert_refused(
        tmp_path,
        [
            "indices of shape [1, 4] do not fit",
            "indices of shape [3] do not fit",
            "a constant index is out of range",
            "batch_dims is 1",
            "an axis of size 0",
            "updates has shape [2] but must have [3]",
            "updates are int64",
            "its axis is the batch's",
            "depth is 0",
            "must have [1, 4, 4]",
            "selects beyond a size of 2",
        ],
    )
