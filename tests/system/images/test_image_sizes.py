"""An image model's sizes: those of its frame, and the ranges or gears of its other inputs."""

import cv2
import numpy as np
import pytest

import harness
from command_support import inspect, make_model, node, refusal, value
from system.images.image_support import (
    NORMALISED,
    SANITIZERS,
    describe,
    frame,
    identity,
    normalised,
    run_file,
)


def prompted(folder):
    """Each row of `prompts` weighs the image's three mean colours."""
    nodes = [
        node("GlobalAveragePool", "x", "pooled"),
        node("Flatten", "pooled", "means"),
        node("Mul", "prompts means", "y"),
    ]
    model = make_model(nodes, [value("prompts", ["n", 3]), value("x", [1, 3, "side", 6])])
    return describe(folder, model, NORMALISED)


@pytest.mark.parametrize(
    "flags", [["--dim=n=1..9"], ["--input_shape=prompts:-1,3", "--dynamic_batch_size=2,5"]]
)
def test_other_inputs_follow_the_frame(tmp_path, flags):
    flags = ["--dim=side=4", "--no_codecs", *flags]
    program = harness.build(
        prompted(tmp_path), tmp_path, flags=flags, sanitizers=SANITIZERS, optimisation="-O0"
    )
    for rows, width in ((2, 31), (5, 7)):
        pixels, prompts = frame(width, 9), np.arange(3 * rows, dtype=np.float32).reshape(rows, 3)
        np.save(tmp_path / "frame.npy", pixels)
        np.save(tmp_path / "prompts.npy", prompts)
        (actual,) = run_file(program, tmp_path / "frame.npy", "-i", tmp_path / "prompts.npy")
        means = normalised(cv2.resize(pixels, (6, 4))).mean((1, 2))
        np.testing.assert_allclose(actual, prompts * means, 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize("flags", [["--dim=side=4..8"], ["--input_shape=x:1,3,-1,6", "--dynamic_dims=4;8"]])
def test_the_image_itself_has_one_size(tmp_path, flags):
    assert "resizes every frame to one size, but input 'x' has several" in refusal(prompted(tmp_path), *flags)


def test_outputs_of_the_frame_s_size_take_no_room_in_the_arena(tmp_path):
    path = describe(tmp_path, identity(1, 3, 8, 8), {"class_map": {"frame_size": True, "mask": [1]}})
    summary = inspect(path)
    assert summary["outputs"][1]["formulas"] == ["<=4096", "<=4096"]
    assert summary["memory"]["arena_bytes"] < 4096
