"""Layers of bfloat16 terms in NumPy, to the bit. Sums go in the order that docs/numerics.md promises."""

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

Product = Callable[[np.ndarray, np.ndarray], np.ndarray]


def rounded(x: np.ndarray) -> np.ndarray:
    return x.astype(ml_dtypes.bfloat16).astype(np.float32)


def split(x: np.ndarray, count: int) -> list[np.ndarray]:
    return [rounded(x), rounded(x - rounded(x))][:count]


def matmul(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    sums = np.float32(0)
    for k in range(left.shape[-1]):
        sums = (sums + left[..., k, None].astype(np.float64) * right[..., k, None, :]).astype(np.float32)
    return sums


def conv(x: np.ndarray, weights: np.ndarray, pad: int = 0, groups: int = 1) -> np.ndarray:
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape[2:], axis=(2, 3))
    parts = []
    for seen, taps in zip(np.split(windows, groups, axis=1), np.split(weights, groups), strict=True):
        rows = np.moveaxis(seen, 1, -1)
        columns = np.moveaxis(taps, 1, -1).reshape(len(taps), -1).T
        parts.append(matmul(rows.reshape(*rows.shape[:3], -1), columns))
    return np.moveaxis(np.concatenate(parts, axis=-1), -1, 1)


def conv_transpose(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """With a stride of 2."""
    spaced = np.zeros((*x.shape[:2], 2 * x.shape[2] - 1, 2 * x.shape[3] - 1), np.float32)
    spaced[..., ::2, ::2] = x
    return conv(spaced, weights.swapaxes(0, 1)[..., ::-1, ::-1], pad=weights.shape[2] - 1)


@dataclass(frozen=True)
class Terms:
    weights: int
    activations: int
    stack: str = "exact"

    @property
    def flags(self) -> list[str]:
        values = {"WEIGHT_TERMS": self.weights, "ACT_TERMS": self.activations, "TERM_STACK": self.stack}
        knobs = [f"--knob={name}={value}" for name, value in values.items()]
        return ["--precision_mode_v2=mixed_bfloat16", *knobs]

    def sums(self, product: Product, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        inputs, parts = split(x, self.activations), split(weights, self.weights)
        if self.stack == "all":
            return product(sum(inputs), sum(parts))
        small = [product(inputs[0], low) for low in parts[1:]] + [
            product(low, parts[0]) for low in inputs[1:]
        ]
        return product(inputs[0], parts[0]) + sum(small)

    def stored(self, x: np.ndarray) -> np.ndarray:
        return x if self.activations == 2 else rounded(x)
