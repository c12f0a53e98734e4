"""NonMaxSuppression, and detectors and their tails as PyTorch exports them."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import command_support
import harness
from compiler.sizes.selections import Selections, compare
from ranged import Ranged
from zoo.skipping import fetch_or_skip
from zoo.workloads import WORKLOADS

TAILS = [f"{tail}_{exporter}" for tail in ("one_class", "many_classes") for exporter in ("tracing", "dynamo")]


def test_suppression(tmp_path):
    g = Selections()
    mask = g.mask(150)
    boxes = g.op("Compress", g.input(g.generator.random((2, 150, 4), np.float32)), mask, axis=1)
    scores = g.op("Compress", g.input(g.random(2, 3, 150).round(1)), mask, axis=2)  # with ties
    most, overlap, least = g.input(np.array([20])), g.input(np.float32([0.3])), g.input(np.float32([-0.2]))
    g.case("NonMaxSuppression", boxes, scores, most, overlap, least)
    g.case("NonMaxSuppression", boxes, scores, g.ints(1000), overlap, center_point_box=1)
    g.case("NonMaxSuppression", boxes, scores, g.ints(3))
    g.case("NonMaxSuppression", boxes, scores)
    program = g.check(tmp_path)
    assert [port["shape"][0] for port in program.manifest["outputs"]] == [900, 900, 18, 0]


@pytest.mark.parametrize("has_centres", [0, pytest.param(1, marks=pytest.mark.long)])
def test_suppression_of_many_boxes(has_centres, tmp_path):
    """They fall into many strips, and a few boxes reach across most of those."""
    g = Ranged(18, batch=(1, 2), count=(0, 3000))

    def boxes(shape, _):
        places = g.generator.random((*shape[:2], 2), np.float32) * [20, 2000]
        sides = 4 + g.generator.pareto(1.5, places.shape) * 4
        return np.float32(np.dstack([places[..., ::-1], sides] if has_centres else [places + sides, places]))

    inputs = g.tensor("batch", "count", 4, fill=boxes), g.tensor("batch", 2, "count")
    for most, overlap in ((1 << 62, 0.3), (100, 0)):
        threshold = g.constant(np.float32([overlap]))
        g.case("NonMaxSuppression", *inputs, g.ints(most), threshold, center_point_box=has_centres)
    g.check(tmp_path)


@pytest.mark.long
@pytest.mark.parametrize(("name", "brightnesses"), [("faster_rcnn", [1, 1000]), ("ssdlite", [1])])
def test_whole_detectors_need_no_flag(name, brightnesses, tmp_path):
    model = fetch_or_skip(name) / "model.onnx"
    program, session = harness.build(model, tmp_path), onnxruntime.InferenceSession(model)
    workspace = re.search(r"_WORKSPACE_BYTES (\d+)", program.c_file.with_suffix(".h").read_text())
    assert int(workspace[1]) < 64 << 20
    counts = []
    for brightness in brightnesses:
        picture = WORKLOADS[name].inputs(())[0] * np.float32(brightness)
        expected = session.run(None, {"images": picture})
        for actual, wanted in zip(program.run([picture], threads=2), expected, strict=True):
            atol = 0.02 if wanted.ndim == 2 else 0  # boxes are in pixels
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=atol, strict=True)
        counts.append(len(expected[0]))
    assert counts[0] >= 100


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    script = command_support.ROOT / "tests" / "support" / "setup" / "environment"
    setup = subprocess.run([script, "exporters"], capture_output=True, text=True, check=False)
    if setup.returncode != 0 and os.environ.get("CI") != "true":
        pytest.skip(f"PyTorch is unavailable: {setup.stderr.strip()}")
    folder = tmp_path_factory.mktemp("tails")
    python = Path(setup.stdout.strip()) / "bin" / "python"
    harness.execute(python, Path(__file__).with_name("export_tails.py"), folder)
    return folder


@pytest.mark.xdist_group("tails")
@pytest.mark.parametrize("name", TAILS)
def test_exported_tail(name, exports, tmp_path):
    model = exports / f"{name}.onnx"
    options = {"sanitizers": "address,undefined", "optimisation": "-O0", "dirty": True}
    program = harness.build(model, tmp_path, **options)
    session, generator, counts = onnxruntime.InferenceSession(model), np.random.default_rng(0), []
    for highest_score in (0.4, 0.51, 1, 100):
        corners = generator.random((60, 2), np.float32) * 90
        boxes = np.hstack([corners, corners + generator.random((60, 2), np.float32) * 50])
        inputs = [boxes, generator.random((60, 3), np.float32) * highest_score]
        expected = session.run(
            None, {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)}
        )
        compare(program, inputs, expected, [port.name for port in session.get_outputs()])
        counts.append(len(expected[0]))
    assert counts[0] == 0 < counts[1] < counts[-1]
    undefined = harness.execute("nm", "-u", program.folder / "model.o").split()
    assert not {"malloc", "calloc", "realloc", "free", "posix_memalign", "aligned_alloc", "mmap"} & set(
        undefined
    )
