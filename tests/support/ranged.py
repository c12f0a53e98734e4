"""Builds a graph once, for ranges of sizes, and holds it to ONNX Runtime at several of them.

g = Ranged(batch=(1, 4), length=(0, 40))
x = g.tensor("batch", "length", 8)
g.case("Softmax", g.op("Add", x, g.weights(8)), axis=1)
g.check(tmp_path)  # at both ends and between; or at [{"batch": 2, "length": 7}, ...]
"""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest

import harness
from graphs import Graph

Sizes = Mapping[str, int]
# Takes an input's shape, and the sizes of the run.
Filler = Callable[[tuple[int, ...], Sizes], np.ndarray]


class Ranged(Graph):
    """`arrays` and `reference` are at the sizes that `resize` was last given; at first, the bounds."""

    def __init__(self, opset: int = 22, **ranges: tuple[int, int]) -> None:
        super().__init__(opset)
        self.ranges = ranges
        self.sizes: Sizes = {name: high for name, (_, high) in ranges.items()}
        self.generator = np.random.default_rng(0)
        self.declared: dict[str, tuple[Sequence[int | str], Filler]] = {}

    def random(self, *shape: int, dtype: Any = np.float32) -> np.ndarray:  # noqa: ANN401
        values = self.generator.standard_normal(shape)
        return np.asarray(
            values > 0 if dtype is bool else values * (3 if np.dtype(dtype).kind == "i" else 1), dtype
        )

    def tensor(self, *shape: int | str, dtype: Any = np.float32, fill: Filler | None = None) -> str:  # noqa: ANN401
        """An input. A name in its shape is one of the ranges, or a formula such as "past + length"."""
        name = f"x{len(self.inputs)}"
        self.declared[name] = shape, fill or (lambda actual, _: self.random(*actual, dtype=dtype))
        return self.input(self._filled(name), name)

    def indices(self, *shape: int | str, below: int | str, signed: bool = True) -> str:
        """An input of valid positions along an axis of that size."""

        def fill(actual: tuple[int, ...], _: Sizes) -> np.ndarray:
            size = self._value(below)
            return self.generator.integers(-size * signed, max(size, 1), actual)

        return self.tensor(*shape, fill=fill)

    def weights(self, *shape: int, scale: float = 1) -> str:
        return self.constant(self.random(*shape) * np.float32(scale))

    def ints(self, *values: int | str) -> str:
        """An int64 vector. A name stands for a tensor with one element, such as `size` gives."""
        if all(isinstance(value, int) for value in values):
            return self.constant(np.array(values, np.int64))
        return self.op("Concat", *(v if isinstance(v, str) else self.ints(v) for v in values), axis=0)

    def scalar(self, value: float, dtype: Any = np.int64) -> str:  # noqa: ANN401
        return self.constant(np.array(value, dtype))

    def size(self, x: str, axis: int = 0) -> str:
        return self.op("Gather", self.op("Shape", x), self.ints(axis))

    def case(self, op: str, *inputs: str, **attributes: Any) -> str:  # noqa: ANN401
        """A node whose result is an output."""
        self.output(self.op(op, *inputs, **attributes))
        return self.outputs[-1]

    def resize(self, sizes: Sizes) -> None:
        """Draws new inputs."""
        self.sizes = sizes
        self.inputs |= {name: self._filled(name) for name in self.declared}

    def some_sizes(self) -> list[Sizes]:
        """Every corner of the ranges, 1 wherever it is allowed, and a few sizes between."""
        spans = self.ranges.values()
        chosen = [*itertools.product(*spans), tuple(min(max(low, 1), high) for low, high in spans)]
        chosen += [
            tuple(int(self.generator.integers(low, high + 1)) for low, high in spans) for _ in range(3)
        ]
        return [dict(zip(self.ranges, sizes, strict=True)) for sizes in dict.fromkeys(chosen)]

    def flags(self, **ranges: tuple[int, int]) -> list[str]:
        """With these ranges in place of its own. One of a single size fixes it."""
        used = re.findall(r"\w+", " ".join(str(shape) for shape, _ in self.declared.values()))
        spans = {name: span for name, span in (self.ranges | ranges).items() if name in used}
        return [f"--dim={name}={low}" + f"..{high}" * (low < high) for name, (low, high) in spans.items()]

    def build(
        self,
        folder: Path,
        flags: Sequence[str] = (),
        ranges: Mapping[str, tuple[int, int]] | None = None,
        **options: Any,  # noqa: ANN401
    ) -> harness.Program:
        """With the options of `harness.build`; by default, under the sanitizers and on a dirty workspace."""
        options = {"sanitizers": "address,undefined", "optimisation": "-O0", "dirty": True} | options
        return harness.build(self.model(), folder, flags=[*self.flags(**ranges or {}), *flags], **options)

    def check(
        self,
        folder: Path,
        sizes: Iterable[Sizes] | None = None,
        *,
        same_as: Iterable[harness.Program] = (),
        rtol: float = 1e-4,
        atol: float = 1e-5,
        **options: Any,  # noqa: ANN401
    ) -> harness.Program:
        """Builds and compares, on one thread and two in turn. Other builds must give the same bits."""
        program, others = self.build(folder, **options), list(same_as)
        for turn, each in enumerate(self.some_sizes() if sizes is None else sizes):
            self.resize(each)
            outputs = program.run(self.arrays, threads=1 + turn % 2)
            for name, actual, wanted in zip(self.outputs, outputs, self.reference(), strict=True):
                label = f"{name} at {each}"
                if wanted.dtype.kind == "f":
                    np.testing.assert_allclose(actual, wanted, rtol, atol, strict=True, err_msg=label)
                else:
                    np.testing.assert_array_equal(actual, wanted, strict=True, err_msg=label)
            for other in others:
                self.assert_same_bits(program, other)
        return program

    def assert_same_bits(self, program: harness.Program, other: harness.Program) -> None:
        for name, *pair in zip(self.outputs, program.run(self.arrays), other.run(self.arrays), strict=True):
            harness.assert_same_bits(*pair, f"{name} at {self.sizes}")

    def assert_fixed_builds_agree(
        self,
        program: harness.Program,
        folder: Path,
        sizes: Iterable[Sizes],
        **options: Any,  # noqa: ANN401
    ) -> None:
        """Bit for bit, with a build for each of those shapes alone."""
        for each in sizes:
            self.resize(each)
            ranges = {name: (size, size) for name, size in each.items()}
            self.assert_same_bits(program, self.build(folder, ranges=ranges, **{"sanitizers": ""} | options))

    def assert_run_fails(self, program: harness.Program, sizes: Sizes, pattern: str) -> None:
        self.resize(sizes)
        with pytest.raises(harness.CommandError, match=pattern) as failure:
            program.run(self.arrays)
        assert "Sanitizer" not in str(failure.value)

    def _value(self, size: int | str) -> int:
        return eval(size, {}, dict(self.sizes)) if isinstance(size, str) else size

    def _filled(self, name: str) -> np.ndarray:
        shape, fill = self.declared[name]
        return np.asarray(fill(tuple(map(self._value, shape)), self.sizes))

    def _model(
        self, inputs: dict[str, np.ndarray], constants: dict[str, np.ndarray], outputs: Sequence[str]
    ) -> onnx.ModelProto:
        model = super()._model(inputs, constants, outputs)
        for value in model.graph.input:
            shape = self.declared[value.name][0] if value.name in self.declared else ()
            for dim, size in zip(value.type.tensor_type.shape.dim, shape, strict=False):
                if isinstance(size, str):
                    dim.dim_param = size
        return model
