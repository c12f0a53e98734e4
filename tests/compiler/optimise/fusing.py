"""Graphs with seeded inputs, and the groups that a build makes of their nodes."""

from pathlib import Path
from typing import Any

import numpy as np

import command_support
import harness
from command_support import Word
from graphs import Graph

OFF = "--enable_autofuse=false"
FP16 = "--precision_mode_v2=fp16"
BLACKLIST = "--autofuse_enhance_precision_blacklist"


class Net(Graph):
    def __init__(self, dtype: Any = np.float32, seed: int = 0) -> None:  # noqa: ANN401
        super().__init__()
        self.dtype, self.random = dtype, np.random.default_rng(seed)

    def drawn(self, *shape: int) -> np.ndarray:
        return self.random.normal(size=shape).astype(self.dtype)

    def data(self, *shape: int) -> str:
        return self.input(self.drawn(*shape))

    def number(self, value: float) -> str:
        return self.constant(np.array(value, self.dtype))

    def conv(self, x: str, name: str, channels: int = 4) -> str:
        weights = self.constant(self.drawn(4, channels, 3, 3))
        return self.op("Conv", x, weights, pads=[1, 1, 1, 1], name=name)

    def inspect(self, folder: Path, *flags: Word) -> dict[str, Any]:
        return command_support.inspect(command_support.save(self.model(), folder), *flags)

    def groups(self, folder: Path, *flags: Word) -> list[str]:
        return groups(self.inspect(folder, *flags))

    def run(self, folder: Path, *flags: Word) -> harness.Result:
        return harness.run(self.model(), self.arrays, folder, flags=flags, optimisation="-O0")


def groups(manifest: dict[str, Any]) -> list[str]:
    """Each kernel's nodes, with spaces between, in alphabetical order of kernels."""
    return sorted(" ".join(kernel["nodes"]) for kernel in manifest["kernels"])


def assert_same_outputs(net: Graph, actual: harness.Result, expected: harness.Result) -> None:
    for name, got, wanted in zip(net.outputs, actual.outputs, expected.outputs, strict=True):
        harness.assert_same_bits(got, wanted, name)
