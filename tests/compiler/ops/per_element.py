"""Cases whose every element is judged against its own size, and the awkward values to try them on."""

import ml_dtypes
import numpy as np

import harness
from compiler.ops.expectations import FLOATS, Cases

SIGNED = tuple(np.dtype(f"int{bits}") for bits in (8, 16, 32, 64))
UNSIGNED = tuple(np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
INTEGERS = SIGNED + UNSIGNED


def awkward(dtype: np.dtype | type) -> np.ndarray:
    if np.dtype(dtype) in FLOATS:
        sizes = [0, 1e-30, 1e-6, 0.01, 0.3, 0.5, 1, 1.5, 2, 2.5, 7, 19, 50, 100, 1e4, 1e30, np.inf]
        with np.errstate(over="ignore"):
            return np.array([*sizes, *(-float(size) for size in sizes), np.nan]).astype(dtype)
    if np.dtype(dtype) == bool:
        return np.array([False, True])
    limits = np.iinfo(dtype)
    values = [limits.min, -7, -2, -1, 0, 1, 2, 3, 7, 100, limits.max - 1, limits.max]
    return np.array([value for value in values if value >= limits.min], dtype)


class ExactCases(Cases):
    """Outputs have the expected bits, unless they are given an allowance in last places."""

    def __init__(self, opset: int = 26) -> None:
        super().__init__(opset)
        self.allowances: dict[str, tuple[float, np.ndarray | float]] = {}

    def expect_near(
        self,
        name: str,
        value: np.ndarray,
        dtype: np.dtype | type,
        places: float,
        scale: np.ndarray | float = 0,
    ) -> None:
        """`scale` is the size to judge against where the result itself is smaller."""
        self.expect(name, value, dtype)
        self.allowances[name] = (places if np.dtype(dtype).itemsize > 2 else 1, scale)

    def compare(self, program: harness.Program) -> None:
        for name, actual in zip(self.outputs, program.run(self.arrays), strict=True):
            expected, label = self.expected[name], f"{name} on {self.expected[name].dtype}"
            if name not in self.allowances:
                harness.assert_same_bits(actual, expected, label)
                continue
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
            (places, scale), limits = self.allowances[name], ml_dtypes.finfo(expected.dtype)
            got, wanted = actual.astype(np.float64), expected.astype(np.float64)
            bound = places * float(limits.eps) * np.maximum(abs(wanted), scale) + float(limits.tiny)
            with np.errstate(invalid="ignore"):
                right = np.where(np.isfinite(wanted), abs(got - wanted) <= bound, got == wanted)
            wrong = ~(right | np.isnan(got) & np.isnan(wanted))
            assert not wrong.any(), (
                f"{label} at {np.argwhere(wrong).tolist()}: {got[wrong]}, not {wanted[wrong]}"
            )
