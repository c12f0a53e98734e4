"""Graphs that a description writes out."""

import fnmatch

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper
from safetensors.numpy import save_file

import harness
from command_support import ROOT, ingot, inspect, make_model, node, refusal, value
from compiler.read.descriptions.describing import graph, place_of, weight, write

RELU = {"op": "Relu"}


def test_blocks_compute_what_the_same_onnx_graph_does(tmp_path):
    random = np.random.default_rng(0)
    shapes = {"net.0.w": (6, 4, 3, 3), "net.1.w": (6, 6, 3, 3), "net.2.w": (6, 6, 3, 3), "shared": (6,)}
    arrays = {name: random.normal(size=shape).astype(np.float32) / 4 for name, shape in shapes.items()}
    save_file(arrays, tmp_path / "w.safetensors")
    blocks = {
        "layer": {
            "parameters": {"in": None, "out": None, "k": 3, "pad": "{k // 2}"},
            "nodes": [
                {
                    "op": "Conv",
                    "name": "",
                    "inputs": ["x", weight("w", "{out}", "{in}", "{k}", "{k}"), weight("/shared", 6)],
                    "attributes": {"pads": ["{pad}"] * 4},
                },
                {"op": "LeakyRelu", "attributes": {"alpha": "{1 / 8}"}},
                {"op": "Add", "inputs": [".", "x"], "if": "{in == out}"},
            ],
        },
        "stack": {
            "parameters": {"widths": None},
            "outputs": ["left", "0"],
            "nodes": [
                {
                    "block": "layer",
                    "name": "{n}",
                    "repeat": "{len(widths) - 1}",
                    "index": "n",
                    "with": {"in": "{widths[n]}", "out": "{widths[n + 1]}"},
                },
                {
                    "op": "Split",
                    "inputs": [".", {"value": [2, 4], "dtype": "int64"}],
                    "outputs": ["left", "right"],
                    "attributes": {"axis": 1},
                },
            ],
        },
    }
    nodes = [
        {"op": "Mul", "name": "y", "inputs": ["part", {"value": 0.5}]},
        {
            "block": "stack",
            "name": "net",
            "inputs": ["x"],
            "outputs": ["part", "a0"],
            "with": {"widths": [4, 6, 6, 6]},
        },
    ]
    written = graph(*nodes, shape=[1, 4, 5, 7], blocks=blocks, outputs=["y", "a0"])
    x = random.normal(size=(1, 4, 5, 7)).astype(np.float32)
    result = harness.run(write(tmp_path, graph=written, weights="w.safetensors"), [x], tmp_path)

    plain, last = [], "x"
    for n in range(3):
        plain += [node("Conv", f"{last} net.{n}.w shared", f"c{n}", pads=[1] * 4)]
        plain += [node("LeakyRelu", f"c{n}", f"a{n}", alpha=0.125)]
        plain += [node("Add", f"a{n} {last}", f"s{n}")] if n else []
        last = plain[-1].output[0]
    plain += [node("Split", f"{last} sizes", "left right", axis=1), node("Mul", "left half", "y")]
    arrays |= {"sizes": np.array([2, 4]), "half": np.array(0.5, np.float32)}
    constants = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    model = make_model(plain, [value("x", x.shape)], [value("y", None), value("a0", None)], constants)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    for actual, wanted in zip(result.outputs, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, atol=1e-4)
    assert [port["name"] for port in result.manifest["outputs"]] == ["y", "a0"]
    assert {"net.0", "net.1.LeakyRelu", "net.2.Add", "net.Split"} < {
        n["name"] for n in result.manifest["nodes"]
    }


def test_arithmetic_agrees_with_python(tmp_path):
    texts = [
        "2+3*4",
        "(2+3)*4",
        "-7//2",
        "-7%3",
        "9-3-2",
        "12/2/3",
        "1e2-.5*2",
        "min(3,a)+max(a,1)",
        "b[1]*len(b)",
        "2*-a",
    ]
    tests = [
        "a<5",
        "a<=5",
        "a>5",
        "a>=5",
        "a!=5",
        "not a==4",
        "a==5 or 1/0>0",
        "a<0 and 1/0>0",
        "'u'=='v' or a>1 and a<3",
    ]
    names = [f"{{{text}}}" for text in texts] + [f"{{if({text}, 1, 0)}}" for text in tests]
    nodes = [RELU | {"name": f"{n}={name}"} for n, name in enumerate(names)]
    parameters = {"a": 5, "b": [7, 8]}
    path = write(
        tmp_path,
        graph=graph({"block": "b", "name": ""}, blocks={"b": {"parameters": parameters, "nodes": nodes}}),
    )
    expected = [f"{n}={int(eval(text, dict(parameters)))}" for n, text in enumerate(texts + tests)]
    assert [each["name"] for each in inspect(path)["nodes"]] == expected


@pytest.mark.parametrize(
    "glob", ["*", "a.1", "a.?", "a.1?0", "*1", "*.[0-2]0", "*[!0-9]", "a*a*b", "[a", "A*"]
)
def test_globs_agree_with_fnmatch(tmp_path, glob):
    path = write(tmp_path, graph=graph(RELU | {"name": "a.10"}), groups={"g": glob})
    assert (ingot("inspect", path).returncode == 0) == fnmatch.fnmatchcase("a.10", glob)


def test_a_group_may_lie_beyond_the_cut(tmp_path):
    path = write(tmp_path, graph=graph(RELU, {"op": "Neg"}), groups={"tail": "Neg"})
    assert [each["name"] for each in inspect(path, "--out_nodes", "Relu:0")["nodes"]] == ["Relu"]


@pytest.mark.parametrize(
    ("written", "line", "phrase"),
    [
        (graph({"op": "Rellu"}), "Rellu", "did you mean 'Relu'?"),
        (graph(RELU | {"imputs": []}), "imputs", "did you mean 'inputs'?"),
        (graph({"op": "Softmax", "attributes": {"axes": 0}}), "axes", "did you mean 'axis'?"),
        (graph({"op": "Softmax", "attributes": {"axis": "{1 / 2}"}}), "axis", "0.5 is not a whole number"),
        (
            graph({"op": "If", "attributes": {"then_branch": {}}}),
            "then_branch",
            "cannot write out a subgraph",
        ),
        (graph(RELU | {"inputs": ["ex"]}), '"ex"', "nothing here is called 'ex'"),
        (graph(RELU, RELU), None, "is called 'Relu' too"),
        (graph(RELU | {"repeat": "{2 +}"}), "repeat", "a value is needed in place of the end"),
        (graph(RELU | {"repeat": "{1 // 0}"}), "repeat", "no finite value"),
        (graph(RELU | {"repeat": "{print(1)}"}), "repeat", "there is no function 'print'"),
        (graph(RELU | {"name": "a{"}), "a{", "do not pair up"),
        (graph(RELU | {"if": 1}), '"if"', "true or false is needed here"),
        (graph({"op": "Add", "inputs": ["x", {"value": [[1], [1, 2]]}]}), "value", "make it rectangular"),
        (
            graph({"op": "Add", "inputs": ["x", {"value": 300, "dtype": "uint8"}]}),
            "value",
            "does not fit in uint8",
        ),
        (graph({"op": "Add", "inputs": ["x", weight("w", 2**40, 2**40)]}), None, "over the limit"),
        (graph({"op": "Sum", "inputs": [weight("w", 4), weight("w", 1)]}), None, "one type and shape"),
        (
            graph(RELU | {"inputs": ["Neg"]}, {"op": "Neg"}),
            None,
            "line 17: the graph has a cycle through the nodes 'Relu', 'Neg'",
        ),
        (graph({"block": "b", "inputs": ["b"]}, blocks={"b": {"nodes": []}}), None, "the graph has a cycle"),
        (
            graph({"block": "b"}, blocks={"b": {"parameters": {"k": None}, "nodes": []}}),
            None,
            "needs the parameter 'k'",
        ),
        (graph({"block": "b", "inputs": ["x", "x"]}, blocks={"b": {"nodes": []}}), None, "but gets 2"),
        (graph(RELU, blocks={"unused": {"nodes": [{"block": "unsed"}]}}), "unsed", "did you mean 'unused'?"),
        (
            graph(
                {"block": "b"},
                blocks={"b": {"parameters": {"depth": 1}, "nodes": [RELU | {"repeat": "{dept}"}]}},
            ),
            "{dept}",
            "in 'b': there is no parameter 'dept' (did you mean 'depth'?)",
        ),
    ],
)
def test_a_bad_graph_is_refused(tmp_path, written, line, phrase):
    path = write(tmp_path, graph=written)
    message = refusal(path, "--seeded_weights")
    assert phrase in message
    assert (place_of(path, line) if line else str(path)) in message


def test_sceneseg_asks_for_weights():
    result = ingot("inspect", ROOT / "models" / "sceneseg" / "model.json")
    assert result.returncode == 2
    assert all(flag in result.stderr for flag in ("--weights_file", "--graph", "--seeded_weights"))


def test_a_group_can_keep_its_types(tmp_path):
    path = write(tmp_path, graph=graph(RELU, {"op": "Neg"}), groups={"tail": "N*"})
    nodes = inspect(path, "--precision_mode_v2=fp16", "--keep_groups=tail")["nodes"]
    assert [each["dtype"] for each in nodes] == ["float16", "float32"]
    assert "keep_groups (tail)" in nodes[1]["reason"]
    assert "no group 'tale' (did you mean 'tail'?)" in ingot("inspect", path, "--keep_groups=tale").stderr


@pytest.mark.parametrize(
    "glob", ["激??", "激?", "???????", "*[活é]", "[!激]*", "?[一-龥]?", "*[à-ç]", "*活?"]
)
def test_globs_take_whole_characters(tmp_path, glob):
    path = write(tmp_path, graph=graph(RELU | {"name": "激活é"}), groups={"g": glob})
    assert (ingot("inspect", path).returncode == 0) == fnmatch.fnmatchcase("激活é", glob)


@pytest.mark.parametrize(
    ("glob", "is_near"),
    [("Poolé", True), ("poole\u0301", True), ("POOL*", True), ("/other/Relu", False), ("x*", False)],
)
def test_a_glob_that_nearly_matches_is_named(tmp_path, glob, is_near):
    result = ingot(
        "inspect", write(tmp_path, graph=graph(RELU | {"name": "poolé"}), groups={"g": ["p*", glob]})
    )
    assert (result.returncode, f"'{glob}' matches no node" in result.stderr) == (0, is_near)
