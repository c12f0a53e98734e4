"""What users see of run-time extents: refusals, bounds, error statuses, the C API and the reports."""

import numpy as np
import pytest

import command_support
import harness
from compiler.sizes.selections import Selections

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
    message = command_support.refusal(model)
    assert "node 'found' (NonZero): its result's shape depends on the data" in message
    assert "  --runtime_extents\n" in message
    assert "  --runtime_extents --max_extent steps=1024\n" in message
    message = command_support.refusal(model, harness.PARTITIONING)
    assert "node 'steps' (Range): no bound on its result's shape follows from the graph" in message
    assert message.endswith("  --max_extent steps=1024\n")
    message = command_support.refusal(
        model, harness.PARTITIONING, "--max_extent=steps=4", "--max_extent=neg1=4"
    )
    assert "no node 'neg1' has a shape that depends on the data; name one of 'found', 'steps'" in message


def test_operators_that_cannot_take_an_extent(tmp_path):
    g = Selections()
    mask = g.mask(4)
    x = g.chosen(mask, 1, 2, 4, axis=2)
    g.case("Conv", x, g.constant(g.random(1, 2, 1)), name="conv")
    g.case("Einsum", x, equation="abc->a", name="einsum")
    g.case("Squeeze", x, name="squeeze")
    g.output(*g.op_with_outputs("Split", 2, x, axis=2, num_outputs=2, name="split"))
    g.case("ReduceSum", x, g.op("Compress", g.ints(0, 1, 2, 0), mask), name="sum")
    message = command_support.refusal(command_support.save(g.model(), tmp_path), harness.PARTITIONING)
    for phrase in (
        "'conv' (Conv): axis 2 of its input has a size that depends on the data",
        "'einsum' (Einsum): axis 2 of its input 0 has a size",
        "'squeeze' (Squeeze): without axes, its result's rank would depend on the data",
        "also node 'split' (Split)",
        "'sum' (ReduceSum): axis 0 of its input 1 has a size",
    ):
        assert phrase in message
