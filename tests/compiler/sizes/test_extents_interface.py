"""What users see of run-time extents: refusals, bounds, error statuses, the C API and the reports."""

import re

import numpy as np
import pytest
from onnx import TensorProto

import command_support
import harness
from compiler.ops.test_control_flow import loop
from compiler.sizes.selections import Selections
from ranged import Ranged

DRIVER = """
#include "net.h"
#include <stdio.h>

int main(void) {
    const uint8_t mask[] = {0, 1, 0, 0, 1, 0}, all[] = {1, 1, 1, 1, 1, 1};
    const int64_t limit = 3;
    int64_t found[net_OUTPUT_0_ELEMENTS], negated, steps[net_OUTPUT_2_ELEMENTS], shapes[net_SHAPES_ELEMENTS];
    for (int i = 0; i < net_OUTPUT_0_ELEMENTS; i++) found[i] = -1;
    if (net_run(mask, &limit, found, &negated, steps, shapes) != net_OK) return 1;
    const int64_t *shape = shapes + net_OUTPUT_0_SHAPE;
    printf("%d x %d of %d:", (int)shape[0], (int)shape[1], net_OUTPUT_0_DIM_1);
    for (int i = 0; i < net_OUTPUT_0_ELEMENTS; i++) printf(" %d", (int)found[i]);
    printf("; %d of %d", (int)shapes[net_OUTPUT_2_SHAPE], net_OUTPUT_2_DIM_0);
    return net_run(all, &limit, found, &negated, steps, shapes) != net_EXTENT_EXCEEDED;
}
"""


def open_ended():
    g = Selections()
    g.case("NonZero", g.input(np.eye(2, 3, dtype=bool)), name="found")
    limit = g.input(np.array(3))
    g.case("Neg", limit)
    g.case("Range", g.scalar(0), limit, g.scalar(1), name="steps")
    return g


def test_outputs_report_their_extents(tmp_path):
    g = open_ended()
    flags = [harness.PARTITIONING, "--max_extent", "steps=10", "--max_extent", "found=3", "--name", "net"]
    program = harness.build(g.model(), tmp_path, flags=flags)
    assert [port.get("dynamic_axes") for port in program.manifest["outputs"]] == [[1], None, [0]]
    assert program.manifest["partitions"] == [
        {"node": "found", "op": "NonZero", "max_extent": 3},
        {"node": "steps", "op": "Range", "max_extent": 10},
    ]
    assert "'found': int64 (2, <=3)" in harness.execute(program.folder / "net", "--info")
    np.save(tmp_path / "mask.npy", g.arrays[0])
    np.save(tmp_path / "limit.npy", g.arrays[1])
    summary = harness.execute(program.folder / "net", "-i", tmp_path / "mask.npy", tmp_path / "limit.npy")
    assert "'found': int64 (2, 2)\n  values: 0 1 0 1\n" in summary
    report = command_support.ingot("inspect", command_support.save(g.model(), tmp_path), *flags[:-2]).stdout
    assert "int64 [2, <=3]" in report
    assert "Range, at most 10" in report
    advised_to_cast = {line.split()[0] for line in report.splitlines() if "Cast to int32" in line}
    assert "neg1" in advised_to_cast
    assert not advised_to_cast & {"found", "shapes"}, "their int64 is not the model's"

    assert program.run([g.arrays[0], np.array(10)])[2].tolist() == list(range(10))
    for limit in (11, np.iinfo(np.int64).max):
        with pytest.raises(harness.CommandError, match=r"(?s)status 2.*--max_extent.*EXTENT_EXCEEDED"):
            program.run([g.arrays[0], np.array(limit)])

    (program.folder / "driver.c").write_text(DRIVER)
    harness.execute(
        "clang", *harness.WARNINGS, "driver.c", "net.c", "-lm", "-o", "driver", cwd=program.folder
    )
    assert harness.execute(program.folder / "driver") == "2 x 2 of 3: 0 1 1 1 -1 -1; 3 of 10"


def test_a_static_model_is_not_changed_by_the_flag(tmp_path):
    g = Selections()
    g.case("Min", g.input(np.arange(3)), g.ints(1))
    plain, flagged = (
        harness.generate(g.model(), tmp_path, flags=flags) for flags in ([], [harness.PARTITIONING])
    )
    with_settings = {"report.html": ""}
    assert plain.manifest["files"] | with_settings == flagged.manifest["files"] | with_settings
    assert "EXTENT" not in plain.c_file.with_suffix(".h").read_text()


def test_sizes_that_do_not_fit_give_a_status(tmp_path):
    g = Selections()
    first, second = g.mask(4), g.mask(4)
    x, y = g.chosen(first, 4), g.chosen(second, 4)
    index, k, step, wanted = (
        g.input(value) for value in (np.array(0), np.array([1]), np.array([1]), np.zeros(6, bool))
    )
    g.case("Add", x, y)
    g.case("Gather", x, index)
    g.output(*g.op_with_outputs("TopK", 2, y, k))
    g.case("Slice", x, g.ints(0), g.ints(3), g.ints(0), step)
    g.case("Compress", x, wanted)
    program = g.build(tmp_path)

    def run(**changes):
        return program.run(list((g.inputs | changes).values()))

    one, two = np.arange(4) < 1, np.arange(4) < 2
    g.inputs[first] = one
    np.testing.assert_array_equal(run()[0], g.reference()[0], strict=True)
    for changes, problem in (
        ({first: two}, "SHAPE_MISMATCH"),
        ({second: two, k: np.array([3])}, "SHAPE_MISMATCH"),
        ({k: np.array([-1])}, "SHAPE_MISMATCH"),
        ({step: np.array([0])}, "SHAPE_MISMATCH"),
        ({index: np.array(1)}, "index is out of range"),
        ({wanted: np.arange(6) == 1}, "index is out of range"),
        ({wanted: np.ones(6, bool)}, "index is out of range"),
    ):
        with pytest.raises(harness.CommandError, match=f"(?s)status 2.*{problem}"):
            run(**changes)


def test_refusals(tmp_path):
    model = command_support.save(open_ended().model(), tmp_path)
    message = command_support.refusal(model, "--runtime_extents=false")
    assert "node 'found' (NonZero): its result's shape depends on the data" in message
    assert "  --runtime_extents\n" in message
    assert "  --runtime_extents --max_extent steps=1024\n" in message
    message = command_support.refusal(model)
    assert "node 'steps' (Range): no bound on its result's shape follows from the graph" in message
    assert "--const_input x1=x1.npy" in message
    assert message.endswith("  --max_extent steps=1024\n")
    message = command_support.refusal(
        model, harness.PARTITIONING, "--max_extent=steps=4", "--max_extent=neg1=4"
    )
    assert "no node 'neg1' has a shape that depends on the data; name one of 'found', 'steps'" in message


def test_what_cannot_take_an_extent_or_a_range(tmp_path):
    g = Ranged(18, taps=(1, 3))
    mask, x = g.tensor(4, dtype=bool), g.tensor(1, 2, 4)
    chosen = g.op("Compress", x, mask, axis=2)
    g.case("Squeeze", chosen, name="squeeze")
    g.case("ReduceSum", x, g.op("Compress", g.ints(0, 1, 2, 0), mask), name="sum")
    g.case("Reshape", x, g.tensor(3, dtype=np.int64), name="reshape")
    g.case("Conv", x, g.tensor(1, 2, "taps"), name="conv")
    g.output(
        *loop(
            g,
            g.tensor(dtype=np.int64),
            "",
            [x],
            lambda b, _, going, v: [going, b.op("Compress", v, b.op("Not", mask), axis=2)],
        )
    )
    message = command_support.refusal(command_support.save(g.model(), tmp_path), *g.flags())
    for phrase in (
        "'squeeze' (Squeeze)",
        "'sum' (ReduceSum)",
        "no --max_extent reshape=N bounds it",
        "--const_input x2=x2.npy",
        "give the dimension 'taps' one size",
        "axis 2 of its carried value 0 has a size that depends on the data of each turn",
    ):
        assert phrase in message


def test_one_bound_serves_every_use_of_a_value(tmp_path):
    g = Ranged(18, length=(1, 5))
    durations = g.tensor("length", fill=lambda shape, _: g.generator.integers(1, 5, shape))
    total = g.op("ReduceSum", durations)
    steps = g.case("Range", g.scalar(0), g.op("Squeeze", total), g.scalar(1), name="steps")
    g.case("Add", steps, g.op("Expand", g.scalar(1), total))
    g.case("ConstantOfShape", g.op("Mul", total, g.ints(2)))
    program = g.check(tmp_path, flags=["--max_extent=steps=20"])
    assert [port["shape"] for port in program.manifest["outputs"]] == [[20], [20], [40]]


def test_bounds_follow_from_what_computes_a_size(tmp_path):
    g = Ranged(18, length=(1, 70))
    x = g.tensor("length")
    flags = g.op("Cast", g.op("Less", x, g.scalar(0, np.float32)), to=TensorProto.INT64)
    clipped = g.op("Clip", g.op("ReduceSum", x), g.scalar(0, np.float32), g.scalar(9, np.float32))
    for size in (g.op("ReduceSum", flags), g.op("ArgMax", x), g.op("Cast", clipped, to=TensorProto.INT64)):
        g.case("ConstantOfShape", size)
    program = g.check(tmp_path)
    assert [port["shape"] for port in program.manifest["outputs"]] == [[70], [69], [9]]


def test_equal_counts_need_no_checks(tmp_path):
    g = Ranged(18, length=(0, 9))
    x, mask = g.tensor("length", 3), g.tensor("length", 3, dtype=bool)
    flat, flat_mask = (g.op("Reshape", each, g.ints(-1)) for each in (x, mask))
    taken = g.op("GatherND", x, g.op("Transpose", g.case("NonZero", mask)))
    both = g.case("Add", taken, g.op("Compress", x, flat_mask))
    g.case("Mul", both, g.op("Slice", flat, g.ints(0), g.size(taken)))
    g.output(*g.op_with_outputs("TopK", 2, flat, g.size(taken)))
    program = g.check(tmp_path, flags=["--disable_rewrite=defer_extract"])
    assert not re.findall(r"REQUIRE.*SHAPE_MISMATCH", program.source)


def test_ranges_alone_are_no_extents_but_take_a_bound(tmp_path):
    g = Ranged(18, length=(1, 9))
    g.case("Range", g.scalar(0), g.op("Squeeze", g.size(g.tensor("length"))), g.scalar(1), name="steps")
    g.check(tmp_path, flags=["--runtime_extents=false"])
    program = g.check(tmp_path, [{"length": 4}], flags=["--max_extent=steps=4"])
    assert program.manifest["outputs"][0]["shape"] == [4]
    g.assert_run_fails(program, {"length": 5}, "EXTENT_EXCEEDED")


FAILING_POOL = """
#include "net.h"
#include <string.h>

static void fail_first(void *calls, net_task task, void *context, size_t count) {
    task(context, 0, count, (*(int *)calls)++ ? 0 : net_MAX_THREADS);
}

int main(void) {
    static unsigned char workspace[net_WORKSPACE_BYTES];
    const uint8_t mask[6] = {1};
    int64_t found[net_OUTPUT_0_ELEMENTS], shapes[net_SHAPES_ELEMENTS];
    int calls = 0;
    const net_hooks hooks = {.parallel_for = fail_first, .pool = &calls};
    memset(workspace, 1, sizeof workspace);
    return net_run_in(workspace, &hooks, mask, found, shapes) != net_TOO_MANY_THREADS || calls != 1;
}
"""


def test_no_extent_is_read_from_a_kernel_that_has_not_run(tmp_path):
    g = Selections()
    g.case("NonZero", g.input(np.ones(6, bool)))
    folder = harness.build(g.model(), tmp_path, flags=["--name", "net"], share_all=True).folder
    (folder / "driver.c").write_text(FAILING_POOL)
    harness.execute("gcc", *harness.WARNINGS, "driver.c", "model.o", "-lm", "-o", "driver", cwd=folder)
    harness.execute(folder / "driver")
