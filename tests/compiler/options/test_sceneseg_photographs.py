"""The full SceneSeg from a photograph's file to its class maps, against OpenCV and PyTorch."""

import cv2
import numpy as np
import pytest
from PIL import Image

import harness
import zoo
from command_support import ROOT
from compiler.options.sceneseg import IS_FULL, Network
from system.networks.photographs import DEVIATION, MEAN, photographs

pytestmark = pytest.mark.skipif(not IS_FULL, reason="it takes minutes; set TEST_FULL_SCENESEG=1")

GATES = {"fast": 0.995, "published": 0.99}


def pytorch_classes(frames, folder):
    resized = np.stack([cv2.resize(frame, (640, 320), interpolation=cv2.INTER_LINEAR) for frame in frames])
    np.save(
        folder / "inputs.npy", ((resized / np.float32(255) - MEAN) / DEVIATION).transpose(0, 3, 1, 2).copy()
    )
    python = (
        harness.execute(ROOT / "tests" / "support" / "setup" / "environment", "exporters").strip()
        + "/bin/python"
    )
    files = (zoo.fetch("sceneseg") / "weights.safetensors", folder / "inputs.npy", folder / "classes.npy")
    harness.execute(python, "-m", "compiler.options.sceneseg_in_pytorch", *files, cwd=ROOT / "tests")
    return np.load(folder / "classes.npy")


def class_maps(program, photograph, folder):
    harness.execute(program.folder / program.name, "-i", photograph, "-o", folder / "maps")
    classes, at_frame_size, mask = zoo.load_outputs(folder / "maps")
    scaled = cv2.resize(classes, Image.open(photograph).size, interpolation=cv2.INTER_NEAREST)
    assert np.array_equal(at_frame_size, scaled) and np.array_equal(mask != 0, scaled == 1)
    return classes


def test_the_configurations_on_photographs(tmp_path):
    frames = photographs() | {"full_hd": cv2.resize(photographs()["motorcycle"], (1920, 1080))}
    network = Network(tmp_path)
    network.words.remove("--no_codecs")
    programs = {config: network.build(config, []) for config in ("fp32", *GATES)}
    shares = {config: [] for config in programs}
    for (name, frame), expected in zip(
        frames.items(), pytorch_classes(frames.values(), tmp_path), strict=True
    ):
        Image.fromarray(frame).save(tmp_path / f"{name}.png")
        maps = {
            config: class_maps(each, tmp_path / f"{name}.png", tmp_path) for config, each in programs.items()
        }
        assert len(np.unique(expected)) > 1
        for config, classes in maps.items():
            shares[config].append(float(np.mean(classes == (expected if config == "fp32" else maps["fp32"]))))
    print(shares)
    assert {
        config: least for config, least in (GATES | {"fp32": 0.9999}).items() if min(shares[config]) < least
    } == {}
