"""Small models whose callers choose the sizes, for the tests of the flags, the C API and the binary."""

import numpy as np
import onnx

from command_support import make_model, node, value

RANGES = ["--dim=batch=1..4", "--dim=length=0..9", "--dim=past=0~5"]


def appending() -> onnx.ModelProto:
    """y = concat(old, x + bias) * mask, and negated = -bias."""
    nodes = [
        node("Add", "x bias", "new"),
        node("Concat", "old new", "all", axis=1),
        node("Mul", "all mask", "y"),
        node("Neg", "bias", "negated"),
    ]
    inputs = [
        value("x", ["batch", "length"]),
        value("old", ["batch", "past"]),
        value("mask", ["batch", "past + length"]),
        value("bias", [1]),
    ]
    return make_model(nodes, inputs, [value("y", None), value("negated", None)])


def appended(batch: int, length: int, past: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Inputs for that model, and its y."""
    random = np.random.default_rng([batch, length, past])
    shapes = {"x": (batch, length), "old": (batch, past), "mask": (batch, past + length), "bias": (1,)}
    given = {name: random.standard_normal(shape).astype(np.float32) for name, shape in shapes.items()}
    return given, np.concatenate([given["old"], given["x"] + given["bias"]], 1) * given["mask"]


def negating(*shapes: list[int | str | None]) -> onnx.ModelProto:
    """Output yN is minus input xN."""
    numbers = range(len(shapes))
    return make_model(
        [node("Neg", f"x{n}", f"y{n}") for n in numbers],
        [value(f"x{n}", shapes[n]) for n in numbers],
        [value(f"y{n}", None) for n in numbers],
    )
