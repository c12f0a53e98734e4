"""A model's inputs and outputs, and their values in the forms that ONNX Runtime takes and gives."""

import contextlib
import importlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ingot._descriptors import FIXED, MEASURED, Axis, TensorInfo, text
from ingot._errors import InputError

_ONNX_NAMES = {"float32": "float", "float64": "double"}
# What a list's numbers may be, by the kind of the input's type. Any other is a float.
_LIST_KINDS = {"b": "b", "i": "biu", "u": "biu"}


@dataclass
class NodeArg:
    """An axis is a size, the name of a range, a formula of those, or None if gears or the data decide it."""

    __module__ = "ingot"
    name: str
    type: str
    shape: list[int | str | None]


class Port:
    """One input or output, from its entry in the manifest and its description in each gear."""

    def __init__(self, entry: Mapping[str, Any], infos: Sequence[TensorInfo]) -> None:
        self.name: str = entry["name"]
        self.type: str = entry["dtype"]
        self.dtype = numpy_type(self.type, infos[0].element_bytes)
        self.gears: list[list[Axis]] = [info.axes[: info.rank] if info.rank else [] for info in infos]
        self.is_measured = any(axis.kind == MEASURED for axes in self.gears for axis in axes)
        self._labels = np.array(entry["labels"], object) if "labels" in entry else None
        self._columns: list[str] | list[int] | None = entry.get("column_labels")
        self.is_labelled = self._labels is not None or self._columns is not None

    def node_arg(self) -> NodeArg:
        if self._columns is not None:
            key = "string" if any(isinstance(label, str) for label in self._columns) else "int64"
            return NodeArg(self.name, f"seq(map({key},tensor(float)))", [])
        element = "string" if self._labels is not None else _ONNX_NAMES.get(self.type, self.type)
        choices = [{_size(axis) for axis in axes} for axes in zip(*self.gears, strict=False)]
        shape = [sizes.pop() if len(sizes) == 1 else None for sizes in choices]
        return NodeArg(self.name, f"tensor({element})", shape)

    def take(self, value: object) -> NDArray[Any]:
        """Converts a list, but never an array's type. Copies only what has gaps or is not aligned."""
        if isinstance(value, list | tuple | int | float) and not isinstance(value, np.generic):
            return self._from_list(value)
        array = np.asarray(value)
        is_bare = self.dtype.isbuiltin != 1 and array.dtype == np.dtype(f"V{self.dtype.itemsize}")
        if array.dtype != self.dtype and not is_bare:
            given = (
                f"{array.dtype}; convert it with astype" if hasattr(value, "dtype") else type(value).__name__
            )
            raise InputError(f"input {self.name!r} must be an array of {self.type}, and is {given}")
        return array if array.flags.c_contiguous and array.flags.aligned else array.copy()

    def labelled(self, array: NDArray[Any]) -> object:
        """Gives strings for their indices, and ZipMap's dictionaries for its scores."""
        if self._labels is not None:
            return self._labels[array.ravel()].reshape(array.shape)
        return [dict(zip(self._columns or (), row, strict=True)) for row in array.tolist()]

    def _from_list(self, value: object) -> NDArray[Any]:
        try:
            given = np.array(value)
            is_number = given.dtype.kind in _LIST_KINDS.get(self.dtype.kind, "biuf") or given.size == 0
            if is_number and self.dtype.type is not np.void:
                array = given.astype(self.dtype, order="C")
                if "float" in self.type or np.array_equal(array, given):
                    return array
        except ValueError:
            raise InputError(f"input {self.name!r} has rows of different lengths; pad them") from None
        raise InputError(f"input {self.name!r} is {self.type}, which cannot hold the values that were given")


def _size(axis: Axis) -> int | str | None:
    return axis.most if axis.kind == FIXED else text(axis.name) if axis.name else None


def numpy_type(name: str, element_bytes: int) -> np.dtype[Any]:
    """What NumPy lacks comes from ml_dtypes, or is bare bytes, with which nobody can compute by mistake."""
    if name in np.sctypeDict:
        return np.dtype(name)
    with contextlib.suppress(ImportError):
        types, stem = importlib.import_module("ml_dtypes"), re.sub(r"^float\d(?=e)", r"\g<0>_", name)
        for spelling in (stem, f"{stem}fn", f"{stem}fnu"):
            if hasattr(types, spelling):
                return cast("np.dtype[Any]", np.dtype(getattr(types, spelling)))
    return np.dtype(f"V{element_bytes}")
