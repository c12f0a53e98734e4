"""The written rule of integer arithmetic in NumPy's int64, and builders of small quantised graphs.

x, weights = Quantised.random(rng, (1, 8, 5, 5), np.uint8), Quantised.weights(rng, (4, 8, 3, 3), axis=0)
cases.expect(*qlinear(cases, "Conv", x, weights, pads=[1, 1, 1, 1]))  # or qdq
sums = conv(x.centred, weights.centred, pads=[1, 1, 1, 1])
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphs import Graph


def along(values: np.ndarray, axis: int, rank: int) -> np.ndarray:
    """One value, or one for each position of an axis, ready to broadcast."""
    return (
        values.reshape([-1 if each == axis % rank else 1 for each in range(rank)]) if values.ndim else values
    )


def levels(rng: np.random.Generator, shape: Sequence[int], dtype: type) -> np.ndarray:
    """A quarter of them are the type's lowest or highest."""
    limits = np.iinfo(dtype)
    drawn = rng.integers(limits.min, limits.max, shape, endpoint=True)
    return np.where(rng.random(shape) < 0.25, rng.choice([limits.min, limits.max], shape), drawn).astype(
        dtype
    )


@dataclass(frozen=True)
class Quantised:
    levels: np.ndarray
    scale: np.ndarray
    zero: np.ndarray
    axis: int = 1

    @staticmethod
    def random(
        rng: np.random.Generator, shape: Sequence[int], dtype: type, axis: int | None = None
    ) -> "Quantised":
        """With any zero points: one, or one for each position of the axis."""
        count = () if axis is None else (shape[axis],)
        scale = np.asarray(rng.uniform(1, 4, count) / np.iinfo(dtype).max, np.float32)
        return Quantised(
            levels(rng, shape, dtype), scale, levels(rng, count, dtype), 1 if axis is None else axis
        )

    @staticmethod
    def weights(rng: np.random.Generator, shape: Sequence[int], axis: int | None = None) -> "Quantised":
        """Symmetric int8."""
        drawn = Quantised.random(rng, shape, np.int8, axis)
        return Quantised(drawn.levels, drawn.scale, np.zeros_like(drawn.zero), drawn.axis)

    @property
    def centred(self) -> np.ndarray:
        return self.levels.astype(np.int64) - along(self.zero, self.axis, self.levels.ndim)

    @property
    def real(self) -> np.ndarray:
        return self.centred.astype(np.float32) * along(self.scale, self.axis, self.levels.ndim)

    def parameters(self, graph: Graph) -> tuple[str, str]:
        return graph.constant(self.scale), graph.constant(self.zero)

    def dequantise(self, graph: Graph, name: str) -> str:
        return graph.op("DequantizeLinear", name, *self.parameters(graph), axis=self.axis)

    def quantise(self, graph: Graph, name: str) -> str:
        return graph.op("QuantizeLinear", name, *self.parameters(graph), axis=self.axis)

    def as_input(self, graph: Graph) -> str:
        return self.dequantise(graph, graph.input(self.levels))

    def as_constant(self, graph: Graph) -> str:
        return self.dequantise(graph, graph.constant(self.levels))


def conv(
    x: np.ndarray,
    weights: np.ndarray,
    group: int = 1,
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
) -> np.ndarray:
    """The exact sums of factors whose zero points have been taken off. The attributes are ONNX's."""
    kernel, count = weights.shape[2:], x.ndim - 2
    strides, dilations, pads = strides or [1] * count, dilations or [1] * count, pads or [0] * 2 * count
    x = np.pad(x.astype(np.int64), [(0, 0), (0, 0), *zip(pads[:count], pads[count:], strict=True)])
    spans = [(taps - 1) * dilation + 1 for taps, dilation in zip(kernel, dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, range(2, x.ndim))
    windows = windows[:, :, *(slice(None, None, step) for step in (*strides, *dilations))]
    batch, sizes = len(x), windows.shape[2 : 2 + count]
    windows = windows.reshape(batch, group, weights.shape[1], np.prod(sizes), np.prod(kernel))
    filters = weights.astype(np.int64).reshape(
        group, len(weights) // group, weights.shape[1], np.prod(kernel)
    )
    return np.einsum("ngcpt,gmct->ngmp", windows, filters).reshape(batch, len(weights), *sizes)


def conv_transpose(
    x: np.ndarray, weights: np.ndarray, group: int = 1, strides: Sequence[int] = (), pads: Sequence[int] = ()
) -> np.ndarray:
    kernel, count = weights.shape[2:], x.ndim - 2
    strides, pads = strides or [1] * count, pads or [0] * 2 * count
    reaches = [(size - 1) * stride + 1 for size, stride in zip(x.shape[2:], strides, strict=True)]
    sizes = [reach + taps - 1 for reach, taps in zip(reaches, kernel, strict=True)]
    sums = np.zeros((len(x), group * weights.shape[1], *sizes), np.int64)
    grouped = x.astype(np.int64).reshape(len(x), group, -1, *x.shape[2:])
    for tap in itertools.product(*map(range, kernel)):
        matrix = weights[:, :, *tap].astype(np.int64).reshape(group, -1, weights.shape[1])
        places = [
            slice(first, first + reach, step)
            for first, reach, step in zip(tap, reaches, strides, strict=True)
        ]
        sums[:, :, *places] += np.einsum("ngc...,gcm->ngm...", grouped, matrix).reshape(
            len(x), -1, *x.shape[2:]
        )
    return sums[:, :, *(slice(pads[axis], size - pads[axis + count]) for axis, size in enumerate(sizes))]


def saturated(steps: np.ndarray, zero: np.ndarray) -> np.ndarray:
    """Rounds half to even, adds the zero point and saturates in its type."""
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(steps).astype(np.float64) + zero, limits.min, limits.max).astype(zero.dtype)


def fitting(values: np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """A scale and a zero point under which a few of the values saturate."""
    limits = np.iinfo(dtype)
    lowest, highest = np.quantile(values, [0.02, 0.98])
    scale = np.asarray((max(highest, 0) - min(lowest, 0)) / (limits.max - limits.min) or 1, np.float32)
    return scale, np.asarray(np.rint(limits.min - min(lowest, 0) / scale)).astype(dtype)


def requantised(sums: np.ndarray, sum_scale: np.ndarray, dtype: type = np.uint8) -> Quantised:
    """The rule, for a fitting output. The sums hold the bias, and have the product of the two scales."""
    scale, zero = fitting(sums * sum_scale, dtype)
    return Quantised(saturated(sums.astype(np.float32) * (sum_scale / scale), zero), scale, zero)


def layer(
    op: str, x: Quantised, weights: Quantised, bias: np.ndarray | None = None, **attributes: object
) -> tuple[np.ndarray, np.ndarray]:
    """The sums of a Conv, a ConvTranspose or a MatMul, and their scale."""
    multiply = {"Conv": conv, "ConvTranspose": conv_transpose, "MatMul": np.matmul}[op]
    sums = multiply(x.centred, weights.centred, **attributes)
    axis = -1 if op == "MatMul" else 1
    scale = x.scale * (np.resize(weights.scale, sums.shape[axis]) if weights.scale.ndim else weights.scale)
    return sums + (0 if bias is None else along(bias, axis, sums.ndim)), along(
        np.asarray(scale), axis, sums.ndim
    )


def qlinear(
    graph: Graph,
    op: str,
    x: Quantised,
    weights: Quantised,
    bias: np.ndarray | None = None,
    dtype: type = np.uint8,
    **attributes: Any,  # noqa: ANN401
) -> tuple[str, np.ndarray]:
    """Adds the QLinear form of a Conv or a MatMul, and gives its name and the value that it must have."""
    y = requantised(*layer(op, x, weights, bias, **attributes), dtype)
    inputs = [
        graph.input(x.levels),
        *x.parameters(graph),
        graph.constant(weights.levels),
        *weights.parameters(graph),
    ]
    inputs += [*y.parameters(graph), *([] if bias is None else [graph.constant(bias)])]
    return graph.op(f"QLinear{op}", *inputs, **attributes), y.levels


def qdq(
    graph: Graph,
    op: str,
    x: Quantised,
    weights: Quantised,
    bias: np.ndarray | None = None,
    dtype: type = np.uint8,
    **attributes: Any,  # noqa: ANN401
) -> tuple[str, np.ndarray]:
    """Likewise for the operator between DequantizeLinear and QuantizeLinear. A MatMul's bias is an Add."""
    sums, scale = layer(op, x, weights, bias, **attributes)
    y, inputs = requantised(sums, scale, dtype), [x.as_input(graph), weights.as_constant(graph)]
    if bias is not None:
        flat = scale.reshape(-1) if scale.ndim else scale
        inputs.append(Quantised(bias, flat, np.zeros(flat.shape, np.int32), 0).as_constant(graph))
    product = graph.op(op, *inputs[: 2 if op == "MatMul" else 3], **attributes)
    product = graph.op("Add", product, inputs[2]) if op == "MatMul" and bias is not None else product
    return y.quantise(graph, product), y.levels
