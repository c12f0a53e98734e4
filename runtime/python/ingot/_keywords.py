"""Spells the keywords of `compile` as the flags of `ingot build`, whose help says what form each has."""

import functools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from ingot import _command

# These decide where a build goes and what it leaves, or would do nothing for a model from the cache.
_RESERVED = {
    *("model", "o", "folder", "output", "all", "j", "jobs", "json", "help", "fingerprint"),
    *("shared", "static", "no_binary", "no_compile", "depfile", "dump_after"),
}
_SEPARATORS = {"input_shape": ":", "state": ":"}
# What would end a name in that flag, and so is written as \xNN.
_ESCAPED = {"input_shape": ";", "const_input": "="}


def flags(settings: Mapping[str, object], scratch: Path) -> Iterator[str]:
    """An array is saved in the folder `scratch`."""
    for key, value in settings.items():
        if key in _RESERVED:
            raise TypeError(
                f"compile takes no {key!r}; run `ingot build --shared` with it, and call ingot.load"
            )
        if isinstance(value, bool | np.bool_) and _is_switch(key):
            yield from [f"--{key}"] if value else []
        elif isinstance(value, Mapping | list | tuple):
            if "May be repeated." not in _help().get(key, "May be repeated."):
                raise TypeError(f"{key} takes one value; write it as the text that follows --{key}")
            yield from (f"--{key}={item}" for item in _items(key, value, scratch))
        elif value is not None:
            yield f"--{key}={_text(value)}"


def _items(
    key: str, values: Mapping[str, object] | list[object] | tuple[object, ...], scratch: Path
) -> Iterator[str]:
    if not isinstance(values, Mapping):
        yield from map(_text, values)
        return
    escapes = {ord(character): f"\\x{ord(character):02x}" for character in _ESCAPED.get(key, "")}
    for place, (name, value) in enumerate(values.items()):
        text = _text(value)
        if key == "const_input" and not isinstance(value, str | os.PathLike):
            np.save(text := str(scratch / f"constant_{place}.npy"), np.asarray(value, order="C"))
        yield name.translate(escapes) + _SEPARATORS.get(key, "=") + text


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_text, value))
    if isinstance(value, bool | np.bool_):
        return str(int(value))
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)


def _is_switch(key: str) -> bool:
    return _help().get(key, "").startswith("\n")


@functools.cache
def _help() -> dict[str, str]:
    """Gives two lines for each flag or alias: the name of its value, if any, and its text."""
    entries = re.findall(r"(?m)^   --(\w+) ?(\S*)(.*(?:\n {4}.*)*)", _command.help_text())
    texts = {key: f"{value}\n{' '.join(text.split())}" for key, value, text in entries}
    aliases = {
        name: text for text in texts.values() for name in re.findall(r"--(\w+)", text.partition(" Also ")[2])
    }
    return aliases | texts
