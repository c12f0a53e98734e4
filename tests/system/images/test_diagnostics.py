"""Mistakes in an `image` section, and networks that do not suit it."""

from pathlib import Path
from typing import Any

import pytest

import command_support
from system.images.image_support import describe, identity


@pytest.mark.parametrize(
    ("image", "phrase"),
    [
        ({"max_widht": 5}, "net.json:5: 'max_widht' is not a key here"),
        ({"max_width": 1e9}, "write a whole number from 1 to 16384"),
        ({"mean": [1, 2]}, "'mean' has 2 items"),
        ({"std": 0}, "'std' is 0"),
        ({"channel_order": "grb"}, "write rgb or bgr"),
        ({"layout": "nhwc"}, "needs floats of shape [1, height, width, 3]"),
        ({"short_side": 5}, "raise it to 6 or more"),
        ({"class_map": True}, "not an object"),
        ({"class_map": {}, "top_k": {}}, "keep one"),
        ({"class_map": {}, "short_side": 8}, "crops it"),
        ({"class_map": {"mask": [3]}}, "choose among the network's 0 to 2"),
        ({"class_map": {"colours": [None]}}, "'colours' has 1 items, but the network has 3 classes"),
        ({"top_k": {}}, "needs one score for each class"),
        ({"top_k": {"labels": "absent.txt"}}, "absent.txt: cannot read the file"),
        ({"top_k": {"labels": "../names.txt"}}, "outside the description's folder"),
        ({"top_k": {"labels": "net.json"}}, "there is no 'id2label'"),
    ],
)
def test_section(tmp_path: Path, image: dict[str, Any], phrase: str) -> None:
    assert phrase in command_support.refusal(describe(tmp_path, identity(1, 3, 4, 6), image))


@pytest.mark.parametrize(
    ("shape", "image", "phrase"),
    [
        ((2, 3, 4, 6), {}, "needs floats of shape [1, 3, height, width]"),
        ((1, 3, 1, 1), {"top_k": {}}, "lower it to the network's 3 classes"),
        ((1, 3, 1, 1), {"top_k": {"count": 1, "labels": ["a"]}}, "1 labels, but the network has 3 classes"),
        ((1, 3, 1, 257), {"class_map": {"layout": "nhwc"}}, "with 2 to 256 classes"),
    ],
)
def test_network(tmp_path: Path, shape: tuple[int, ...], image: dict[str, Any], phrase: str) -> None:
    assert phrase in command_support.refusal(describe(tmp_path, identity(*shape), image))


def test_channel_order_needs_an_image(tmp_path: Path) -> None:
    path = command_support.save(identity(1, 3, 4, 6), tmp_path)
    assert "the model takes no images" in command_support.refusal(path, "--channel_order", "bgr")
