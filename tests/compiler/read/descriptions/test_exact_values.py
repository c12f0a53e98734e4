"""Large whole numbers and zero characters, which a JSON parser made of doubles and C strings would change."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from command_support import WEIGHTS, X, add_model, compute, refusal, save
from compiler.read.descriptions.describing import generate, graph, place_of, weight, write

ODD = 2**53 + 1
SIGNED = [ODD, -ODD, 2**63 - 1, 2**63 - 2, -(2**63), 1 - 2**63, 1234567890123456789]
UNSIGNED = [ODD, 2**63, 2**63 + 1, 2**64 - 1]
FORMULAS = [
    f"{ODD}", f"-{ODD}", f"{ODD - 2} + 2", f"{ODD + 2} - {ODD}", "3037000499 * 3037000499", f"{3 * ODD} // 3",
    f"{2**63 - 1} % 1000", f"-{2**63 - 1} - 1", f"max({ODD}, {ODD - 1})", f"-7 % {ODD}",
]  # fmt: skip


def constant(values, dtype, name="c"):
    return {"op": "Identity", "name": name, "inputs": [{"value": values, "dtype": dtype}]}


def test_whole_numbers_keep_every_digit(tmp_path):
    nodes = [
        constant(SIGNED, "int64", "signed"),
        constant([f"{{{formula}}}" for formula in FORMULAS], "int64", "computed"),
        constant([f"{{{3 * ODD} / 3}}", f"{{{ODD} > {ODD - 1}}}", 1e18, "SPELT"], "int64", "spelt"),
        {"op": "Constant", "name": "attribute", "inputs": [], "attributes": {"value_ints": SIGNED}},
        {"block": "pass", "name": "unsigned", "with": {"values": UNSIGNED}},
        constant([2**64 - 1, "{1e10 * 1e10}"], "float64", "floats"),
    ]
    blocks = {"pass": {"parameters": {"values": None}, "nodes": [constant("{values}", "uint64")]}}
    path = write(tmp_path, graph=graph(*nodes, outputs=[each["name"] for each in nodes], blocks=blocks))
    path.write_text(path.read_text().replace('"SPELT"', "9.0071992547409930e15"))
    computed = [eval(formula) for formula in FORMULAS]
    expected = [SIGNED, computed, [ODD, 1, 10**18, ODD], SIGNED, UNSIGNED, [2.0**64, 1e20]]
    assert [output.tolist() for output in compute(path, [X])] == expected


@pytest.mark.parametrize(
    ("number", "dtype", "phrase"),
    [
        (2**63, "int64", "9223372036854775808 is beyond int64"),
        (-(2**63) - 1, "int64", "beyond int64"),
        (2**64, "uint64", "beyond int64"),
        (f"{{{2**63 - 1} + 1}}", "int64", "beyond int64"),
        (f"{{{2**62} * 4 % 7}}", "int64", "loses digits"),
        (f"{{{ODD} * 1.5}}", "int64", "is rounded"),
    ],
)
def test_a_number_that_cannot_be_exact_is_refused(tmp_path, number, dtype, phrase):
    path = write(tmp_path, graph=graph(constant(number, dtype)))
    message = refusal(path)
    assert phrase in message
    assert place_of(path, '"value"') in message


@pytest.mark.parametrize(
    "sections",
    [
        {"graph": "net.onnx\0.old"},
        {"graph\0": "net.onnx"},
        {"settings": {"name": "net\0work"}},
        {"graph": graph({"op": "Relu", "name": "a\0b"})},
    ],
)
def test_no_text_is_cut_at_a_zero(tmp_path, sections):
    save(add_model(), tmp_path)
    path = write(tmp_path, **sections)
    place = place_of(path, "\\u0000")
    assert all(phrase in refusal(path) for phrase in (place, "can hold \\u0000"))
    path.write_text(path.read_text().replace("\\u0000", "\\user"))
    assert all(phrase in refusal(path) for phrase in (place, "no such escape"))


def test_a_checkpoints_names_are_whole(tmp_path):
    written = graph({"op": "Add", "inputs": ["x", weight("w\\u0000", 4)]})
    path = write(tmp_path, graph=written, weights="w.safetensors")
    arrays = {"w\\u0000": WEIGHTS, "w\\u0000\0old": np.zeros(4, np.float32)}
    save_file(arrays, tmp_path / "w.safetensors", {"note": "\0"})
    assert (
        generate(path)["weights_sha256"] == generate(save(add_model(), tmp_path / "onnx"))["weights_sha256"]
    )
