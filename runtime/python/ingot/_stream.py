"""The one workspace of a model that keeps a state, or a count of random draws, from run to run."""

import os
import threading
import weakref
from ctypes import c_int, c_uint64, c_void_p

from ingot._library import Library

_streams: "weakref.WeakSet[Stream]" = weakref.WeakSet()
_listing = threading.RLock()
_paused: list["Stream"] = []


class Stream:
    """Whoever uses the workspace holds `turn`."""

    def __init__(self, library: Library, workspace: int) -> None:
        self._library, self._workspace = library, workspace
        self.turn = threading.RLock()
        with _listing:
            _streams.add(self)

    def reset(self) -> None:
        with self.turn:
            self._library.function("reset_in", None, c_void_p)(self._workspace)

    def seed(self, seed: int) -> None:
        with self.turn:
            self._library.function("seed_in", c_int, c_void_p, c_uint64)(self._workspace, seed)


def _pause() -> None:
    """A child would inherit a workspace that is locked for ever, by a thread that it does not have."""
    _listing.acquire()
    for stream in list(_streams):
        stream.turn.acquire()
        _paused.append(stream)


def _resume() -> None:
    while _paused:
        _paused.pop().turn.release()
    _listing.release()


os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume)
