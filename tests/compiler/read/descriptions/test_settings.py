"""Settings, configurations and gates in a description."""

import hashlib
import json

import pytest

from command_support import add_model, assert_failed, contents, ingot, inspect, refusal, save
from compiler.read.descriptions.describing import generate, place_of, write


def recorded(manifest, *names):
    return [(manifest["settings"][name]["value"], manifest["settings"][name]["source"]) for name in names]


def test_each_source_beats_those_before_it(tmp_path):
    path = write(
        tmp_path,
        settings={"max_threads": 2, "weights": "incbin", "exact": True, "max_fusion_size": 5, "name": "one"},
        configurations={"a": {"weights": "inline", "exact": False, "max_fusion_size": 6, "name": "two"}},
    )
    manifest = generate(path, "--name", "three", AUTOFUSE_FLAGS="--enable_autofuse --max_fusion_size=7")
    assert recorded(manifest, "static", "max_threads", "weights", "exact", "max_fusion_size", "name") == [
        (False, "default"),
        (2, "description"),
        ("inline", "configuration"),
        (False, "configuration"),
        (7, "environment"),
        ("three", "command line"),
    ]
    for key, file in (("description", path), ("model", tmp_path / "net.onnx")):
        assert manifest["sources"][key] == {
            "file": file.name,
            "sha256": hashlib.sha256(file.read_bytes()).hexdigest(),
        }


def test_a_later_source_moves_a_fusion_pass(tmp_path):
    path = write(
        tmp_path,
        settings={"autofuse_disable_pass": "reduce,concat"},
        configurations={"a": {"autofuse_enable_pass": "concat"}},
    )
    passes = recorded(generate(path), "autofuse_enable_pass", "autofuse_disable_pass")
    assert [value for value, _ in passes] == [["concat"], ["reduce"]]


def test_named_items_are_replaced_one_by_one(tmp_path):
    graph = {
        "opset": 20,
        "inputs": [{"name": "x", "shape": ["a", "b"]}],
        "outputs": ["."],
        "nodes": [{"op": "Relu"}],
    }
    path = write(tmp_path, graph=graph, settings={"dim": ["a=2", "b=3"]})
    assert inspect(path, "--dim", "b=5")["outputs"][0]["shape"] == [2, 5]


def test_a_later_mode_replaces_the_mode_and_drops_the_mixlist(tmp_path):
    path = write(
        tmp_path / "model",
        settings={"ge.exec.precision_mode": "allow_mix_precision", "ge.exec.modify_mixlist": "lists.json"},
        configurations={"mixed": {}, "plain": {"precision_mode_v2": "origin"}},
        default_configuration="mixed",
    )
    (path.parent / "lists.json").write_text('{"white-list": {"to-add": ["Add"]}}')
    assert inspect(path)["nodes"][0]["dtype"] == "float16"
    assert inspect(path, "--precision_mode_v2", "mixed_bfloat16")["nodes"][0]["dtype"] == "bfloat16"
    for flags in (["--config", "plain"], ["--precision_mode", "must_keep_origin_dtype"]):
        result = ingot("inspect", path, "--json", *flags)
        assert json.loads(result.stdout)["nodes"][0]["dtype"] == "float32"
        assert "lists are dropped" in result.stderr


def test_the_description_s_compiler_beats_the_variable(tmp_path):
    path = write(
        tmp_path,
        settings={"cc": "aarch64-linux-gnu-gcc-12 -O3", "cflags": ["-march=armv8-a+simd", "-fno-plt"]},
    )
    command = generate(path, CC="clang")["compile_command"]
    assert command[:2] == ["aarch64-linux-gnu-gcc-12", "-O3"]
    assert "-fno-plt" in command
    assert generate(path, "--cc", "/opt/other-cc")["compile_command"][0] == "other-cc"


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"cc": "./gcc"}, "not the bare name of a compiler"),
        ({"cc": "python3"}, "not the bare name of a compiler"),
        ({"cc": "gcc -B."}, "'-B.' is not a code-generation flag"),
        ({"cflags": "-fplugin=a.so"}, "pass it with --cflags"),
        ({"cflags": "@flags"}, "pass it with --cflags"),
        ({"cflags": "-mllvm"}, "pass it with --cflags"),
        ({"folder": "elsewhere"}, "give -o on the command line"),
        ({"max_treads": 2}, "did you mean 'max_threads'?"),
        ({"max_threads": 0}, "not a whole number from 1"),
        ({"exact": "yes"}, "give true or false"),
        ({"target": ["avx2"]}, "give one text"),
        ({"modify_mixlist": "lists.json"}, "uses no lists"),
        ({"precision_mode_v2": "fp16", "precision_mode": "force_fp16"}, "are one setting"),
    ],
)
def test_a_bad_setting_is_refused_with_its_line(tmp_path, settings, phrase):
    path = write(tmp_path, settings=settings)
    message = refusal(path)
    assert phrase in message
    assert place_of(path, f'"{next(iter(settings))}"') in message


@pytest.mark.parametrize(
    ("sections", "phrase"),
    [
        ({"format": 2}, "reads format 1, not 2"),
        ({"grups": {}}, "did you mean 'groups'?"),
        ({"groups": {"head": ["ad"]}}, "the group 'head' matches no node"),
        ({"configurations": {"../up": {}}}, "cannot name a folder"),
        ({"configurations": {"a": {}, "b": {}}}, "choose one of 'a', 'b' with --config"),
        ({"configurations": {"fast": {}}, "default_configuration": "fsat"}, "did you mean 'fast'?"),
        ({"configurations": {"default": {}, "unused": {"exakt": True}}}, "did you mean 'exact'?"),
        ({"gates": ["cosin>=0.9"]}, "did you mean 'cosine'?"),
        ({"gates": ["cosine<=0.9"]}, "needs >= or >"),
        ({"gates": ["argmax_agreement>=99.5"]}, "from 0 to 1"),
        ({"gates": ["identical>=1"]}, "takes no bound"),
    ],
)
def test_a_bad_section_is_refused(tmp_path, sections, phrase):
    assert phrase in refusal(write(tmp_path, **sections))


def test_comments_a_byte_order_mark_and_crlf_keep_the_lines(tmp_path):
    path = write(tmp_path)
    text = '\ufeff// A note\r\n{"format": 1, /* more\r\n */ "graph": "net.onnx"\r\n%s}'
    path.write_bytes((text % "").encode())
    assert inspect(path)["problems"] == []
    path.write_bytes((text % ', "graph": "b.onnx"').encode())
    assert f"{path}:4: 'graph' is on line 3 too" in refusal(path)


def test_a_configuration_s_gates_replace_the_description_s(tmp_path):
    gates = ["max_abs <= 1e-3", "max_rel<0.1", "rel_l2<=0", "cosine>0.9", "argmax_agreement>=1"]
    path = write(tmp_path, gates=gates, configurations={"default": {}, "same": {"gates": ["identical"]}})
    assert recorded(generate(path), "gates") == [(["max_abs<=1e-3", *gates[1:]], "description")]
    assert recorded(generate(path, "--config", "same"), "gates") == [(["identical"], "configuration")]


def test_all_gives_the_bytes_of_single_builds_and_goes_on_after_a_failure(tmp_path):
    configurations = {
        "broken": {"keep_dtype": "absent.txt"},
        "half": {"precision_mode_v2": "fp16"},
        "plain": {},
    }
    path = write(tmp_path, configurations=configurations)
    result = ingot("build", path, "--all", "-j", "3", "--no_compile", "--json", cwd=tmp_path)
    assert_failed(result, 2, "error: [broken]", "absent.txt")
    outcomes = json.loads(result.stdout)["configurations"]
    assert [(each["name"], each["status"]) for each in outcomes] == [("broken", 2), ("half", 0), ("plain", 0)]
    assert outcomes[1]["build"]["folder"] == "build-out/net/half"

    serial = ingot("build", path, "--all", "--no_compile", "-o", tmp_path / "serial")
    assert serial.stdout.startswith("Failed to build broken\nWrote ")
    assert contents(tmp_path / "serial") == contents(tmp_path / "build-out" / "net")
    generate(path, "--config", "half")
    assert contents(tmp_path / "out") == contents(tmp_path / "serial" / "half")


def test_flags_that_cannot_apply_are_refused(tmp_path):
    path, model = write(tmp_path, configurations={"fast": {}}), save(add_model(), tmp_path)
    assert "did you mean 'fast'?" in refusal(path, "--config", "fest")
    assert "keep one" in refusal(path, "--all", "--config", "fast")
    assert "weights of its own" in refusal(path, "--seeded_weights")
    assert "no configurations" in refusal(model, "--all")
    assert "no configurations" in refusal(model, "--config", "fast")
    assert "no graph to replace" in refusal(model, "--graph", model)
