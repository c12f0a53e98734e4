"""A token has the same bits in a prompt, in a chunk and alone, on every target and number of threads."""

import numpy as np
import pytest

import harness
import ingot
from compiler.plan.state.caches import HEADS, LAYERS, PAIR, SIZE, USUAL, WORDS, Oracle, decoder
from system.python.conftest import _own_cache  # noqa: F401
from system.python.sessions import QUICK

TOKENS = np.random.default_rng(2).integers(0, WORDS, (1, 150))
CUTS = ([150], [1] * 150, [3, 12, 1, 17, 64, 2, 51])


def positions(d, q, keys):
    """Of the queries and of the keys, as columns and rows of floats."""
    new, total = d.op("Gather", d.op("Shape", q), 1), d.op("Gather", d.op("Shape", keys), 2)
    own, each = (d.op("Cast", d.op("Range", first, total, 1), to=1) for first in (d.op("Sub", total, new), 0))
    return d.op("Unsqueeze", own, [1]), each


def llama(d, q, k, v):
    """As Optimum writes it: halves rotate, two heads share a cache, and NaNs are cleared."""
    shape = ("batch", 1, "past", SIZE)
    k, v = (d.op("Slice", d.heads(x), [0], [1], [1]) for x in (k, v))
    values = d.joined("v", shape, v)
    own, each = positions(d, q, values)
    angles = d.op("MatMul", (0.5 ** np.arange(SIZE // 2, dtype=np.float32))[:, None], d.op("Transpose", own))
    angles = d.op("Concat", *[d.op("Transpose", angles)] * 2, axis=1)
    cos, sin = d.op("Cos", angles), d.op("Sin", angles)

    def rotated(x):
        low, high = (d.op("Slice", x, [first], [first + SIZE // 2], [3]) for first in (0, SIZE // 2))
        return d.op(
            "Add", d.op("Mul", x, cos), d.op("Mul", d.op("Concat", d.op("Neg", high), low, axis=3), sin)
        )

    def repeated(x):
        return d.op(
            "Reshape", d.op("Expand", d.op("Unsqueeze", x, [2]), [1, 1, HEADS, 1, 1]), [0, HEADS, -1, SIZE]
        )

    keys = d.op("Transpose", repeated(d.joined("k", shape, rotated(k))), perm=(0, 1, 3, 2))
    scores = d.op("MatMul", *(d.op("Mul", x, np.float32(SIZE**-0.25)) for x in (rotated(d.heads(q)), keys)))
    mask = d.op("Where", d.op("LessOrEqual", each, own), np.float32(0), np.float32(-np.inf))
    weights = d.op("Softmax", d.op("Add", scores, mask))
    return mixed(d, d.op("Where", d.op("IsNaN", weights), np.float32(0), weights), repeated(values))


def slopes_in_a_window(d, q, k, v):
    """ALiBi's bias for each head, and the lowest float for keys that are later or over 40 earlier."""
    keys, values = d.joined("k", USUAL, d.heads(k)), d.joined("v", USUAL, d.heads(v))
    distance = d.op("Sub", *positions(d, q, keys))
    scores = d.op("MatMul", d.heads(q), d.op("Transpose", keys, perm=(0, 1, 3, 2)))
    scores = d.op("Add", scores, d.op("Mul", distance, np.float32([-0.5, -0.1])[:, None, None]))
    is_seen = d.op("LessOrEqual", d.op("Abs", d.op("Sub", distance, np.float32(20))), np.float32(20))
    return mixed(d, d.op("Softmax", d.op("Where", is_seen, scores, np.finfo(np.float32).min)), values)


def mixed(d, weights, values):
    y = d.op("Transpose", d.op("MatMul", weights, values), perm=(0, 2, 1, 3))
    return d.op("Reshape", y, [0, 0, HEADS * SIZE])


FAMILIES = {name: layer for name, (layer, in_place) in LAYERS.items() if all(in_place)}
FAMILIES |= {"llama": llama, "slopes_in_a_window": slopes_in_a_window}
USUAL_FAMILIES = ("llama", "slopes_in_a_window", "grouped")


def compiled(model, most_past=150, **settings):
    sizes = {"batch": 1, "seq": "1..150", "past": f"0..{most_past}"}
    return ingot.compile(model, dim=sizes, state=PAIR, **QUICK | {"threads": 1} | settings)


def feed(built, start, count):
    mask = {"mask": np.ones((1, start + count), np.int64)} if len(built.get_inputs()) > 1 else {}
    return {"ids": TOKENS[:, start : start + count].copy()} | mask


def logits(built, counts):
    built.reset()
    starts = np.cumsum([0, *counts])
    return np.hstack([built.run(None, feed(built, *run))[0] for run in zip(starts, counts, strict=False)])


def kinds(built):
    return [kernel["kind"] for kernel in built.manifest["kernels"]]


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name in USUAL_FAMILIES else pytest.mark.long) for name in FAMILIES],
)
def test_a_token_has_its_bits_however_it_comes(name):
    model = decoder(FAMILIES[name])
    built = compiled(model, threads=2)
    whole = logits(built, CUTS[0])
    np.testing.assert_allclose(whole, Oracle(model).run(feed(built, 0, 150)), 1e-4, 1e-4)
    assert kinds(built).count("attention") == 1
    for counts in CUTS[1:]:
        harness.assert_same_bits(logits(built, counts), whole, str(counts))


@pytest.mark.parametrize(
    "settings",
    [
        {"fusion": False, "most_past": 70_000},
        {"most_past": 70_000},
        *(pytest.param({"target": target}, marks=pytest.mark.long) for target in harness.TARGETS[1:]),
    ],
    ids=str,
)
def test_no_bound_fusion_or_target_changes_them(settings):
    model = decoder(llama)
    whole, other = logits(compiled(model), CUTS[0]), compiled(model, **settings)
    for counts in CUTS:
        harness.assert_same_bits(logits(other, counts), whole, str(counts))


def test_a_narrow_cache_keeps_that_so():
    built = compiled(decoder(llama), state_type="FP16")
    assert kinds(built).count("attention") == 1
    for counts in CUTS[1:]:
        harness.assert_same_bits(logits(built, counts), logits(built, CUTS[0]), str(counts))
