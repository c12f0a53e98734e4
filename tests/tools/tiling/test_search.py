"""Which tilings a measurement keeps, and what it refuses to time."""

import shutil

import numpy as np
import pytest
from onnx import TensorProto, helper

import emulation
import harness
from command_support import assert_failed, build, contents, ingot, make_model, node, refusal, save, value
from graphs import Graph
from tools.tiling.tuning import PGO, attention, layers, offered, read, tilings, tune


@pytest.mark.parametrize(
    ("script", "winner"),
    [
        pytest.param({1: {"ns": 900}, 2: {"ns": 700}}, 2, id="the fastest"),
        pytest.param({1: {"ns": 1100}}, 0, id="none is faster"),
        pytest.param({1: {"ns": 995}}, 0, id="within noise"),
        pytest.param({1: {"ns": 700, "again": 1000}}, 0, id="lucky once"),
        pytest.param({1: {"ns": 700, "shared": 1200}}, 0, id="slower on several threads"),
        pytest.param({1: {"ns": 900}, 2: {"ns": 700, "bits": "bb"}}, 1, id="other bits"),
    ],
)
def test_a_candidate_must_really_win(tmp_path, candidates, script, winner):
    result = tune(layers("dense"), tmp_path, script)
    expected = candidates[winner]
    assert read(tmp_path / "tuned")["layers"] == {"dense": expected}
    assert tilings(tmp_path / "tuned") == [expected]
    assert ("changed the outputs' bits" in result.stderr) == any("bits" in step for step in script.values())


def test_layers_that_share_a_function_share_a_choice(tmp_path, candidates):
    tune(layers("a", "b", "c"), tmp_path, {1: {"ns": 500}})
    assert tilings(tmp_path / "tuned") == [candidates[1]] * 3
    assert len({kernel["function"] for kernel in read(tmp_path / "tuned", "manifest.json")["kernels"]}) == 1


def test_kernels_in_the_same_bands_are_timed_apart(tmp_path):
    tune(attention(), tmp_path, {1: {"ns": 500}})
    expected = {"scores": offered(tmp_path, "scores")[1], "mix": offered(tmp_path, "mix")[0]}
    assert read(tmp_path / "tuned")["layers"] == expected
    assert tilings(tmp_path / "tuned") == ["; ".join(expected.values())]


def test_winograd_layers_and_chains_in_bands_are_tuned(tmp_path):
    graph, random = Graph(), np.random.default_rng(0)
    x, weights = (random.normal(size=shape).astype(np.float32) for shape in ((1, 16, 60, 60), (32, 16, 3, 3)))
    conv = graph.op("Conv", graph.input(x), graph.constant(weights), pads=(1, 1, 1, 1), name="conv")
    graph.output(graph.op("MaxPool", conv, kernel_shape=(2, 2)))
    tune(graph, tmp_path, {1: {"ns": 500}})
    assert {"winograd", "band_layers"} <= {
        each["rule"] for each in read(tmp_path / "tuned", "manifest.json")["rewrites"]
    }
    assert "channels=" in read(tmp_path / "tuned")["layers"]["conv"]


def test_a_measured_build_replays_to_the_same_bytes(tmp_path):
    graph = layers("dense")
    model, flags = save(graph.model(), tmp_path), ("--weights=incbin", "--cflags=-O0 -Wall -Wextra -Werror")
    result = ingot("build", model, "-o", tmp_path / "tuned", PGO, "--log=info", *flags)
    assert result.returncode == 0, result.stderr
    assert "round 1 of" in result.stderr
    assert "notice" not in result.stderr
    tuned = contents(tmp_path / "tuned")

    manifest = build(model, tmp_path / "again", "--tiling", tmp_path / "tuned/tiling.json", *flags)
    with_settings = {"manifest.json": b"", "report.html": b""}
    assert contents(tmp_path / "again") | with_settings == tuned | with_settings
    assert set(tuned) >= {"net", "net.c", "net.weights", "tiling.json"}
    assert manifest["sources"]["tiling"] == {
        "file": "tiling.json",
        "sha256": manifest["files"]["tiling.json"],
    }
    outputs = harness.Program(tmp_path / "again", manifest).run(graph.arrays)
    np.testing.assert_allclose(outputs[0], graph.reference()[0], atol=1e-4)


def test_a_model_without_a_choice_gets_an_empty_file(tmp_path):
    graph = Graph()
    graph.output(graph.op("Relu", graph.input(np.ones(4, np.float32))))
    assert "nothing was measured" in tune(graph, tmp_path, {}).stderr
    assert read(tmp_path / "tuned")["layers"] == {}


@pytest.mark.parametrize(
    ("program", "phrase"), [("not a program", "cannot run"), ("#!/bin/sh\nexit 9", "status 9")]
)
def test_the_compilers_output_must_run_here(tmp_path, program, phrase):
    (tmp_path / "program").write_text(program)
    compiler = tmp_path / "cross-cc"
    compiler.write_text(f'#!/bin/sh\n{shutil.which("install")} "{tmp_path}/program" net\n')
    compiler.chmod(0o755)
    (tmp_path / "temporary").mkdir()
    words = ["build", save(layers("dense").model(), tmp_path), "-o", tmp_path / "out", "--cc", compiler, PGO]
    assert_failed(
        ingot(*words, TMPDIR=tmp_path / "temporary"), 3, phrase, "whose output runs here", "--tiling"
    )
    assert not (tmp_path / "out").exists()
    assert not list((tmp_path / "temporary").iterdir())


@pytest.mark.parametrize("target", sorted({*emulation.NEEDS, *emulation.EMULATED} - set(emulation.RUNNABLE)))
def test_the_target_must_run_here(tmp_path, target):
    error = refusal(save(layers("dense").model(), tmp_path), PGO, "--target", target)
    assert f"the target {target} cannot be timed here" in error


def test_a_loop_that_only_the_data_ends_is_refused(tmp_path):
    flags = [value(name, (), TensorProto.BOOL) for name in ("go", "more")]
    body = helper.make_graph(
        [node("Sqrt", "before", "after"), node("Less", "after before", "more")],
        "body",
        [value("turn", (), TensorProto.INT64), flags[0], value("before", ())],
        [flags[1], value("after", ())],
    )
    loop = helper.make_node("Loop", ["", "start", "x"], ["y"], "settle", body=body)
    model = make_model([loop], [value("start", (), TensorProto.BOOL), value("x", ())])
    error = refusal(save(model, tmp_path), PGO)
    assert "'settle'" in error
    assert "needs a static graph" in error
