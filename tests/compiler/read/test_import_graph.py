"""A graph's structure: order, names, subgraphs, functions and --out_nodes."""

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from command_support import (
    OPSET,
    WEIGHTS,
    X,
    add_model,
    build,
    compute,
    inspect,
    make_model,
    node,
    refusal,
    save,
    value,
)


def function(name, inputs, outputs, nodes, **keywords):
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("local", 1)]
    return helper.make_function("local", name, inputs.split(), outputs.split(), nodes, opsets, **keywords)


def call(name, inputs, outputs, **keywords):
    return node(name, inputs, outputs, domain="local", **keywords)


def branch(nodes, output):
    return helper.make_graph(nodes, "branch", [], [value(output)])


def test_unsorted_and_unnamed_nodes(tmp_path):
    path = save(make_model([node("Add", "r x", "y"), node("Relu", "x", "r")]), tmp_path)
    np.testing.assert_array_equal(compute(path, [X])[0], np.maximum(X, 0) + X)
    assert [entry["name"] for entry in build(path, tmp_path / "out", "--no_compile")["nodes"]] == ["r", "y"]


def test_an_initializer_listed_as_an_input_is_a_constant(tmp_path):
    model = add_model()
    model.graph.input.append(value("w"))
    assert [entry["name"] for entry in inspect(save(model, tmp_path))["inputs"]] == ["x"]


@pytest.mark.parametrize(
    ("nodes", "phrase"),
    [
        ([node("Add", "x b", "y"), node("Relu", "y", "b")], "cycle through the nodes 'y', 'b'"),
        ([node("Relu", "y", "y")], "cycle through the nodes 'y'"),
        ([node("Relu", "z", "y", name="relu")], "node 'relu' reads the tensor 'z', which nothing defines"),
        ([node("Relu", "x", "z")], "outputs include the tensor 'y', which nothing defines"),
        ([node("Relu", "x", "y", name="a"), node("Abs", "x", "y", name="b")], "by node 'a' and by node 'b'"),
        ([node("Relu", "x", "y"), node("Abs", "y", "x")], "'x' is defined twice, by an input and by node"),
        (
            [node("If", "x", "y", then_branch=branch([node("Abs", "z", "t")], "t"))],
            "'t' reads the tensor 'z'",
        ),
        ([node("If", "x", "y", then_branch=branch([node("Abs", "y", "t")], "t"))], "cycle"),
        ([node("", "x", "y")], "node 'y' names no operator"),
    ],
)
def test_a_broken_graph(tmp_path, nodes, phrase):
    assert phrase in refusal(save(make_model(nodes), tmp_path))


def test_two_initializers_of_one_name(tmp_path):
    model = add_model()
    model.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    assert "'w' is defined twice, by two initializers" in refusal(save(model, tmp_path))


def test_an_attribute_given_twice(tmp_path):
    elu = node("Elu", "x", "y", alpha=1.0)
    elu.attribute.append(helper.make_attribute("alpha", 2.0))
    assert "has the attribute 'alpha' twice" in refusal(save(make_model([elu]), tmp_path))


def test_a_bad_tensor_attribute_names_its_node(tmp_path):
    constant = node("Constant", "", "y", value=TensorProto(dims=[2], data_type=TensorProto.FLOAT))
    assert "node 'y': attribute 'value': it has 0 bytes" in refusal(save(make_model([constant]), tmp_path))


def test_no_outputs(tmp_path):
    assert "has no outputs" in refusal(save(make_model([node("Relu", "x", "y")], outputs=[]), tmp_path))


def test_no_version_of_the_default_domain(tmp_path):
    model = add_model()
    model.opset_import[0].domain = "other"
    assert "no version of ONNX's operators" in refusal(save(model, tmp_path))


def test_a_damaged_subgraph(tmp_path):
    model = make_model([node("If", "x", "y", then_branch=branch([node("Abs", "x", "t")], "t"))])
    (tmp_path / "net.onnx").write_bytes(model.SerializeToString().replace(b"\x03Abs", b"\x7fAbs"))
    assert "the subgraph 'then_branch' is damaged" in refusal(tmp_path / "net.onnx")


def test_unsupported_operators_are_all_listed(tmp_path):
    nodes = [
        node("Frobnicate", "x", "a", name="first"),
        node("Mystery", "a", "y", name="second", domain="my"),
    ]
    message = refusal(save(make_model(nodes), tmp_path))
    for phrase in ("net.onnx", "Frobnicate", "first", "Mystery", "second"):
        assert phrase in message


def test_a_models_names_cannot_drive_the_terminal(tmp_path):
    message = refusal(save(make_model([node("Relu", "\x1b[2J%s", "y")]), tmp_path))
    assert r"'\x1b[2J%s'" in message
    assert "\x1b" not in message


def test_functions_are_inlined_with_their_attributes(tmp_path):
    leaky = node("LeakyRelu", "a", "t")
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
    default = helper.make_attribute("slope", 0.5)
    block = function("Block", "a", "b", [leaky, node("Add", "t a", "b")], attribute_protos=[default])
    model = make_model([call("Block", "x", "t"), call("Block", "t", "y", slope=0.25)], functions=[block])
    first = np.where(X < 0, X * 0.5, X) + X
    expected = np.where(first < 0, first * 0.25, first) + first
    np.testing.assert_array_equal(compute(save(model, tmp_path), [X])[0], expected)


RELU = function("F", "a", "b", [node("Relu", "a", "b")])


@pytest.mark.parametrize(
    ("inputs", "functions", "phrase"),
    [
        (
            "x",
            [function("F", "a", "b", [node("Relu", "x", "b")])],
            "reads the tensor 'x', which nothing defines",
        ),
        ("x", [RELU, RELU], "the function 'F' is defined twice"),
        ("x x", [RELU], "more inputs or outputs than its function 'F'"),
    ],
)
def test_a_broken_function(tmp_path, inputs, functions, phrase):
    assert phrase in refusal(save(make_model([call("F", inputs, "y")], functions=functions), tmp_path))


@pytest.fixture
def cuttable(tmp_path):
    nodes = [node("Relu", "x", "hidden", name="relu"), node("Frobnicate", "hidden extra", "y")]
    return save(make_model(nodes, [value("x"), value("extra", [4, "open"])]), tmp_path)


@pytest.mark.parametrize("place", ["hidden", "relu:0"])
def test_out_nodes_drops_later_nodes_and_their_inputs(cuttable, place):
    (result,) = compute(cuttable, [X], "--out_nodes", place)
    np.testing.assert_array_equal(result, np.maximum(X, 0))


@pytest.mark.parametrize(
    ("places", "phrase"),
    [
        ("hiden", "no tensor 'hiden' (did you mean 'hidden'?)"),
        ("relu", "'relu' is a node; write 'relu:0'"),
        ("relu:1", "node 'relu' has no output 1"),
        ("hidden;relu:0", "names the tensor 'hidden' twice"),
        (";", "the list is empty"),
    ],
)
def test_bad_out_nodes(cuttable, places, phrase):
    assert phrase in refusal(cuttable, "--out_nodes", places)


def test_freezing_an_input_that_the_cut_drops(cuttable):
    message = refusal(cuttable, "--out_nodes=hidden", "--const_input=extra=extra.npy")
    assert "leaves the input 'extra' unused" in message
