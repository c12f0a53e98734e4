"""What the random models of both formats have in common: their sizes, their frames and their oracle."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

Feed = dict[str, np.ndarray]
FRAMES = 4
# The network's input, and how an image section makes it from a frame.
PICTURE_SIDES = (12, 16)
IMAGE = {"max_width": 40, "max_height": 30, "mean": [0.4, 0.5, 0.6], "std": 0.25}


@dataclass
class Drawn:
    """A model's file, with what it needs to be built and judged."""

    path: Path
    feeds: list[Feed]
    # For each frame, by the dimension's name, and any gear's under "gear".
    sizes: list[dict[str, int]]
    # From a frame's number, the states and ingot's outputs, to the right outputs. It updates the states.
    oracle: Callable[[int, Feed, Feed], Feed]
    settings: dict[str, Any] = field(default_factory=dict)
    states: Sequence[str] = ()


def some_sizes(generator: random.Random, low: int, high: int) -> list[int]:
    """One for each frame, with both ends among them."""
    sizes = [low, high, *(generator.randint(low, high) for _ in range(FRAMES - 2))]
    return generator.sample(sizes, FRAMES)


def photograph(generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A frame of any size, and the network's input for it with the channels last."""
    frame = generator.integers(0, 256, (generator.integers(5, 31), generator.integers(5, 41), 3), np.uint8)
    resized = cv2.resize(frame, PICTURE_SIDES[::-1], interpolation=cv2.INTER_LINEAR)
    return frame, np.float32((resized / 255 - IMAGE["mean"]) / IMAGE["std"])[None]
