"""If, Loop and Scan, and what they ask of the core: lifetimes in the arena, and fusion across turns."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import command_support
import harness
from compiler.ops.expectations import Cases

YES, NO, FOREVER = np.array(True), np.array(False), np.iinfo(np.int64).max
_numbers = itertools.count()


class Body:
    """A subgraph's nodes, with names that no other graph has."""

    def __init__(self):
        self.nodes = []

    def op_with_outputs(self, op, count, *inputs, **attributes):
        outputs = [f"inner{next(_numbers)}" for _ in range(count)]
        self.nodes.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs

    def op(self, op, *inputs, **attributes):
        return self.op_with_outputs(op, 1, *inputs, **attributes)[0]

    def constant(self, value):
        return self.op("Constant", value=onnx.numpy_helper.from_array(np.asarray(value)))


def subgraph(build, count=0, is_loop=False):
    body, names = Body(), [f"argument{next(_numbers)}" for _ in range(count)]
    outputs = [body.op("Identity", name) for name in build(body, *names)]
    inputs = [helper.make_empty_tensor_value_info(name) for name in names]
    if is_loop:
        inputs[:2] = map(
            helper.make_tensor_value_info, names, (TensorProto.INT64, TensorProto.BOOL), ([], [])
        )
    return helper.make_graph(
        body.nodes, "body", inputs, list(map(helper.make_empty_tensor_value_info, outputs))
    )


def branch(g, condition, then, otherwise):
    branches = {"then_branch": subgraph(then), "else_branch": subgraph(otherwise)}
    return g.op_with_outputs("If", len(branches["then_branch"].output), condition, **branches)


def loop(g, count, condition, initial, build):
    body = subgraph(build, len(initial) + 2, is_loop=True)
    return g.op_with_outputs("Loop", len(body.output) - 1, count, condition, *initial, body=body)


def scan(g, states, sequences, build, shape=None, **attributes):
    body = subgraph(build, len(states) + len(sequences))
    for output in body.output if shape else []:  # ONNX Runtime needs it where it cannot infer it.
        output.CopyFrom(helper.make_tensor_value_info(output.name, TensorProto.FLOAT, shape))
    inputs = [*states, *sequences]
    return g.op_with_outputs(
        "Scan", len(body.output), *inputs, body=body, num_scan_inputs=len(sequences), **attributes
    )


def test_branches_and_run_time_trip_counts(tmp_path):
    g = Cases(18)
    x, w = g.random(4, 9), g.constant(g.normal(9, 9))
    first, second, count = g.input(YES, "first"), g.input(YES[None], "second"), g.input(np.array(0), "count")
    early = g.op("Tanh", x)

    def nested(b):
        inner = branch(b, second, lambda b: [b.op("MatMul", early, w)], lambda b: [b.op("Softmax", x)])
        return [*inner, b.constant([1, 2])]

    g.output(*branch(g, first, nested, lambda b: [early, b.op("Shape", x)]))
    g.output(branch(g, second, lambda b: [x, b.op("Exp", x)], lambda b: [early, early])[1])
    g.output(*branch(g, g.constant(NO), lambda b: [b.op("Concat", x, x, axis=0)], lambda b: [b.op("Neg", x)]))

    def until_large(b, i, _, total, last):
        total = b.op("Add", total, b.op("Cast", i, to=TensorProto.FLOAT))
        return [b.op("Less", b.op("ReduceMax", total, keepdims=0), b.constant(np.float32(20))), total, i]

    for limit in (count, "", g.constant(FOREVER), g.constant(3), g.constant(-1)):
        g.output(*loop(g, limit, first, [x, g.constant(-1)], until_large))
    g.output(*loop(g, count, "", [x], lambda b, _, going, v: [going, b.op("Sigmoid", b.op("MatMul", v, w))]))
    program = harness.build(g.model(), tmp_path, sanitizers="address", optimisation="-O0")
    for one, other, turns in [(YES, YES, 4), (YES, NO, 50), (NO, YES, 1), (YES, NO, 0), (NO, NO, -3)]:
        g.inputs.update(first=one, second=other[None], count=np.array(turns))
        g.compare(program)


def test_carried_values_that_alias(tmp_path):
    g = Cases(18)
    x, y, z, three = g.random(9, 9), g.random(9, 9), g.random(9, 9), g.constant(3)
    bodies = [
        lambda b, p, q, r: [q, p, r],
        lambda b, p, q, r: [q, r, p, p, q],
        lambda b, p, q, r: [b.op("Transpose", p), p, p],
        lambda b, p, q, r: [b.op("Add", p, q), p, b.op("Sub", q, p), r],
        lambda b, p, q, r: [b.op("MatMul", p, p), b.op("Relu", b.op("MatMul", p, q)), x],
        lambda b, p, q, r: [
            b.op("Add", p, b.op("Transpose", p)),
            b.op("Softmax", p),
            b.op("Softmax", r, axis=0),
        ],
    ]
    for body in bodies:
        g.output(*loop(g, three, "", [x, y, z], lambda b, _, going, *v, body=body: [going, *body(b, *v)]))
    g.output(*loop(g, three, "", [x, x], lambda b, i, going, p, q: [going, b.op("Neg", q), q, i, going]))
    g.check(tmp_path)


def random_body(rng, outer, depth, count):
    """Builds `count` values of one shape from whatever is in scope, with loops and branches among them."""

    def pick(values):
        return values[rng.integers(len(values))]

    def build(b, *arguments):
        values = [*outer, *arguments]
        for _ in range(rng.integers(2, 6)):
            p, q = pick(values), pick(values[-3:])
            kind = rng.integers(8 if depth else 5)
            if kind == 0:
                values.append(b.op("Transpose", q))
            elif kind == 1:
                values.append(b.op("Tanh", b.op("Sub", p, q)))
            elif kind in (2, 3):
                values.append(b.op("MatMul", b.op("Softmax", q), p))
            elif kind == 4:
                values.append(b.op("Max", p, b.op("Neg", q)))
            elif kind == 5:
                is_less = b.op("Less", *(b.op("ReduceMax", v, keepdims=0) for v in (p, b.op("Sin", q))))
                values += branch(b, is_less, *(random_body(rng, values, depth - 1, 2) for _ in range(2)))
            elif kind == 6:
                turn = random_body(rng, values, depth - 1, 3)
                turns = b.constant(rng.integers(1, 4))
                *carried, rows = loop(
                    b, turns, "", [p, q], lambda b, _, on, *v, turn=turn: [on, *turn(b, *v)]
                )
                values += [*carried, b.op("ReduceMean", rows, axes=[0], keepdims=0)]
            else:
                pair = b.op("Concat", *(b.op("Unsqueeze", v, axes=[0]) for v in (p, q)), axis=0)
                state, rows = scan(b, [q], [pair], random_body(rng, values, depth - 1, 2), (5, 5))
                values += [state, b.op("ReduceMin", rows, axes=[0], keepdims=0)]
        return [values[-1], *(pick(values[-5:]) for _ in range(count - 1))]

    return build


@pytest.mark.parametrize("seed", range(3))
def test_random_nests(seed, tmp_path):
    g = Cases(12, seed)
    values = [g.random(5, 5), g.random(5, 5), g.constant(g.normal(5, 5))]
    turn = random_body(g.rng, values, 2, 4)
    g.output(*loop(g, g.constant(3), "", values, lambda b, _, going, *v: [going, *turn(b, *v)]))
    g.check(tmp_path, optimisation="-O0", target="generic")


def test_unrolled_empty_and_long_loops(tmp_path):
    g = Cases(18)
    vx = g.normal(6)
    x, one = g.input(vx), g.constant([1])

    def prefix(b, i, going, grown):
        piece = b.op("Slice", x, b.constant([0]), b.op("Add", i, one))
        return [going, b.op("Concat", grown, piece, axis=0), b.op("ReduceSum", piece)]

    grown, sums = loop(g, g.constant(4), g.constant(YES), [x], prefix)
    g.expect(grown, np.concatenate([vx, vx[:1], vx[:2], vx[:3], vx[:4]]))
    g.expect(sums, vx.cumsum()[:4, None])
    (rows,) = loop(g, "", g.constant(YES), [], lambda b, i, _: [b.op("Less", i, b.constant(2)), x])
    g.expect(rows, np.stack([vx] * 3))
    (rows,) = loop(g, g.constant(0), "", [], lambda b, _, going: [going, x])
    g.expect(rows, np.zeros((0, 6), np.float32))
    state, rows = scan(g, [x], [g.random(0, 6)], lambda b, state, row: [b.op("Add", state, row)] * 2)
    g.expect(state, vx)
    g.expect(rows, np.zeros((0, 6), np.float32))
    # Without a condition input, the body's is ignored.
    g.expect(
        loop(g, g.constant(3), "", [x], lambda b, i, _, v: [b.constant(NO), b.op("Add", v, v)])[0], vx * 8
    )
    # Too long to unroll, so the shape that it hands on must stay a constant.
    carried = [g.constant([6]), x]
    same = loop(
        g, g.constant(1000), "", carried, lambda b, _, on, shape, v: [on, shape, b.op("Reshape", v, shape)]
    )
    g.expect(same[1], vx)
    g.check(tmp_path)


@pytest.mark.parametrize("end", ["trip count", "counter", "never", "length"])
def test_a_loop_is_unrolled_only_if_its_counters_let_it_end(end, tmp_path):
    """An unrolling that got to turn 100 would fail there, in other words."""
    g = Cases(18)
    vx = g.normal(1)

    def turn(b, i, going, count, grown):
        count = b.op("Add", count, b.constant(1))
        grown = b.op("Concat", grown, b.op("Gather", b.constant(np.ones((100, 1), np.float32)), i), axis=0)
        if end == "counter":
            going = b.op("Less", count, b.constant(5000))
        elif end == "length":
            going = b.op("Less", b.op("Size", grown), b.constant(30))
        return [going, count, grown]

    turns = g.constant(5000) if end == "trip count" else ""
    grown = loop(g, turns, g.constant(YES), [g.constant(0), g.input(vx)], turn)[1]
    g.expect(grown, np.concatenate([vx, np.ones(29, np.float32)]))
    if end == "length":
        g.check(tmp_path)
    else:
        assert "give it one type and one shape" in command_support.refusal(
            command_support.save(g.model(), tmp_path)
        )


def test_a_plain_loop_keeps_no_counter(tmp_path):
    g = Cases(18)
    g.output(
        *loop(g, g.constant(1000), "", [g.random(8)], lambda b, _, going, v: [going, b.op("Add", v, "x0")])
    )
    program = g.check(tmp_path)
    assert "turn < 1000;" in program.source
    assert all(kernel["tier"] == "vector" for kernel in program.manifest["kernels"])


def test_scan_axes_and_directions(tmp_path):
    g = Cases(18)

    def turn(b, state, row, weights):
        state = b.op("Tanh", b.op("Add", b.op("MatMul", state, weights), row))
        return [state, state, b.op("Mul", row, b.op("ReduceMax", weights))]

    for axis in (0, 1, -1):
        x = g.input(np.moveaxis(g.normal(4, 2, 3), 0, axis).copy())
        weights = (g.input if axis else g.constant)(g.normal(3, 4, 3))
        attributes = {"scan_input_axes": [axis, 1], "scan_output_axes": [axis, 1]}
        attributes |= {
            name: g.rng.permutation(2) for name in ("scan_input_directions", "scan_output_directions")
        }
        g.output(*scan(g, [g.random(2, 3)], [x, weights], turn, **attributes))
    g.check(tmp_path, sanitizers="address", optimisation="-O0")


def test_scan_of_opset_8(tmp_path):
    g = Cases(8)
    start, x = g.normal(3, 2), g.normal(3, 4, 2)
    body = subgraph(lambda b, state, row: [b.op("Add", state, row)] * 2, 2)
    inputs = ["", g.input(start), g.input(x)]
    final, rows = g.op_with_outputs("Scan", 2, *inputs, body=body, num_scan_inputs=1, directions=[1])
    g.expect(final, start + x.sum(1))
    g.expect(rows, start[:, None] + x[:, ::-1].cumsum(1))
    g.check(tmp_path)


def test_a_loop_in_a_function_that_is_called_twice(tmp_path):
    g, inside = Cases(18), Body()
    (result,) = loop(inside, "turns", "", ["start"], lambda b, _, going, v: [going, b.op("Mul", v, "start")])
    x = g.normal(5)
    for turns in (1, 3):
        g.expect(g.op("Power", g.input(x), g.constant(turns), domain="local"), x ** (turns + 1))
    model = g.model()
    opsets = list(model.opset_import)
    model.functions.append(
        helper.make_function("local", "Power", ["start", "turns"], [result], inside.nodes, opsets)
    )
    model.opset_import.append(helper.make_opsetid("local", 1))
    g.compare(harness.build(model, tmp_path))


def assert_stops(program, g, message):
    with pytest.raises(harness.CommandError, match=f"(?s)status 2.*{message}"):
        program.run(g.arrays)


def test_a_branch_that_cannot_run_is_an_error_only_when_taken(tmp_path):
    g = Cases(18)
    x, choice = g.random(2, 6), g.input(np.array(-1), "choice")

    def chosen(b, number):
        return b.op("Equal", choice, b.constant(number))

    def fitting(b):
        return [b.op("Tanh", x)]

    misfits = [
        ("Reshape", lambda b: b.op("Reshape", b.op("Exp", x), b.constant([5, 2]))),
        ("MatMul", lambda b: b.op("MatMul", x, x)),
        ("Add", lambda b: b.op("Add", x, b.constant(g.normal(5)))),
        ("Concat", lambda b: b.op("Concat", x, b.op("Transpose", x), axis=0)),
        ("Squeeze", lambda b: b.op("Squeeze", x, b.constant([0]))),
        ("Gather", lambda b: b.op("Gather", x, b.constant(2))),
        ("Gather", lambda b: b.op("Gather", x, b.constant([0, -3]))),
        ("GatherND", lambda b: b.op("GatherND", x, b.constant([[0], [7]]))),
    ]
    # ONNX Runtime finds some of these faults when it loads a model, so NumPy gives the values.
    tanh, messages = np.tanh(g.inputs[x]), []
    for number, (op, misfit) in enumerate(misfits):
        if number % 2:
            (y,) = branch(g, chosen(g, number), lambda b, misfit=misfit: [misfit(b)], fitting)
        else:
            (y,) = branch(g, g.op("Not", chosen(g, number)), fitting, lambda b, misfit=misfit: [misfit(b)])
        g.expect(y, tanh)
        messages.append(rf"the {'then' if number % 2 else 'else'}_branch of node '{y}'.*\({op}\)")

    def bad(b):
        return [misfits[0][1](b)]

    def doomed(b):
        return branch(b, chosen(b, 0), bad, bad)

    def nested(b):
        return branch(b, chosen(b, 9), bad, lambda b: [b.op("Neg", x)])

    g.expect(*branch(g, chosen(g, 8), doomed, nested), -g.inputs[x])
    messages += ["neither branch can run", "then_branch.*cannot reshape"]
    # The rewrites of masks go on after such an If.
    mask = g.op("Greater", y, g.constant(np.float32(0)))
    positive = g.op("GatherND", y, g.op("Transpose", g.op("NonZero", mask)))
    g.expect(g.op("ReduceSum", positive, keepdims=0), tanh[tanh > 0].sum())
    program = g.check(tmp_path, optimisation="-O0")
    for number, message in enumerate(messages):
        g.inputs[choice] = np.array(number)
        assert_stops(program, g, message)


def test_a_body_that_cannot_run_is_an_error_only_when_entered(tmp_path):
    g = Cases(18)
    x, count, first = g.random(6), g.input(np.array(0), "count"), g.input(NO, "first")

    def misfit(b, _, going, v):
        return [going, b.op("Reshape", v, b.constant([4])), v]

    for limit, condition in [(count, ""), (g.constant(5), first), (g.constant(0), "")]:
        last, rows = loop(g, limit, condition, [x], misfit)
        row = g.nodes[-1].attribute[0].g.output[2]
        row.CopyFrom(helper.make_tensor_value_info(row.name, TensorProto.FLOAT, [6]))
        g.expect(last, g.inputs[x])
        g.expect(rows, np.zeros((0, 6), np.float32))
    program = g.check(tmp_path, optimisation="-O0")
    for turns, condition in [(1, NO), (0, YES)]:
        g.inputs.update(count=np.array(turns), first=condition)
        assert_stops(program, g, r"the body of node 'loop\d+'.*cannot reshape")


def counted_loops(steps):
    """Each has `steps` turns or about that many, and a scan output."""
    g = Cases(18)
    x, start, yes = g.random(steps, 2), g.random(2), g.constant(YES)

    def add_loop(count, first, advance, goes_on, place=lambda b, i, n: i):
        def turn(b, i, _, n, state):
            state = b.op("Tanh", b.op("Add", state, b.op("Gather", x, place(b, i, n))))
            n = advance(b, n)
            return [goes_on(b, i, n), n, state, state]

        final, _, rows = loop(g, count, yes, [g.constant(first), start], turn)
        g.output(final, rows)
        return final

    def by(stride):
        return lambda b, n: b.op("Add", n, b.constant(stride))

    def while_(op, bound):
        return lambda b, i, n: b.op(op, n, b.constant(bound))

    def as_keras(b, i, n):
        return b.op("And", b.op("Less", n, b.constant(np.int32(steps))), b.op("Less", i, b.constant(FOREVER)))

    def by_choice(b, n):
        return branch(b, b.op("Less", n, b.constant(9)), lambda b: [by(1)(b, n)], lambda b: [by(500)(b, n)])[
            0
        ]

    def all_below(b, i, n):
        return b.op("Less", b.op("ReduceMax", n, keepdims=0), b.constant(150))

    forever, tenth = g.constant(FOREVER), np.float32(0.1)
    final = add_loop(forever, np.int32(0), by(np.int32(1)), as_keras, lambda b, i, n: n)
    g.output(g.op("Range", g.constant(np.int32(0)), final, g.constant(np.int32(1000))))
    add_loop("", steps - 1, by(-1), while_("GreaterOrEqual", 0), lambda b, i, n: n)
    add_loop(g.constant(steps), 5, by(3), while_("Less", steps))
    add_loop(g.constant(steps - 7), 0, by(1), while_("Less", steps))
    add_loop("", np.float32(0), by(tenth), while_("Less", np.float32(steps / 11)))
    add_loop(forever, 0, by(1), lambda b, i, n: b.op("Less", i, b.constant(steps - 1)))
    add_loop("", 0, by_choice, while_("Less", steps))
    add_loop("", [0, 3], by([1, 0]), all_below)

    def windows(b, i, going):
        begin = b.op("Unsqueeze", i, b.constant([0]))
        return [going, b.op("Slice", x, begin, b.op("Add", begin, b.constant([2])), b.constant([0]))]

    g.output(*loop(g, g.constant(steps - 1), yes, [], windows))
    return g


def test_a_counter_ends_a_loop_of_any_length(tmp_path):
    short = counted_loops(200).check(tmp_path, optimisation="-O0")
    long = counted_loops(100_000).check(tmp_path, optimisation="-O0")
    assert len(long.manifest["kernels"]) <= len(short.manifest["kernels"]) < 150


def test_a_search_among_counters_ends_a_loop(tmp_path):
    def turn(b, i, _, counters, state):
        counters, state = b.op("Add", counters, b.constant([0, 1])), b.op("Tanh", state)
        return [b.op("Equal", b.op("ArgMax", counters, keepdims=0), b.constant(0)), counters, state, state]

    g = Cases(18)
    g.output(*loop(g, "", g.constant(YES), [g.constant([5, 0]), g.random(2)], turn)[1:])
    g.check(tmp_path)


def test_a_counted_loop_needs_no_bound_but_takes_one(tmp_path):
    g = counted_loops(200)
    name = next(node.name for node in g.nodes if node.op_type == "Loop")
    model = command_support.save(g.model(), tmp_path)
    result = command_support.ingot("inspect", model, harness.PARTITIONING, f"--max_extent={name}=300")
    assert result.returncode == 0
    assert f"node '{name}' has a fixed shape" in result.stderr


def test_long_loops_whose_shapes_change(tmp_path):
    g = Cases(18)
    x = g.random(130)

    def growing(b, i, _, grown):
        grown = b.op("Concat", grown, b.op("Gather", x, b.op("Reshape", i, b.constant([1]))), axis=0)
        return [b.op("Less", b.op("Size", grown), b.constant(131)), grown]

    def clipped_at_the_end(b, i, going, total):
        begin = b.op("Unsqueeze", i, b.constant([0]))
        window = b.op("Slice", x, begin, b.op("Add", begin, b.constant([2])))
        return [going, b.op("Add", total, b.op("ReduceSum", window))]

    g.output(*loop(g, "", g.constant(YES), [g.random(1)], growing))
    g.output(*loop(g, g.constant(130), g.constant(YES), [g.random(1)], clipped_at_the_end))
    g.check(tmp_path, optimisation="-O0", target="generic")


def test_a_branch_excuses_only_what_no_runtime_could_run(tmp_path):
    g = Cases(18)
    x, unknown = g.random(2), g.input(YES)

    def bad(b):
        return [b.op("Reshape", x, b.constant([3]))]

    branch(g, unknown, bad, lambda b: [b.op("Gather", x, b.constant(9))])
    branch(g, unknown, lambda b: [x], lambda b: [b.op("Unheard", *bad(b))])
    branch(g, unknown, lambda b: [x], lambda b: [b.op("Range", *map(b.constant, (0, 1 << 31, 1)))])
    g.assert_refused(tmp_path, ["neither branch can run", "index 9 is out", "Unheard", "up to 1073741824"])


def test_refusals(tmp_path):
    g = Cases(18)
    x, unknown = g.random(2), g.input(np.array(3))
    branch(g, g.input(YES), lambda b: [x], lambda b: [b.op("Unsqueeze", x, b.constant([0]))])
    branch(g, g.input(YES), lambda b: [x], lambda b: [x, x])
    branch(g, g.input(np.ones(2, bool)), lambda b: [x], lambda b: [x])
    loop(g, unknown, "", [x], lambda b, _, going, v: [going, b.op("Concat", v, x, axis=0)])
    loop(g, unknown, "", [], lambda b, _, going: [going, x])
    loop(g, "", g.constant(YES), [x], lambda b, _, going, v: [going, v])
    loop(g, g.constant(2), "", [x], lambda b, _, going, v: [going, b.op("MatMul", v, g.random(3))])
    scan(g, [], [x, g.random(3)], lambda b, p, q: [p])
    scan(g, [], [x], lambda b, p: [p], scan_output_directions=[2])
    phrases = [
        "float32 [2] in one branch and float32 [1, 2] in the other",
        "else_branch has 2 outputs but must have 1",
        "must have one element",
        "float32 [2] before a turn and float32 [4] after it",
        "(Loop): no bound on its result's shape",
        "never ends",
        "(MatMul): cannot multiply",
        "different lengths, 2 and 3",
        "direction is 2",
    ]
    g.assert_refused(tmp_path, phrases)
