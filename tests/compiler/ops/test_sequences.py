"""Sequences and optionals: their operators, their way through If and Loop, and the tools that meet them."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import command_support
import harness
from compiler.ops.test_control_flow import NO, YES, branch, loop, subgraph
from ranged import Ranged

FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
EXPORTS = Path(__file__).parent / "cases"


def stacked(g, sequence, axis=0):
    g.case("ConcatFromSequence", sequence, axis=axis, new_axis=1)


def count_of(g, x, axis=0):
    return g.op("Gather", g.op("Shape", x), g.scalar(axis))


def mapped(g, build, *inputs):
    body = subgraph(build, len(inputs))
    for value in (*body.input, *body.output):
        value.type.CopyFrom(FLOATS)
    return g.op_with_outputs("SequenceMap", len(body.output), *inputs, body=body)


def grown(g, count, initial, element, condition=""):
    """A loop that appends `element(body, turn)`."""

    def turn(b, i, going, sequence):
        return going, b.op("SequenceInsert", sequence, element(b, i))

    return loop(g, count, condition, [initial], turn)[0]


def test_lists_of_tensors_with_ranges(tmp_path):
    g = Ranged(18, n=(1, 5))
    x, y, z = g.tensor("n", 3), g.tensor(2, 3), g.tensor("n", 3)
    three = g.op("Identity", g.op("SequenceConstruct", x, y, g.weights(1, 3)))
    for position in (-3, -1, 0, 1, 3):
        g.case("ConcatFromSequence", g.op("SequenceInsert", three, z, g.scalar(position)), axis=0)
    for position in (-3, -1, 1):
        g.case("ConcatFromSequence", g.op("SequenceErase", three, g.scalar(position, np.int32)), axis=-2)
        g.case("SequenceAt", three, g.scalar(position))
    g.case("SequenceLength", g.op("SequenceErase", three))
    g.case("SequenceLength", g.op("SequenceEmpty"))
    pair = g.op("SequenceInsert", g.op("SequenceInsert", g.op("SequenceEmpty"), x), z)
    g.case("SequenceAt", pair, g.indices(below=2))
    stacked(g, pair, -1)
    for each in mapped(g, lambda b, a, row: [b.op("Add", a, row), b.op("Relu", a)], three, g.weights(3)):
        g.case("ConcatFromSequence", each, axis=0)
    for optional in (g.op("Optional", x), g.op("Optional", pair), g.op("Optional", type=FLOATS)):
        g.case("OptionalHasElement", g.op("Identity", optional))
    g.case("OptionalGetElement", g.op("Optional", x))
    stacked(g, g.op("OptionalGetElement", g.op("Optional", pair)))
    g.check(tmp_path)


def test_splits_whose_length_may_follow_a_range(tmp_path):
    g = Ranged(18, n=(1, 7))
    x = g.tensor("n", 5, 2)
    half = g.op("Div", g.op("Add", count_of(g, x), g.scalar(1)), g.scalar(2))
    for axis in (0, 1):
        for split, keepdims in (("", 1), ("", 0), (g.scalar(1), 0), (g.scalar(3), 1), (half, 1)):
            pieces = g.op("SplitToSequence", x, split, axis=axis, keepdims=keepdims)
            g.case("SequenceLength", pieces)
            g.case("SequenceAt", pieces, g.scalar(0))
            g.case("SequenceAt", pieces, g.scalar(-1))
            g.case("ConcatFromSequence", pieces, axis=axis)
    g.case("SequenceAt", g.op("SplitToSequence", x, g.ints(1, 0, 4), axis=-2), g.scalar(2))
    rows = g.op("SplitToSequence", x, keepdims=0)
    g.case("SequenceAt", rows, g.indices(below="n"))
    longer = g.op("SequenceInsert", rows, g.weights(5, 2), g.scalar(1))
    stacked(g, g.op("SequenceErase", longer, g.scalar(-2)), 1)
    g.case("SequenceAt", longer, g.scalar(1))
    stacked(g, mapped(g, lambda b, a, c: [b.op("Mul", a, c)], rows, rows)[0])
    g.check(tmp_path)


def control_flow():
    g = Ranged(18, n=(1, 4))
    x, w, empty = g.tensor("n", 4), g.weights(4, 4), g.op("SequenceEmpty")
    flag, n = g.tensor(dtype=bool), count_of(g, x)
    rows, y = g.op("SplitToSequence", x), g.op("MatMul", x, w)
    pair = g.op("SequenceConstruct", x, y)

    def layer(b, i):
        return b.op("Tanh", b.op("MatMul", b.op("SequenceAt", rows, i), w))

    g.case("ConcatFromSequence", grown(g, n, rows, layer), axis=0)
    stacked(g, grown(g, g.scalar(2), empty, lambda b, i: b.op("Neg", b.op("SequenceAt", pair, i))))

    def nested(b, i, going, total, sequence):
        sequence = grown(b, b.constant(2), sequence, lambda inner, _: layer(inner, i))
        return going, b.op("Add", total, y), b.op("SequenceInsert", sequence, layer(b, i)), total

    total, sequence, totals = loop(g, n, "", [x, empty], nested)
    g.output(total, totals)
    stacked(g, sequence)

    def from_the_last(b, _, going, sequence):
        last = b.op("SequenceAt", sequence, b.constant(-1))
        return going, b.op("SequenceInsert", sequence, b.op("MatMul", last, w))

    stacked(g, loop(g, g.scalar(3), "", [pair], from_the_last)[0])

    def either(b, _, going, sequence):
        appends = [lambda c, v=v: [c.op("SequenceInsert", sequence, c.op("Abs", v))] for v in (x, y)]
        return going, branch(b, flag, *appends)[0]

    stacked(g, loop(g, n, "", [empty], either)[0])
    stacked(g, branch(g, flag, lambda _: [pair], lambda b: [b.op("SequenceConstruct", y, y)])[0])
    stacked(g, branch(g, flag, lambda _: [rows], lambda b: [b.op("SplitToSequence", w)])[0])

    def accumulate(b, _, going, optional):
        def more(c):
            return [c.op("MatMul", c.op("OptionalGetElement", optional), w)]

        value = branch(b, b.op("OptionalHasElement", b.op("Identity", optional)), more, lambda _: [y])[0]
        return going, b.op("Optional", value)

    g.case("OptionalGetElement", loop(g, g.scalar(3), "", [g.op("Optional", type=FLOATS)], accumulate)[0])
    # A list of sizes stays one of constants, and a mask's rewrite meets a sequence.
    sizes = grown(
        g,
        g.scalar(2),
        g.op("SequenceEmpty", dtype=TensorProto.INT64),
        lambda b, i: b.op("Sub", b.op("Mul", i, b.constant(3)), b.constant(1)),
    )
    g.case("Reshape", x, g.op("ConcatFromSequence", sizes, axis=0, new_axis=1))
    first = g.op("SequenceAt", g.op("SequenceConstruct", g.tensor(6)), g.scalar(0))
    chosen = g.op("Compress", first, g.op("Less", first, g.scalar(0, np.float32)))
    g.case("ReduceSum", g.op("SequenceAt", g.op("SequenceConstruct", chosen), g.scalar(0)))
    return g


def test_through_branches_and_loops(tmp_path):
    g = control_flow()
    program = g.check(tmp_path)
    for flag in (YES, NO):
        g.inputs["x1"] = flag
        for actual, wanted in zip(program.run(g.arrays), g.reference(), strict=True):
            np.testing.assert_allclose(actual, wanted, 1e-4, 1e-5, strict=True)


def test_a_list_as_long_as_the_data_says(tmp_path):
    g = Ranged(18, n=(1, 6))
    x = g.tensor("n", 3)
    count = g.op("Add", g.op("ArgMax", g.tensor(5), keepdims=0), g.scalar(1))
    powers = grown(g, count, g.op("SequenceEmpty"), lambda b, i: b.op("Mul", x, b.op("Cast", i, to=1)))
    stacked(g, powers)
    g.case("SequenceAt", powers, g.scalar(-1))
    g.check(tmp_path)


@pytest.mark.parametrize("exporter", ["script", "dynamo"])
def test_embedding_bags_with_ranges_stay_loops(exporter, tmp_path):
    model = onnx.load(EXPORTS / f"embedding_bag_{exporter}_ranges" / "model.onnx")
    program = harness.build(model, tmp_path, flags=["--dim=words=2..5000", "--dim=bags=1..5000"])
    session, rng = onnxruntime.InferenceSession(model.SerializeToString()), np.random.default_rng(0)
    for words, bags in ((2, 1), (3, 9), (300, 40)):
        offsets = np.sort(np.append(rng.integers(0, words, bags - 1), 0))
        feed = {"indices": rng.integers(0, 20, words), "offsets": offsets}
        for actual, wanted in zip(program.run(list(feed.values())), session.run(None, feed), strict=True):
            np.testing.assert_allclose(actual, wanted, 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize(
    "words",
    [
        ["inspect", "--precision_mode=allow_mix_precision"],
        ["build", "--no_compile", "--precision_mode=force_fp16", "--dump_after=precision"],
        ["build", "--no_compile", "--cut_at=concatfromsequence7:0"],
        pytest.param(["verify", "--layers", "--precision_mode=allow_mix_precision"], marks=pytest.mark.long),
        pytest.param(["tune"], marks=pytest.mark.long),
    ],
    ids=" ".join,
)
def test_tools_cope(words, tmp_path):
    g = control_flow()
    model = command_support.save(g.model(), tmp_path)
    result = command_support.ingot(words[0], model, *g.flags(), *words[1:], cwd=tmp_path)
    assert result.returncode == 0, result.stderr + result.stdout


def test_what_only_a_run_could_tell_is_refused(tmp_path):
    g = Ranged(18)
    x, flag, count = g.tensor(2, 3), g.tensor(dtype=bool), g.tensor(dtype=np.int64)
    one, unlike = g.op("SequenceConstruct", x, name="one"), g.op("SequenceConstruct", x, g.weights(3))
    none = g.op("Optional", type=FLOATS)

    def reads(b, _, going, sequence):
        return going, b.op("SequenceInsert", sequence, b.op("SequenceAt", sequence, b.constant(-1)))

    faults = {
        "node 'one' gives a sequence, but an output must be a tensor": one,
        "input 0 is a sequence but must be a tensor; take": g.op("Relu", one),
        "input 0 is float32 but must be a sequence": g.op("SequenceLength", x),
        "position 1 is out of range for a sequence of 1": g.op("SequenceAt", one, g.scalar(1)),
        "tensors of shapes [2, 3] and [3]": g.op("SequenceAt", unlike, count),
        "its position must be known at build time": g.op("SequenceErase", one, count),
        "cannot hold both float32 and bool": g.op("SequenceInsert", one, flag),
        "its sequence is empty": g.op("ConcatFromSequence", g.op("SequenceEmpty"), axis=0),
        "its optional is empty": g.op("OptionalGetElement", none),
        "its split is 0 but must be positive": g.op("SplitToSequence", x, g.scalar(0)),
        "a sequence of length 1 in one branch and a sequence of length 2": branch(
            g, flag, lambda _: [one], lambda _: [unlike]
        )[0],
        "an empty optional in one branch": branch(g, flag, lambda _: [none], lambda b: [b.op("Optional", x)])[
            0
        ],
        "give it a constant trip count, or only append": loop(g, count, "", [one], reads)[0],
        "its body replaces a sequence": loop(g, count, "", [one], lambda _, i, going, s: [going, unlike])[0],
        "a scan output is a sequence": loop(g, count, "", [], lambda _, i, going: [going, one])[0],
    }
    g.output(*faults.values())
    path = command_support.save(g.model(), tmp_path)
    problems = command_support.ingot("inspect", path, "--json").stdout
    assert [phrase for phrase in faults if phrase not in problems] == [], problems
    assert "node 'one' gives a sequence" in command_support.refusal(path, "--cut_at=one")
