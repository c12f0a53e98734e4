"""Finds the input behind a refusal. The C only says that a shape is wrong, and not which."""

from collections.abc import Callable, Collection, Sequence

from ingot._descriptors import DERIVED, FIXED, GIVEN, Axis, text
from ingot._ports import Port

Shape = tuple[int, ...]


def of_names(inputs: Sequence[Port], given: Collection[str]) -> str:
    names = [port.name for port in inputs]
    faults = [f"there is no input {name!r}" for name in given if name not in names]
    faults += [f"input {name!r} is missing" for name in names if name not in given]
    return f"{', and '.join(faults)}; the model takes {listed(names)}"


def listed(names: Sequence[str], most: int = 8) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest or "none"


def of_shapes(
    inputs: Sequence[Port], shapes: Sequence[Shape], shapes_for: Callable[[], Sequence[Shape]]
) -> str | None:
    """`shapes_for` gives the shapes that follow from the sizes that the C has found."""
    gears = list(range(len(inputs[0].gears))) if inputs else []
    chooser = ""
    for port, shape in zip(inputs, shapes, strict=True):
        fitting = [gear for gear in gears if _fits(port.gears[gear], shape)]
        if not fitting:
            choices = " or ".join(dict.fromkeys(_shown(port.gears[gear]) for gear in gears))
            return f"{_has(port, shape)}, but{chooser} the model was built for {choices}"
        if fitting != gears:
            gears, chooser = fitting, f" with that of {port.name!r}"

    first: dict[int, tuple[Port, int]] = {}
    for port, shape in zip(inputs, shapes, strict=True):
        for axis, size in zip(port.gears[gears[0]], shape, strict=True):
            other, wanted = first.setdefault(axis.place, (port, size)) if axis.kind == GIVEN else (port, size)
            if size != wanted:
                return f"{_has(port, shape)}, but {text(axis.name)} is {wanted} in input {other.name!r}"

    for port, shape, derived in zip(inputs, shapes, shapes_for(), strict=True):
        if shape != derived:
            return f"{_has(port, shape)}, but {_shown(port.gears[gears[0]])} is {list(derived)} in this run"
    return None


def _has(port: Port, shape: Shape) -> str:
    return f"input {port.name!r} has the shape {list(shape)}"


def _fits(axes: Sequence[Axis], shape: Shape) -> bool:
    return len(axes) == len(shape) and all(
        axis.kind == DERIVED or axis.least <= size <= axis.most
        for axis, size in zip(axes, shape, strict=True)
    )


def _shown(axes: Sequence[Axis]) -> str:
    def size(axis: Axis) -> str:
        if axis.kind == FIXED:
            return str(axis.most)
        return text(axis.name or b"?") + (f"={axis.least}..{axis.most}" if axis.kind == GIVEN else "")

    return f"[{', '.join(map(size, axes))}]"
