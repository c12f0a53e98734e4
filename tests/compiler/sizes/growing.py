"""Grows random graphs over ranged inputs.

A value's shape is a row for each run that the test will make, so no algebra on sizes is shared with ingot.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ranged import Ranged, Sizes

MOST_ELEMENTS = 1 << 19
WIDTHS = (1, 3, 4, 8, 16, 20, 32, 48)
END = 2**63 - 1
T = TypeVar("T")


@dataclass(frozen=True)
class Value:
    name: str
    shapes: np.ndarray  # [run, axis]

    @property
    def rank(self) -> int:
        return self.shapes.shape[1]

    def fixed(self, axis: int) -> int:
        """0 unless every run has the same size there."""
        sizes = self.shapes[:, axis]
        return int(sizes[0]) if (sizes == sizes[0]).all() else 0

    def resized(self, name: str, axis: int, sizes: np.ndarray | int) -> "Value":
        shapes = self.shapes.copy()
        shapes[:, axis] = sizes
        return Value(name, shapes)


class Grower:
    def __init__(self, graph: Ranged, runs: list[Sizes], seed: int) -> None:
        self.g, self.runs, self.random = graph, runs, random.Random(seed)
        self.values: list[Value] = []
        self.may_take_winograd = False

    def pick(self, *choices: T) -> T:
        return self.random.choice(choices)

    def axis(self, x: Value) -> int:
        return self.random.randrange(x.rank)

    def start(self) -> Value:
        width = self.pick(*WIDTHS)
        shape = self.pick(
            ("batch", "rows", width),
            ("batch", width, "rows"),
            ("batch", width, "rows", "columns"),
            (1, width, "rows", "columns"),
            ("batch", width, 9, 12),
            ("rows", "columns"),
            ("rows", 2, "columns", width),
        )
        shapes = np.array([[run.get(size, size) for size in shape] for run in self.runs])
        return Value(self.g.tensor(*shape), shapes)

    def grow(self, steps: int) -> None:
        """Adds a chain, whose end and one other link are outputs."""
        chain = [self.start()]
        while len(chain) <= steps:
            nodes, inputs = list(self.g.nodes), (dict(self.g.inputs), dict(self.g.declared))
            self.values = chain
            made = self.pick(*STEPS)(self, chain[-1])
            if made and made.shapes.min() > 0 and made.shapes.prod(axis=1).max() <= MOST_ELEMENTS:
                chain.append(made)
            else:
                self.g.nodes, (self.g.inputs, self.g.declared) = nodes, inputs
        self.g.output(*dict.fromkeys([chain[-1].name, self.pick(*chain[1:]).name]))

    def sizes_of(self, x: Value, *axes: int) -> list[str]:
        return [self.g.size(x.name, axis) for axis in axes]


Step = Callable[[Grower, Value], Value | None]
STEPS: list[Step] = []


def step(weight: int = 1) -> Callable[[Step], None]:
    return lambda function: STEPS.extend([function] * weight)


@step(3)
def activation(s: Grower, x: Value) -> Value:
    return Value(s.g.op(s.pick("Relu", "Tanh", "Sigmoid", "Erf", "Neg", "Sin"), x.name), x.shapes)


@step(3)
def combination(s: Grower, x: Value) -> Value:
    def broadcasts(other: Value) -> bool:
        mine = x.shapes[:, x.rank - other.rank :]
        return other.rank <= x.rank and ((other.shapes == mine) | (other.shapes == 1)).all()

    others = [other.name for other in s.values if broadcasts(other)]
    others.append(s.g.weights(*(x.fixed(axis) or 1 for axis in range(s.axis(x), x.rank))))
    return Value(s.g.op(s.pick("Add", "Mul", "Max"), x.name, s.g.op("Tanh", s.pick(*others))), x.shapes)


@step(2)
def reduction(s: Grower, x: Value) -> Value:
    axes = sorted({s.axis(x), s.axis(x)})
    name = s.g.op(s.pick("ReduceMean", "ReduceMax"), x.name, s.g.ints(*axes))
    if s.pick(True, True, False):
        return Value(s.g.op("Sub", x.name, name), x.shapes)
    return x.resized(name, axes, 1)


@step(2)
def softmax(s: Grower, x: Value) -> Value:
    return Value(s.g.op(s.pick("Softmax", "LogSoftmax"), x.name, axis=s.pick(-1, s.axis(x))), x.shapes)


@step()
def normalisation(s: Grower, x: Value) -> Value | None:
    if x.fixed(-1):
        return Value(s.g.op("LayerNormalization", x.name, s.g.weights(x.fixed(-1)), epsilon=0.1), x.shapes)
    if x.rank > 2 and x.fixed(1):
        factors = (s.g.weights(x.fixed(1)) for _ in range(2))
        return Value(s.g.op("InstanceNormalization", x.name, *factors, epsilon=0.1), x.shapes)
    return None


@step(2)
def transposition(s: Grower, x: Value) -> Value:
    order = s.random.sample(range(x.rank), x.rank)
    return Value(s.g.op("Transpose", x.name, perm=order), x.shapes[:, order])


@step(2)
def merge(s: Grower, x: Value) -> Value | None:
    if x.rank < 3:
        return None
    axis = s.random.randrange(x.rank - 1)
    wanted = s.g.ints(*s.sizes_of(x, *range(axis)), -1, *s.sizes_of(x, *range(axis + 2, x.rank)))
    merged = x.resized(s.g.op("Reshape", x.name, wanted), axis, x.shapes[:, axis] * x.shapes[:, axis + 1])
    return Value(merged.name, np.delete(merged.shapes, axis + 1, axis=1))


@step(2)
def restore(s: Grower, x: Value) -> Value | None:
    counts = x.shapes.prod(axis=1)
    other = s.pick(*(each for each in s.values if (each.shapes.prod(axis=1) == counts).all()))
    return other is not x and Value(s.g.op("Reshape", x.name, s.g.op("Shape", other.name)), other.shapes)


@step()
def windows_of_an_axis(s: Grower, x: Value) -> Value | None:
    """Pads to a multiple, and splits."""
    axis, length = s.axis(x), s.pick(2, 4, 7)
    if x.rank > 3:
        return None
    missing = s.g.op("Mod", s.g.op("Neg", *s.sizes_of(x, axis)), s.g.ints(length))
    padded = s.g.op("Pad", x.name, s.g.ints(0, missing), "", s.g.ints(axis))
    wanted = s.g.ints(*[0] * axis, -1, length, *s.sizes_of(x, *range(axis + 1, x.rank)))
    split = x.resized(s.g.op("Reshape", padded, wanted), axis, -(-x.shapes[:, axis] // length))
    return Value(split.name, np.insert(split.shapes, axis + 1, length, axis=1))


@step(2)
def cut(s: Grower, x: Value) -> Value:
    axis = s.axis(x)
    start, stop, stride = s.pick(
        (0, END, 2), (-1, -END, -1), (0, 5, 1), (-6, END, 1), (1, END, 1), (-1, END, 1)
    )
    name = s.g.op("Slice", x.name, *map(s.g.ints, (start, stop, axis, stride)))
    return x.resized(name, axis, [len(range(size)[start:stop:stride]) for size in x.shapes[:, axis]])


@step(2)
def join(s: Grower, x: Value) -> Value:
    axis = s.axis(x)

    def rest(value: Value) -> np.ndarray:
        return np.delete(value.shapes, axis, axis=1)

    other = s.pick(*(each for each in s.values if each.rank == x.rank and (rest(each) == rest(x)).all()))
    name = s.g.op("Concat", s.g.op("Abs", other.name), x.name, axis=axis)
    return x.resized(name, axis, x.shapes[:, axis] + other.shapes[:, axis])


@step()
def padding(s: Grower, x: Value) -> Value:
    axis, before, after = s.axis(x), s.pick(0, 1, 3), s.pick(0, 2)
    name = s.g.op("Pad", x.name, s.g.ints(before, after), "", s.g.ints(axis), mode=s.pick("constant", "edge"))
    return x.resized(name, axis, x.shapes[:, axis] + before + after)


@step()
def running_mean(s: Grower, x: Value) -> Value:
    axis = s.axis(x)
    count = s.g.op("Cast", *s.sizes_of(x, axis), to=1)
    return Value(s.g.op("Div", s.g.op("CumSum", x.name, s.g.scalar(axis)), count), x.shapes)


@step()
def selection(s: Grower, x: Value) -> Value | None:
    """By a mask that is an input, so that the size comes from the data."""
    axis = s.axis(x)
    names = [name for name in s.g.ranges if [run[name] for run in s.runs] == list(x.shapes[:, axis])]
    if not names:
        return None
    mask = s.g.tensor(names[0], fill=lambda shape, _: np.arange(shape[0]) % 3 != 1)
    if s.pick(True, False):
        name = s.g.op("Compress", x.name, mask, axis=axis)
    else:
        name = s.g.op("Gather", x.name, s.g.op("Squeeze", s.g.op("NonZero", mask), s.g.ints(0)), axis=axis)
    return x.resized(name, axis, x.shapes[:, axis] - (x.shapes[:, axis] + 1) // 3)


@step(3)
def dense(s: Grower, x: Value) -> Value | None:
    depth, width = x.fixed(-1), s.pick(*WIDTHS)
    return depth and x.resized(
        s.g.op("MatMul", x.name, s.g.weights(depth, width, scale=depth**-0.5)), -1, width
    )


@step(2)
def attention(s: Grower, x: Value) -> Value | None:
    if (x.shapes.prod(axis=1) * x.shapes[:, -2]).max() > 16 * MOST_ELEMENTS:
        return None
    keys = s.g.op("Transpose", s.g.op("Tanh", x.name), perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    scores = s.g.op("Div", s.g.op("MatMul", x.name, keys), s.g.op("Cast", *s.sizes_of(x, -1), to=1))
    return Value(s.g.op("MatMul", s.g.op("Softmax", scores), x.name), x.shapes)


def slid(s: Grower, x: Value, op: str, channels: int, *operands: str, kernel: int, **more: int) -> Value:
    count, stride, pad = x.rank - 2, s.pick(1, 1, 2, 3), s.pick(0, kernel // 2, kernel // 2)
    attributes = {"kernel_shape": [kernel] * count, "strides": [stride] * count, "pads": [pad] * 2 * count}
    shapes = x.shapes.copy()
    shapes[:, 1] = channels
    if op == "ConvTranspose":
        shapes[:, 2:] = (shapes[:, 2:] - 1) * stride + kernel - 2 * pad
    else:
        shapes[:, 2:] = (shapes[:, 2:] + 2 * pad - kernel) // stride + 1
    return Value(s.g.op(op, x.name, *operands, **attributes, **more), shapes)


@step(6)
def convolution(s: Grower, x: Value) -> Value | None:
    channels, kernel, op = (
        x.fixed(1),
        s.pick(1, 2, 3, 3, 3, 5),
        s.pick("Conv", "Conv", "Conv", "ConvTranspose"),
    )
    if x.rank < 3 or not channels:
        return None
    groups = s.pick(1, 1, channels)
    filters, window = s.pick(*WIDTHS) if groups == 1 else channels, [kernel] * (x.rank - 2)
    shape = (filters, channels // groups) if op == "Conv" else (channels, filters // groups)
    weights = s.g.weights(*shape, *window, scale=(channels // groups * np.prod(window)) ** -0.5)
    s.may_take_winograd |= kernel > 2 and groups == 1
    return slid(s, x, op, filters, weights, s.g.weights(filters), kernel=kernel, group=groups)


@step(2)
def pool(s: Grower, x: Value) -> Value | None:
    return x.rank > 2 and slid(s, x, s.pick("MaxPool", "AveragePool"), x.shapes[:, 1], kernel=s.pick(2, 3))


@step()
def enlargement(s: Grower, x: Value) -> Value | None:
    if x.rank != 4:
        return None
    scales = s.g.constant(np.array([1, 1, 2, 2], np.float32))
    name = s.g.op("Resize", x.name, "", scales, mode=s.pick("nearest", "linear"))
    return Value(name, x.shapes * [1, 1, 2, 2])


@step()
def recurrence(s: Grower, x: Value) -> Value | None:
    (op, gates), hidden = s.pick(("LSTM", 4), ("GRU", 3)), s.pick(4, 20)
    if x.rank != 3 or not x.fixed(2):
        return None
    weights = (s.g.weights(1, gates * hidden, depth, scale=depth**-0.5) for depth in (x.fixed(2), hidden))
    states = s.g.op(op, x.name, *weights, hidden_size=hidden, direction=s.pick("forward", "reverse"))
    return x.resized(s.g.op("Squeeze", states, s.g.ints(1)), 2, hidden)
