"""The user's compiled models: a folder for each fingerprint, which appears whole or not at all.

A build goes into KEY.draft while its process holds KEY.lock, and is then renamed.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from ingot._errors import BuildError
from ingot._folder import MANIFEST

_UNUSED_SECONDS = 30 * 24 * 3600
_BLOCK_BYTES = 1 << 20


def default_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "")
    return Path(base if base.startswith("/") else "~/.cache", "ingot", "models")


def open_folder(chosen: str | os.PathLike[str] | None) -> Path:
    """What lies there gets executed, so nobody else may write to it."""
    folder = Path(default_folder() if chosen is None else chosen).expanduser().absolute()
    remedy = "name another with cache= or $XDG_CACHE_HOME"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as failure:
        raise BuildError(f"cannot make the cache's folder {folder} ({failure.strerror}); {remedy}") from None
    found = folder.stat()
    if found.st_uid != os.geteuid() or found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise BuildError(f"others can write to the cache's folder {folder}; make it yours alone, or {remedy}")
    return folder


def is_whole(entry: Path) -> bool:
    """Checks what will be loaded, which a loss of power may have cut short. Notes the use, for `sweep`."""
    try:
        manifest = json.loads((entry / MANIFEST).read_bytes())
        loaded = [manifest[key] for key in ("library", "weights_file") if key in manifest]
        is_intact = all(_sha256(entry / file) == manifest["files"][file] for file in loaded)
    except (OSError, ValueError, LookupError, TypeError):
        return False
    with contextlib.suppress(OSError):  # an image may have a cache that is read-only
        os.utime(entry)
    return is_intact and bool(loaded)


@contextlib.contextmanager
def drafting(entry: Path, waits: bool = True) -> Iterator[tuple[Path, int]]:
    """Gives the place for a new folder, and the lock, which a process that writes there must inherit."""
    draft = entry.with_suffix(".draft")
    with entry.with_suffix(".lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
        try:
            shutil.rmtree(draft, ignore_errors=True)
            yield draft, lock.fileno()
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            fcntl.flock(lock, fcntl.LOCK_UN)  # closing is not enough after a fork


def publish(draft: Path, entry: Path) -> None:
    shutil.rmtree(entry, ignore_errors=True)  # a damaged one
    draft.rename(entry)


def sweep(folder: Path) -> None:
    """Removes the drafts of processes that were killed, and the entries that nobody has used for long."""
    keys = {
        path.stem for path in folder.iterdir() if re.fullmatch(r"[0-9a-f]{64}(\.draft|\.lock)?", path.name)
    }
    for entry in (folder / key for key in keys):
        with contextlib.suppress(OSError), drafting(entry, waits=False):
            lock = entry.with_suffix(".lock")
            if time.time() - (entry if entry.exists() else lock).stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(entry, ignore_errors=True)
                lock.unlink()


def _sha256(path: Path) -> str:
    hasher = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            hasher.update(block)
    return hasher.hexdigest()
