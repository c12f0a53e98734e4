"""Equal weights are stored once, however their readers turn them, and give the bits of separate copies."""

import numpy as np
import pytest
from onnx import TensorProto

import harness
import ingot as package
from command_support import build, make_model, node, save, value
from compiler.plan.entries.entry_support import (
    MIXER,
    TABLE,
    WIDTH,
    WORDS,
    assert_close,
    constants,
    describe,
    embedder,
    reference,
    scorer,
)

RANDOM = np.random.default_rng(3)
IDS = np.array([[0, 149, -1, 64, 63, 17]])
HEADS = {
    "a transposed copy": [node("MatMul", "hidden turned", "y")],
    "a copy": [node("Gemm", "hidden copy", "y", transB=1)],
    "a Transpose": [node("Transpose", "table", "head"), node("MatMul", "hidden head", "y")],
    "the table's origin": [node("MatMul", "hidden turned", "y")],
}


def tied_model(head, turned=TABLE.T, table="table"):
    nodes = [
        *([node("Transpose", "turned", table)] if table != "table" else []),
        node("Gather", f"{table} ids", "rows"),
        node("Flatten", "rows", "flat", axis=2),
        node("Tanh", "flat", "hidden"),
    ]
    inputs, weights = (
        [value("ids", [1, "length"], TensorProto.INT64)],
        constants(table=TABLE, turned=turned, copy=TABLE),
    )
    return make_model(nodes + head, inputs, [value("y", None), value("rows", None)], weights)


def product(weights, **attributes):
    inputs = [value("x", ["rows", weights.shape[attributes.get("transB", 0)]])]
    return make_model(
        [node("Gemm", "x w", "y", **attributes)], inputs, [value("y", None)], constants(w=weights)
    )


def copies(manifest, *arrays):
    """Packing pads the last panel."""
    return int(manifest["memory"]["weight_bytes"] / sum(array.nbytes for array in arrays))


@pytest.mark.parametrize(
    ("head", "flags"),
    [
        ("a transposed copy", ["--dim=length=1..8"]),
        ("a copy", ["--dim=length=6", f"--target={harness.TARGETS[0]},generic"]),
        ("a Transpose", ["--input_shape=ids:1,-1", "--dynamic_dims=1;6"]),
        ("the table's origin", ["--dim=length=1..8"]),
    ],
)
def test_a_tied_table_is_stored_once(tmp_path, head, flags):
    model = tied_model(HEADS[head], table="turned_back" if "origin" in head else "table")
    manifest = build(save(model, tmp_path), tmp_path / "out", "--shared", "--no_binary", *flags)
    assert copies(manifest, TABLE) == 1
    (scores, rows), expected = (
        package.load(tmp_path / "out").run(None, {"ids": IDS}),
        reference(model, ids=IDS),
    )
    assert_close(scores, expected["y"])
    harness.assert_same_bits(rows, expected["rows"])


def test_a_table_that_differs_in_one_element_is_kept(tmp_path):
    almost = TABLE.T.copy()
    almost[WIDTH // 2, WORDS // 2] += 1
    path = save(tied_model(HEADS["a transposed copy"], almost), tmp_path)
    assert copies(build(path, tmp_path / "out", "--no_compile", "--dim=length=1"), TABLE) == 2


def test_entries_share_a_table_and_a_transposed_matrix(tmp_path):
    path = describe(
        tmp_path, {"embed": embedder(), "score": scorer()}, settings={"dim": ["length=1", "rows=30"]}
    )
    manifest = build(path, tmp_path / "out", "--no_compile")
    assert manifest["memory"]["weight_bytes"] < 1.2 * (TABLE.nbytes + MIXER.nbytes)


@pytest.mark.parametrize("targets", [harness.TARGETS[0], f"{harness.TARGETS[0]},generic"])
def test_entries_that_no_packing_suits_share_the_plain_weights(tmp_path, targets):
    models = {
        "down": product(TABLE),
        "up": product(TABLE.T),
        "again": product(TABLE, transB=1),
        "embed": embedder(),
    }
    path = describe(
        tmp_path, models, {"again": {"dim": "rows=1"}}, settings={"dim": ["rows=1..20", "length=6"]}
    )
    manifest = build(path, tmp_path / "out", "--shared", "--no_binary", "--target", targets)
    assert manifest["memory"]["weight_bytes"] < 1.2 * (TABLE.nbytes + MIXER.nbytes)
    entries, results = package.load(tmp_path / "out").entries, {}
    wide, narrow = (RANDOM.standard_normal((13, size)).astype(np.float32) for size in (WORDS, WIDTH))
    for name, feed in {
        "down": {"x": wide},
        "up": {"x": narrow},
        "again": {"x": narrow[:1]},
        "embed": {"ids": IDS[0]},
    }.items():
        (results[name],) = entries[name].run(None, feed)
        assert_close(results[name], *reference(models[name], **feed).values())
    alone = package.compile(tmp_path / "up.onnx", dim="rows=13", cache=tmp_path / "cache")
    harness.assert_same_bits(results["up"], alone.run(None, {"x": narrow})[0])
    harness.assert_same_bits(results["again"], results["up"][:1])
