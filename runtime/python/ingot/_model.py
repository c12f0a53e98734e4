"""A loaded model, and its runs."""

import mmap
import operator
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from ctypes import addressof, c_char, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ingot import _folder, _misfits, _pool
from ingot._descriptors import MOST_AXES, TENSOR_BYTES, WRITERS, Signature, Tensor, text
from ingot._errors import Error, InputError, LoadError, RunError
from ingot._library import open_library
from ingot._ports import NodeArg, Port
from ingot._states import States
from ingot._stream import Stream


class _Call:
    """The memory of one run at a time. The names that end in `_at` are addresses."""

    def __init__(self, signature: Signature, workspace: NDArray[np.uint8]) -> None:
        self.workspace, self.workspace_at = workspace, workspace.ctypes.data
        self.inputs = (Tensor * signature.input_count)()
        outputs = (Tensor * signature.output_count)()
        self.outputs = list(outputs)
        self.sizes = (c_size_t * signature.size_count)()
        self.inputs_at, self.outputs_at, self.sizes_at = map(addressof, (self.inputs, outputs, self.sizes))


class Model:
    """What `compile` and `load` give. Any number of threads may use it at once."""

    __module__ = "ingot"
    folder: Path
    """The build, with its C and its report."""
    manifest: dict[str, Any]
    labels: list[str]
    """The names of the classes, if the model has them."""
    entries: "dict[str, Model]"
    """By name, if a description lists them. They share the state and the threads."""

    def __init__(self, folder: Path, manifest: dict[str, Any], threads: int | None) -> None:
        self.folder, self.manifest, self._threads = folder, manifest, threads
        self._library = library = open_library(folder / manifest["library"], _folder.name_of(manifest))
        if not library.function("supported", c_int)():
            target = manifest["settings"]["target"]["value"]
            raise LoadError(f"{folder} was built for {target}, which this CPU lacks; choose another --target")
        if "weights_file" in manifest:
            library.map_weights(folder / manifest["weights_file"])
        workspace_bytes = library.function("workspace_bytes", c_size_t)()
        # NumPy asks for huge pages, of which the first token would fill a whole cache's.
        self._workspace: NDArray[np.uint8] = (
            np.frombuffer(mmap.mmap(-1, workspace_bytes, mmap.MAP_PRIVATE), np.uint8)
            if "lengths" in manifest
            else np.zeros(workspace_bytes, np.uint8)
        )
        self._stream = Stream(library, self._workspace.ctypes.data) if library.has("reset_in") else None
        self._states = States(library, self._workspace.ctypes.data, manifest)
        self._pool = _pool.Pool(library, threads)
        self.labels, self.entries = [], {}
        if "entries" in manifest:
            self.entries = {part["name"]: self._entry(part) for part in manifest["entries"]}
        else:
            self._bind("", manifest)

    def _entry(self, part: dict[str, Any]) -> "Model":
        entry = object.__new__(Model)
        vars(entry).update(vars(self))
        if not self._stream:  # then entries may run at the same time
            entry._workspace = np.zeros(self._workspace.size, np.uint8)
        entry._bind(f"{part['name']}_", part)
        return entry

    def _bind(self, prefix: str, part: dict[str, Any]) -> None:
        library = self._library
        self._signatures, self._lengths = library.signatures(prefix), part.get("lengths", [])
        self._inputs, self._outputs = self._ports(part, "inputs"), self._ports(part, "outputs")
        self._output_places = {port.name: place for place, port in enumerate(self._outputs)}
        self._unfinished = [
            place for place, port in enumerate(self._outputs) if port.is_measured or port.is_labelled
        ]
        if library.has(f"{prefix}label"):
            label = library.function(f"{prefix}label", c_char_p, c_int64)
            self.labels = [text(raw) for raw in takewhile(lambda raw: raw is not None, map(label, count()))]

        self._sizes_of = library.function(f"{prefix}sizes_of", c_int, c_void_p, c_void_p)
        self._shapes_for = library.function(f"{prefix}shapes_for", c_int, c_void_p, c_void_p, c_void_p)
        self._run = library.function(f"{prefix}run_tensors_in", c_int, c_void_p, c_void_p, c_void_p, c_void_p)
        if library.has(f"{prefix}sizes_of_in"):  # some sizes are the state's
            sizes_of = library.function(f"{prefix}sizes_of_in", c_int, c_void_p, c_void_p, c_void_p)
            self._sizes_of = partial(sizes_of, self._workspace.ctypes.data)
        self._idle = [_Call(self._signatures[0], self._workspace)]

    def _refuse_entries(self) -> None:
        if self.entries:
            names = _misfits.listed(list(self.entries))
            raise Error(f"this model has entries; use model.entries[NAME] with one of {names}")

    def __repr__(self) -> str:
        return f"<ingot.Model {_folder.name_of(self.manifest)} in {self.folder}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a model cannot be pickled or copied; call ingot.load(model.folder) for another")

    def get_inputs(self) -> list[NodeArg]:
        self._refuse_entries()
        return [port.node_arg() for port in self._inputs]

    def get_outputs(self) -> list[NodeArg]:
        self._refuse_entries()
        return [port.node_arg() for port in self._outputs]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Any]:
        """Gives new arrays for the named outputs, or for all.

        Of ONNX Runtime's RunOptions, only `terminate` has a meaning here, and it is read before the run.
        """
        self._refuse_entries()
        places = self._places_of(output_names) if output_names else None
        if run_options is not None and getattr(run_options, "terminate", False):
            raise RunError("run_options.terminate is set, so nothing ran")
        arrays = self._arrays_of(input_feed)
        try:
            call = self._idle.pop()
        except IndexError:
            workspace = self._workspace if self._stream else np.zeros(self._workspace.size, np.uint8)
            call = _Call(self._signatures[0], workspace)
        try:
            if self._stream is None:
                results = self._run_in(call, arrays)
            else:
                with self._stream.turn:
                    results = self._run_in(call, arrays)
        finally:
            self._idle.append(call)
        return results if places is None else [results[place] for place in places]

    def reset(self) -> None:
        """Starts a new stream: every state is zero, and random numbers start again from their seed."""
        if self._stream:
            self._stream.reset()

    def state_length(self, name: str | None = None) -> int:
        """The size that a dimension of the states has now; by default the first that runs change."""
        with self._turn():
            return self._states.length(name)

    def cut_state(self, length: int, name: str | None = None) -> None:
        """Keeps only the first rows of the states along that dimension, to use a prefix again."""
        with self._turn():
            self._states.cut(length, name)

    def get_state(self) -> dict[str, NDArray[Any]]:
        """Gives copies of the states, by the names of their inputs."""
        with self._turn():
            return self._states.get()

    def set_state(self, states: Mapping[str, Any]) -> None:
        """Replaces all the states, as `get_state` gives them."""
        with self._turn():
            self._states.set(states)

    def _turn(self) -> AbstractContextManager[object]:
        return self._stream.turn if self._stream else nullcontext()

    def seed(self, seed: int) -> None:
        """Sets the seed of the model's random operators, which is 0 at first."""
        if not (self._stream and self._library.has("seed_in")):
            raise Error("this model draws no random numbers, so it has no seed")
        if not 0 <= operator.index(seed) < 2**64:
            raise ValueError(f"the seed is {seed}; give one from 0 to 2**64 - 1")
        self._stream.seed(operator.index(seed))

    def _ports(self, part: dict[str, Any], side: str) -> list[Port]:
        gears = self._signatures
        names = [
            text(info.name) for info in getattr(gears[0], side)[: getattr(gears[0], f"{side[:-1]}_count")]
        ]
        entries = part[side]
        if names != [entry["name"] for entry in entries]:
            raise LoadError(
                f"the library in {self.folder} is not its manifest's; copy the whole folder again"
            )
        return [Port(entry, [getattr(gear, side)[i] for gear in gears]) for i, entry in enumerate(entries)]

    def _places_of(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise InputError(f"the outputs' names must be a list; write [{names!r}]")
        try:
            return [self._output_places[name] for name in names]
        except KeyError as failure:
            known = _misfits.listed(list(self._output_places))
            raise InputError(f"there is no output {failure}; the model gives {known}") from None

    def _arrays_of(self, feed: Mapping[str, Any]) -> list[NDArray[Any]]:
        if len(feed) != len(self._inputs):
            raise InputError(_misfits.of_names(self._inputs, feed))
        arrays = []
        for port in self._inputs:
            if port.name not in feed:
                raise InputError(_misfits.of_names(self._inputs, feed))
            value = feed[port.name]
            is_ready = type(value) is np.ndarray and value.dtype == port.dtype and value.flags.carray
            arrays.append(value if is_ready else port.take(value))
        return arrays

    def _run_in(self, call: _Call, arrays: list[NDArray[Any]]) -> list[Any]:
        for place, array in enumerate(arrays):
            if array.ndim > MOST_AXES:
                self._fail(call, arrays, None)
            WRITERS[array.ndim](call.inputs, place * TENSOR_BYTES, _address(array), array.ndim, *array.shape)
        if status := self._sizes_of(call.inputs_at, call.sizes_at):
            self._fail(call, arrays, status)
        self._shapes_for(call.sizes_at, None, call.outputs_at)

        results: list[Any] = []
        for port, tensor in zip(self._outputs, call.outputs, strict=False):
            room = tensor.bytes // port.dtype.itemsize if port.is_measured else tensor.shape[: tensor.rank]
            results.append(result := np.empty(room, port.dtype))
            tensor.data = _address(result)

        pool = self._pool
        if pool.owner != os.getpid():
            pool = self._pool = _pool.Pool(self._library, self._threads)
        if status := self._run(call.workspace_at, pool.hooks, call.inputs_at, call.outputs_at):
            self._fail(call, arrays, status)

        for place in self._unfinished:
            port, tensor = self._outputs[place], call.outputs[place]
            if port.is_measured:  # in place, which frees the rest of its room
                results[place].resize(tensor.shape[: tensor.rank], refcheck=False)
            if port.is_labelled:
                results[place] = port.labelled(results[place])
        return results

    def _fail(self, call: _Call, arrays: list[NDArray[Any]], status: int | None) -> NoReturn:
        def shapes_for() -> list[_misfits.Shape]:
            self._shapes_for(call.sizes_at, call.inputs_at, None)
            return [tuple(tensor.shape[: tensor.rank]) for tensor in call.inputs]

        for place, length in enumerate(self._lengths):
            name = list(self._states.lengths)[length.get("which", place)]
            if (now := self._states.length(name)) > length["high"]:
                raise RunError(
                    f"the state is full: {name} is {now}, and this build takes up to {length['high']}; "
                    "call cut_state or reset, or compile with a wider range"
                )
        shapes = [array.shape for array in arrays]
        if misfit := _misfits.of_shapes(self._inputs, shapes, shapes_for):
            raise InputError(misfit)
        given = ", ".join(
            f"{port.name!r} {list(shape)}" for port, shape in zip(self._inputs, shapes, strict=True)
        )
        raise RunError(f"{self._library.status_text(status or 0)}; the inputs were {given or 'none'}")


def load(folder: str | os.PathLike[str], threads: int | None = None) -> Model:
    """Loads what `ingot build --shared` wrote. DIR/NAME is one of several models in a folder.

    By default there is a thread for each CPU, up to the build's max_threads.
    """
    _pool.check_count(threads)
    with _folder.reading(Path(folder).expanduser()) as (found, manifest):
        return Model(found, manifest, threads)


def _address(array: NDArray[Any]) -> int:
    try:  # in a tenth of the time
        return addressof(c_char.from_buffer(array))  # type: ignore[arg-type, unused-ignore]
    except (TypeError, ValueError):  # it is read-only or empty, or has a type from ml_dtypes
        return int(array.ctypes.data)
