"""Opens the shared library of a build, and closes it after its last use."""

import ctypes
import itertools
import mmap
import os
import struct
import threading
import weakref
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from ingot._descriptors import Signature, text
from ingot._errors import LoadError

_dlclose = ctypes.CFUNCTYPE(c_int, c_void_p)(("dlclose", ctypes.CDLL(None)))
_opened: "weakref.WeakValueDictionary[tuple[int, int], Library]" = weakref.WeakValueDictionary()
_opening = threading.RLock()
_turns = itertools.count(1)
os.register_at_fork(
    before=_opening.acquire, after_in_parent=_opening.release, after_in_child=_opening.release
)


class Library:
    """The system loads a file once, so all the models of one file share one of these."""

    def __init__(self, path: Path, name: str) -> None:
        _check_length(path)
        try:
            self._handle = ctypes.CDLL(_new_spelling(path))
        except OSError as failure:
            reason = str(failure).rpartition(f"{path.name}: ")[2]
            raise LoadError(f"cannot load {path} ({reason}); build it for this system") from None
        # A daemon thread may still be running the model when Python ends.
        weakref.finalize(self, _dlclose, self._handle._handle).atexit = False  # type: ignore[misc]
        self._path, self._name = path, name
        self._weights: dict[tuple[int, int, int], Any] = {}

    def signatures(self, prefix: str) -> list[Signature]:
        """One for each gear. The prefix is an entry's name and an underscore, or empty."""
        signature = self.function(f"{prefix}signature", POINTER(Signature), c_size_t)
        return [pointer.contents for pointer in itertools.takewhile(bool, map(signature, itertools.count()))]

    def has(self, function: str) -> bool:
        return hasattr(self._handle, f"{self._name}_{function}")

    def function(self, name: str, result: type | None, *parameters: type) -> Callable[..., Any]:
        """A call of it releases the GIL. Keep the library for as long as the function."""
        if not self.has(name):
            raise LoadError(f"{self._path} lacks {self._name}_{name}; build it again with --shared")
        function = self._handle[f"{self._name}_{name}"]
        function.restype, function.argtypes = result, parameters
        return function

    def status_text(self, status: int) -> str:
        return text(self.function("status_text", c_char_p, c_int)(status))

    def map_weights(self, path: Path) -> None:
        """An earlier file stays mapped, because a run may still be reading it."""
        with path.open("rb") as file:
            found = os.fstat(file.fileno())
            contents = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if found.st_size else b""
        identity = (found.st_dev, found.st_ino, found.st_size)
        with _opening:
            weights = self._weights.get(identity, np.frombuffer(contents, np.uint8))
            status = self.function("set_weights", c_int, c_void_p, c_size_t)(
                weights.ctypes.data, weights.size
            )
            if status:
                raise LoadError(f"{path}: {self.status_text(status)}; copy it again from that build")
            self._weights[identity] = weights


def open_library(path: Path, name: str) -> Library:
    found = path.stat()
    with _opening:
        library = _opened.get((found.st_dev, found.st_ino)) or Library(path, name)
        _opened[found.st_dev, found.st_ino] = library
    return library


def _new_spelling(path: Path) -> str:
    """For a path that it knows, dlopen gives the library that was there then, and not the rebuilt one."""
    detour = "".join("/." if digit == "1" else "//." for digit in f"{next(_turns):b}")
    return f"{path.parent}{detour}/{path.name}"


def _check_length(path: Path) -> None:
    """dlopen would crash on a file that was cut short. An ELF file ends with the table of its sections."""
    header = struct.Struct("5s35xQ10xHH2x")
    with path.open("rb") as file:
        magic, start, entry_bytes, count = header.unpack(file.read(header.size).ljust(header.size))
    if magic == b"\x7fELF\x02" and start + entry_bytes * count > path.stat().st_size:
        raise LoadError(f"{path} is truncated; copy it again")
