"""`ingot diff`, and how little of the C one setting changes."""

import json
import re

import pytest

from command_support import ROOT, build, ingot


def diff(a, b):
    result = ingot("diff", a, b, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_equal_builds_do_not_differ(project):
    build(project / "models/net.onnx", project / "a", "--no_compile")
    assert diff(project / "a", project / "a/manifest.json")["same"]
    assert "do not differ" in ingot("diff", project / "a", project / "a").stdout
    build(project / "models/net.onnx", project / "b", "--no_compile", "--max_threads", "8")
    assert diff(project / "a", project / "b")["settings"] == []


def test_settings_dtypes_kernels_and_memory(project):
    model, a, b = project / "models/net.onnx", project / "a", project / "b"
    before = build(model, a, "--no_compile")
    after = build(model, b, "--no_compile", "--precision_mode_v2", "fp16")
    result = diff(a, b)
    assert not result["same"]
    assert {"name": "precision_mode_v2", "a": "origin", "b": "fp16"} in result["settings"]
    assert {"name": "first", "a": "float32", "b": "float16"} in result["dtypes"]
    weights = [manifest["memory"]["weight_bytes"] for manifest in (before, after)]
    assert {"name": "weight_bytes", "a": weights[0], "b": weights[1]} in result["memory"]
    assert result["sources"] == result["interface"] == []
    text = ingot("diff", a, b).stdout
    assert "precision_mode_v2: origin -> fp16" in text
    build(model, b, "--no_compile", "--knob", "EPI=0")
    text = ingot("diff", a, b).stdout
    assert 'first: nodes ["first", "relu"] -> ["first"]' in text
    assert f"relu: only in {b}" in text


def test_a_new_kernel_is_not_taken_for_its_namesake(tmp_path):
    model, a, b = ROOT / "models/digits/model.onnx", tmp_path / "a", tmp_path / "b"
    build(model, a, "--no_compile")
    build(model, b, "--no_compile", "--precision_mode_v2", "mixed_float16")
    for first, second, side in ((a, b, "b"), (b, a, "a")):
        (cast,) = [each for each in diff(first, second)["kernels"] if "/conv1/Conv" in each["name"]]
        assert cast.keys() == {"name", side}
        assert cast[side]["kind"] == "map"


def kernel_functions(folder):
    text = (folder / "net.c").read_text()
    return dict(re.findall(r"^static [^;{(]*?\b(kernel_\w+)(\([^;{]*\{.*?^\})", text, re.M | re.S))


@pytest.mark.real_tools
@pytest.mark.parametrize(
    ("flags", "concerned"),
    [
        # Without its Relu, the first product equals the second, and they share a function.
        (["--knob", "EPI@first=0", "--knob", "EPI@relu=0"], {"first", "relu", "second"}),
        (["--output_type", "count:0:FP16"], {"count"}),
        (["--const_input", "step=plans/step.npy"], {"count"}),
    ],
)
def test_one_setting_changes_only_the_kernels_concerned(project, monkeypatch, flags, concerned):
    monkeypatch.chdir(project)
    build(project / "models/net.onnx", project / "a", "--no_compile")
    build(project / "models/net.onnx", project / "b", "--no_compile", *flags)
    a, b = kernel_functions(project / "a"), kernel_functions(project / "b")
    assert {"kernel_first", "kernel_second", "kernel_softmax", "kernel_count"} <= a.keys()
    assert {name.split("_")[1] for name in a | b if a.get(name) != b.get(name)} == concerned
