"""What `ingot verify` builds, what it compares that with, and how it runs it."""

import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
from PIL import Image

import harness
from command_support import ROOT, assert_failed, ingot, make_model, node, save, value
from system.images import image_support
from tools.verify import verifying
from tools.verify.verifying import QUICK, X, outcome, script, verify, worst, write, write_pairs

CROSS = ("--target=generic", "--cc=aarch64-linux-gnu-gcc", "--static")
DIGITS = ROOT / "models" / "digits"


def describe(folder, **members):
    (folder / "net.json").write_text(json.dumps({"format": 1, "graph": "net.onnx", **members}))
    return folder / "net.json"


def test_the_reference_is_float32_whatever_the_build_is(tmp_path):
    save(make_model([node("Mul", "x x", "y")], [value("x", ("batch", 4))]), tmp_path)
    model = describe(tmp_path, settings={"precision_mode_v2": "fp16"})
    x = X / 3
    rounded = (x.astype(np.float16) * x.astype(np.float16)).astype(np.float32)
    result = ingot("verify", model, QUICK, "--json", "--data", write(tmp_path / "data", {"a.npy": x}))
    assert worst(outcome(result))["max_abs"] == pytest.approx(np.abs(rounded - x * x).max())
    assert "--input_shape 'x:2,4'" in result.stderr


def test_the_reference_has_no_gated_rewrite(tmp_path):
    network = image_support.convolution((1, 3, 8, 8), 4)
    network.graph.node.append(node("BatchNormalization", "y s b b s", "z"))
    network.graph.initializer.append(numpy_helper.from_array(np.float32([0.3, 0.7, 1.1, 1.3]), "s"))
    network.graph.output[0].name = "z"
    model = save(network, tmp_path)
    assert verify(model, "--gate=identical", "--exact")["passed"]
    assert 0 < worst(verify(model))["rel_l2"] < 1e-6


def test_an_overflow_in_float16_fails(tmp_path):
    model = save(make_model([node("Mul", "x x", "y")], [value("x", X.shape)]), tmp_path)
    data = write(tmp_path / "data", {"calm.npy": X, "loud.npy": 70 * X})
    result = ingot("verify", model, QUICK, "--data", data, "--precision_mode_v2=fp16")
    assert result.returncode == 1
    assert "loud.npy: 1 unmatched infinite value" in result.stdout


def test_seeded_inputs_are_valid_repeatable_and_come_with_a_warning(tmp_path):
    table = numpy_helper.from_array(np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32), "table")
    nodes = [node("Gather", "table ids", "rows"), node("Mul", "rows x", "y")]
    inputs = [value("ids", (64,), TensorProto.INT64), value("x")]
    model = save(make_model(nodes, inputs, initializers=[table]), tmp_path)
    built = verifying.build(model, tmp_path, "--precision_mode_v2=fp16")
    first, second = (ingot("verify", model, "--build", built.folder, "--samples=3", "--json") for _ in "12")
    assert "proves little" in first.stderr
    assert first.stdout == second.stdout
    verdict = outcome(first)
    assert (verdict["passed"], verdict["samples"], verdict["data"]) == (True, 3, "seeded random inputs")
    assert worst(verdict)["max_abs"] > 0


def test_the_flags_gates_replace_the_configurations_and_those_the_descriptions(tmp_path):
    save(verifying.echo({"x": X}), tmp_path)
    configurations = {"plain": {}, "strict": {"gates": ["identical"]}}
    model = describe(
        tmp_path, gates=["max_abs<=2"], configurations=configurations, default_configuration="plain"
    )
    data = write_pairs(tmp_path / "data", [(X + 1, X)])
    strict = verifying.build(model, tmp_path, "--config=strict")

    def judged(verdict):
        return {gate["gate"]: gate["passed"] for gate in verdict["gates"]}

    assert judged(verify(model, "--data", data)) == {"max_abs<=2": True}
    assert judged(strict.verdict(data)) == {"identical": False}
    assert judged(strict.verdict(data, "--gate", "max_abs <= 1")) == {"max_abs<=1": True}
    assert_failed(strict.run(data, "--config=plain"), 2, "is a build of 'strict'")


def test_an_extent_that_the_data_decides(tmp_path):
    zero = numpy_helper.from_array(np.float32(0), "zero")
    nodes = [node("Greater", "x zero", "keep"), node("Compress", "x keep", "y")]
    built = verifying.build(make_model(nodes, initializers=[zero]), tmp_path, harness.PARTITIONING)
    rows = [X[0], X[1], -np.abs(X[0])]
    data = write_pairs(tmp_path / "right", *([(row, row[row > 0])] for row in rows))
    assert built.verdict(data, "--gate=identical")["passed"]
    (gate,) = built.verdict(write_pairs(tmp_path / "wrong", [(X[0], X[0])]), "--gate=cosine>=-1")["gates"]
    assert (gate["passed"], gate["problem"]) == (False, "the shape is [3], and the reference's [4]")
    loose = write(tmp_path / "loose", {f"{number}.npy": row for number, row in enumerate(rows)})
    assert built.verdict(loose, "--gate=identical")["passed"]


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean"])
def test_a_graph_that_only_a_gated_rewrite_makes_static(tmp_path, op):
    zero = numpy_helper.from_array(np.float32(0), "zero")
    nodes = [
        node("Greater", "x zero", "keep"),
        node("NonZero", "keep", "at"),
        node("Transpose", "at", "rows"),
    ]
    nodes += [node("GatherND", "x rows", "kept"), node(op, "kept", "y", keepdims=0)]
    built = verifying.build(make_model(nodes, initializers=[zero]), tmp_path)
    assert built.verdict(write(tmp_path / "data", {"0.npy": X[0]}), "--gate=max_rel<=1e-6")["passed"]


def test_images_and_their_class_maps(tmp_path):
    network = image_support.convolution((1, 3, 8, 8), 3, 1)
    built = verifying.build(image_support.describe(tmp_path, network, {"class_map": {}}), tmp_path)
    data = tmp_path / "phötos"
    pixels = image_support.frame(8, 8)
    scores = image_support.reference(network, (pixels / np.float32(255)).transpose(2, 0, 1)[None].copy())
    classes = scores[0].argmax(0).astype(np.uint8)
    classes[0] += 1
    write(data / "one", {"output_0.npy": classes})
    Image.fromarray(pixels).save(data / "one" / "a frame.png")
    assert worst(built.verdict(data))["argmax_agreement"] == 7 / 8

    shutil.rmtree(data / "one")
    for name, width in (("a.png", 8), ("b=1.JPG", 30), ("c.jpeg", 17)):
        Image.fromarray(image_support.frame(width, 12)).save(data / name)
    verdict = built.verdict(data)
    assert (verdict["passed"], verdict["samples"]) == (True, 3)
    (data / "a.png").write_bytes((data / "a.png").read_bytes()[:60])
    assert_failed(built.run(data), 2, "a.png")


def test_a_sample_that_the_model_refuses(tmp_path):
    table = numpy_helper.from_array(X, "table")
    model = make_model(
        [node("Gather", "table x", "y")], [value("x", (1,), TensorProto.INT64)], initializers=[table]
    )
    data = write_pairs(tmp_path / "data", [(np.int64([2]), X[:1])])
    assert_failed(ingot("verify", save(model, tmp_path), QUICK, "--data", data), 2, "s0", "out of range")


def test_a_cross_build_has_the_bits_of_this_machines(tmp_path):
    x = np.load(DIGITS / "sample.npy")
    data = write(tmp_path / "data", {"digit.npy": x})
    flags = (*CROSS, "--runner=qemu-aarch64")
    assert verify(DIGITS / "model.onnx", "--data", data, "--exact", "--gate=identical", *flags)["passed"]

    built = verifying.build(DIGITS / "model.onnx", tmp_path, *CROSS)
    machine = (built.folder / "digits").read_bytes()[18]
    assert machine == 183  # EM_AARCH64
    (expected,) = ReferenceEvaluator(str(built.model)).run(
        None, {onnx.load(built.model).graph.input[0].name: x}
    )
    data = write_pairs(tmp_path / "pairs", [(x, expected)])
    assert built.verdict(data, "--runner=qemu-aarch64", "--gate=max_abs<=1e-5")["passed"]


@pytest.mark.parametrize(
    ("body", "phrase"),
    [(None, "cannot run"), ("echo broken; exit 9", "status 9\nbroken"), ("true", "wrote no output")],
)
def test_a_runner_that_fails(single, tmp_path, body, phrase):
    runner = script(tmp_path / "runner", body) if body else tmp_path / "absent"
    assert_failed(
        single.run(write_pairs(tmp_path / "data", [(X, X)]), "--runner", runner), 3, "--runner", phrase
    )


def test_a_binary_that_cannot_run_here_asks_for_a_runner(single, tmp_path):
    compiler = script(tmp_path / "cross", f"mkdir {tmp_path}/once && echo foreign >net && chmod +x net")
    assert_failed(ingot("verify", single.model, "--cc", compiler), 3, "name an emulator")


def test_a_runner_takes_arguments(single, tmp_path):
    runner = script(tmp_path / "my runner", '[ "$1" = "a b" ] && shift && exec "$@"')
    assert single.verdict(write_pairs(tmp_path / "data", [(X, X)]), "--runner", f"'{runner}' 'a b'")["passed"]


def test_a_build_must_be_whole_and_of_this_model(single, double, tmp_path):
    data = write_pairs(tmp_path / "data", [(X, X)])
    assert_failed(single.run(data, "--precision_mode_v2=fp16"), 2, "would not change the binary")
    assert_failed(verifying.Built(single.model, double.folder).run(data), 2, "built from another graph")
    assert_failed(verifying.Built(double.model, single.folder).run(data), 2, "built from another graph")
    copy = verifying.Built(single.model, tmp_path / "copy")
    assert_failed(copy.run(data), 2, "manifest.json")
    shutil.copytree(single.folder, copy.folder)
    (copy.folder / "net").unlink()
    assert_failed(copy.run(data), 2, "there is no binary")
    (copy.folder / "manifest.json").write_text("{}")
    result = copy.run(data, "--json")
    assert_failed(result, 2, "not a manifest")
    assert json.loads(result.stdout)["error"]["status"] == 2


def test_nothing_is_left_behind(single, tmp_path):
    data = write_pairs(tmp_path / "data", [(X + 1, X)])
    (scratch := tmp_path / "scratch").mkdir()
    assert ingot("verify", single.model, QUICK, "--data", data, cwd=scratch, TMPDIR=scratch).returncode == 1
    assert not list(scratch.iterdir())
