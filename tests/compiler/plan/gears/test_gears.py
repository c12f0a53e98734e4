"""A build of several shapes gives each the bits of its own build, from one copy of the weights."""

import json
import re

import numpy as np
import pytest
from onnx import TensorProto

import command_support
import harness
from command_support import make_model, node, value
from compiler.plan.gears.gear_support import (
    assert_like_each_alone,
    convolutions,
    dense,
    drawn,
    opened,
    reference,
    shape_flag,
)
from graphs import Graph

SANITIZERS = "address,undefined"


def winograd_layers(program):
    rewrites = program.manifest["rewrites"]
    return {rewrite["nodes"][0] for rewrite in rewrites if rewrite["rule"] == "winograd"}


@pytest.mark.parametrize(
    ("target", "mode"), [*((target, "origin") for target in harness.TARGETS), (harness.TARGETS[0], "fp16")]
)
@pytest.mark.long
def test_image_sizes_that_take_different_algorithms(tmp_path, target, mode):
    model, precision = convolutions(), f"--precision_mode_v2={mode}"
    flags = [shape_flag(x=(1, 3, -1, -1)), "--dynamic_image_size=2,2;21,34", precision]
    joined = harness.build(model, tmp_path, target=target, flags=flags, sanitizers=SANITIZERS, dirty=True)
    tiny, large = assert_like_each_alone(model, joined, [(1, 3, 2, 2), (1, 3, 21, 34)], tmp_path, precision)
    assert "conv2" in winograd_layers(large) - winograd_layers(tiny)
    x = drawn(1, 3, 21, 34)
    (expected,) = reference(model, x=x)
    tolerance = (1e-4 if mode == "origin" else 1e-2) * np.abs(expected).max()
    np.testing.assert_allclose(joined.run([x])[0], expected, rtol=0, atol=tolerance)


def test_batch_sizes_that_would_pack_differently(tmp_path):
    joined = harness.build(
        dense(), tmp_path, flags=[shape_flag(x=(-1, 24)), "--dynamic_batch_size", "48,1,5"]
    )
    alone = assert_like_each_alone(dense(), joined, [(48, 24), (1, 24), (5, 24)], tmp_path)
    widths = {re.search(r"tile=\d+x(\d+)", single.manifest["kernels"][0]["tiling"])[1] for single in alone}
    assert len(widths) > 1
    assert joined.manifest["inputs"][0]["shape"] == [48, 24]


def test_a_graph_whose_nodes_and_ranks_follow_the_shape(tmp_path):
    graph = Graph()
    x = graph.input(drawn(1, 4), "x")
    rows = graph.op("Gather", graph.op("Shape", x), graph.constant(0))
    arms = {
        f"{arm}_branch": make_model([node(op, "x", arm)], [], [value(arm, None)]).graph
        for arm, op in (("then", "Neg"), ("else", "Abs"))
    }
    graph.output(graph.op("Squeeze", graph.op("If", graph.op("Equal", rows, graph.constant(1)), **arms)))
    model = opened(graph.model())
    joined = harness.build(model, tmp_path, flags=[shape_flag(x=(-1, 4)), "--dynamic_dims=1;3"])
    np.testing.assert_array_equal(joined.run([drawn(1, 4)])[0], -drawn(1, 4)[0], strict=True)
    np.testing.assert_array_equal(joined.run([drawn(3, 4)])[0], np.abs(drawn(3, 4)), strict=True)
    assert {"Neg", "Abs"} <= {each["op"] for each in joined.manifest["nodes"]}


def test_a_loop_over_a_sequence_of_each_length(tmp_path):
    graph = Graph()
    weights = [graph.constant(drawn(1, 64, size, seed=size)) for size in (24, 16)]
    graph.output(graph.op("LSTM", graph.input(drawn(2, 1, 24), "x"), *weights, hidden_size=16))
    model = opened(graph.model())
    joined = harness.build(model, tmp_path, flags=[shape_flag(x=(-1, 1, 24)), "--dynamic_dims=1;7"])
    assert_like_each_alone(model, joined, [(1, 1, 24), (7, 1, 24)], tmp_path)


def pair_model():
    inputs = [value("a", ["batch", "rows"]), value("b", ["batch", "columns"]), value("c", ["columns"])]
    return make_model([node("Mul", "b c", "d"), node("Concat", "a d", "y", axis=1)], inputs)


@pytest.mark.parametrize(
    ("flags", "shapes"),
    [
        (["a:1,-1;b:1,-1", "--dynamic_dims=2; 3;"], [[[1, 2], [1, 2], [2]], [[1, 3], [1, 3], [3]]]),
        (["b:1,-1;a:1,-1", "--dynamic_dims=2,9;8,3"], [[[1, 9], [1, 2], [2]], [[1, 3], [1, 8], [8]]]),
        (["a:-1,2;c:5", "--dynamic_batch_size=1, 4"], [[[1, 2], [1, 5], [5]], [[4, 2], [4, 5], [5]]]),
        (["a:-1,-1;b:-1,-1", "--dynamic_image_size=2,3"], [[[2, 3], [2, 3], [3]]]),
    ],
)
def test_what_the_flags_fill(tmp_path, flags, shapes):
    summary = command_support.inspect(command_support.save(pair_model(), tmp_path), "--input_shape", *flags)
    assert [[port["shape"] for port in gear["inputs"]] for gear in summary["gears"]] == shapes


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["a:1,-1"], "--input_shape has -1 for 'a'; give a size, or list the choices"),
        (["a:1,2", "--dynamic_dims=1;2"], "--dynamic_dims has nothing to fill"),
        (["a:1,-1", "--dynamic_dims=1,2;3,4"], "gives 2 sizes at a time, but --input_shape has 1 of -1"),
        (["a:1,-1", "--dynamic_dims=1;3,4"], "'3,4' does not have 1 size"),
        (["a:1,-1", "--dynamic_dims=2;02"], "2 is given twice"),
        (["a:1,-1", "--dynamic_dims=0"], "'0' is not a whole number from 1"),
        (["a:1,-1", "--dynamic_dims=;"], "give 1 to 100 choices"),
        (["a:1,-1", "--dynamic_dims=" + ";".join(map(str, range(1, 102)))], "give 1 to 100 choices"),
        (["a:-1,-1", "--dynamic_batch_size=1,2"], "fills 1 of an input's sizes"),
        (["a:-1,-1", "--dynamic_image_size=224"], "'224' does not have 2 sizes"),
        (["a:-1,2", "--dynamic_batch_size=1", "--dynamic_dims=1"], "keep one"),
        (["b:-1,2", "--dynamic_batch_size=1,2"], "input 'a' has the open shape"),
        (["a:-1,2;b:2,3", "--dynamic_batch_size=1,2"], "for the sizes 1: node 'y' (Concat)"),
    ],
)
def test_refusals(tmp_path, flags, phrase):
    assert phrase in command_support.refusal(
        command_support.save(pair_model(), tmp_path), "--input_shape", *flags
    )


def test_a_fixed_size_cannot_vary(tmp_path):
    path = command_support.save(command_support.add_model(), tmp_path)
    assert "does not fit" in command_support.refusal(path, "--input_shape=x:-1", "--dynamic_dims=2;4")


def test_a_frozen_input_sizes_every_gear(tmp_path):
    np.save(tmp_path / "c.npy", drawn(5))
    flags = ["--input_shape=a:-1,2", "--dynamic_batch_size=1,3", f"--const_input=c={tmp_path / 'c.npy'}"]
    joined = harness.build(pair_model(), tmp_path, flags=flags)
    a, b = drawn(1, 2), drawn(1, 5)
    np.testing.assert_array_equal(joined.run([a, b])[0], np.hstack([a, b * drawn(5)]))


def test_a_description_and_what_overrides_it(tmp_path):
    command_support.save(dense(), tmp_path)
    settings = {"input_shape": "x:-1,24", "dynamic_batch_size": "1,4"}
    (path := tmp_path / "net.json").write_text(
        json.dumps({"format": 1, "graph": "net.onnx", "settings": settings})
    )

    def sizes(*flags):
        return [gear["sizes"] for gear in command_support.inspect(path, *flags).get("gears", [])]

    assert sizes() == [[1], [4]]
    assert sizes("--dynamic_dims=2;3") == [[2], [3]]
    assert sizes("--input_shape=x:2,24") == []


def test_an_index_is_checked_against_its_own_gear(tmp_path):
    inputs = [value("x", ["n"]), value("at", [], TensorProto.INT64)]
    model = make_model([node("Gather", "x at", "y")], inputs)
    joined = harness.build(model, tmp_path, flags=["--input_shape=x:-1", "--dynamic_dims=2;6"])
    assert joined.run([drawn(6), np.array(4)])[0] == drawn(6)[4]
    with pytest.raises(harness.CommandError, match="index is out of range"):
        joined.run([drawn(2), np.array(4)])
