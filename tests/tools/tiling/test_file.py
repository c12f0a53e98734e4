"""--tiling: what it takes from a stored file, and what it refuses."""

import json
import re

import numpy as np
import pytest

import harness
from command_support import assert_failed, build, contents, save
from graphs import Graph
from tools.tiling.tuning import attention, layers, read, replay, tilings, tune

# As the first release with tiling files wrote it. Users keep such files, so it must always open.
FIRST_FORMAT = """{
  "format": 1,
  "target": "generic",
  "graph": "03f3c4713c3f3b45",
  "shapes": "x:40,48",
  "precision": "origin",
  "layers": {
    "dense": "tile=3x4 rows=40 panel=24K"
  }
}
"""


def test_a_file_of_the_first_format_opens(tmp_path):
    save(layers("dense").model(), tmp_path)
    result = replay(tmp_path, FIRST_FORMAT, "--target=generic")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("base", "target"), [("avx512", "avx512_vnni"), ("neon", "neon_dot")])
def test_a_file_serves_the_target_that_native_prefers_to_its_own(tmp_path, base, target):
    save(layers("dense").model(), tmp_path)
    choice = f"tile=8x{16 if base == 'avx512' else 8} rows=40 panel=24K"
    stored = json.loads(FIRST_FORMAT) | {"target": base, "layers": {"dense": choice}}
    assert replay(tmp_path, stored, "--target", target).stderr == ""
    assert tilings(tmp_path / "replayed") == [choice]
    assert_failed(replay(tmp_path, stored | {"target": target}, "--target", base), 2, "another target")


def test_a_choice_changes_the_code_and_not_the_bits(tmp_path):
    graph = attention()
    tune(graph, tmp_path, {1: {"ns": 500}})
    default = harness.build(tmp_path / "net.onnx", tmp_path, optimisation="-O0")
    tuned = harness.build(
        tmp_path / "net.onnx",
        tmp_path,
        flags=["--tiling", tmp_path / "tuned/tiling.json"],
        optimisation="-O0",
    )
    assert tuned.c_file.read_text() == (tmp_path / "tuned/net.c").read_text() != default.c_file.read_text()
    harness.assert_same_bits(tuned.run(graph.arrays)[0], default.run(graph.arrays)[0])


def test_a_layer_with_several_kernels_has_a_list(tmp_path):
    graph, name = Graph(), 'two "products"\n'
    matrices = [graph.input(np.ones(shape, np.float32)) for shape in ((20, 24), (24, 28), (28, 32))]
    graph.output(graph.op("Einsum", *matrices, equation="ij,jk,kl->il", name=name))
    tune(graph, tmp_path, {1: {"ns": 500}})
    stored = read(tmp_path / "tuned")
    assert replay(tmp_path, stored).stderr == ""
    assert len(stored["layers"][name]) == 2
    assert stored["layers"][name] == tilings(tmp_path / "replayed")


def test_an_edited_file_in_the_output_folder_is_used_and_kept(folder):
    file, before = folder / "tuned/tiling.json", contents(folder / "tuned")
    edited = "\ufeff// for the bench\r\n".encode() + before["tiling.json"].replace(b"\n", b"\r\n")
    file.write_bytes(edited)
    for _ in range(2):
        build(folder / "net.onnx", folder / "tuned", "--no_compile", "--tiling", file)
        assert (folder / "tuned/net.c").read_bytes() == before["net.c"]
        assert file.read_bytes() == edited


def test_new_weights_keep_a_file_valid(folder):
    save(layers("dense", seed=1).model(), folder)
    assert replay(folder, read(folder / "tuned")).stderr == ""
    assert tilings(folder / "replayed") == tilings(folder / "tuned")


@pytest.mark.parametrize(
    ("entries", "notice"),
    [
        ({"dense": "of another release"}, "stored.json:8: the tiling 'of another release' is not offered"),
        ({"dense": ["one", "two"]}, "'dense' has 1 kernel with a choice of tiling in this build, not 2"),
        ({"dense_out": "any"}, "'dense_out' has 0 kernels"),
        ({}, ""),
    ],
)
def test_the_default_stands_in(folder, candidates, entries, notice):
    result = replay(folder, read(folder / "tuned") | {"layers": entries})
    assert result.returncode == 0, result.stderr
    assert notice in result.stderr if notice else result.stderr == ""
    assert tilings(folder / "replayed") == candidates[:1]


def test_another_graph_is_refused(folder):
    save(layers("dense", activation="Tanh").model(), folder)
    assert_failed(
        replay(folder, read(folder / "tuned")), 2, "stored.json:4: the file was made for another graph"
    )


def test_other_shapes_are_refused(folder):
    model = layers("dense").model()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    save(model, folder)
    assert replay(folder, read(folder / "tuned"), "--dim", "rows=40").returncode == 0
    result = replay(folder, read(folder / "tuned"), "--dim", "rows=8")
    assert_failed(result, 2, "other input shapes: 'x:40,48', and this build has 'x:8,48'")


@pytest.mark.parametrize(
    "flag", ["--precision_mode_v2=fp16", "--input_fp16_nodes=x", "--output_type=FP16", "--keep_dtype={}/kept"]
)
def test_another_precision_is_refused(folder, flag):
    (folder / "kept").write_text("dense\n")
    assert_failed(
        replay(folder, read(folder / "tuned"), flag.format(folder)), 2, "another precision: 'origin'"
    )


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"target": "neon"}, ":3: the file was made for another target: 'neon'"),
        ({"format": 2, "new": 0}, ":2: the file has format 2"),
        ({"format": "1"}, ":2: the value of 'format' is text in quotes, not a number"),
        ({"layer": {}}, "'layer' is not a key here (did you mean 'layers'?)"),
        ({"graph": None}, ":1: the key 'graph' is missing"),
        ({"graph": 5}, ":4: the value of 'graph' is a number"),
        ({"layers": []}, ":7: the value of 'layers' is a list"),
        ({"layers": {"dense": 3}}, ":8: the value of 'dense' is a number"),
        ({"layers": {"dense": " "}}, ":8: a tiling of 'dense' is empty"),
        ({"layers": {"dense": []}}, ":8: a tiling of 'dense' is empty"),
        ({"layers": {"dence": "any"}}, ":8: the model has no layer 'dence' (did you mean 'dense'?)"),
    ],
)
def test_a_bad_entry_is_refused_with_its_place(folder, changes, error):
    stored = {key: item for key, item in (read(folder / "tuned") | changes).items() if item is not None}
    assert_failed(replay(folder, stored), 2, "stored.json", error)
    assert not (folder / "replayed").exists()


def test_a_repeated_layer_is_refused(folder):
    text = json.dumps(read(folder / "tuned")).replace('{"dense"', '{"dense": "any",\n"dense"')
    assert_failed(replay(folder, text), 2, "stored.json:2: 'dense' is on line 1 too")


def test_a_file_tunes_the_targets_of_a_list_that_it_suits(tmp_path):
    save(layers("dense").model(), tmp_path)
    stored = json.loads(FIRST_FORMAT) | {"target": "avx512", "layers": {"dense": "none"}}
    flag = "--target=avx2,avx512,avx512_vnni"
    default, choice = re.findall(r"'(tile=[^']+)'", replay(tmp_path, stored, flag).stderr)[:2]
    stored["layers"] = {"dense": choice}
    notice = replay(tmp_path, stored, flag).stderr
    assert "the tilings are for avx512_vnni and avx512; the defaults stay for avx2" in notice
    assert tilings(tmp_path / "replayed") == [choice] != [default]
    assert "==== Target avx512_vnni" not in (tmp_path / "replayed/net.c").read_text()
    assert_failed(replay(tmp_path, stored, "--target=arm64"), 2, "another target")


def test_a_list_is_measured_on_the_target_that_this_cpu_takes(tmp_path):
    flag = "--target=native,generic"
    assert "the defaults stay for generic" in tune(layers("dense"), tmp_path, {1: {"ns": 500}}, flag).stderr
    stored = read(tmp_path / "tuned")
    assert stored["target"] == harness.TARGETS[0]
    assert replay(tmp_path, stored, flag).returncode == 0
    assert (tmp_path / "replayed/net.c").read_text() == (tmp_path / "tuned/net.c").read_text()
    replay(tmp_path, stored | {"layers": {}}, flag)
    assert tilings(tmp_path / "replayed") != tilings(tmp_path / "tuned")
