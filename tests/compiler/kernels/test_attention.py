"""The kernel of attention has ONNX Runtime's values and the bits of its nodes apart, around its edges."""

import numpy as np
import pytest

import harness
from ranged import Ranged

APART = ["--max_fusion_size=0"]
SIZES = [
    {"batch": batch, "queries": queries, "keys": keys}
    for batch, queries, keys in [(1, 1, 1), (2, 1, 70), (1, 2, 15), (1, 5, 16), (2, 17, 17), (1, 50, 150)]
]


def count_fused(program):
    return sum(kernel["kind"] == "attention" for kernel in program.manifest["kernels"])


def causal(shape, _):
    """The queries are the last of the keys, and the first key is always seen."""
    hidden = np.arange(shape[-1]) > np.maximum(np.arange(shape[-2])[:, None] + shape[-1] - shape[-2], 0)
    return np.broadcast_to(np.where(hidden, -np.inf, 0), shape).astype(np.float32)


def repeated(g, x, shared, group, size):
    """As transformers' repeat_kv."""
    wide = g.op("Expand", g.op("Unsqueeze", x, g.ints(2)), g.ints(1, 1, group, 1, 1))
    return g.op("Reshape", wide, g.ints(0, shared * group, -1, size))


def plain(g, shared, group, depth, width, *, cache=np.float32, keys_transposed=False, clears_nans=False):
    def stored(*shape):
        x = g.tensor("batch", shared, *shape, dtype=cache)
        return x if cache == np.float32 else g.op("Cast", x, to=1)

    q = g.tensor("batch", shared * group, "queries", depth)
    if keys_transposed:
        k = stored(depth, "keys")
    else:
        k = g.op("Transpose", repeated(g, stored("keys", depth), shared, group, depth), perm=[0, 1, 3, 2])
    scores = g.op("MatMul", q, g.op("Mul", k, g.scalar(depth**-0.5, np.float32)))
    weights = g.op("Softmax", g.op("Add", scores, g.tensor("batch", 1, "queries", "keys", fill=causal)))
    if clears_nans:
        weights = g.op("Where", g.op("IsNaN", weights), g.scalar(0, np.float32), weights)
    y = g.op("MatMul", weights, repeated(g, stored("keys", width), shared, group, width))
    g.case("Transpose", y, perm=[0, 2, 1, 3])


def operator(g, shared, group, size, **attributes):
    q, k, v = (
        g.tensor("batch", rows, heads * size)
        for rows, heads in [("queries", shared * group), ("keys", shared), ("keys", shared)]
    )
    mask = g.tensor("queries", "keys", fill=lambda shape, sizes: causal(shape, sizes) == 0)
    g.case("Attention", q, k, v, mask, q_num_heads=shared * group, kv_num_heads=shared, **attributes)


def every_form():
    g = Ranged(23, batch=(1, 2), queries=(1, 50), keys=(1, 150))
    plain(g, 2, 3, 64, 64, clears_nans=True)
    plain(g, 2, 1, 20, 7, keys_transposed=True)
    plain(g, 1, 5, 19, 48, cache=np.float16)
    operator(g, 2, 2, 16, softcap=3.0)
    return g


@pytest.mark.parametrize(
    "target",
    [
        pytest.param(target, marks=[] if target in (harness.TARGETS[0], "generic") else pytest.mark.long)
        for target in harness.FLOAT_TARGETS
    ],
)
def test_every_form_has_the_bits_of_its_nodes(target, tmp_path):
    g = every_form()
    apart = g.build(tmp_path, APART, sanitizers="")
    sanitizers = "address,undefined" if target in harness.TARGETS else ""
    program = g.check(tmp_path, SIZES, same_as=[apart], target=target, sanitizers=sanitizers, share_all=True)
    assert (count_fused(program), count_fused(apart)) == (len(g.outputs), 0)


@pytest.mark.parametrize(
    "mode",
    [
        "mixed_float16",
        *(
            pytest.param(mode, marks=pytest.mark.long)
            for mode in ("float16", "mixed_bfloat16", "mixed_hifloat8")
        ),
    ],
)
def test_a_narrow_mode_keeps_every_rounding(mode, tmp_path):
    g = Ranged(23, batch=(1, 2), queries=(1, 50), keys=(1, 150))
    plain(g, 2, 3, 16, 16, clears_nans=True)
    plain(g, 2, 1, 20, 7, keys_transposed=True)
    program, apart = (
        g.build(tmp_path, [f"--precision={mode}", *flags], sanitizers="") for flags in ([], APART)
    )
    assert (count_fused(program), count_fused(apart)) == (2, 0)
    for sizes in SIZES:
        g.resize(sizes)
        g.assert_same_bits(program, apart)


@pytest.mark.parametrize("queries", [1, 13])
def test_fixed_shapes(queries, tmp_path):
    g = Ranged(23, batch=(1, 1), queries=(queries, queries), keys=(9, 9))
    plain(g, 1, 1, 24, 24)
    plain(g, 1, 11, 8, 16)
    apart = g.build(tmp_path, APART, sanitizers="")
    assert count_fused(g.check(tmp_path, [g.sizes], same_as=[apart])) == 2


@pytest.mark.parametrize("length", [(49, 49), (1, 300)])
def test_self_attention_keeps_its_keys_between_tasks(length, tmp_path):
    g = Ranged(23, batch=(1, 2), length=length)
    for size in (20, 32):
        q, k, v = (
            g.op("Transpose", g.tensor("batch", "length", 3, size), perm=[0, 2, *last])
            for last in ([1, 3], [3, 1], [1, 3])
        )
        scores = g.op("Add", g.op("MatMul", q, k), g.tensor("batch", 1, "length", "length", fill=causal))
        g.case("MatMul", g.op("Softmax", scores), v)
    sizes = [{"batch": 2, "length": each} for each in (1, 2, 49, 64, 257) if length[0] <= each <= length[1]]
    apart = g.build(tmp_path, APART, sanitizers="")
    assert count_fused(g.check(tmp_path, sizes, same_as=[apart], share_all=True)) == 2


def test_special_values_spread_as_in_the_nodes(tmp_path):
    """Also from behind the mask, and in rows that it hides wholly."""
    g = Ranged(23, batch=(1, 1), queries=(1, 40), keys=(1, 90))
    plain(g, 1, 2, 16, 16)
    plain(g, 1, 2, 16, 16, clears_nans=True)
    operator(g, 1, 2, 16)
    program, apart = (g.build(tmp_path, flags, sanitizers="") for flags in ([], APART))
    for special in (np.nan, np.inf, -np.inf, 3e38):
        for turn in range(4):
            g.resize({"batch": 1, "queries": 40, "keys": 50 + 10 * turn})
            for array in g.arrays[turn::4]:
                array.reshape(-1)[[-1, array.size // 2]] = special
                if turn == 3:
                    array[..., 3, :] = False if array.dtype == bool else -np.inf
            g.assert_same_bits(program, apart)


def test_scores_that_others_read_stay_apart(tmp_path):
    g = Ranged(23, batch=(1, 1), queries=(1, 4), keys=(1, 20))
    plain(g, 1, 2, 8, 8)
    g.output(next(node.name for node in g.nodes if node.op_type == "Softmax"))
    assert count_fused(g.check(tmp_path, [{"batch": 1, "queries": 3, "keys": 18}], sanitizers="")) == 0
