"""Integer convolutions with their exact sums, many in one model, under the sanitizers."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import harness
import integer_rule as rule
from compiler.kernels import sweep
from compiler.ops.expectations import Cases

TARGETS = sweep.FEW_INTEGER_TARGETS
SAME = {"pads": [1, 1, 1, 1]}


class Layers(Cases):
    def __init__(self) -> None:
        super().__init__(10, sweep.SEED)
        self.zeros = itertools.cycle([(0, True), (255, True), (77, False), (128, True)])

    def sums(
        self, x: np.ndarray, weights: np.ndarray, zero: int, *, is_known: bool = True, **attributes: object
    ) -> np.ndarray:
        zero_name = (self.constant if is_known else self.input)(np.array(zero, np.uint8))
        expected = rule.conv(x.astype(np.int64) - zero, weights, **attributes)  # type: ignore[arg-type]
        result = self.op("ConvInteger", self.input(x), self.constant(weights), zero_name, **attributes)
        self.expect(result, expected, np.int32)
        return expected

    def drawn(self, x_shape: Sequence[int], shape: Sequence[int], **attributes: object) -> None:
        zero, is_known = next(self.zeros)
        x, weights = rule.levels(self.rng, x_shape, np.uint8), rule.levels(self.rng, shape, np.int8)
        self.sums(x, weights, zero, is_known=is_known, **attributes)

    def check_on(self, folder: Path, target: str) -> harness.Program:
        program = harness.build(
            self.model(),
            folder,
            target=target,
            flags=["--max_threads", "3", "--weights", "incbin"],
            compiler=sweep.COMPILERS[target],
            sanitizers="address,undefined",
            optimisation="-O0",
            share_all=True,
            dirty=True,
        )
        for threads in (1, 3):
            for name, actual in zip(self.outputs, program.run(self.arrays, threads), strict=True):
                np.testing.assert_array_equal(actual, self.expected[name], name, strict=True)
        return program
