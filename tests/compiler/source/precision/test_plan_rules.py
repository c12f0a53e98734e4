"""The rules of --customize_dtypes and --keep_dtype: precedence, slots, and every diagnostic."""

import numpy as np
import pytest
from onnx import TensorProto

import harness
from compiler.source.precision.planning import flags, ones, plan, refusal
from graphs import BFLOAT16, Graph


def chain(dtype=np.float32):
    graph = Graph()
    x = graph.op("MatMul", graph.input(ones(64, 64, dtype=dtype)), graph.constant(ones(64, 64, dtype=dtype)))
    for name in ("first", "second", "third"):
        x = graph.op("Relu", x, name=name)
    graph.op("Neg", x, name="last")
    return graph


def test_a_name_beats_a_type_which_beats_keeping_which_beats_the_mode(tmp_path):
    rules = "OpType::Relu:OutputDtype:bfloat16\nfirst::OutputDtype:hifloat8\n"
    result = plan(chain(), tmp_path, "fp16", rules=rules, keep="first\nsecond\nOpType::MatMulV2\n")
    assert list(result.dtypes.values()) == ["float32", "hifloat8", "bfloat16", "bfloat16", "float16"]
    assert list(result.reasons.values()) == [
        "keep_dtype (keep.cfg:3)",
        "node_dtypes (rules.cfg:2); reads float32",
        "node_dtypes (rules.cfg:1); reads float32",
        "node_dtypes (rules.cfg:1); reads float16",
        "float16",
    ]
    assert result.notices == []


def test_a_rule_widens_and_gray_nodes_follow_it(tmp_path):
    rule = "second::InputDtype:float,OutputDtype:float"
    result = plan(chain(np.float16), tmp_path, "mixed_float16", rules=rule)
    assert result.nodes_in("float32") == {"second", "third", "last"}


@pytest.mark.parametrize(
    ("slots", "weight_bytes"), [("float16", 16384), ("float16,float16", 8192), (",hifloat8", 4096)]
)
def test_free_slots_are_left_to_the_mode(slots, weight_bytes, tmp_path):
    result = plan(chain(), tmp_path, "origin", rules=f"matmul0::InputDtype:{slots}")
    assert result.summary["memory"]["weight_bytes"] == weight_bytes
    assert (result.dtypes["matmul0"], result.reasons["last"]) == ("float32", "as in the model")


def test_each_slot_rounds_its_own_tensor(tmp_path):
    graph, random = Graph(), np.random.default_rng(2)
    a, b, c = (random.standard_normal(shape, np.float32) for shape in ((9, 1), (1, 20), (20,)))
    graph.output(graph.op("Gemm", graph.input(a), graph.constant(b), graph.constant(c)))
    rule = "OpType::MatMulV2:InputDtype:float16,bfloat16,float32,OutputDtype:float32"
    result = harness.run(graph.model(), [a], tmp_path, flags=flags(tmp_path, "fp16", rules=rule))
    product = a.astype(np.float16).astype(np.float32) * b.astype(BFLOAT16).astype(np.float32)
    harness.assert_same_bits(result.outputs[0], product + c)


@pytest.mark.parametrize(
    ("rules", "phrases"),
    [
        ("first::OutputDtype:float16\nfirst::OutputDtype:bfloat16", ["rules.cfg:2", "(rules.cfg:1)", "wins"]),
        ("OpType::Relu:OutputDtype:float16\nOpType::ReluV2:OutputDtype:bfloat16", ["'ReluV2' already has"]),
        ("OpType::Relu:InputDtype:float16,int8,OutputDtype:float16,int8", ["no input 1", "surplus"]),
        ("first::OutputDtype:float16,float16", ["rules.cfg:1", "'first' has no output 1", "surplus"]),
    ],
)
def test_repeated_rules_and_surplus_slots_get_a_warning(rules, phrases, tmp_path):
    result = plan(chain(), tmp_path, "origin", rules=rules)
    assert result.dtypes["first"] == "float16"
    result.assert_warning(*phrases)


def test_one_rule_under_two_spellings_is_no_repeat(tmp_path):
    rules = "OpType::Relu:OutputDtype:float16\nOpType::ReluV2:OutputDtype:float16"
    assert plan(chain(), tmp_path, "origin", rules=rules).notices == []


@pytest.mark.parametrize(
    ("files", "phrase"),
    [
        ({"rules": "secnd::OutputDtype:float16"}, "rules.cfg:1: no node is named 'secnd'"),
        ({"keep": "secnd"}, "did you mean 'second'?"),
        ({"keep": "Relu"}, "write OpType::Relu"),
        ({"keep": "OpType::Tanh"}, "keep.cfg:1: operator 'Tanh' matches no node"),
        ({"rules": "OpType::MatMu1V2:OutputDtype:float16"}, "did you mean 'MatMulV2'?"),
    ],
)
def test_a_rule_that_matches_nothing_gets_a_warning(files, phrase, tmp_path):
    plan(chain(), tmp_path, "fp16", **files).assert_warning(phrase)


def oddments():
    graph = Graph()
    x = graph.input(ones(1, 1, 2, 2))
    graph.op("Add", x, graph.op("Sqrt", graph.constant(ones(2)), name="folded"), name="add")
    graph.op("Gather", x, graph.input(np.array([0])), name="gather")
    graph.op("Cast", x, to=TensorProto.FLOAT16, name="cast")
    graph.op("Resize", x, "", graph.constant(np.float32([1, 1, 2, 2])), name="resize")
    graph.op("Neg", graph.input(ones(2, dtype=np.float64)), name="double")
    return graph


def test_a_rule_on_a_folded_node_gets_a_warning(tmp_path):
    result = plan(oddments(), tmp_path, "origin", rules="folded::OutputDtype:float16")
    assert result.dtypes["folded"] == "float32"
    result.assert_warning("rules.cfg:1", "no effect on 'folded'", "consumers")


def test_a_slot_may_repeat_a_type_that_cannot_change(tmp_path):
    rules = "gather::InputDtype:float16,int64,OutputDtype:float16\ncast::InputDtype:float,OutputDtype:float16"
    result = plan(oddments(), tmp_path, "origin", rules=rules)
    assert (result.nodes_in("float16"), result.notices) == ({"gather", "cast"}, [])


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (
            "add::InputDtype:int8",
            "input 0 of node 'add' (Add) cannot be int8; it can take float32, float16, bf",
        ),
        (
            "gather::InputDtype:,float16",
            "input 1 of node 'gather' (Gather) cannot be float16; it can take int64;",
        ),
        ("cast::OutputDtype:float", "output 0 of node 'cast' (Cast) cannot be float32; it can take float16;"),
        (
            "resize::InputDtype:,,float16",
            "input 2 of node 'resize' (Resize) cannot be float16; it can take f",
        ),
        (
            "OpType::Neg:InputDtype:float",
            "input 0 of node 'double' (Neg) cannot be float32; it can take float64;",
        ),
    ],
)
def test_an_unusable_type_is_an_error_that_lists_the_usable(rule, message, tmp_path):
    assert f"rules.cfg:1: {message}" in refusal(oddments(), tmp_path, "origin", rules=rule)


def test_rules_obey_the_table_of_operators(tmp_path):
    op_info = {"Neg": {"input0": {"dtype": "bfloat16"}, "scalar": {"dtype": "float16"}}}
    for dtype, tier in (("bfloat16", "vector"), ("float16", "scalar")):
        rule = f"last::InputDtype:{dtype},OutputDtype:{dtype}"
        result = plan(chain(), tmp_path, "origin", op_info=op_info, rules=rule)
        assert (result.dtypes["last"], result.tier("last")) == (dtype, tier)
    message = refusal(chain(), tmp_path, "origin", op_info=op_info, rules="last::InputDtype:hifloat8")
    assert "cannot be hifloat8; it can take float16, bfloat16;" in message
    message = refusal(chain(), tmp_path, "origin", op_info=op_info, rules="last::InputDtype:float16")
    assert "output 0 of node 'last' (Neg) cannot be float32" in message
