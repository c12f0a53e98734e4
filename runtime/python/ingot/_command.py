"""Runs the executable, passes on what it says, and raises its errors."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import ingot_command
from ingot._errors import BuildError

_STEP, _ERROR, _CLEAR_LINE = "ingot: info: ", "ingot: error: ", "\r\x1b[K"


def help_text() -> str:
    return subprocess.check_output([ingot_command.executable(), "build", "--help"], text=True)


def build(words: Sequence[str], hear: Callable[[str], None], held: Sequence[int] = ()) -> dict[str, Any]:
    """Gives the result of `ingot build`. It inherits the `held` files, and `hear` gets its notices."""
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            [ingot_command.executable(), "build", "--json", *words],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            env=ingot_command.environment(),
            pass_fds=held,
            encoding="utf-8",
            errors="backslashreplace",
        ) as process,
    ):
        error = ""
        try:
            for line in process.stderr or ():
                if error or line.startswith(_ERROR):
                    error += line
                else:
                    hear(line)
        except BaseException:
            process.terminate()
            raise
        if status := process.wait():
            cause = f"was ended by signal {-status}" if status < 0 else f"failed with status {status}"
            raise BuildError(error.removeprefix(_ERROR).rstrip() or f"ingot {cause}")
        output.seek(0)
        result: dict[str, Any] = json.load(output)
        return result


def say(line: str) -> None:
    """Through Python's own stream, which a notebook shows."""
    print(line, end="", file=sys.stderr, flush=True)


def build_with_progress(words: Sequence[str], held: Sequence[int]) -> None:
    """On a terminal, each step takes the place of the one before, unless the words choose a --log."""
    if not (sys.stderr and sys.stderr.isatty()) or any(word.startswith("--log=") for word in words):
        build(words, say, held)
        return

    def show(line: str) -> None:
        is_step = line.startswith(_STEP)
        say(_CLEAR_LINE + (f"ingot: {line.removeprefix(_STEP).rstrip()}..." if is_step else line))

    try:
        build([*words, "--log=info"], show, held)
    finally:
        say(_CLEAR_LINE)
