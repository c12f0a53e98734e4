"""The states of a stream: their lengths, and copies of them."""

import operator
from collections.abc import Mapping
from ctypes import Array, addressof, c_int, c_size_t, c_void_p, memmove
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingot import _misfits
from ingot._descriptors import MOST_AXES, TENSOR_BYTES, WRITERS, Tensor
from ingot._errors import Error, InputError
from ingot._library import Library
from ingot._ports import numpy_type


class States:
    """Whoever calls a method holds the stream's turn."""

    def __init__(self, library: Library, workspace: int, manifest: Mapping[str, Any]) -> None:
        self._library, self._workspace = library, workspace
        self._entries = {entry["input"]: entry for entry in manifest.get("states", [])}
        self.lengths = {entry["name"]: entry for entry in manifest.get("lengths", [])}

    def length(self, name: str | None) -> int:
        which = self._which(name)
        return int(
            self._library.function("state_length_in", c_size_t, c_void_p, c_size_t)(self._workspace, which)
        )

    def cut(self, length: int, name: str | None) -> None:
        which, most = self._which(name), self.length(name)
        least = list(self.lengths.values())[which]["low"]
        if not least <= operator.index(length) <= most:
            raise ValueError(f"the state cannot be cut to {length}; give a length from {least} to {most}")
        cut = self._library.function("cut_state_in", c_int, c_void_p, c_size_t, c_size_t)
        cut(self._workspace, which, operator.index(length))

    def get(self) -> dict[str, NDArray[Any]]:
        tensors = (Tensor * len(self._entries))()
        if self.lengths:
            self._call("get_states_in", tensors)
        arrays = {}
        for place, (name, entry) in enumerate(self._entries.items()):
            shape = tensors[place].shape[: tensors[place].rank] if self.lengths else entry["shape"]
            arrays[name] = array = np.empty(shape, _dtype(entry))
            tensors[place].data = array.ctypes.data
            if not self.lengths:
                memmove(array.ctypes.data, self._address(place), array.nbytes)
        if self.lengths:
            self._call("get_states_in", tensors)
        return arrays

    def set(self, states: Mapping[str, Any]) -> None:
        if missing := [name for name in self._entries if name not in states]:
            raise InputError(
                f"the states {_misfits.listed(missing)} are missing; give all that get_state gives"
            )
        if unknown := [name for name in states if name not in self._entries]:
            raise InputError(
                f"there is no state {unknown[0]!r}; the model has {_misfits.listed(list(self._entries))}"
            )
        arrays = [
            _checked(entry, np.asarray(states[name], order="C")) for name, entry in self._entries.items()
        ]
        tensors = (Tensor * len(arrays))()
        for place, array in enumerate(arrays):
            WRITERS[array.ndim](tensors, place * TENSOR_BYTES, array.ctypes.data, array.ndim, *array.shape)
            if not self.lengths:
                memmove(self._address(place), array.ctypes.data, array.nbytes)
        if self.lengths and (status := self._call("set_states_in", tensors)):
            raise InputError(f"the states do not fit: {self._library.status_text(status)}")

    def _which(self, name: str | None) -> int:
        if not self.lengths:
            raise Error("no state of this model has a length; give the axis that grows a range")
        if name is not None and name not in self.lengths:
            raise ValueError(
                f"there is no length {name!r}; the states have {_misfits.listed(list(self.lengths))}"
            )
        return 0 if name is None else list(self.lengths).index(name)

    def _call(self, function: str, tensors: "Array[Tensor]") -> int:
        return int(
            self._library.function(function, c_int, c_void_p, c_void_p)(self._workspace, addressof(tensors))
        )

    def _address(self, place: int) -> int:
        return int(self._library.function("state_in", c_void_p, c_void_p, c_size_t)(self._workspace, place))


def _dtype(entry: Mapping[str, Any]) -> np.dtype[Any]:
    return numpy_type(entry["dtype"], 2 if entry["dtype"] == "bfloat16" else 1)


def _checked(entry: Mapping[str, Any], array: NDArray[Any]) -> NDArray[Any]:
    axes = entry.get("formulas", entry["shape"])
    fits = array.ndim == len(axes) <= MOST_AXES and all(
        size <= most if isinstance(axis, str) else size == most
        for size, axis, most in zip(array.shape, axes, entry["shape"], strict=True)
    )
    if not fits or array.dtype != _dtype(entry):
        room = f", at most {entry['shape']}" if "formulas" in entry else ""
        raise InputError(
            f"state {entry['input']!r} is {entry['dtype']} [{', '.join(map(str, axes))}]{room}, "
            f"and the array is {array.dtype} {list(array.shape)}"
        )
    return array
