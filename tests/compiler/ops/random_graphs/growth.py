"""Grows a random graph node by node, with ONNX's reference evaluator giving each node's value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator

from graphs import Graph

SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 24, 33)
MOST_ELEMENTS, LARGEST_VALUE, GRID = 6000, 200, 1024


class UnsuitableError(Exception):
    """The step does not fit the values that it drew, so another is tried."""


@dataclass(frozen=True)
class Value:
    name: str
    array: np.ndarray
    exact: bool  # No rounding went into it, so a discontinuous operator cannot magnify one.
    scale: float  # The largest magnitude that went into it.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def rank(self) -> int:
        return self.array.ndim


def require(condition: object) -> None:
    if not condition:
        raise UnsuitableError


class Growth:
    """One connected graph inside `graph`, which may hold others."""

    def __init__(self, graph: Graph, seed: int) -> None:
        self.graph, self.random = graph, np.random.default_rng(seed)
        self.values: list[Value] = []
        self.consumed: set[str] = set()
        self.values.append(self.fresh(self.shape(self.between(1, 4)), constant=False))

    def between(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def chance(self, probability: float) -> bool:
        return bool(self.random.random() < probability)

    def one_of(self, *choices: object) -> object:
        return choices[self.between(0, len(choices) - 1)]

    def axis(self, x: Value) -> int:
        require(x.rank > 0)
        return self.between(-x.rank, x.rank - 1)

    def shape(self, rank: int) -> tuple[int, ...]:
        while True:
            shape = tuple(int(size) for size in self.random.choice(SIZES, rank))
            if np.prod(shape) <= MOST_ELEMENTS // 4:
                return shape

    def given(self, array: object, *, constant: bool = True) -> Value:
        array = np.asarray(array)
        name = self.graph.constant(array) if constant else self.graph.input(array)
        return Value(name, array, exact=True, scale=1)

    def fresh(self, shape: Sequence[int], *, constant: bool | None = None) -> Value:
        """Multiples of a quarter, which add and multiply without rounding."""
        require(np.prod(shape) <= 4 * MOST_ELEMENTS)
        array = np.asarray(self.random.integers(-6, 7, tuple(shape)) / 4, np.float32)
        return self.given(array, constant=self.chance(0.6) if constant is None else constant)

    def pick(self, suits: Callable[[Value], object] = lambda _: True) -> Value:
        """A float32 value; mostly a recent one, which makes chains."""
        values = [value for value in self.values if value.array.dtype == np.float32 and suits(value)]
        require(values)
        return values[-1] if self.chance(0.65) else values[self.between(0, len(values) - 1)]

    def op(self, op: str, *inputs: Value, rounds: bool = False, **attributes: object) -> Value:
        return self.op_with_outputs(op, 1, *inputs, rounds=rounds, **attributes)[0]

    def op_with_outputs(
        self, op: str, count: int, *inputs: Value, rounds: bool = False, **attributes: object
    ) -> list[Value]:
        names = [value.name for value in inputs]
        node = helper.make_node(op, names, [f"result{index}" for index in range(count)], **attributes)
        evaluator = ReferenceEvaluator(node, opsets={"": self.graph.opset})
        arrays = [np.asarray(array) for array in evaluator.run(None, {v.name: v.array for v in inputs})]
        for array in arrays:
            require(0 < array.size <= MOST_ELEMENTS and array.ndim <= 6)
            require(np.abs(array.astype(np.float64)).max() <= LARGEST_VALUE)
        self.consumed.update(names)
        results = [
            Value(
                name,
                array,
                exact=not rounds
                and all(value.exact for value in inputs)
                and not np.any(array.astype(np.float64) * GRID % 1.0),
                scale=max(float(np.abs(array.astype(np.float64)).max()), *(value.scale for value in inputs)),
            )
            for name, array in zip(
                self.graph.op_with_outputs(op, count, *names, **attributes), arrays, strict=True
            )
        ]
        self.values += results
        return results

    def grow(self, steps: Sequence[Callable[["Growth"], object]]) -> list[Value]:
        """Gives the graph's outputs: every loose end, and now and then a value that is also read."""
        wanted = self.between(3, 10)
        while wanted > 0:
            try:
                steps[self.between(0, len(steps) - 1)](self)
                wanted -= 1
            except UnsuitableError:
                continue
        return [value for value in self.values[1:] if value.name not in self.consumed or self.chance(0.08)]
