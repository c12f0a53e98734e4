"""Cases with sliding windows, for the sweeps of convolutions and pools."""

import math
from collections.abc import Sequence
from typing import Any

from compiler.kernels.sweep import Form, Sweep


def channels_last(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def add_conv(
    sweep: Sweep,
    shape: Sequence[int],
    filters: int,
    kernel: Sequence[int],
    form: Form,
    *,
    last: bool = True,
    constant: bool = True,
    **attributes: Any,  # noqa: ANN401
) -> None:
    """With `last`, the input and the output are channels last in memory, as they are inside a network."""
    order = channels_last(len(shape)) if last else ()
    weight_shape = (filters, shape[1] // attributes.get("group", 1), *kernel)
    weights = sweep.data(weight_shape, form.dtype, 3 / math.prod(weight_shape[1:]) ** 0.5)
    x = sweep.operand(sweep.data(shape, form.dtype), order=order)
    name = sweep.op("Conv", x, sweep.operand(weights, constant=constant), **attributes)
    sweep.finish(name, form, (shape, weight_shape, last, constant, attributes), bias_axis=1, order=order)


def add_pool(
    sweep: Sweep,
    op: str,
    shape: Sequence[int],
    kernel: Sequence[int],
    form: Form,
    *,
    last: bool = True,
    **attributes: object,
) -> None:
    order = channels_last(len(shape)) if last else ()
    x = sweep.operand(sweep.data(shape, form.dtype), order=order)
    name = sweep.op(op, x, kernel_shape=kernel, **attributes)
    sweep.finish(name, form, (op, shape, kernel, last, attributes), bias_axis=1, order=order)


def draw_geometry(sweep: Sweep, rank: int) -> tuple[list[int], list[int], dict[str, list[int]]]:
    """Gives spatial sizes, a kernel and attributes. Every window meets the input, as a pool's must."""
    kernel = [sweep.pick(1, 2, 3, 3, 4) for _ in range(rank)]
    dilations = [sweep.pick(1, 1, 2, 3) for _ in kernel]
    spans = [(taps - 1) * dilation + 1 for taps, dilation in zip(kernel, dilations, strict=True)]
    sizes = [span + sweep.pick(*range(24 // rank)) for span in spans]
    pads = [sweep.pick(*range(taps)) for taps in kernel * 2]
    return (
        sizes,
        kernel,
        {"strides": [sweep.pick(1, 1, 2, 3) for _ in kernel], "dilations": dilations, "pads": pads},
    )
