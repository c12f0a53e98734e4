"""Finds the executable `ingot` and the tools that pip installed for it, and starts it as the command.

It stands outside the package `ingot`, and imports little, so that the command does not wait for NumPy.
"""

# ruff: noqa: PTH113, PTH118
import os
import signal
import sys
from importlib.machinery import PathFinder


def executable() -> str:
    """Gives the path of the wheel's executable, or in a checkout that of build/ingot."""
    # An editable install has two folders in __path__.
    places = [os.path.join(folder, "bin", "ingot") for folder in __path__]
    places.append(os.path.normpath(os.path.join(__file__, "../../../../build/ingot")))
    for place in places:
        if os.path.isfile(place):
            return place
    raise FileNotFoundError(f"{places[0]} is missing; install ingot again, or in a checkout run models/demo")


def environment() -> dict[str, str]:
    """Gives the environment to run the executable in. Its PATH finds the tools by their bare names."""
    # The pinned formatter comes first, because another version would give other bytes.
    formatter, zig = _folders("clang_format", "data", "bin"), _folders("ziglang")
    return os.environ | {"PATH": os.pathsep.join(formatter + os.get_exec_path() + zig)}


def main() -> None:
    """Becomes the executable."""
    # Python ignores SIGPIPE, and ingot would take that for its caller's wish.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(executable(), sys.argv, environment())


def _folders(package: str, *inner: str) -> list[str]:
    spec = PathFinder.find_spec(package)
    folders = spec.submodule_search_locations if spec and spec.origin else None
    return [os.path.join(folder, *inner) for folder in folders or []]
