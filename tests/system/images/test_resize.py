"""What the network is given, bit for bit against OpenCV."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import harness
from system.images.image_support import NORMALISED, SANITIZERS, cropped, describe, frame, identity, normalised

WIDTH, HEIGHT = 37, 22
# OpenCV copies a frame of the same size and averages one of twice the size. The others reach each edge case.
SIZES = [
    *((WIDTH * across, HEIGHT * down) for across, down in [(1, 1), (2, 2), (3, 3), (2, 1), (1, 2), (4, 2)]),
    *[(1, 1), (1, 50), (50, 1), (2, 2), (36, 23), (38, 21), (5, 300), (641, 359), (1000, 700)],
    *np.random.default_rng(0).integers(2, 120, (5, 2)).tolist(),
]
FORMS = {
    "fused": [],
    "one band": ["--knob", "HOST_SQUASH_THREADS=1"],
    "two passes": ["--knob", "HOST_SQUASH_THREADS=0"],
    "plain": ["--knob", "HOST_SQUASH=reference"],
}
LIMITS = {"max_width": 1000, "max_height": 700}


@pytest.mark.parametrize(
    ("target", "form", "order"),
    [
        *((target, "fused", "rgb") for target in harness.TARGETS),
        *((harness.TARGETS[0], form, "bgr") for form in ["two passes", "plain"]),
    ],
)
def test_squash(tmp_path: Path, target: str, form: str, order: str) -> None:
    path = describe(tmp_path, identity(1, 3, HEIGHT, WIDTH), NORMALISED | LIMITS)
    flags = [*FORMS[form], "--channel_order", order]
    program = harness.build(path, tmp_path, target=target, flags=flags, sanitizers=SANITIZERS, share_all=True)
    assert program.manifest["settings"]["channel_order"] == {"value": order, "source": "command line"}
    for index, size in enumerate(SIZES):
        pixels = frame(*size)
        resized = cv2.resize(pixels, (WIDTH, HEIGHT))
        expected = normalised(resized[..., ::-1] if order == "bgr" else resized).transpose(0, 3, 1, 2)
        harness.assert_same_bits(program.run([pixels], 1 + index % 3)[0], expected, str(size))


@pytest.mark.parametrize("form", ["one band", "plain"])
def test_short_side_and_crop(tmp_path: Path, form: str) -> None:
    image = {"short_side": 41, "divisor": 1, "channel_order": "bgr"} | LIMITS
    path = describe(tmp_path, identity(1, HEIGHT, WIDTH, 3), image)
    program = harness.build(path, tmp_path, flags=FORMS[form], sanitizers=SANITIZERS)
    assert program.manifest["settings"]["channel_order"] == {"value": "bgr", "source": "description"}
    for size in [(41, 41), (82, 124), (41, 44), *SIZES[6:15]]:
        pixels = frame(*size)
        expected = cropped(pixels, 41, WIDTH, HEIGHT)[None, ..., ::-1].astype(np.float32)
        harness.assert_same_bits(program.run([pixels])[0], expected, str(size))


def test_each_form_has_code_of_its_own(tmp_path: Path) -> None:
    path = describe(tmp_path, identity(1, 3, HEIGHT, WIDTH), {})
    sources = {harness.generate(path, tmp_path, flags=flags).source for flags in FORMS.values()}
    assert len(sources) == len(FORMS)
    assert harness.generate(path, tmp_path, flags=["--knob", "HOST_SQUASH=numba"]).source in sources


def test_a_configuration_gives_the_channel_order(tmp_path: Path) -> None:
    configurations = {"swapped": {"channel_order": "bgr"}}
    path = describe(tmp_path, identity(1, 3, 4, 4), {"channel_order": "rgb"}, configurations=configurations)
    configured = harness.generate(path, tmp_path, flags=["--config", "swapped"])
    overruled = harness.generate(path, tmp_path, flags=["--config", "swapped", "--channel_order", "rgb"])
    assert configured.manifest["settings"]["channel_order"] == {"value": "bgr", "source": "configuration"}
    assert configured.source != overruled.source
