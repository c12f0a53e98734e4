"""Cases for operators that move elements: every dtype, as inputs, as constants and in odd memory orders."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import harness
from compiler.ops.expectations import FLOATS, Cases

INTEGERS = tuple(np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64))
DTYPES = (*FLOATS, np.dtype(bool), *INTEGERS)
INT64 = np.iinfo(np.int64)


def mixed_dtypes(count: int) -> Iterator[np.dtype]:
    """Half are float32, which has the most paths."""
    pairs = ((np.dtype(np.float32), dtype) for dtype in itertools.cycle(DTYPES[1:]))
    return itertools.islice(itertools.chain.from_iterable(pairs), count)


class Movement(Cases):
    def shape(self, rank: int, lowest: int = 1) -> list[int]:
        """The last axis is often longer than a vector."""
        return [int(self.rng.integers(lowest, 12 if axis == rank - 1 else 5)) for axis in range(rank)]

    def array(self, shape: Sequence[int], dtype: np.dtype | type = np.float32) -> np.ndarray:
        """Whole numbers, which every type holds."""
        return np.asarray(self.rng.integers(0, 2 if dtype == np.dtype(bool) else 100, shape)).astype(dtype)

    def operand(self, array: np.ndarray) -> str:
        """A constant, an input, or an input that is a transposed view."""
        kind = self.rng.integers(4)
        if kind == 0:
            return self.constant(array)
        if kind == 1 and array.ndim > 1:
            return self.op("Transpose", self.input(array.T.copy()))
        return self.input(array)

    def ints(self, values: Sequence[int] | np.ndarray | int) -> str:
        return self.constant(np.array(values, np.int64))

    def check_guarded(self, folder: Path) -> harness.Program:
        return self.check(folder, sanitizers="address,undefined", optimisation="-O0")

    def kernels(self, folder: Path) -> list[dict]:
        return harness.generate(self.model(), folder, target="avx2").manifest["kernels"]
