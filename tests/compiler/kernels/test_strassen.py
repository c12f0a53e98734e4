"""Products by Strassen's algorithm: NumPy's values row by row, one set of bits, and the safeguards."""

import numpy as np
import pytest

import harness
from graphs import Graph

# Rows, depth and columns: an odd row, a short last part of the depth, and several blocks.
SHAPES = [(129, 352, 448), (99, 1184, 384), (301, 288, 320)]


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def fast(program):
    rewrites = program.manifest["rewrites"]
    return {name for each in rewrites if each["rule"] == "strassen" for name in each["nodes"]}


def product(x, weights):
    g = Graph()
    g.output(g.op("MatMul", g.input(x), g.constant(weights)))
    return g


def assert_accurate(actual, x, weights):
    """Each output is held to the size of its own terms."""
    x, weights = x.astype(np.float64), weights.astype(np.float64)
    assert (abs(actual - x @ weights) <= 1e-5 * np.sqrt(x**2 @ weights**2)).all()


def layers(shapes):
    g = Graph()
    for place, (rows, depth, columns) in enumerate(shapes):
        x = g.input(normal(place, 2, rows, depth))
        if place == 1:
            x = g.op("Transpose", g.input(normal(place, 2, depth, rows)), perm=[0, 2, 1])
        y = g.op("MatMul", x, g.constant(normal(place + 9, depth, columns) / np.float32(depth**0.5)))
        y = g.op("Add", y, g.constant(normal(place, columns)))
        g.output(g.op("Gelu", y) if place == 0 else y)
    return g


@pytest.mark.parametrize(
    "target",
    [
        pytest.param(target, marks=[] if target == "generic" else pytest.mark.long)
        for target in [*harness.FLOAT_TARGETS[1:], "sse2,avx2,avx512,avx512_vnni"]
    ],
)
def test_values_and_the_same_bits_everywhere(target, tmp_path):
    g = layers(SHAPES)
    program = harness.build(
        g.model(), tmp_path, sanitizers="" if target == "generic" else "address,undefined"
    )
    assert sum(name.startswith("matmul") for name in fast(program)) == len(SHAPES)
    outputs = program.run(g.arrays)
    other = harness.build(g.model(), tmp_path, target=target, flags=["--fusion=false"])
    for actual, same, wanted in zip(outputs, other.run(g.arrays, threads=3), g.reference(), strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=1e-5)
        harness.assert_same_bits(actual, same)


def test_no_row_harms_another(tmp_path):
    x, weights = normal(0, 1, 128, 384), normal(1, 384, 384)
    weights[5] *= 1e-6
    program = harness.build(product(x, weights).model(), tmp_path)
    assert fast(program)
    uneven, spiked, faint = (
        x * np.float32(10) ** (np.arange(128, dtype=np.float32) % 13 - 6)[:, None],
        x.copy(),
        x.copy(),
    )
    spiked[0, 7, 200], faint[0, :, 5] = 1e6, 1e6
    for case in (uneven, faint):
        assert_accurate(program.run([case])[0], case, weights)
    others = np.arange(128) != 7
    assert_accurate(program.run([spiked])[0][:, others], spiked[:, others], weights)
    for row in (0, 1e-30, 1e30):
        case = np.where(others[:, None], x, x * np.float32(row))
        assert_accurate(program.run([case])[0], case, weights)
    for special in (np.nan, np.inf):
        spiked[0, 7, 200] = special
        (actual,) = program.run([spiked])
        assert_accurate(actual[:, others], x[:, others], weights)
        np.testing.assert_array_equal(actual[0, 7], special * weights[200])


def test_an_outlier_stays_out_of_the_outputs_that_do_not_read_it(tmp_path):
    x, g = normal(0, 1, 128, 384), Graph()
    x[..., 17] = 1e6
    pruned, one_row = normal(1, 384, 384) * (normal(2, 384, 384) > 0), normal(3, 384, 384)
    one_row[17, ::4] = 0
    g.output(*(g.op("MatMul", g.input(x), g.constant(weights)) for weights in (pruned, one_row)))
    outputs = harness.run(g.model(), g.arrays, tmp_path).outputs
    for actual, weights in zip(outputs, (pruned, one_row), strict=True):
        assert_accurate(actual, x, weights)


def test_a_sample_has_the_same_bits_in_every_batch(tmp_path):
    x, weights = normal(0, 3, 129, 384), normal(1, 384, 384)
    x[1, 0, 0] = np.nan
    model = product(x, weights).model()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    ranged = harness.build(model, tmp_path, flags=["--dim=batch=1..4"])
    alone = harness.build(product(x[2:], weights).model(), tmp_path)
    assert fast(ranged)
    harness.assert_same_bits(ranged.run([x])[0][2:], alone.run([x[2:]])[0])


def test_where_the_plain_sums_stay(tmp_path):
    x, learned = normal(0, 1, 128, 384), normal(1, 384, 384)
    faint_column, blocks, infinite = learned.copy(), learned.copy(), learned.copy()
    faint_column[:, 3] /= 100
    blocks[:192, 192:], infinite[4, 4] = 0, np.inf
    g = Graph()
    for weights in (faint_column, blocks, infinite, abs(learned), np.round(learned * 20), learned * 2.0**-40):
        g.output(g.op("MatMul", g.input(x), g.constant(weights)))
    g.output(g.op("MatMul", g.input(x[0]), g.constant(learned)))
    g.output(g.op("ArgMax", g.op("MatMul", g.input(x), g.constant(learned)), axis=2))
    assert not fast(harness.generate(g.model(), tmp_path))

    g = product(x, learned)
    for flag in ("--exact", "--knob=arithmetic=direct", f"--state={g.outputs[0]}:x0"):
        assert not fast(harness.generate(g.model(), tmp_path, flags=[flag]))

    heads = g.op("Reshape", g.outputs[0], g.constant([1, 2, 128, 192]))
    scores = g.op("MatMul", heads, g.op("Transpose", heads, perm=[0, 1, 3, 2]))
    g.output(g.op("MatMul", g.op("Softmax", scores), heads), heads)
    assert not fast(harness.generate(g.model(), tmp_path))


def test_a_refusal_for_want_of_ram_names_the_plain_sums(tmp_path):
    model, flags = product(normal(0, 1, 128, 384), normal(1, 384, 384)).model(), ["--max_ram=450000"]
    with pytest.raises(AssertionError, match="--knob=arithmetic=direct"):
        harness.generate(model, tmp_path, target="cortex_m55", flags=flags)
    harness.generate(model, tmp_path, target="cortex_m55", flags=[*flags, "--knob=arithmetic=direct"])
