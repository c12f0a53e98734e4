"""Where tune has no plan to give, it says why and leaves earlier files alone."""

import shutil

import numpy as np
import pytest

from command_support import assert_failed, contents, ingot
from graphs import Graph
from tools.tune.tuning import Job


@pytest.fixture
def job(tmp_path):
    graph = Graph()
    x = graph.input(np.zeros((4, 8), np.float32), "x")
    graph.output(graph.op("Mul", x, graph.constant(np.linspace(0.1, 0.7, 8, dtype=np.float32))))
    return Job.write(graph, tmp_path)


def assert_no_plan(job, reason, *flags):
    before = contents(job.folder)
    outcome = job.run(*flags)
    assert outcome.returncode == 1, outcome.stderr
    assert "No plan passes" in outcome.stdout
    assert reason in outcome.stdout
    assert "ingot build" not in outcome.stdout
    assert contents(job.folder) == before


def test_only_the_files_of_an_earlier_run_are_replaced(job):
    job.tune()
    job.tune("--to=bfloat16", "--gate=cosine>=0.9")
    written = contents(job.folder / "tuned")
    for name in written:
        for edited in (b" " + written[name], written[name] + b"\n"):
            (job.folder / "tuned" / name).write_bytes(edited)
            assert_failed(job.run(), 2, "not as tune wrote them")
            assert contents(job.folder / "tuned") == written | {name: edited}
        (job.folder / "tuned" / name).write_bytes(written[name])
    other = job.folder / "other.onnx"
    shutil.copy(job.folder / "net.onnx", other)
    assert_failed(ingot("tune", other, "-o", job.folder / "tuned"), 2, "holds the plan of the model")
    assert contents(job.folder / "tuned") == written


def test_nothing_can_be_narrow(job):
    job.tune()
    assert_no_plan(job, "nothing can be float16", "--gate=identical")


def test_a_pass_without_the_margin_is_not_taken(job):
    weights = job.graph.constants["c0"]
    error = np.abs(weights.astype(np.float16) / weights - 1).max()
    assert_no_plan(job, "nothing can be float16", f"--gate=max_rel<={1.1 * error}")


def test_wrong_expected_outputs(job):
    np.save(job.folder / "data/0/output_0.npy", np.ones((4, 8), np.float32))
    assert_no_plan(job, "fails in its own types")


def test_the_held_out_samples_are_not_searched(job):
    job.add_sample("held/loud", np.full((4, 8), 1e6, np.float32))
    assert_no_plan(job, "fails on --held_out")


def test_overlap_is_found_by_content(job):
    shutil.copytree(job.folder / "data/2", job.folder / "held/renamed")
    assert_failed(job.run(), 2, "overlaps", "held/renamed", "data/2")


def test_data_needs_held_out_samples(job):
    assert_failed(ingot("tune", "net.onnx", "--data", "data", cwd=job.folder), 2, "--held_out")


def test_a_place_that_cannot_take_the_files(job):
    assert_failed(job.run("-o", "net.onnx"), 2, "is a file")
    (job.folder / "other/customize_dtypes.cfg").mkdir(parents=True)
    assert_failed(job.run("-o", "other"), 2, "other/customize_dtypes.cfg: this is a folder")
