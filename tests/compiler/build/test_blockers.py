"""All that stops a build comes at once, by cause, with flags that work when pasted into a shell."""

import json
import re
import shlex
import subprocess

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from command_support import INGOT, SECONDS, environment, ingot, make_model, node, refusal, save, value

INT64 = TensorProto.INT64
ODD_NAMES = ["a b", 'it\'s $(x) `y` "z" !*', " a;b=c:1 ", "--json", "new\nline\x1b[0m\\x41", "größe"]


def constant(name, values, dtype=np.int64):
    return numpy_helper.from_array(np.array(values, dtype), name)


def outputs(*names):
    return [helper.make_empty_tensor_value_info(name) for name in names]


def in_shell(path, command, flags):
    line = f"{shlex.join([str(INGOT), *command.split(), str(path)])} {flags}"
    return subprocess.run(
        ["sh", "-c", line],
        cwd=path.parent,
        env=environment(),
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    )


def problems(path, flags=""):
    result = in_shell(path, "inspect --json", flags)
    found = json.loads(result.stdout).get("problems")
    assert found is not None, result.stderr
    assert result.returncode == (2 if found else 0)
    return found


def flags_of(problem):
    (flags,) = re.findall(r"(?m)^ +(--.*)$", problem)
    return flags


def assert_each_remedy_works(path, causes, given=""):
    """`causes` has a phrase of each entry, in their order."""
    found = problems(path, given)
    assert len(found) == len(causes), found
    message = refusal(path, *given.split())
    for cause, problem in zip(causes, found, strict=True):
        assert cause in problem
        assert all(line.strip() in message for line in problem.splitlines())
        assert not [left for left in problems(path, f"{given} {flags_of(problem)}") if cause in left]
    return found


def test_many_inputs_with_three_open_sizes(tmp_path):
    """As a language model with a cache has them."""
    caches = [f"cache{layer}" for layer in range(30)]
    inputs = [value("x", ["batch", "new"]), value("mask", ["batch", "past + new"])]
    nodes = [node("Concat", f"{name} x", name + "_all", axis=1) for name in caches]
    nodes += [node("Mul", f"{name}_all mask", name + "_out") for name in caches]
    inputs += [value(name, ["batch", "past"]) for name in caches]
    path = save(make_model(nodes, inputs, outputs(*(name + "_out" for name in caches))), tmp_path)
    (problem,) = assert_each_remedy_works(path, ["has the open shape"])
    assert "32 places" in problem
    assert len(problem.splitlines()) < 10
    assert flags_of(problem).count("--dim") == 3
    assert problems(path, flags_of(problem)) == []
    (rest,) = problems(path, "--dim new=1")
    assert problems(path, "--dim new=1 " + flags_of(rest)) == []


def test_many_nodes_that_need_one_flag(tmp_path):
    """As a detector has them. The last, an If, fails in another way without the flag."""
    nodes = [node("NonZero", "x", f"found{index}") for index in range(40)]
    sides = {
        f"{side}_branch": helper.make_graph([node("Identity", read, side)], side, [], outputs(side))
        for side, read in (("then", "x"), ("else", "short"))
    }
    nodes += [node("If", "c", "either", **sides), node("NonZero", "either", "behind")]
    inputs = [value("x"), value("short", [2]), value("c", [], TensorProto.BOOL)]
    path = save(make_model(nodes, inputs, outputs(*(each.output[0] for each in nodes))), tmp_path)
    (problem,) = assert_each_remedy_works(path, ["allow run-time extents"], "--runtime_extents=false")
    assert "42 places" in problem
    assert len(problem.splitlines()) < 10
    assert problems(path, flags_of(problem)) == []


def chain(name):
    """As in speech synthesis, each blocker lies behind the one before. Every flag must carry `name`."""
    nodes = [
        helper.make_node("Relu", ["x"], [name + "r"]),
        helper.make_node("RandomNormalLike", [name + "r"], ["noise"]),
        node("ReduceMax", "noise", "longest", keepdims=0),
        node("Cast", "longest", "count", to=INT64),
        node("Range", "zero count one", "steps", name=name),
        node("Cast", "steps", "times", to=TensorProto.FLOAT),
        node("ReduceSum", "times", "total", keepdims=0),
        node("Cast", "total", "sum", to=INT64),
        node("Range", "zero sum one", "more", name="second"),
        helper.make_node("Reshape", [name + "u", name], ["shaped"]),
    ]
    inputs = [value("x", [1, name]), value(name + "u", [2, None]), value(name, [1], INT64)]
    return make_model(nodes, inputs, outputs("more", "shaped"), [constant("zero", 0), constant("one", 1)])


@pytest.mark.parametrize("name", ODD_NAMES)
def test_blockers_behind_each_other_with_any_names(tmp_path, name):
    path = save(chain(name), tmp_path)
    np.save(tmp_path / (re.sub(rb"\W", b"_", name.encode()).decode() + ".npy"), np.array([-1]))
    causes = ["open shape", "no bound", "known at build time"]
    found = assert_each_remedy_works(path, causes)
    assert flags_of(found[1]).count("--max_extent") == 2
    assert problems(path, " ".join(map(flags_of, found))) == []


def test_the_pasted_flags_build_what_onnx_runtime_computes(tmp_path):
    nodes = [node("NonZero", "x", "found"), node("Range", "zero count one", "steps")]
    inputs = [value("x", [2, "length"]), value("count", [], INT64)]
    model = make_model(nodes, inputs, outputs("found", "steps"), [constant("zero", 0), constant("one", 1)])
    model.ir_version = 8
    path = save(model, tmp_path)
    flags = " ".join(re.findall(r"(?m)^ +(--.*)$", refusal(path)))
    built = in_shell(path, "build -o out", flags)
    assert built.returncode == 0, built.stderr
    feeds = {"x": np.random.default_rng(0).integers(0, 2, (2, 64)).astype(np.float32), "count": np.array(9)}
    for name, array in feeds.items():
        np.save(tmp_path / name, array)
    subprocess.run(["out/net", "-i", "x.npy", "-i", "count.npy", "-o", "."], cwd=tmp_path, check=True)
    for index, expected in enumerate(onnxruntime.InferenceSession(path).run(None, feeds)):
        np.testing.assert_array_equal(np.load(tmp_path / f"output_{index}.npy"), expected, strict=True)


def test_one_cut_serves_every_unsupported_operator(tmp_path):
    body = helper.make_graph([node("Inner", "a", "r"), node("Neg", "r", "s")], "g", [], outputs("s"))
    reader = helper.make_graph([node("Neg", "b", "t")], "g", [], outputs("t"))
    nodes = [
        node("Relu", "x", "a"),
        node("First", "a", "b"),
        node("Second", "b", "d"),
        node("If", "c", "e", then_branch=body, else_branch=body),
        node("If", "c", "f", then_branch=reader, else_branch=reader),
    ]
    inputs = [value("x"), value("c", [], TensorProto.BOOL)]
    path = save(make_model(nodes, inputs, outputs("d", "e", "f")), tmp_path)
    found = assert_each_remedy_works(path, ["operator First", "operator Inner", "operator Second"])
    assert problems(path, " ".join(map(flags_of, found))) == []


def test_a_condition_that_must_be_frozen_and_an_input_without_a_shape(tmp_path):
    whole = helper.make_graph([node("Relu", "x", "t")], "g", [], outputs("t"))
    reduced = helper.make_graph([node("ReduceMax", "x", "e", keepdims=0)], "g", [], outputs("e"))
    nodes = [node("Not", "c", "d"), node("If", "d", "y", then_branch=whole, else_branch=reduced)]
    path = save(make_model(nodes, [value("x", None), value("c", [], TensorProto.BOOL)]), tmp_path)
    np.save(tmp_path / "c.npy", np.array(True))
    found = assert_each_remedy_works(path, ["no declared shape", "in one branch"])
    assert problems(path, " ".join(map(flags_of, found))) == []


def test_one_fault_in_many_nodes_and_gears(tmp_path):
    nodes = [node("Add", f"x w{size}", f"y{size}") for size in range(5, 25)]
    weights = [constant(f"w{size}", np.ones(size), np.float32) for size in range(5, 25)]
    model = make_model(nodes, [value("x", [2, "n"])], outputs(*(each.output[0] for each in nodes)), weights)
    (problem,) = problems(save(model, tmp_path), "--input_shape x:2,-1 --dynamic_dims '5;6'")
    assert "for the sizes 5: node 'y6'" in problem
    assert "20 places" in problem


def gathering(shape, axis, index):
    return make_model(
        [node("Gather", "x i", "y", axis=axis)], [value("x", shape)], initializers=[constant("i", index)]
    )


def with_positions(rows):
    nodes = [
        node("Shape", "x", "shape", start=1),
        node("Squeeze", "shape", "length"),
        node("Range", "zero length one", "steps"),
        node("Gather", "table steps", "y"),
    ]
    constants = [constant("zero", 0), constant("one", 1), constant("table", np.ones(rows), np.float32)]
    return make_model(nodes, [value("x", [1, "n"])], initializers=constants)


def reshaping(size):
    return make_model(
        [node("Reshape", "x to", "y")], [value("x", [1, "n"])], initializers=[constant("to", [size])]
    )


@pytest.mark.parametrize(
    ("model", "is_guessable", "working"),
    [
        (gathering([1, "n"], 1, 100), True, "n=101"),
        (gathering([1, "n"], 1, 5000), False, "n=5001"),
        (gathering(["n", 4], 0, 3), True, "n=4"),
        (gathering(["n", 4], 0, 5000), False, "n=5001"),
        (with_positions(16), True, "n=16"),
        (reshaping(77), False, "n=77"),
        (make_model([node("Relu", "x", "y")], [value("x", [1, *"nnnnnnn"])]), True, "n=2"),
    ],
    ids=["index", "far index", "batch", "far batch", "short table", "reshape", "too large"],
)
def test_a_sound_model_is_not_blamed_for_a_guess(tmp_path, model, is_guessable, working):
    path = save(model, tmp_path)
    assert problems(path, "--dim " + working) == []
    (problem,) = problems(path)
    assert "--dim" in problem
    for text in (problem, ingot("inspect", path).stdout, refusal(path)):
        assert not re.search("correct the|above the limit", text)
    if is_guessable:
        assert problems(path, flags_of(problem)) == []
    else:
        assert "node 'y'" in problem


def test_a_fault_that_no_size_mends_is_reported_beside_the_open_size(tmp_path):
    model = make_model([node("Sigmoid", "x", "y")], [value("x", [1, "n"], INT64)])
    size, fault = problems(save(model, tmp_path))
    assert "guess" not in size
    assert fault == "node 'y' (Sigmoid): input 0 is int64 but must be a float type; add a Cast to the model"
