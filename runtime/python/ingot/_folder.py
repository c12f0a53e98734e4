"""Finds a build in an output folder."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ingot._errors import LoadError

MANIFEST = "manifest.json"


@contextlib.contextmanager
def reading(place: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Gives the folder and the manifest of DIR, DIR/NAME or a manifest. No build replaces them meanwhile."""
    folder = (place if place.is_dir() else place.parent).absolute()
    with contextlib.ExitStack() as stack:
        try:
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            with contextlib.suppress(OSError):  # where nothing can lock, nothing can build
                fcntl.flock(descriptor, fcntl.LOCK_SH)
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a fork shares the descriptor
            yield folder, _manifest(place)
        except OSError as failure:
            raise LoadError(f"cannot read {failure.filename or place} ({failure.strerror})") from None


def name_of(manifest: dict[str, Any]) -> str:
    return str(manifest["settings"]["name"]["value"])


def _manifest(place: Path) -> dict[str, Any]:
    is_named = not place.is_dir() and not place.name.endswith(MANIFEST)
    named = [place.with_name(f"{place.name}.{MANIFEST}"), place.with_name(MANIFEST)] if is_named else []
    for path in filter(Path.is_file, named or [place / MANIFEST, place]):
        try:
            manifest: dict[str, Any] = json.loads(path.read_bytes())
            if name_of(manifest) != place.name and is_named:
                continue
        except (ValueError, LookupError, TypeError):
            raise LoadError(f"{path} is damaged, or is not ingot's; build the model again") from None
        if manifest.get("library") not in manifest.get("files", ()):
            raise LoadError(f"the build in {place} has no library; build it with --shared")
        return manifest
    remedy = "name a folder of `ingot build --shared`, or give a model's file to ingot.compile"
    raise LoadError(f"there is no build at {place}; {remedy}")
