"""--weight_type: which weights it quantises, how well, and what it says of the others."""

import json

import numpy as np
import pytest

import command_support
import harness
from command_support import assert_failed, ingot
from compiler.kernels.sweep import INTEGER_TARGETS
from ranged import Ranged

BLOCK = 32


def cosine(a, b):
    return float(a.ravel() @ b.ravel() / np.linalg.norm(a) / np.linalg.norm(b))


def network():
    g = Ranged(21, length=(1, 6))
    image = g.op("Conv", g.tensor(1, 3, 12, 12), g.weights(32, 3, 5, 5), name="stem")
    image = g.op("Conv", image, g.weights(32, 1, 3, 3), group=32, pads=[1] * 4, name="depthwise")
    image = g.op("Conv", g.op("Relu", image), g.weights(40, 32, 3, 3), pads=[1] * 4, name="dense")
    g.case("ConvTranspose", image, g.weights(40, 16, 2, 2), strides=[2, 2], name="up")
    rows = g.op("Gather", g.weights(50, 70), g.indices("length", below=50), name="table")
    rows = g.op("MatMul", rows, g.weights(70, 64, scale=0.1), name="matmul")
    g.case("Gemm", rows, g.weights(24, 64), g.weights(24), transB=1, name="gemm")
    g.case("MatMul", g.weights(16, 64), g.op("Transpose", rows), name="left")
    g.case("MatMul", g.outputs[1], g.weights(24, 8), name="short")
    steps = g.op("Unsqueeze", rows, g.ints(1))
    g.case(
        "GRU",
        steps,
        g.weights(1, 96, 64, scale=0.1),
        g.weights(1, 96, 32, scale=0.1),
        hidden_size=32,
        name="gru",
    )
    return g


QUANTISED = {"dense", "up", "table", "matmul", "gemm", "left", "gru"}


def quantised_nodes(result):
    return {node["name"] for node in result["nodes"] if "weight_type" in node}


@pytest.mark.parametrize(("dtype", "levels"), [("int4", 16), ("int8", 256)])
def test_weights_become_levels_that_beat_min_max(tmp_path, dtype, levels):
    """A table shows its rows, and a product with the identity its weights."""
    g = Ranged(21)
    weights = g.random(100, 72) * np.logspace(-12, 12, 100, dtype=np.float32)[:, None]
    weights[3], weights[4, :BLOCK], weights[5, 1:] = 0, 0, 0
    g.case("Gather", g.constant(weights), g.input(np.arange(100)))
    g.case("Transpose", g.op("MatMul", g.input(np.eye(72, dtype=np.float32)), g.constant(weights.T)))
    runs = [
        g.build(tmp_path, ["--weight_type", dtype], target=each).run(g.arrays) for each in INTEGER_TARGETS
    ]
    for outputs in runs:
        for actual in outputs:
            np.testing.assert_array_equal(actual, runs[0][0])
    own, plain = [], []
    for first in range(0, 72, BLOCK):
        wanted, actual = (each[:, first : first + BLOCK].astype(np.float64) for each in (weights, runs[0][0]))
        peak = np.abs(wanted).max(1, keepdims=True)
        step = np.where(peak > 0, peak, 1) / (levels // 2 - 1)
        assert max(len(set(row)) for row in actual) <= levels
        assert (np.abs(actual - wanted) <= 1.5 * step * (peak > 0)).all()
        own.append(((actual - wanted) / step) ** 2)
        plain.append((np.rint(wanted / step) - wanted / step) ** 2)
    assert np.hstack(own).mean() < np.hstack(plain).mean()


@pytest.mark.parametrize(
    ("flags", "least"),
    [
        (["--weight_type", "int4"], 0.97),
        pytest.param(["--weight_type", "int8"], 0.9999, marks=pytest.mark.long),
        pytest.param(
            ["--weight_type", "int8", "--precision", "mixed_float16"], 0.9999, marks=pytest.mark.long
        ),
    ],
)
def test_a_network(tmp_path, flags, least):
    g = network()
    program = g.build(tmp_path, flags)
    for length in (1, 6):
        g.resize({"length": length})
        for actual, wanted in zip(program.run(g.arrays), g.reference(), strict=True):
            assert least < cosine(actual, wanted) < 1
    assert quantised_nodes(program.manifest) == QUANTISED
    assert program.manifest["settings"]["weight_type"]["value"] == flags[1]
    floats = harness.generate(g.model(), tmp_path, flags=g.flags()).manifest["memory"]["weight_bytes"]
    assert program.manifest["memory"]["weight_bytes"] < floats * (0.3 if flags[1] == "int4" else 0.42)


def test_gears_share_the_weights(tmp_path):
    g = Ranged(21, batch=(1, 9))
    g.case("MatMul", g.tensor("batch", 256), g.weights(256, 384))  # no target's panels need padding
    flags = ["--weight_type", "int4", "--input_shape", "x0:-1,256", "--dynamic_batch_size", "1,9"]
    memory = harness.generate(g.model(), tmp_path, flags=flags).manifest["memory"]
    assert memory["weight_bytes"] == 256 * 384 * 18 // BLOCK


def test_inspect_says_what_is_left_and_why(tmp_path):
    g = network()
    mask = np.full((40, 40), np.finfo(np.float32).min, np.float32)
    g.case("Gather", g.constant(mask), g.indices(2, below=40), name="mask")
    path = command_support.save(g.model(), tmp_path)
    (tmp_path / "lists.json").write_text(json.dumps({"black-list": {"to-add": ["Gemm"]}}))
    (tmp_path / "kept.cfg").write_text("dense\n")
    (tmp_path / "rules.cfg").write_text("left::InputDtype:float32,float32,OutputDtype:float32\n")
    files = {"modify_mixlist": "lists.json", "keep_dtype": "kept.cfg", "customize_dtypes": "rules.cfg"}
    flags = [f"--{flag}={tmp_path / name}" for flag, name in files.items()]
    result = command_support.inspect(path, "--weight_type", "int4", *g.flags(), *flags)
    assert quantised_nodes(result) == QUANTISED - {"gemm", "dense", "left"}
    reasons = {node["name"]: node["reason"] for node in result["nodes"]}
    for name, phrase in {
        "matmul": "int4 weights in blocks of 32",
        "stem": "under 8 channels",
        "depthwise": "under 8 channels",
        "short": "shorter than a block",
        "mask": "huge or not finite",
        "gemm": "black-list",
        "dense": "it is kept",
        "left": "it has a rule",
    }.items():
        assert phrase in reasons[name]


def test_rotary_tables_are_left_but_not_embeddings_that_are_multiplied(tmp_path):
    g = Ranged(23)
    ids, x = g.input(np.int64([[3, 1, 4]])), g.tensor(1, 2, 3, 64)

    def rows(name):
        return g.op("Gather", g.weights(40, 64), ids, name=name)

    g.case("Mul", x, g.op("Unsqueeze", rows("unsqueezed"), g.ints(1)))
    half = g.op("Cast", rows("doubled"), to=1)
    g.case("Mul", g.op("Concat", half, half, axis=-1), g.op("Concat", x, x, axis=-1))
    g.case("RotaryEmbedding", g.tensor(1, 2, 3, 128), rows("cos"), rows("sin"))
    g.case("Mul", rows("scaled"), g.constant(np.float32(8)))
    g.case("Mul", rows("masked"), g.tensor(1, 3, 1))
    g.case("Mul", rows("users"), g.op("Identity", rows("items")))
    g.case("Add", g.op("Mul", shared := rows("added"), x), shared)
    path = command_support.save(g.model(), tmp_path)
    result = command_support.inspect(path, "--weight_type", "int4")
    assert quantised_nodes(result) == {"scaled", "masked", "users", "items", "added"}
    left = {node["name"] for node in result["nodes"] if "rotary" in node["reason"]}
    assert left == {"unsqueezed", "doubled", "cos", "sin"}


@pytest.mark.long
def test_verify_measures_it_against_the_float_model(tmp_path):
    g = Ranged(21)
    g.case("MatMul", g.tensor(4, 64), g.weights(64, 32), name="layer")
    path = command_support.save(g.model(), tmp_path)
    result = ingot("verify", path, "--weight_type", "int4", "--layers", "--gate", "cosine>=0.9999")
    assert result.returncode == 1, result.stderr
    assert "layer" in result.stdout
    assert ingot("verify", path, "--weight_type", "int8", "--gate", "cosine>=0.9999").returncode == 0


def test_what_it_cannot_go_with(tmp_path):
    path = command_support.save(command_support.add_model(), tmp_path)
    flags = ["--weight_type", "int4"]
    assert "drop one of the two" in command_support.refusal(path, *flags, "--precision", "mixed_int8")
    assert_failed(ingot("tune", path, "--data", tmp_path, *flags), 2, "tune without it")
    assert "changes nothing" in ingot("inspect", path, *flags).stderr
