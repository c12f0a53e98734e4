"""A graph of many independent cases, each output with its expected value, checked in one build."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import command_support
import harness
from graphs import BFLOAT16, Graph

FLOATS = (np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.float16), BFLOAT16)

# Of the largest expected value: a few roundings in that type. Float attributes are float32 even for float64.
TOLERANCES = dict(zip(FLOATS, (1e-5, 1e-10, 2e-3, 1.6e-2), strict=True))


def assert_close(actual: np.ndarray, expected: np.ndarray, label: str) -> None:
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    if expected.dtype not in TOLERANCES:
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return
    wanted = expected.astype(np.float64)
    bound = TOLERANCES[expected.dtype] * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    np.testing.assert_allclose(actual.astype(np.float64), wanted, rtol=0, atol=bound, err_msg=label)


class Cases(Graph):
    """ONNX Runtime decides each output that is not given a value with `expect`."""

    def __init__(self, opset: int = 22, seed: int = 0) -> None:
        super().__init__(opset)
        self.rng = np.random.default_rng(seed)
        self.expected: dict[str, np.ndarray] = {}

    def normal(self, *shape: int, dtype: np.dtype | type = np.float32, scale: float = 1) -> np.ndarray:
        return np.asarray(self.rng.standard_normal(shape) * scale).astype(dtype)

    def random(self, *shape: int, dtype: np.dtype | type = np.float32) -> str:
        return self.input(self.normal(*shape, dtype=dtype))

    def expect(self, name: str, value: np.ndarray, dtype: np.dtype | type | None = None) -> None:
        self.output(name)
        self.expected[name] = np.asarray(value).astype(dtype or value.dtype)

    def expect_reference(self, dtype: np.dtype | type, *names: str) -> None:
        """Takes the values from ONNX's evaluator, which works in float64."""
        for name, value in zip(names, self.reference_in_float64(names), strict=True):
            self.expect(name, value, dtype)

    def check(self, folder: Path, **options: Any) -> harness.Program:  # noqa: ANN401
        program = harness.build(self.model(), folder, **options)
        self.compare(program)
        return program

    def compare(self, program: harness.Program) -> None:
        """Runs on the inputs' present values."""
        others = [name for name in self.outputs if name not in self.expected]
        expected = self.expected | dict(zip(others, self.reference(others) if others else [], strict=True))
        for name, actual in zip(self.outputs, program.run(self.arrays), strict=True):
            assert_close(actual, expected[name], name)

    def assert_refused(self, folder: Path, phrases: Sequence[str]) -> None:
        """Every node is an output, and one build reports the faults of all."""
        self.outputs = self.outputs or [node.output[0] for node in self.nodes]
        message = command_support.refusal(command_support.save(self.model(), folder))
        for phrase in phrases:
            assert phrase in message, message
