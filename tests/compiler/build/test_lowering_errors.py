"""What ingot says about nodes that it cannot lower. tests/unit/lua/lowering_test.lua has the rest."""

import re

import numpy as np
import pytest
from onnx import TensorProto, helper

from command_support import ingot, make_model, node, refusal, save, value
from graphs import Graph


def floats(*shape):
    return np.ones(shape, np.float32)


def known(*values):
    """A constant operand, where an array is an input."""
    return list(values)


X, IMAGE, INTEGERS = floats(2, 3), floats(1, 2, 4, 4), np.ones((2, 3), np.int32)

# Operator, operands, attributes, and the error. None is an operand left out.
BAD_NODES = [
    ("Relu", [X, X], {}, "it has 2 inputs but takes at most 1; correct the model"),
    ("Add", [X], {}, "input 1 is missing; correct the model"),
    ("Add", [None, X], {}, "input 0 is missing"),
    ("Concat", [X, None, X], {"axis": 0}, "input 1 is missing"),
    ("Sigmoid", [INTEGERS], {}, "input 0 is int32 but must be a float type; add a Cast to the model"),
    ("Gather", [X, X], {}, "input 1 is float32 but must be an integer type"),
    ("Neg", [X > 0], {}, "input 0 is bool but must be a numeric type"),
    ("Add", [X, INTEGERS], {}, "input 1 is int32 but must be float32"),
    ("Add", [INTEGERS, INTEGERS.astype(np.uint32)], {}, "input 1 is uint32 but must be int32"),
    ("Concat", [X, X, INTEGERS], {"axis": 0}, "input 2 is int32 but must be float32"),
    ("Concat", [X, X], {}, "attribute axis is missing; correct the model"),
    ("Flatten", [X], {"axis": 1.0}, "attribute axis is of type float but must be int; correct the model"),
    ("Transpose", [X], {"perm": 1}, "attribute perm is of type int but must be ints"),
    (
        "MaxPool",
        [IMAGE],
        {"kernel_shape": [1, 1], "ceil_mode": 2},
        "ceil_mode is '2' but must be one of 0, 1",
    ),
    ("Conv", [IMAGE, IMAGE], {"auto_pad": "SAME"}, "is 'SAME' but must be one of NOTSET, SAME_UPPER, "),
    ("Relu", [X], {"alpha": 1.0}, "attribute 'alpha' is not implemented; the operator takes none"),
    ("Shape", [X], {"axis": 1}, "the operator takes end, start"),
    ("Reshape", [X, known(6, *[1] * 16)], {}, "its result has 17 axes, above the limit of 16"),
    ("Softmax", [X], {"axis": 2}, "axis 2 is out of range for rank 2; correct the model"),
    ("Softmax", [X], {"axis": -3}, "axis -3 is out of range for rank 2"),
    ("Softmax", [floats()], {}, "axis -1 is out of range for rank 0"),
    ("ReduceSum", [X, known(1, -1)], {}, "the axes [1, -1] name one twice"),
    (
        "Reshape",
        [X, np.array([6])],
        {},
        "its shape must be known at build time but depends on the model's inputs",
    ),
    ("ReduceSum", [X, np.array([0])], {}, "freeze it with:\n      --const_input "),
    ("Reshape", [X, known(*[1] * 65537)], {}, "its shape has 65537 elements, above the limit of 65536"),
    ("ReduceMax", [X, known(0)], {"axes": [0]}, "axes is given both as an attribute and as an input"),
    ("Clip", [X, X], {}, "its min has shape [2, 3] but must have one element"),
    ("MaxPool", [X], {"kernel_shape": [1]}, "its input has shape [2, 3] but must have rank 3 or more"),
    ("Gemm", [IMAGE, X], {}, "its A has shape [1, 2, 4, 4] but must have rank 2"),
    ("Conv", [IMAGE, IMAGE, floats(2)], {}, "its bias has shape [2] but must have [1]"),
    ("Add", [X, floats(3, 2)], {}, "the shapes [2, 3] and [3, 2] do not broadcast together"),
    ("MatMul", [X, X], {}, "cannot multiply [2, 3] by [2, 3]: the inner sizes differ"),
    ("Gather", [X, known(0, 2)], {}, "a constant index is out of range"),
    ("Conv", [IMAGE, IMAGE], {"pads": [0, 0, 2**30, 2**30]}, "is above the limit of 68719476736 bytes"),
]


def entries_of(message):
    """The heading, and then each problem."""
    return re.split(r"\n  (?! )", message.rstrip())


@pytest.fixture(scope="module")
def problems(tmp_path_factory):
    graph = Graph()
    for index, (op, operands, attributes, _) in enumerate(BAD_NODES):
        names = [
            "" if each is None else (graph.constant if isinstance(each, list) else graph.input)(each)
            for each in operands
        ]
        graph.output(graph.op("Identity", graph.op(op, *names, name=f"bad{index}", **attributes)))
    return entries_of(refusal(save(graph.model(), tmp_path_factory.mktemp("bad"))))


@pytest.mark.parametrize(
    "index", range(len(BAD_NODES)), ids=[f"{op}: {text[:40]}" for op, *_, text in BAD_NODES]
)
@pytest.mark.xdist_group("bad_nodes")
def test_a_bad_node(problems, index):
    op, *_, phrase = BAD_NODES[index]
    (entry,) = [entry for entry in problems if f"node 'bad{index}' ({op})" in entry]
    assert phrase in entry


@pytest.mark.xdist_group("bad_nodes")
def test_each_problem_is_told_once_and_its_consumers_stay_quiet(problems):
    heading, *entries = problems
    assert heading.endswith(f"net.onnx: {len(entries)} problems stop the build:")
    assert sum(entry.count("node '") for entry in entries) == len(BAD_NODES)


def test_unsupported_operators_come_together_with_their_nodes_and_other_problems(tmp_path):
    branch = helper.make_graph([node("ImageDecoder", "x", "r", name="inner")], "g", [], [value("r")])
    nodes = [
        node("StringNormalizer", "x", "a", name="words"),
        node("ImageDecoder", "x", "b", name="picture"),
        node("Relu", "b", "c", name="custom", domain="com.example", body=branch),
        node("Softmax", "x", "d", name="soft", axis=5),
        *(node("Mystery", "c", f"m{index}", name=f"m{index}", domain="com.example") for index in range(23)),
    ]
    model = make_model(nodes, outputs=[value(each.output[0], None) for each in nodes])
    model.opset_import.append(helper.make_opsetid("com.example", 1))
    heading, mystery, custom, picture, words, soft = sorted_problems(refusal(save(model, tmp_path)))
    assert heading.endswith("5 problems stop the build:")
    assert "operator com.example.Mystery is not supported (nodes 'm0', 'm1', " in mystery
    assert "'m3' and 19 more): ingot does not know its domain" in mystery
    assert "operator com.example.Relu is not supported (node 'custom')" in custom
    assert "operator ImageDecoder is not supported (nodes 'picture', 'inner')" in picture
    assert "operator StringNormalizer is not supported (node 'words')" in words
    assert all("export the model without it" in entry for entry in (mystery, picture, words))
    assert "node 'soft' (Softmax): axis 5" in soft


def sorted_problems(text):
    heading, *operators, last = entries_of(text)
    return [heading, *sorted(operators, key=str.lower), last]


def test_an_opset_from_the_future(tmp_path):
    model = make_model([node("Relu", "x", "a"), node("Abs", "a", "y")])
    model.opset_import[0].version = 999
    assert refusal(save(model, tmp_path)).count("opset 999 is newer than ") == 1


STRINGS = helper.make_tensor("w", TensorProto.STRING, [1], [b"text"])
IDENTITY = node("Identity", "x", "y")


@pytest.mark.parametrize(
    ("model", "phrase"),
    [
        (
            make_model([node("Relu", "x", "y z", name="n")]),
            "it has no output 1 here; remove 'z' from the node",
        ),
        (
            make_model([node("Identity", "w", "y", name="n")], initializers=[STRINGS]),
            "node 'n' (Identity): 'w' has type string, which is not supported",
        ),
        (
            make_model([], outputs=[value("w", None, TensorProto.STRING)], initializers=[STRINGS]),
            "output 'w': 'w' has type string, which is not supported",
        ),
        (
            make_model([IDENTITY], [value("x", (4,), TensorProto.COMPLEX64)]),
            "input 'x': its type, complex64, is not supported; ingot has bool, integer and float tensors",
        ),
        (
            make_model([IDENTITY], outputs=[value("y", (4,), TensorProto.INT32)]),
            "output 'y': it is declared as int32 but computed as float32; correct the model",
        ),
    ],
    ids=["extra output", "string constant", "string output", "complex input", "output type"],
)
def test_bad_inputs_constants_and_outputs(tmp_path, model, phrase):
    message = refusal(save(model, tmp_path))
    assert phrase in message
    assert len(message.splitlines()) == 1


@pytest.mark.parametrize(
    ("declared", "notice"),
    [([5], "[5]"), ([4, "n"], "[4, n]"), ([None, None], "[?, ?]"), ([], "[]"), (["n"], None), ([None], None)],
)
def test_a_stale_output_shape_is_only_a_notice(tmp_path, declared, notice):
    model = make_model([IDENTITY], outputs=[value("y", declared)], initializers=[STRINGS])
    result = ingot("inspect", save(model, tmp_path))
    assert result.returncode == 0, result.stderr
    expected = f"ingot: notice: output 'y' is declared as {notice}, but its shape is [4]\n"
    assert result.stderr == (expected if notice else "")
