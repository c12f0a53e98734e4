"""Several graphs in one build: the C API, the binary, Python, the settings and the other commands."""

import json
import subprocess

import numpy as np
import pytest

import harness
import ingot as package
from command_support import assert_failed, build, ingot, make_model, node, refusal
from compiler.plan.entries.entry_support import WIDTH, assert_close, describe, embedder, reference, scorer

MODELS = {"embed": embedder(), "score2": scorer()}
RANGES = {"dim": ["length=1..9", "rows=1..30"]}
IDS = np.array([3, 149, -1, 0, 64], np.int64)
X = np.random.default_rng(1).standard_normal((2, WIDTH)).astype(np.float32)
FEEDS = {"embed": {"ids": IDS}, "score2": {"x": X}}

CALLER = r"""
#include "net.h"
#include <stdio.h>
int main(void) {
    static unsigned char workspace[net_WORKSPACE_BYTES];
    static float embedded[net_embed_OUTPUT_0_ELEMENTS], scores[net_score2_OUTPUT_0_ELEMENTS];
    const int64_t ids[] = {3, 149, -1, 0, 64};
    int64_t shapes[net_embed_SHAPES_ELEMENTS];
    if (net_ENTRY_COUNT != 2 || net_embed_LENGTH_MAX != 9 || net_score2_ROWS_MAX != 30) return 1;
    if (net_embed_run(ids, embedded, shapes, 10) != net_SIZE_OUT_OF_RANGE) return 2;
    if (net_embed_run(ids, embedded, shapes, 5) != net_OK) return 3;
    const IngotTensor input = {.data = embedded, .rank = 2, .shape = {5, 40}};
    IngotTensor output = {.data = scores};
    if (net_score2_run_tensors_in(workspace, NULL, &input, &output) != net_OK) return 4;
    for (size_t i = 0; i < output.bytes / sizeof(float); i++) printf("%.9g ", scores[i]);
}
"""


@pytest.fixture(scope="module")
def description(tmp_path_factory):
    return describe(tmp_path_factory.mktemp("entries"), MODELS, settings=RANGES)


@pytest.fixture(scope="module")
def built(description):
    folder = description.parent / "out"
    build(
        description,
        folder,
        "--shared",
        "--weights",
        "external",
        "--cflags=-O1 -Wall -Wextra -Werror -Wno-misleading-indentation",
    )
    return folder


def run(binary, *words):
    return subprocess.run([binary, *words], capture_output=True, text=True, check=False)


def output_of(binary, entry, array, folder):
    np.save(folder / "input.npy", array)
    harness.execute(binary, "-i", folder / "input.npy", *entry, "-o", folder / "results")
    return np.load(folder / "results" / "output_0.npy")


@pytest.mark.parametrize("name", MODELS)
def test_the_binary_and_python_run_each_entry(built, tmp_path, name):
    (expected,) = reference(MODELS[name], **FEEDS[name]).values()
    actual = output_of(built / "net", ["--entry", name], *FEEDS[name].values(), tmp_path)
    assert_close(actual, expected)
    harness.assert_same_bits(package.load(built).entries[name].run(None, FEEDS[name])[0], actual)


def test_the_c_api_has_each_entry_s_forms_on_every_target(description, tmp_path):
    program = harness.generate(description, tmp_path, target=f"{harness.TARGETS[0]},generic")
    (program.folder / "caller.c").write_text(CALLER)
    flags = ["-std=c11", *harness.WARNINGS, "-Wno-misleading-indentation"]
    harness.execute("gcc", *flags, "caller.c", "net.c", "-lm", "-o", "caller", cwd=program.folder)
    expected = reference(scorer(), x=reference(embedder(), ids=IDS)["embedded"])["scores"]
    printed = np.array(harness.execute(program.folder / "caller").split(), np.float32)
    np.testing.assert_allclose(printed, expected.ravel(), rtol=1e-4, atol=1e-2)


def test_an_entry_alone_has_the_same_bits(description, built, tmp_path):
    alone = harness.build(description, tmp_path, flags=["--entry", "score2"])
    assert "entries" not in alone.manifest
    harness.assert_same_bits(alone.run([X])[0], output_of(built / "net", ["--entry=score2"], X, tmp_path))


def test_the_binary_and_python_name_the_entries(built):
    assert_failed(run(built / "net", "--bench", "1"), 2, "add --entry with one of embed, score2")
    assert_failed(run(built / "net", "--entry", "other"), 2, "has only embed, score2")
    told = run(built / "net", "--info").stdout
    assert told.index("entry: embed") < told.index("ids") < told.index("entry: score2") < told.index("scores")
    assert "embed" not in run(built / "net", "--info", "--entry", "score2").stdout
    profile = run(built / "net", "--entry", "score2", "--profile", "--bench", "0.01").stderr
    assert "mixed" in profile
    assert "embedded" not in profile
    with pytest.raises(package.Error, match="'embed', 'score2'"):
        package.load(built).run(None, {})


def test_each_entry_may_have_its_own_gears_and_types(tmp_path):
    own = {
        "embed": {"input_shape": "ids:-1", "dynamic_dims": "2;5"},
        "score2": {"dim": "rows=2", "output_type": "float16"},
    }
    program = harness.build(describe(tmp_path, MODELS, own, settings={"dim": "rows=7"}), tmp_path)
    embed, score = program.manifest["entries"]
    assert [gear["sizes"] for gear in embed["gears"]] == [[2], [5]]
    assert (score["outputs"][0]["dtype"], score["outputs"][0]["shape"]) == ("float16", [2, 150])
    actual = output_of(program.folder / "net", ["--entry", "embed"], IDS, tmp_path)
    assert_close(actual, reference(embedder(), ids=IDS)["embedded"])


def test_reproduce_rebuilds_it_and_sees_a_changed_graph(tmp_path):
    description = describe(tmp_path, MODELS, settings=RANGES)
    build(description, tmp_path / "out", "--no_compile", "--dim", "rows=3")
    assert ingot("reproduce", tmp_path / "out").returncode == 0
    before = ingot("build", description, "--fingerprint").stdout
    describe(tmp_path, MODELS | {"score2": embedder()}, settings=RANGES)
    result = ingot("reproduce", tmp_path / "out")
    assert result.returncode == 1
    assert "score2.onnx" in result.stdout
    changed = scorer()
    changed.doc_string = "another"
    describe(tmp_path, MODELS | {"score2": changed}, settings=RANGES)
    assert ingot("build", description, "--fingerprint").stdout not in ("", before)


def test_diff_names_the_entry_and_the_report_and_the_depfile_have_all(description, tmp_path):
    build(description, tmp_path / "a", "--no_compile", "--depfile", tmp_path / "a.d")
    build(description, tmp_path / "b", "--no_compile", "--dim", "rows=3")
    assert ingot("diff", tmp_path / "a", tmp_path / "a").returncode == 0
    changes = json.loads(ingot("diff", tmp_path / "a", tmp_path / "b", "--json").stdout)
    assert "score2: input x" in [change["name"] for change in changes["interface"]]
    assert {change["name"].partition(":")[0] for change in changes["interface"]} == {"score2"}
    assert "score2: scores" in [change["name"] for change in changes["kernels"]]
    for name in MODELS:
        assert f"{name}.onnx" in (tmp_path / "a.d").read_text()
        assert f"<td>{name}<" in (tmp_path / "a" / "report.html").read_text()


@pytest.mark.parametrize(
    "words",
    [
        ["verify"],
        ["tune", "--data=.", "--held_out=..", "--gate=identical"],
        ["ab", "--vary=epilogue=0", "--vary=epilogue=1"],
    ],
)
def test_other_commands_ask_for_one_entry(description, words):
    assert_failed(ingot(words[0], description, *words[1:]), 2, "add --entry with one of 'embed', 'score2'")


def test_other_commands_take_one_entry(description, built):
    inspected = json.loads(ingot("inspect", description, "--entry", "embed", "--json").stdout)
    assert [port["name"] for port in inspected["inputs"]] == ["ids"]
    assert ingot("verify", description, "--entry", "score2", "--samples", "1").returncode == 0
    varied = ["--vary=epilogue=0", "--vary=epilogue=1", "--seconds=0.02"]
    assert ingot("ab", description, "--entry", "score2", *varied).returncode == 0
    assert_failed(ingot("verify", description, "--build", built), 2, "add --entry with one of")


def test_inspect_lists_the_problems_of_every_entry(tmp_path):
    unknown = make_model([node("Unheard", "x", "y")])
    path = describe(tmp_path, {"a": unknown, "b": MODELS["embed"], "c": unknown})
    result = ingot("inspect", path, "--json")
    assert result.returncode == 2
    assert [problem[:8] for problem in json.loads(result.stdout)["problems"]] == ["entry a:", "entry c:"]
    assert "Inputs of b" in ingot("inspect", path).stdout


@pytest.mark.parametrize(
    ("members", "flags", "phrase"),
    [
        ({"graph": "embed.onnx"}, [], 'has a "graph" too'),
        ({"image": {}}, [], "into the one that takes images"),
        ({"entries": {}}, [], "there are no entries"),
        ({"entries": {"a-b": "embed.onnx"}}, [], "cannot be part of a name in C"),
        ({"entries": {"a_for_2": "embed.onnx"}}, [], "reads as a gear"),
        ({"entries": {"a": {}}}, [], '"graph": "decoder.onnx"'),
        ({"entries": {"a": "absent.onnx"}}, [], "absent.onnx"),
        ({"own_settings": {"embed": {"target": "generic"}}}, [], "target is for all entries"),
        (
            {"own_settings": {"embed": {"dim": "rows=2"}}, "settings": {}},
            [],
            "no input has a dimension 'rows'",
        ),
        ({}, ["--dim", "colour=2"], "no input has a dimension 'colour'"),
        ({}, ["--entry", "embedd"], "there is no entry 'embedd'"),
        ({}, ["--graph", "other.onnx"], "say with --entry"),
        ({}, ["--cut_at", "mixed"], "entry embed"),
    ],
)
def test_mistakes_are_refused(tmp_path, members, flags, phrase):
    assert phrase in refusal(describe(tmp_path, MODELS, **{"settings": RANGES} | members), *flags)


def test_a_single_graph_has_no_entries(description):
    assert "MODEL has no entries" in refusal(description.parent / "embed.onnx", "--entry", "embed")
