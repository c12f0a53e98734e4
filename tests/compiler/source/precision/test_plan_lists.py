"""The built-in lists, what gray nodes follow, and the edits of --modify_mixlist and --op_info."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from command_support import make_model, node, value
from compiler.source.precision.planning import MIXED, edits, ones, plan, refusal
from graphs import Graph


def three_colours():
    """Each operator once on a float32 input and once after a float16 producer, which tells its list."""
    graph = Graph()
    x = graph.input(ones(1, 2, 4, 4))
    narrow = graph.op("Conv", x, graph.constant(ones(2, 2, 1, 1)), name="conv")
    for suffix, source in (("wide", x), ("narrow", narrow)):
        graph.op("MaxPool", source, kernel_shape=[2, 2], name=f"MaxPool_{suffix}")
        graph.op("Log", source, name=f"Log_{suffix}")
        graph.op("Relu", source, name=f"Relu_{suffix}")
    return graph


def list_of(result, op):
    narrowed = tuple(result.dtypes[f"{op}_{suffix}"] == "float16" for suffix in ("wide", "narrow"))
    return {(True, True): "white", (False, True): "gray", (False, False): "black"}[narrowed]


def test_reasons_name_the_mode_the_list_and_the_producer(tmp_path):
    result = plan(three_colours(), tmp_path, MIXED)
    assert [list_of(result, op) for op in ("MaxPool", "Log", "Relu")] == ["white", "black", "gray"]
    assert result.reasons["conv"] == "mixed_float16: white-list (built in)"
    assert result.reasons["Log_narrow"] == "mixed_float16: black-list (built in)"
    assert result.reasons["Relu_narrow"] == "mixed_float16: gray-list (built in), follows 'conv'"
    assert result.reasons["Relu_wide"] == "mixed_float16: gray-list (built in), follows input 'x0'"
    assert set(plan(three_colours(), tmp_path, "origin").reasons.values()) == {"as in the model"}


@pytest.mark.parametrize(
    ("op", "lines", "expected"),
    [
        ("MaxPool", ["add black"], "black"),
        ("MaxPool", ["add black", "remove white"], "black"),
        ("Relu", ["add black"], "black"),
        ("Relu", ["add white", "remove gray"], "white"),
        ("Log", ["add white"], "white"),
        ("Log", ["add white", "remove black"], "white"),
        ("Log", ["remove black"], "gray"),
        ("MaxPool", ["remove white"], "gray"),
        ("MaxPool", ["remove white", "add gray"], "gray"),
    ],
)
def test_edits_move_an_operator(op, lines, expected, tmp_path):
    result = plan(three_colours(), tmp_path, MIXED, mixlist=edits(*(f"{line} {op}" for line in lines)))
    assert list_of(result, op) == expected
    assert f"{expected}-list (mix.json:1)" in result.reasons[f"{op}_narrow"]
    assert result.notices == []


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("remove black MaxPool", "it is on white-list"),
        ("remove white Relu", "it is on gray-list"),
        ("add gray MaxPool", 'put it under "to-remove" of "white-list"'),
        ("add gray Log", 'put it under "to-remove" of "black-list"'),
        ("add gray Relu", "it is there already"),
    ],
)
def test_an_edit_that_changes_nothing_gets_a_warning(line, phrase, tmp_path):
    result = plan(three_colours(), tmp_path, MIXED, mixlist=edits(line))
    assert [list_of(result, op) for op in ("MaxPool", "Log", "Relu")] == ["white", "black", "gray"]
    result.assert_warning(f"'{line.split()[-1]}'", "mix.json:1", "changes nothing", phrase)


@pytest.mark.parametrize(
    ("lines", "phrase"),
    [
        (["add black Relu", "add white Relu"], "only one list"),
        (["add black Relu", "add gray Relu"], "only one list"),
        (["add black Relu", "remove black Relu"], "join and leave"),
        (["remove black Relu", "remove white Relu"], "remove it from that one"),
        (["remove gray Relu"], "on no list"),
        (["add black ReduceSumD", "add white reducesum"], "only one list"),
        (["add white RealDiv", "remove white Div"], "join and leave"),
        (["add black Yolo", "add white YOLO"], "only one list"),
    ],
)
def test_contradictory_edits_are_an_error_that_names_each(lines, phrase, tmp_path):
    message = refusal(three_colours(), tmp_path, MIXED, mixlist=edits(*lines))
    assert phrase in message
    for action, colour, name in map(str.split, lines):
        verb = "added to" if action == "add" else "removed from"
        assert f"'{name}' is {verb} {colour}-list (mix.json:1)" in message


def test_op_info_sets_the_lists_and_the_mixlist_edits_the_result(tmp_path):
    op_info = {
        "Relu": {"precision_reduce": {"flag": "true"}},
        "MaxPoolV3": {"precision_reduce": {"flag": "false"}},
        "Log": {"precision_reduce": {}},
    }
    result = plan(three_colours(), tmp_path, MIXED, op_info=op_info)
    assert [list_of(result, op) for op in ("MaxPool", "Log", "Relu")] == ["black", "gray", "white"]
    assert result.reasons["Relu_wide"] == "mixed_float16: white-list (ops.json:1)"
    result = plan(three_colours(), tmp_path, MIXED, op_info=op_info, mixlist=edits("remove black MaxPool"))
    assert (list_of(result, "MaxPool"), result.notices) == ("gray", [])


@pytest.mark.parametrize(
    ("names", "phrase"),
    [
        (["Relu", "Rellu"], "did you mean 'Relu'?"),
        (["Relu", "Yolo", "TransData"], "unknown operators have no effect: 'Yolo', 'TransData'"),
        (["Softmax", "Tanh"], "no entry of --operator_dtypes matches a node"),
        (["Relu", "ReluV2"], "'ReluV2' names the same operator as 'Relu'"),
    ],
)
def test_idle_entries_of_op_info_get_one_warning(names, phrase, tmp_path):
    op_info = {name: {"precision_reduce": {"flag": str(name == "Relu")}} for name in names}
    result = plan(three_colours(), tmp_path, MIXED, op_info=op_info)
    result.assert_warning("ops.json:1", phrase)
    assert list_of(result, "Relu") == ("white" if "Relu" in names else "gray")


def test_a_gray_node_follows_its_first_varying_float_input(tmp_path):
    graph = Graph()
    x, half, weight = graph.input(ones(4, 4)), graph.input(ones(4, 4), "half"), graph.constant(ones(4, 4))
    narrow, indices = graph.op("MatMul", x, weight, name="product"), graph.input(np.array([0, 1]))
    graph.op("Add", narrow, x, name="narrow_first")
    graph.op("Add", x, narrow, name="wide_first")
    graph.op("Add", graph.op("Neg", weight, name="folded"), narrow, name="after_constant")
    graph.op("Where", graph.input(ones(4, 4, dtype=bool)), narrow, x, name="after_condition")
    graph.op("Relu", half, name="after_half")
    graph.op("Gather", weight, indices, name="embedding")
    graph.op("Gather", x, indices, name="lookup")
    graph.op("Where", graph.input(ones(4, 4, dtype=bool)), weight, weight, name="alone")
    graph.op("Relu", graph.op("Cast", narrow, to=TensorProto.FLOAT, name="cast"), name="after_cast")
    result = plan(graph, tmp_path, MIXED, "--input_fp16_nodes", "half")
    assert result.nodes_in("float32") == {"wide_first", "folded", "lookup", "alone", "cast", "after_cast"}
    assert result.reasons["folded"] == "mixed_float16: constant, folded in the model's types"
    assert result.reasons["embedding"].endswith("an embedding")
    result = plan(graph, tmp_path, MIXED, mixlist=edits("add black GatherV2D", "add white Cast"))
    assert result.dtypes["embedding"] == result.dtypes["cast"] == "float32"
    result.assert_warning("'Cast' is added to white-list", "keep the model's types")


def test_nodes_in_a_branch_follow_the_mode_and_its_edges_do_not(tmp_path):
    branches = {
        key: helper.make_graph([node(op, inputs, key, name=op)], key, [], [value(key, (4, 4))])
        for key, op, inputs in (("then_branch", "Relu", "p"), ("else_branch", "MatMul", "x x"))
    }
    nodes = [node("MatMul", "x x", "p", name="outer"), node("If", "c", "y", name="if", **branches)]
    model = make_model(nodes, [value("x", (4, 4)), value("c", (), TensorProto.BOOL)])
    result = plan(model, tmp_path, MIXED)
    assert result.dtypes == {"outer": "float16", "Relu": "float16", "MatMul": "float16", "if": "float32"}
