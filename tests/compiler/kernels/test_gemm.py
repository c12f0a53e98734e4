"""Matrix products around the edges of vectors, register tiles and cache blocks."""

import re

import pytest

import harness
from command_support import ROOT
from compiler.kernels.sweep import FUSED, NARROW_FORMS, PLAIN, Sweep, with_forms

LANES = {"avx512": 16, "avx2": 8, "neon": 4, "sse2": 4, "generic": 1}
IN_FLOAT32 = (PLAIN, FUSED)


def swapped(rank):
    return [*range(rank - 2), rank - 1, rank - 2]


def add_product(sweep, left, right, form, constant="right", transposed=()):
    """`constant` and `transposed` name the operands "left", "right" and "output"."""
    depth = left[-1]
    operands = [
        sweep.operand(
            sweep.data(shape, form.dtype, scale),
            constant=constant == side,
            order=swapped(len(shape)) if side in transposed else (),
        )
        for side, shape, scale in (("left", left, 1), ("right", right, 3 / depth**0.5))
    ]
    order = swapped(max(len(left), len(right))) if "output" in transposed else ()
    sweep.finish(sweep.op("MatMul", *operands), form, (left, right, constant, transposed), order=order)


def register_tiles(target):
    text = (ROOT / "gen" / "targets" / f"{target}.lua").read_text().partition('"uint8"')[0]
    tiles = re.findall(r"rows = (\d+), vectors = (\d+)", text)
    assert tiles
    return [(int(rows), int(vectors) * LANES[target]) for rows, vectors in tiles]


@pytest.mark.parametrize("target", LANES)
@pytest.mark.parametrize("edge", [pytest.param("whole", marks=pytest.mark.long), "ragged"])
def test_every_register_tile(tmp_path, target, edge):
    sweep = Sweep(edge)
    sweep.more_targets = [target] if edge == "ragged" and target in harness.ALL_TARGETS else []
    for (height, width), form in with_forms(register_tiles(target)):
        rows, depth, columns = height, sweep.pick(63, 64, 65, 66), width
        if edge == "ragged":
            # Another tile would take three rows, or those that it fits exactly.
            is_taken = height <= 2 or (2 * height - 1, width // 2) in register_tiles(target)
            rows = height if is_taken else 2 * height - 1
            columns -= sweep.pick(1, 3, 7) % LANES[target]
        add_product(sweep, (rows, depth), (depth, columns), form)
    sweep.check(tmp_path, fuses_into=["matmul"])
    source = harness.generate(sweep.model(), tmp_path, target=target).source
    assert [tile for tile in register_tiles(target) if "tile_{}x{}_".format(*tile) not in source] == []


@pytest.mark.parametrize("constant", ["right", "neither"])
def test_sizes_around_vectors_and_tiles(tmp_path, constant):
    sweep = Sweep(constant)
    for columns, form in with_forms([1, 2, 7, 8, 9, 15, 17, 23, 25, 33, 47, 65]):
        rows, depth = sweep.pick(1, 2, 3, 5, 7, 11, 12, 13, 17), sweep.pick(1, 2, 3, 4, 5, 7, 8, 9, 17)
        add_product(sweep, (rows, depth), (depth, columns), form, constant)
    narrow = ["_multiply_float16", "_multiply_bfloat16"] if constant == "right" else [r"_pack\("]
    variants = ["read in place", "stage_float16", "stage_bfloat16", "vf_store_part", *narrow]
    sweep.check(tmp_path, variants, fuses_into=["matmul"])


def test_transposed_operands(tmp_path):
    sweep = Sweep("transposed")
    sides = [("left",), ("right",), ("output",), ("left", "right", "output")]
    cases = [(constant, transposed) for constant in ("right", "neither") for transposed in sides]
    for (constant, transposed), form in with_forms(cases):
        rows, depth, columns = sweep.pick(5, 9, 13), sweep.pick(3, 8, 11), sweep.pick(9, 17, 23)
        add_product(sweep, (rows, depth), (depth, columns), form, constant, transposed)
    add_product(sweep, (7, 9), (9, 16), FUSED, "neither", ("left", "right", "output"))
    add_product(sweep, (19, 9), (9, 2), PLAIN, "left")  # Computed as its own transpose.
    add_product(sweep, (3, 9), (9, 11), FUSED, "left")
    variants = [
        "stage_float32",
        "vf_load_strided",
        "vf_collect",
        "vf_spread",
        "float results",
        r"by \[9, 19\]",
    ]
    sweep.check(tmp_path, variants, fuses_into=["matmul"])


@pytest.mark.parametrize("constant", ["right", "neither"])
def test_batches_and_broadcasts(tmp_path, constant):
    sweep = Sweep(constant)
    shapes = [
        ((3, 5, 7), (3, 7, 9)),
        ((3, 5, 7), (7, 9)),
        ((5, 7), (3, 7, 9)),
        ((2, 1, 4, 6), (1, 3, 6, 17)),
        ((1, 3, 2, 6), (2, 1, 6, 8)),
        ((33, 2, 3), (33, 3, 18)),
        ((7,), (2, 7, 9)),
        ((2, 5, 7), (7,)),
    ]
    for (left, right), form in with_forms(shapes):
        add_product(sweep, left, right, form, constant)
    sweep.check(tmp_path, [r"batch \* \d+"], fuses_into=["matmul"])


@pytest.mark.parametrize("constant", ["right", "neither"])
def test_depth_in_pieces(tmp_path, constant):
    sweep = Sweep(constant)
    sizes = [(12, 384, 16), (12, 385, 16), (7, 1153, 33), (13, 776, 9), (1, 1201, 65), (9, 2001, 5)]
    for (rows, depth, columns), form in with_forms(sizes):
        add_product(sweep, (rows, depth), (depth, columns), form, constant)
    add_product(sweep, (190, 390), (390, 191), FUSED, constant)  # More partial sums than are kept at once.
    add_product(sweep, (13, 601), (601, 33), PLAIN, constant)
    fetching = ["_prefetching", "_streaming"] if constant == "right" else [r"_pack\("]
    sweep.check(tmp_path, [r"_resume\(saved", "piece_start", "group_end", *fetching], fuses_into=["matmul"])


def test_many_rows_and_very_many_columns(tmp_path):
    sweep = Sweep("many")
    for (rows, columns), form in with_forms([(239, 9), (240, 17), (241, 16), (7801, 3)], IN_FLOAT32):
        add_product(sweep, (rows, 5), (5, columns), form)
    for (rows, columns), form in with_forms([(241, 17), (487, 8), (2, 20011), (7, 4097)], NARROW_FORMS):
        add_product(sweep, (rows, 5), (5, columns), form)
    add_product(sweep, (1, 3), (3, 70001), FUSED)
    add_product(sweep, (7, 3), (3, 9001), PLAIN, "neither")
    variants = ["row_count = least", "first_panel", r"task = job->begin; task < job->end"]
    sweep.check(tmp_path, variants, fuses_into=["matmul"])


def test_long_rows_are_staged_in_pieces(tmp_path):
    sweep, depth = Sweep("long"), 32771
    for rows, form, order in [(8, NARROW_FORMS[0], ()), (9, FUSED, (1, 0))]:
        # Sums of sixteenths are exact, where so long a chain would otherwise gather rounding errors.
        left, right = (sweep.random.integers(-4, 5, shape) / 16 for shape in ((rows, depth), (depth, 3)))
        operands = (
            sweep.operand(left.astype(form.dtype), order=order),
            sweep.constant(right.astype(form.dtype)),
        )
        sweep.finish(sweep.op("MatMul", *operands), form, rows)
    sweep.check(tmp_path, ["^(?!.*read in place)", r"of \[64, 8, 505\] by", r"of \[64, 9, 505\] by"])


def test_gemm_scales_and_biases(tmp_path):
    sweep = Sweep("gemm")
    for (index, bias), form in with_forms(list(enumerate([(), (9,), (5, 1), (5, 9)]))):
        flip_a, flip_b = index % 2, index // 2
        a = sweep.input(sweep.data((7, 5) if flip_a else (5, 7), form.dtype))
        b = sweep.constant(sweep.data((9, 7) if flip_b else (7, 9), form.dtype))
        c = sweep.input(sweep.data(bias, form.dtype))
        sweep.finish(
            sweep.op("Gemm", a, b, c, alpha=0.75, beta=-1.5, transA=flip_a, transB=flip_b), form, bias
        )
    sweep.check(tmp_path, fuses_into=["matmul"])
