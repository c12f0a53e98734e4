"""Graphs whose shapes depend on masks, held to ONNX Runtime for several of those masks."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

import numpy as np

import harness
from graphs import Graph

# These rules would take the run-time extents out of some cases.
FLAGS = (harness.PARTITIONING, "--disable_rewrite", "masked_reduce,defer_extract,mask_put_to_where")
# Beyond an extent, these give NaN and -1, then huge numbers.
WORKSPACE_BYTES = ("255", "127")


class Selections(Graph):
    def __init__(self, opset: int = 18) -> None:
        super().__init__(opset)
        self.generator = np.random.default_rng(0)
        self.fewest: dict[str, int] = {}

    def random(self, *shape: int, dtype: type = np.float32) -> np.ndarray:
        return (
            self.generator.standard_normal(shape) * (1 if np.issubdtype(dtype, np.floating) else 3)
        ).astype(dtype)

    def ints(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def scalar(self, value: float, dtype: type = np.int64) -> str:
        return self.constant(np.array(value, dtype))

    def mask(self, length: int, fewest: int = 0) -> str:
        name = self.input(np.ones(length, bool))
        self.fewest[name] = fewest
        return name

    def chosen(self, mask: str, *shape: int, axis: int = 0, dtype: type = np.float32) -> str:
        """Random values, of which the mask picks some along the axis."""
        return self.op("Compress", self.input(self.random(*shape, dtype=dtype)), mask, axis=axis)

    def twin(self, mask: str) -> str:
        """A mask whose count only the run can tell to be the same."""
        return self.op("Not", self.op("Not", mask))

    def size(self, x: str, axis: int = 0) -> str:
        return self.op("Gather", self.op("Shape", x), self.ints(axis))

    def case(self, op: str, *inputs: str, **attributes: object) -> str:
        self.output(self.op(op, *inputs, **attributes))
        return self.outputs[-1]

    def each_mask(self) -> Iterator[None]:
        """Sets the masks to as few elements as they allow, to one, to some, and to all."""
        for share in (0, 0.01, 0.3, 0.7, 1):
            for name, fewest in self.fewest.items():
                length = len(self.inputs[name])
                self.inputs[name] = self.generator.permutation(length) < max(share * length, fewest)
            yield

    def build(self, folder: Path, flags: Sequence[str] = (), **options: object) -> harness.Program:
        options = {"sanitizers": "address,undefined", "optimisation": "-O0", "dirty": True} | options
        return harness.build(self.model(), folder, flags=[*FLAGS, *flags], **options)

    def check(self, folder: Path, **options: object) -> harness.Program:
        program = self.build(folder, **options)
        for _ in self.each_mask():
            compare(program, self.arrays, self.reference(), self.outputs)
        return program


def compare(
    program: harness.Program,
    inputs: Sequence[np.ndarray],
    expected: Sequence[np.ndarray],
    names: Sequence[str],
) -> None:
    """What the workspace held must not change a bit."""
    runs = []
    for byte in WORKSPACE_BYTES:
        with mock.patch.dict(os.environ, WORKSPACE_BYTE=byte):
            runs.append(program.run(inputs, threads=len(runs) + 1))
    for name, wanted, actual, again in zip(names, expected, *runs, strict=True):
        harness.assert_same_bits(actual, again, name)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5, strict=True, err_msg=name)
        else:
            np.testing.assert_array_equal(actual, wanted, strict=True, err_msg=name)
