"""From a model and its settings to a loaded library, by way of the cache."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from ingot import _cache, _command, _keywords, _pool
from ingot._errors import BuildError
from ingot._model import Model, load

_DEFAULT_MAX_THREADS = 8


class ModelProto(Protocol):
    """onnx.ModelProto, without the need for that package."""

    def SerializeToString(self) -> bytes: ...


def compile(
    model: str | os.PathLike[str] | bytes | ModelProto,
    *,
    threads: int | None = None,
    cache: str | os.PathLike[str] | None = None,
    **settings: object,
) -> Model:
    """Builds a model, unless the cache has it, and loads it.

    `model` is the path of an ONNX or TFLite file or of a description, an onnx.ModelProto, or a file's bytes.
    `settings` are the flags of `ingot build`, as in exact=True or dim={"length": "1..512"}.
    By default there is a thread for each CPU, up to max_threads, and the cache is ~/.cache/ingot/models.
    """
    _pool.check_count(threads)
    if threads is not None and threads > _DEFAULT_MAX_THREADS:
        settings.setdefault("max_threads", threads)
    folder = _cache.open_folder(cache)
    with tempfile.TemporaryDirectory(prefix="ingot-python-") as scratch:
        words = [f"--model={_path_of(model, Path(scratch))}", "--shared", "--no_binary"]
        words += _keywords.flags(settings, Path(scratch))
        try:
            entry = _entry_for(words, folder)
        except BuildError as failure:
            raise BuildError(str(failure).replace(f"{scratch}/", "")) from None
    return load(entry, threads)


def _path_of(model: str | os.PathLike[str] | bytes | ModelProto, scratch: Path) -> str:
    if isinstance(model, str | os.PathLike):
        return os.fspath(model)
    if not (isinstance(model, bytes) or hasattr(model, "SerializeToString")):
        raise TypeError(f"the model is a {type(model).__name__}; give a path or an onnx.ModelProto")
    path = scratch / "graph.onnx"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return str(path)


def _fingerprint(words: Sequence[str], notices: list[str]) -> str:
    return str(_command.build([*words, "--fingerprint"], notices.append)["fingerprint"])


def _entry_for(words: Sequence[str], folder: Path) -> Path:
    notices: list[str] = []
    entry = folder / _fingerprint(words, notices)
    if not _cache.is_whole(entry):
        try:
            _cache.sweep(folder)
            with _cache.drafting(entry) as (draft, lock):
                if not _cache.is_whole(entry):  # or another process has built it meanwhile
                    _command.build_with_progress([*words, "-o", str(draft)], [lock])
                    if _fingerprint(words, []) != entry.name:
                        raise BuildError("the model's files changed during the build; compile it again")
                    _cache.publish(draft, entry)
                    return entry
        except OSError as failure:
            raise BuildError(f"cannot write to the cache in {folder} ({failure.strerror})") from None
    _command.say("".join(notices))
    return entry
