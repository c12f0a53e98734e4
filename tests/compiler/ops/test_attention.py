"""Attention and RotaryEmbedding: combinations and types that ONNX's own tests leave out."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto

import harness
from compiler.ops.expectations import FLOATS, Cases


def attend(q, k, v, bias):
    q, k, v = (array.astype(np.float64) for array in (q, k, v))
    k, v = (np.repeat(array, q.shape[1] // k.shape[1], 1) for array in (k, v))
    powers = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3]) + bias)
    sums = powers.sum(3, keepdims=True)
    return powers / np.where(sums == 0, 1, sums) @ v


def hiding(visible):
    return np.where(visible, 0, -np.inf)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_float_type(dtype, tmp_path):
    g = Cases(24)
    rotary = [g.random(2, 3, 20, dtype=dtype), g.random(7, 3, dtype=dtype), g.random(7, 3, dtype=dtype)]
    positions = g.input(g.rng.integers(0, 7, (2, 3)))
    rotated = g.op("RotaryEmbedding", *rotary, positions, num_heads=2, rotary_embedding_dim=6, interleaved=1)
    g.expect_reference(dtype, rotated)

    q, k, v = (g.normal(*shape, dtype=dtype) for shape in [(2, 4, 26, 4), (2, 2, 29, 4), (2, 2, 29, 9)])
    visible, counts = (g.rng.random((4, 1, 20)) < 0.7) | (np.arange(20) == 0), np.array([29, 7])
    inputs = [*map(g.input, (q, k, v, visible)), "", "", g.input(counts)]
    last_visible = np.arange(26)[:, None] + counts[:, None, None, None] - 26
    bias = hiding(np.pad(visible, [(0, 0), (0, 0), (0, 9)])) + hiding(np.arange(29) <= last_visible)
    g.expect(g.op("Attention", *inputs, is_causal=1), attend(q, k, v, bias), dtype)
    kernels = g.check(tmp_path).manifest["kernels"]
    assert dtype == np.float64 or all(kernel["tier"] == "vector" for kernel in kernels)


def test_mixed_types_and_a_single_query(tmp_path):
    g = Cases(23)
    q, k, v = g.normal(1, 2, 1, 4), g.normal(1, 1, 6, 4), g.normal(1, 1, 6, 3, dtype=np.float16)
    for mask in (g.rng.integers(-2, 2, 6).astype(np.int8), g.normal(2, 1, 1)):
        inputs = map(g.input, (q, k[:, :, 5:], v[:, :, 5:], mask, k[:, :, :5], v[:, :, :5]))
        y, keys, values = g.op_with_outputs(
            "Attention", 3, *inputs, is_causal=1, softmax_precision=TensorProto.DOUBLE
        )
        g.expect(y, attend(q, k, v, mask), np.float32)
        g.expect(keys, k)
        g.expect(values, v)
    g.check(tmp_path, sanitizers="address")


def test_the_soft_cap_comes_before_every_mask_in_every_output(tmp_path):
    g = Cases(24)
    q, k, v = (g.input(g.normal(2, 2, rows, 4, scale=2)) for rows in (3, 5, 5))
    visible = (g.rng.random((3, 5)) < 0.6) & (np.arange(3) != 1)[:, None]
    masks = [g.input(visible)], [g.input(np.float32(hiding(visible) + g.normal(3, 5)))]
    padded = ["", "", "", g.input(np.array([0, 4]))]
    for mode, others in itertools.product((1, 2, 3), (*masks, padded)):
        y, _, _, scores = g.op_with_outputs(
            "Attention", 4, q, k, v, *others, is_causal=mode % 2, softcap=1.5, qk_matmul_output_mode=mode
        )
        g.expect_reference(np.float32, y, scores)
    # The reference caps these too, unlike the specification and its own function body.
    raw = g.op_with_outputs("Attention", 4, q, k, v, softcap=1.5)[3]
    g.expect(raw, g.inputs[q] @ g.inputs[k].swapaxes(2, 3) / 2)
    g.check(tmp_path)


def test_hidden_scores_count_for_nothing_even_if_they_are_not_finite(tmp_path):
    g = Cases(24)
    q, k, v = g.normal(1, 1, 3, 4), g.normal(1, 1, 4, 4), g.normal(1, 1, 4, 2)
    visible = np.array([[1, 1, 0, 0], [0, 0, 0, 0], [0, 1, 0, 0]], bool)
    expected = attend(q, k, v, hiding(visible))
    q[..., 1, 0], k[..., 2, 0], k[..., 3, 0] = np.nan, np.inf, np.nan
    for mask in (visible, np.float32(hiding(visible))):
        g.expect(g.op("Attention", *map(g.input, (q, k, v, mask))), expected, np.float32)
    g.check(tmp_path)


@pytest.mark.parametrize(
    ("opset", "windows"),
    [(24, [{}]), (25, [{"left_window_size": 1}, {"left_window_size": 2**63 - 1, "right_window_size": 1}])],
)
def test_queries_follow_the_past_or_end_with_the_valid_keys(opset, windows, tmp_path):
    g = Cases(opset)
    k, v, counts = g.random(4, 1, 6, 4), g.random(4, 1, 6, 3), g.input(np.array([6, 4, 2, 0]))
    caches = [], ["", g.random(4, 1, 2, 4), g.random(4, 1, 2, 3)], ["", "", "", counts]
    for (queries, causal), cache, window in itertools.product([(1, 1), (3, 1), (3, 0)], caches, windows):
        y = g.op("Attention", g.random(4, 2, queries, 4), k, v, *cache, is_causal=causal, **window)
        g.expect_reference(np.float32, y)
    g.check(tmp_path, optimisation="-O0")


def test_a_position_out_of_range_stops_the_run(tmp_path):
    g = Cases(23)
    g.output(
        g.op(
            "RotaryEmbedding",
            g.random(1, 1, 2, 4),
            g.random(3, 2),
            g.random(3, 2),
            g.input(np.array([[0, 3]])),
        )
    )
    with pytest.raises(harness.CommandError, match="range"):
        harness.run(g.model(), g.arrays, tmp_path)


def test_refusals(tmp_path):
    g = Cases(23)
    flat, x = g.random(1, 2, 6), g.random(1, 3, 2, 4)
    g.op("Attention", flat, flat, flat)
    g.op("Attention", flat, flat, flat, q_num_heads=4, kv_num_heads=4)
    g.op("Attention", x, g.random(1, 2, 2, 4), x)
    g.op("Attention", x, x, x, "", x)
    g.op("Attention", x, x, x, g.random(5, 2))
    g.op("Attention", x, x, x, left_window_size=-2)
    g.op("RotaryEmbedding", x, flat, flat, rotary_embedding_dim=3)
    g.op("RotaryEmbedding", x, flat, flat)
    phrases = ["needs the attribute q_num_heads", "does not make 4 heads", "3 heads of Q cannot share 2"]
    phrases += [
        "both past_key and past_value",
        "[5, 2] does not broadcast",
        "window size is -2",
        "cannot rotate 3 of 4",
    ]
    g.assert_refused(tmp_path, [*phrases, "cos_cache has shape [1, 2, 6] but must have [1, 2, 2]"])
