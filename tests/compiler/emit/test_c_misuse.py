"""Calls that share what they should not get right results or a status, and ThreadSanitizer sees no race."""

from pathlib import Path

import numpy as np
import pytest

import harness
from graphs import Graph
from harness import execute

pytestmark = pytest.mark.xdist_group("c_misuse")

DRIVER = Path(__file__).with_name("c_misuse_driver.c.in")


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """The convolutions copy their input, by way of the arena and the workers' scratch."""
    graph, zeros = Graph(), np.zeros((2, 4, 12, 12), np.float32)
    x, total = graph.input(zeros, "x"), graph.input(zeros, "total")
    copying = graph.constant(
        np.pad(np.eye(4, dtype=np.float32)[..., None, None], [(0, 0)] * 2 + [(1, 1)] * 2)
    )
    for _ in range(2):
        x = graph.op("Conv", x, copying, pads=(1, 1, 1, 1))
    graph.output(graph.op("Add", x, total, name="y"))
    options = {"flags": ["--state=y:total"], "target": "generic", "sanitizers": "thread", "share_all": True}
    program = harness.build(graph.model(), tmp_path_factory.mktemp("misuse"), **options)
    assert program.manifest["memory"]["scratch_bytes"] > 0
    flags = ("-std=c11", "-O1", *harness.WARNINGS, *harness.sanitizer_flags("thread"), "-I.")
    sources = ("-x", "c", DRIVER, "-x", "none", "model.o", "runtime/pool.c")
    execute("gcc", *flags, *sources, "-lm", *harness.LINKING, "-o", "driver", cwd=program.folder)
    return program.folder / "driver"


@pytest.mark.parametrize(
    "scenario",
    [
        "the_models_workspace",
        "one_workspace",
        "one_pool",
        "one_worker_number",
        "during_a_run",
        "no_reset",
        "bad_arguments",
    ],
)
def test_right_results_or_a_status(driver, scenario):
    assert execute("timeout", "20", driver, scenario) == ""
