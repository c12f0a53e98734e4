"""The plans that tune finds."""

import json
import shlex

import cv2
import numpy as np
import pytest
from onnx import helper, numpy_helper

from command_support import ingot, value
from graphs import Graph
from system.images import image_support
from tools.layers import planted
from tools.tune.tuning import QUICK, Job, wider

GATE = "--gate=rel_l2<=0.01"


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.mark.parametrize("name", planted.FAULTS)
def test_only_a_planted_fault_stays_wide(name, tmp_path):
    fault = planted.FAULTS[name]()
    job = Job.write(fault.graph, tmp_path)
    result = job.tune("--gate", fault.gate, *fault.flags)
    error, manifest = job.follow(result)
    assert error <= 0.01
    assert wider(result) == set(fault.wide)
    assert {node["name"] for node in manifest["nodes"] if node["dtype"] != "float16"} == set(fault.wide)
    assert manifest["memory"]["weight_bytes"] == result["weights"]["after_bytes"]
    assert result["weights"]["after_bytes"] <= 0.55 * sum(w.nbytes for w in fault.graph.constants.values())
    assert result["weights"]["narrow_share"] >= 0.9


def test_weights_are_narrow_where_their_results_overflow_in_one_sample(tmp_path):
    graph = Graph()
    x = graph.input(floats(2, 128), "x")
    tied = graph.constant(floats(128, 128))  # large enough to be switched by a branch
    large = graph.op("MatMul", x, tied, name="large")
    back = graph.op("MatMul", large, graph.op("Transpose", tied), name="back")
    graph.output(graph.op("Softsign", graph.op("Div", back, graph.constant(np.float32(1000)), name="scale")))
    job = Job.write(graph, tmp_path)
    job.add_sample("data/loud", 300 * floats(2, 128, seed=5))
    job.add_sample("held/loud", 300 * floats(2, 128, seed=6))
    result = job.tune(GATE)
    error, manifest = job.follow(result)
    assert error <= 0.01
    assert wider(result) == {"back", "scale"}
    assert result["weights"]["narrow_share"] > 0.99
    assert manifest["memory"]["weight_bytes"] < 0.51 * result["weights"]["before_bytes"]


def test_hifloat8_goes_to_the_weights_that_matter_least(tmp_path):
    graph = Graph()
    x = graph.input(floats(4, 32), "x")
    main = graph.op("MatMul", x, graph.constant(floats(32, 32, seed=1)), name="main")
    faint = graph.op("MatMul", x, graph.constant(floats(32, 32, seed=2) / 30), name="faint")
    graph.output(graph.op("Add", main, faint, name="sum"))
    job = Job.write(graph, tmp_path)
    result = job.tune(GATE, "--to", "hifloat8")
    error, manifest = job.follow(result)
    assert error <= 0.01
    types = {node["name"]: node["dtype"] for node in manifest["nodes"]}
    assert types == {"main": "float16", "faint": "hifloat8", "sum": "float16"}
    assert manifest["memory"]["weight_bytes"] == 3 * 32 * 32


def test_a_fault_in_a_branch(tmp_path):
    def plant(graph, x):
        def branch(name, factor):
            nodes = [
                helper.make_node("Mul", [x, f"{name}_factor"], [f"{name}_up"], f"{name}/up"),
                helper.make_node("Div", [f"{name}_up", f"{name}_factor"], [name], f"{name}/down"),
            ]
            constant = numpy_helper.from_array(np.float32(factor), f"{name}_factor")
            return helper.make_graph(nodes, name, [], [value(name, None)], [constant])

        taken = graph.op("Greater", graph.op("ReduceMax", x, keepdims=0), graph.constant(np.float32(0)))
        return graph.op("If", taken, then_branch=branch("then", 6e4), else_branch=branch("else", 2))

    job = Job.write(planted.between_layers(plant), tmp_path)
    result = job.tune(GATE)
    assert job.follow(result)[0] <= 0.01
    assert wider(result) == {"then/up", "then/down"}


@pytest.mark.parametrize(
    "names",
    [
        ("a b, c", "x::y:#1", "", "same", "same"),
        (" padded", "a #b", "OpType::Relu", "two\nlines", "a::InputDtype:float16"),
    ],
    ids=["in_rules", "in_lists"],
)
def test_odd_names(names, tmp_path):
    graph = planted.cancellation().graph
    graph.output(graph.op("Abs", graph.op("Abs", graph.outputs.pop())))  # outvotes the wide one
    model = graph.model()
    for index, name in zip((3, 4, 5, 0, 2), names, strict=True):
        model.graph.node[index].name = name
    job = Job.write(graph, tmp_path, model)
    result = job.tune(GATE)
    error, manifest = job.follow(result)
    assert error <= 0.01
    assert [index for index, node in enumerate(manifest["nodes"]) if node["dtype"] != "float16"] == [3, 4, 5]


def test_kept_nodes_and_other_flags_reach_the_command(tmp_path):
    job = Job.write(planted.between_layers(lambda graph, x: graph.op("Tanh", x, name="tanh")), tmp_path)
    kept, chip = tmp_path / "it's $(kept).txt", tmp_path / "chip.json"
    kept.write_text("fc2\n")
    chip.write_text('{"Tanh": {"input0": {"dtype": "float"}}}')
    flags = [f"--keep_dtype={kept}", f"--op_info={chip}", "--knob=SUBPIXEL=1"]
    result = job.tune(
        "--gate=rel_l2<=0.05", "--gate=cosine>0.99", "--precision_mode=allow_mix_precision_bf16", *flags
    )
    assert {*flags, "--precision=mixed_bfloat16"} <= set(shlex.split(result["command"]))
    error, manifest = job.follow(result)
    assert error <= 0.05
    assert {node["name"] for node in manifest["nodes"] if node["dtype"] != "bfloat16"} == {"fc2", "tanh"}


def test_an_image_deployment_with_a_mode_of_its_own(tmp_path):
    model = image_support.convolution((1, 3, 8, 8), 4)
    description = image_support.describe(tmp_path, model, image_support.NORMALISED, gates=["rel_l2<=0.01"])
    for index, name in enumerate(("data", "held")):
        (tmp_path / name).mkdir()
        cv2.imwrite(tmp_path / name / "frame.png", image_support.frame(20 + index, 12))
    flags = ["--data=data", "--held_out=held", "--precision_mode_v2=fp16", QUICK, "--json"]
    outcome = ingot("tune", description, *flags, cwd=tmp_path)
    assert "the plan replaces the mode float16" in outcome.stderr
    result = json.loads(outcome.stdout)
    assert result["weights"]["narrow_share"] == 1
    built = ingot(*shlex.split(result["command"])[1:], "--no_compile", cwd=tmp_path)
    assert (built.returncode, built.stderr) == (0, "")
    assert 1e-5 < result["held_out"]["gates"][0]["value"] <= 0.01


def test_a_choice_must_survive_twice_its_error(tmp_path):
    graph = Graph()
    x = graph.input(floats(1, 2), "x")
    graph.output(graph.op("Mul", x, graph.constant(np.ones(2, np.float32)), name="scores"))
    job = Job.write(graph, tmp_path)
    job.add_sample(
        "data/close", np.array([[1.0004, 1]], np.float32)
    )  # a tie in float16, which the first wins
    assert wider(job.tune("--gate=argmax_agreement>=1")) == {"scores"}
