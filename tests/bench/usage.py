"""Runs a command, and measures its time and its peak memory."""

import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Usage:
    stdout: str
    seconds: float
    cpu_seconds: float  # user and system, with its children
    peak_bytes: int  # resident, of the command or of its largest child


def run_measured(command: Command) -> Usage:
    """Raises CalledProcessError if the command fails. Its standard error passes through."""
    # A child starts with its parent's ru_maxrss, so the parent must be small: GNU time, not Python.
    with tempfile.NamedTemporaryFile("r") as figures:
        start = time.perf_counter()
        process = subprocess.run(
            ["time", "--format=%U %S %M", f"--output={figures.name}", *command],
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, " ".join(map(str, command)))
        user, system, kibibytes = figures.read().split()
        return Usage(process.stdout, seconds, float(user) + float(system), 1024 * int(kibibytes))
