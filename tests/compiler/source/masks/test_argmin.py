"""vector_argmin: ties, NaNs, every direction of the vectors, and the plain search with the rule off."""

import itertools

import numpy as np

import harness
from compiler.kernels.lanes import INT32, INT64, SHORT, UINT32, Lanes, fired, scalar_kernels
from graphs import NARROW_FLOATS

FLOAT32 = np.dtype(np.float32)
SEARCHES = list(itertools.product(("ArgMin", "ArgMax"), (0, 1)))


def drawn(cases, dtype, shape, axis):
    """Each line along the axis has ties; in floats, some have NaNs, or only infinities or zeros."""
    if dtype.kind in "iu":
        return cases.random.choice(cases.integers(dtype, 2 + shape[axis] // 3), shape)
    values = cases.random.integers(-1 - shape[axis] // 6, 2 + shape[axis] // 6, shape).astype(np.float32)
    lines = np.moveaxis(values, axis, -1)
    for number, index in enumerate(np.ndindex(lines.shape[:-1])):
        if number % 3 == 1:
            lines[index][cases.random.integers(0, shape[axis], 2)] = np.nan
        elif number % 3 == 2:
            kinds = ([np.inf], [-np.inf], [0.0, -0.0], [np.nan], [np.inf, -np.inf, 1])
            lines[index] = cases.random.choice(kinds[number // 3 % 5], shape[axis])
    return values.astype(dtype)


def add_search(cases, search, dtype, shape, axis, *, vector=True, to=INT64):
    (op, last), values = search, drawn(cases, dtype, shape, axis)
    plain = values if dtype.kind in "iu" else values.astype(np.float64)
    places = getattr(np, op.lower())(np.flip(plain, axis) if last else plain, axis)
    name = cases.op(op, cases.input(values), axis=axis, keepdims=0, select_last_index=last)
    expected = (shape[axis] - 1 - places if last else places).astype(to)
    cases.expect(cases.cast(name, to), expected, vector=vector)


def test_lengths_around_the_lanes_and_rounds(tmp_path):
    cases = Lanes("lengths")
    for search in SEARCHES:
        for terms in cases.random.permutation([16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 257])[:5]:
            add_search(cases, search, FLOAT32, (16, terms), 1)
        add_search(cases, search, FLOAT32, (2, 70001), 1)
        for shape in ((2, cases.length()), (32, 17), (33, 33), (42, 1031)):
            add_search(cases, search, FLOAT32, shape, 0)
        add_search(cases, search, FLOAT32, (5, 9, cases.random.integers(3, 22)), 2, to=np.uint8)
    program = cases.check(tmp_path)
    assert "vector_argmin" in fired(program)
    assert program.manifest["memory"]["weight_bytes"] == program.manifest["memory"]["arena_bytes"] == 0
    for variant in ("vectors along the terms", "across the outputs", "bests[v]"):
        assert variant in program.source


def test_every_type(tmp_path):
    cases, searches = Lanes("types"), itertools.cycle([*SEARCHES, SEARCHES[0]])
    wide = (INT64, np.dtype(np.uint64), np.dtype(np.float64))
    for dtype in (*NARROW_FLOATS, *SHORT, INT32, UINT32, *wide):
        for shape, axis in (((16, 75), 1), ((37, 19), 0), ((19, 3), 1)):
            add_search(cases, next(searches), dtype, shape, axis, vector=dtype not in wide)
    cases.check(tmp_path)


def test_the_rule_off_and_constants_give_the_same_places(tmp_path):
    cases = Lanes("off")
    for search, dtype, axis in itertools.product(SEARCHES, (FLOAT32, SHORT[0]), (0, 1)):
        add_search(cases, search, dtype, (35, 18), axis)
    program = harness.build(cases.model(), tmp_path, flags=["--disable_rewrite", "vector_argmin"])
    cases.compare(program)
    searches = [kernel for kernel in program.manifest["kernels"] if kernel["kind"] == "reduce"]
    assert len(searches) == len(cases.outputs) and "vector_argmin" not in fired(program)
    assert all("vector_argmin" in kernel["advice"] for kernel in searches)

    cases.constants, cases.inputs = cases.constants | cases.inputs, {}
    folded = harness.build(cases.model(), tmp_path, optimisation="-O0")
    cases.compare(folded)
    assert not [kernel for kernel in folded.manifest["kernels"] if kernel["kind"] == "reduce"]


def test_work_around_a_search(tmp_path):
    cases = Lanes("around")
    a, b = (cases.random.integers(-9, 9, (4, 6, 32)).astype(np.float32) for _ in range(2))
    # The fused operand's axes do not merge, so the position counts over two.
    crossed = cases.op("Add", cases.input(a), cases.input(b[:, :1]))
    rows = cases.op("Reshape", crossed, cases.constant([4, 192]))
    cases.expect(cases.op("ArgMax", rows, axis=1), (a + b[:, :1]).reshape(4, 192).argmax(1, keepdims=True))
    flags = cases.cast(cases.op("Less", cases.input(a), cases.input(b)), INT64)
    cases.expect(cases.op("ArgMax", flags, axis=2, keepdims=0), (a < b).argmax(2))
    cases.expect(cases.op("Hardmax", cases.input(a)), np.eye(32, dtype=np.float32)[a.argmax(2)])
    assert not scalar_kernels(cases.check(tmp_path))
