"""Runs a program with fault_shim.c, which fills the disk or sends a signal at one of its calls."""

import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

import shortcuts
from command_support import SECONDS, Word, environment

SHIM = Path(__file__).with_name("fault_shim.c")


def _compile_shim(folder: Path) -> None:
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, SHIM, "-o", folder / "shim.so", "-ldl"], check=True)


def heed_interrupts() -> None:
    """A background job inherits an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def run(command: Sequence[Word], at: int, number: int = 0, **variables: Word) -> subprocess.CompletedProcess:
    """The fault at call `at` is the signal `number`, or else a full disk. Waits for its forks too."""
    shim = shortcuts.once("fault shim", _compile_shim) / "shim.so"
    return subprocess.run(
        command,
        env=environment(LD_PRELOAD=shim, FAULT_AT=str(at), FAULT_SIGNAL=str(int(number)), **variables),
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
        start_new_session=True,
        preexec_fn=heed_interrupts,
    )


def calls(command: Sequence[Word], trace: Path, **variables: Word) -> dict[int, str]:
    """Runs without a fault, and gives each call and its path by its number."""
    result = run(command, 0, FAULT_TRACE=trace, **variables)
    assert result.returncode == 0, result.stderr
    return dict(enumerate(trace.read_text().splitlines(), 1))
