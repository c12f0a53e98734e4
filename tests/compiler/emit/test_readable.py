"""The C stays short and plain enough to review.

To renew the golden file:
PYTHONPATH=tests:tests/support ~/.cache/ingot/oracles/bin/python -m compiler.emit.test_readable
"""

import difflib
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save

from command_support import ROOT, build
from zoo.skipping import fetch_or_skip

# Not named .c, because the linters' rules are for code that people write.
GOLDEN = Path(__file__).with_name("digits.c.golden")
# Versions of clang-format break lines and comments in different places.
LAYOUT = re.compile(r"\\\n|\n +\*(?= )|\s")
FLAGS = ("--name=digits", "--target=avx2", "--weights=incbin", "--no_compile")


def generated(model, folder):
    build(model, folder, *FLAGS)
    return (folder / "digits.c").read_text()


def demo(folder):
    return generated(ROOT / "models/digits/model.onnx", folder)


@pytest.mark.real_tools
def test_the_demo_is_the_golden_file(tmp_path):
    golden, text = GOLDEN.read_text(), demo(tmp_path)
    changes = difflib.unified_diff(golden.splitlines(), text.splitlines(), lineterm="")
    is_same = LAYOUT.sub("", golden) == LAYOUT.sub("", text)
    assert is_same, "\n".join([*changes, __doc__])


@pytest.mark.real_tools
def test_resnet50_can_be_reviewed(tmp_path):
    text = generated(fetch_or_skip("resnet50") / "model.onnx", tmp_path)
    assert text.count("\n") < 12_000
    assert not re.findall(r"for \(\w+ (\w+) = 0; \1 < 1;", text)
    assert not re.findall(r"\b(?:kernel|at|weight)_\w+_[0-9a-f]{6}\b", text)
    assert "p.bias" in text
    assert "p.constant" not in text


@pytest.mark.real_tools
@pytest.mark.parametrize("network", ["kws", "resnet18"])
def test_an_auditor_reads_from_the_top(tmp_path, network):
    manifest = build(fetch_or_skip(network) / "model.onnx", tmp_path, "--name=net", "--no_compile")
    text = (tmp_path / "net.c").read_text()
    sections = ["Memory map", "Calls", "Vocabulary", "Kernels", "Prelude", "Platform", "Entry", "Weights"]
    assert re.findall(r"(?m)^/\* ==== (.*) =+ \*/$", text) == sections
    called = re.findall(r"call_(\w+)\(run, ", text[: text.index("==== Vocabulary")])
    assert called == [kernel["function"] for kernel in manifest["kernels"]]
    for comment in re.findall(r"(?s)/\* .*?\*/", text + (tmp_path / "net.h").read_text()):
        assert not re.search(r"[^.,;:]\n", comment), "a line breaks in mid-phrase"
    assert not re.findall(r"p\.weights: \w+\n", text), "a packing is not stated"
    weights = re.findall(r"/\* ((?:[^*]|\* )*)\*/\n(?:#define|_Alignas.*) weight_", text)
    assert len(weights) == len(set(re.findall(r"\bweight_\w+(?=[,)])", text)))
    for comment in weights:
        assert re.search(r'(?s)" \[[\d, ]+\],.* as float32 (row-major|\[\d+ \w)', comment)


def test_what_ingot_makes_for_a_node_is_named_by_its_purpose(tmp_path):
    rng = np.random.default_rng(0)
    shapes = {"w": (8, 8, 1, 1), "gain": (8,), "bias": (8,), "mean": (8,), "variance": (8,)}
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"], name="conv"),
        helper.make_node("BatchNormalization", ["a", *list(shapes)[1:]], ["b"], name="norm"),
        helper.make_node("Add", ["b", "x"], ["y"], name="add"),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, (1, 8, 6, 6)) for name in "xy")
    weights = [numpy_helper.from_array(rng.random(shape, np.float32), name) for name, shape in shapes.items()]
    save(helper.make_model(helper.make_graph(nodes, "block", [x], [y], weights)), tmp_path / "block.onnx")
    terms = ("--precision_mode_v2=mixed_bfloat16", "--knob=WEIGHT_TERMS=2", "--knob=ACT_TERMS=2")
    build(tmp_path / "block.onnx", tmp_path / "out", *FLAGS, *terms)
    names = set(re.findall(r"\b(?:kernel_|at_|weight_|p\.)\w+", (tmp_path / "out/digits.c").read_text()))
    assert {"weight_w_hi_lo", "weight_norm_scale", "weight_norm_shift", "kernel_conv_lo"} <= names
    assert {"p.products", "p.scale", "p.shift", "p.residual"} <= names
    assert not [name for name in names if re.fullmatch(r"[a-z]+_\w+_\d", name)]


def test_the_numbers_of_quantising_are_explained(tmp_path):
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["levels"]),
        helper.make_node("DequantizeLinear", ["levels", "scale", "zero"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, (64,)) for name in "xy")
    grid = [numpy_helper.from_array(np.float32(0.023), "scale"), numpy_helper.from_array(np.uint8(7), "zero")]
    save(helper.make_model(helper.make_graph(nodes, "grid", [x], [y], grid)), tmp_path / "grid.onnx")
    text = generated(tmp_path / "grid.onnx", tmp_path / "out")
    high, low = re.search(r"Numbers: +(\S+) and (\S+) add up to 1 / 0.023f", text).groups()
    assert f"vf_set({high})" in text
    assert f"vf_set({low})" in text
    assert "12582912.0f is 1.5 * 2^23" in text


def test_a_cast_does_not_take_its_layers_name(tmp_path):
    model = ROOT / "models/digits/model.onnx"
    plain, narrow = (
        {kernel["function"]: kernel["kind"] for kernel in build(model, tmp_path, *FLAGS, *mode)["kernels"]}
        for mode in ((), ("--precision_mode_v2=mixed_float16",))
    )
    assert plain.items() < narrow.items()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        GOLDEN.write_text(demo(Path(scratch)))
