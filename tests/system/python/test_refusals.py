"""A wrong name, type or shape is an error that names the input, and leaves the model fit to run."""

import pickle
import re

import numpy as np
import onnxruntime
import pytest

import ingot
from ranged import Ranged
from system.python.sessions import QUICK, assert_same


@pytest.fixture(scope="module")
def built():
    g = Ranged(past=(0, 6), length=(1, 5))
    joined = g.op("Concat", g.tensor("past", 2), g.tensor("length", 2), axis=0)
    g.case("Mul", joined, g.tensor("past + length", 1), name="y")
    g.case("Gather", joined, g.indices("length", below=2), name="z")
    g.resize({"past": 2, "length": 3})
    return g, ingot.compile(g.model(), dim={"past": "0..6", "length": "1..5"}, **QUICK)


def floats(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize(
    ("changes", "phrase"),
    [
        (
            {"x1": np.zeros((3, 2))},
            "'x1' must be an array of float32, and is float64; convert it with astype",
        ),
        ({"x1": np.zeros((3, 2), ">f4")}, "'x1' must be an array of float32, and is >f4"),
        ({"x3": np.zeros(3, np.int32)}, "'x3' must be an array of int64, and is int32"),
        ({"x1": "text"}, "'x1' must be an array of float32, and is str"),
        ({"x1": None}, "'x1' must be an array of float32, and is NoneType"),
        ({"x1": [[1, 2], [3]]}, "'x1' has rows of different lengths"),
        ({"x1": [["1", "2"]] * 3}, "'x1' is float32, which cannot hold"),
        ({"x3": [0.5, 1, 1]}, "'x3' is int64, which cannot hold"),
        ({"x3": [2**63] * 3}, "'x3' is int64, which cannot hold"),
        ({"x1": floats(3, 3)}, "'x1' has the shape [3, 3], but the model was built for [length=1..5, 2]"),
        ({"x1": floats(6, 2)}, "'x1' has the shape [6, 2]"),
        ({"x1": floats(0, 2)}, "'x1' has the shape [0, 2]"),
        ({"x1": floats(6)}, "'x1' has the shape [6]"),
        ({"x3": floats(*[1] * 17).astype(np.int64)}, "'x3' has the shape [1, 1,"),
        ({"x3": [0, 1]}, "'x3' has the shape [2], but length is 3 in input 'x1'"),
        ({"x2": floats(4, 1)}, "'x2' has the shape [4, 1], but [past + length, 1] is [5, 1] in this run"),
        ({"x9": floats(1)}, "there is no input 'x9'; the model takes 'x0', 'x1', 'x2', 'x3'"),
        ({"x1": ...}, "input 'x1' is missing"),
        ({"x1": ..., "X1": floats(3, 2)}, "there is no input 'X1', and input 'x1' is missing"),
    ],
)
def test_a_wrong_input(built, changes, phrase):
    g, model = built
    with pytest.raises(ingot.InputError, match=re.escape(phrase)):
        model.run(None, {name: value for name, value in (g.inputs | changes).items() if value is not ...})
    assert_same(model.run(None, g.inputs), g.reference())


@pytest.mark.parametrize(("names", "phrase"), [(["y", "w"], "no output 'w'.*'y', 'z'"), ("y", "a list")])
def test_a_wrong_output(built, names, phrase):
    g, model = built
    with pytest.raises(ingot.InputError, match=phrase):
        model.run(names, g.inputs)


def test_a_run_that_fails_has_the_text_of_its_status_and_can_leave_a_worker_process(built):
    g, model = built
    with pytest.raises(ingot.RunError, match=r"lies outside its tensor.*'x3' \[3\]") as failure:
        model.run(None, g.inputs | {"x3": [0, 5, 0]})
    assert str(pickle.loads(pickle.dumps(failure.value))) == str(failure.value)


def test_terminate_is_not_ignored(built):
    g, model = built
    options = onnxruntime.RunOptions()
    options.terminate = True
    with pytest.raises(ingot.RunError, match="terminate"):
        model.run(None, g.inputs, options)
