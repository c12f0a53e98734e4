"""Operators that repeat, rearrange or generate elements, and those on matrices."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from compiler.ops.expectations import FLOATS
from compiler.ops.movement import DTYPES, INT64, Movement, mixed_dtypes


def test_repeats(tmp_path):
    cases = Movement()
    for index, dtype in enumerate(mixed_dtypes(24)):
        x = cases.array(cases.shape(index % 4, lowest=int(index < 18)), dtype)
        data, repeats = cases.operand(x), cases.rng.integers(int(index < 18), 4, x.ndim)
        cases.expect(cases.op("Tile", data, cases.ints(repeats)), np.tile(x, repeats))
        shape = [2, *(3 if size == 1 else 1 for size in x.shape)]
        expected = np.broadcast_to(x, np.broadcast_shapes(x.shape, shape))
        cases.expect(cases.op("Expand", data, cases.ints(shape)), expected)
        cases.expect(cases.op("Size", data), np.int64(x.size))
    cases.check_guarded(tmp_path)


def test_blocks_in_both_layouts(tmp_path):
    cases = Movement()
    channels_last = cases.op("Transpose", cases.random(2, 6, 12, 36), perm=[0, 3, 1, 2])
    for x in (cases.random(2, 36, 6, 12), channels_last):
        for block in (1, 2, 3):
            cases.output(cases.op("SpaceToDepth", x, blocksize=block))
            cases.output(
                *(cases.op("DepthToSpace", x, blocksize=block, mode=mode) for mode in ("DCR", "CRD"))
            )
    cases.expect(
        cases.op("DepthToSpace", cases.random(0, 4, 1, 2), blocksize=2), np.zeros((0, 1, 2, 4), np.float32)
    )
    cases.check_guarded(tmp_path)


def test_generators(tmp_path):
    cases = Movement()
    for dtype, shape in zip(DTYPES, [[], [0, 2], *[[2, 3]] * len(DTYPES)], strict=False):
        value = np.ones(1, dtype)
        name = cases.op("ConstantOfShape", cases.ints(shape), value=numpy_helper.from_array(value))
        cases.expect(name, np.ones(shape, dtype))
    for dtype, bounds in [
        (np.int64, (INT64.min, INT64.max, 2**62)),
        (np.int64, (INT64.max, INT64.min, INT64.min)),
        (np.int16, (-30000, 30000, 7001)),
        (np.int32, (3, 3, 1)),
        (np.int32, (3, 9, -1)),
        (np.int32, (3, 2, -5)),
    ]:
        name = cases.op("Range", *(cases.constant(dtype(bound)) for bound in bounds))
        cases.expect(name, np.array(list(range(*bounds)), dtype))
    for dtype in (np.float32, np.float64):
        for bounds in [(0, 1, 0.1), (0, 0.3, 0.1), (2, -1, -0.7)]:
            start, limit, delta = (dtype(bound) for bound in bounds)
            length = np.ceil(float(limit - start) / float(delta))
            name = cases.op("Range", *map(cases.constant, (start, limit, delta)))
            cases.expect(name, start + np.arange(length) * delta, dtype)
    values, places = numpy_helper.from_array(np.float32([5, 6])), numpy_helper.from_array(np.int64([1, 5]))
    sparse = helper.make_sparse_tensor(values, places, [2, 3])
    cases.expect(cases.op("Constant", sparse_value=sparse), np.float32([[0, 5, 0], [0, 0, 6]]))
    cases.check(tmp_path)


def test_triangles_and_diagonals(tmp_path):
    cases = Movement()
    for index, dtype in enumerate(mixed_dtypes(24)):
        x, k = (
            cases.array(cases.shape(2 + index % 2, lowest=int(index < 20)), dtype),
            int(cases.rng.integers(-3, 4)),
        )
        name = cases.op("Trilu", cases.operand(x), cases.operand(np.array(k)), upper=index % 3)
        cases.expect(name, (np.triu if index % 3 else np.tril)(x, k))
        like = cases.random(*x.shape[-2:], dtype=np.float16)
        name = cases.op("EyeLike", like, k=k, dtype=helper.np_dtype_to_tensor_dtype(dtype))
        cases.expect(name, np.eye(*x.shape[-2:], k), dtype)
    x = np.full((3, 9), np.nan, np.float32)
    cases.expect(cases.op("Trilu", cases.input(x), cases.input(np.int64(INT64.max))), np.zeros_like(x))
    cases.expect(cases.op("Trilu", cases.input(x), cases.ints(INT64.min)), x)
    square = cases.random(9, 9)
    shifted = cases.op("MatMul", square, cases.op("EyeLike", square, k=2))
    cases.expect(shifted, cases.inputs[square] @ np.eye(9, k=2), np.float32)
    cases.check_guarded(tmp_path)


def test_determinants(tmp_path):
    cases = Movement()
    for index, shape in enumerate(
        [(1, 1), (9, 2, 2), (2, 3, 3, 3), (3, 4, 4), (2, 11, 11), (7, 7), (2, 5, 5), (4, 4)]
    ):
        x = cases.normal(*shape, dtype=FLOATS[index % 4])
        cases.expect(cases.op("Det", cases.operand(x)), np.linalg.det(x.astype(np.float64)), x.dtype)
    permutations = [np.eye(5)[cases.rng.permutation(5)] for _ in range(8)]
    with_nan = np.eye(5)
    with_nan[3, 1] = np.nan
    special = np.float32([*permutations, np.ones((5, 5)), np.zeros((5, 5)), with_nan])
    cases.expect(cases.op("Det", cases.input(special)), np.float32([*np.linalg.det(special[:-1]), np.nan]))
    for shape in [(0, 4, 4), (2, 0, 0)]:
        cases.expect(cases.op("Det", cases.random(*shape)), np.ones(shape[0], np.float32))
    cases.check_guarded(tmp_path)


def test_refusals(tmp_path):
    cases = Movement()
    x, image = cases.random(2, 3), cases.random(1, 6, 3, 3)
    cases.op("Expand", x, cases.ints([4]))
    cases.op("Tile", x, cases.ints([1, INT64.max]))
    cases.op("Tile", x, cases.ints([1, -1]))
    cases.op("ConstantOfShape", cases.ints([-2]))
    cases.op("Range", cases.ints(0), cases.ints(1), cases.ints(0))
    cases.op("Range", cases.ints(INT64.min), cases.ints(INT64.max), cases.ints(1), name="long")
    cases.op("Range", *(cases.constant(np.float32(bound)) for bound in (0, np.nan, 1)), name="nan")
    cases.op("DepthToSpace", image, blocksize=2)
    cases.op("SpaceToDepth", image, blocksize=0)
    cases.op("Det", x)
    cases.op("EyeLike", x, dtype=TensorProto.COMPLEX64)
    cases.op("Constant", value_strings=["a"])
    cases.assert_refused(
        tmp_path,
        [
            "do not broadcast",
            "above the limit",
            "must not be negative",
            "negative size",
            "delta is 0",
            "'long' (Range): its length",
            "also node 'nan' (Range)",
            "6 channels do not divide",
            "blocksize is 0",
            "must be square",
            "complex64 is not supported",
            "string is not supported",
        ],
    )
