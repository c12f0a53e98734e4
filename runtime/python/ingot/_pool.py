"""The threads of a model."""

import operator
import os
import weakref
from ctypes import Array, addressof, c_int, c_size_t, c_void_p

from ingot._errors import LoadError
from ingot._library import Library


class Pool:
    """It serves only the process `owner`, because a fork copies no thread."""

    def __init__(self, library: Library, threads: int | None) -> None:
        most = library.function("max_threads", c_size_t)()
        if threads is not None and threads > most:
            raise LoadError(f"the model was built for at most {most} threads; raise its max_threads")
        hooks = (c_void_p * 4)()
        self.owner, self.hooks = os.getpid(), addressof(hooks)
        if status := library.function("start_pool", c_int, c_size_t, c_void_p)(threads or 0, hooks):
            raise LoadError(f"{library.status_text(status)}; ask for fewer")
        weakref.finalize(self, _stop, library, hooks, self.owner).atexit = False  # type: ignore[misc]


def check_count(threads: int | None) -> None:
    if threads is not None and operator.index(threads) < 1:
        raise ValueError(f"threads is {threads}; give 1 or more, or None for one on each CPU")


def _stop(library: Library, hooks: "Array[c_void_p]", owner: int) -> None:
    if os.getpid() == owner:
        library.function("stop_pool", None, c_void_p)(hooks)
