"""The compilers for other systems, and running what they build."""

import functools
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import command_support
from command_support import ROOT, Word

CALLER = Path(__file__).with_name("caller.c.in")
MINGW = "x86_64-w64-mingw32-gcc"
# zig compiles each system's C library at its first use.
SECONDS = 900


@functools.cache
def _zig_folder() -> Path:
    made = subprocess.run(
        [ROOT / "tests/support/setup/environment", "zig"], capture_output=True, text=True, check=False
    )
    if made.returncode != 0:
        pytest.skip(f"zig could not be downloaded: {made.stderr}")
    return next(Path(made.stdout.strip()).glob("lib/*/site-packages/ziglang"))


@dataclass(frozen=True)
class Toolchain:
    cc: str
    runner: tuple[str, ...] | None = ()  # None if nothing here runs its programs
    suffix: str = ""

    def environment(self) -> dict[str, Word]:
        """Skips the test if a tool is missing."""
        path = os.environ["PATH"] + (f":{_zig_folder()}" if self.cc.startswith("zig") else "")
        for tool in (self.cc.split()[0], *(self.runner or ())[:1]):
            if not shutil.which(tool, path=path):
                pytest.skip(f"{tool} is missing: run tests/support/setup/install_packages cross")
        cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
        wine = {"WINEPREFIX": cache / "ingot/wine", "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}
        return command_support.environment(PATH=path, **wine)

    def attempt(
        self, *command: Word, given: bytes = b"", cwd: Path | None = None
    ) -> subprocess.CompletedProcess:
        return subprocess.run(
            command,
            input=given,
            cwd=cwd,
            env=self.environment(),
            capture_output=True,
            timeout=SECONDS,
            check=False,
        )

    def execute(self, *command: Word, given: bytes = b"", cwd: Path | None = None) -> bytes:
        result = self.attempt(*command, given=given, cwd=cwd)
        assert result.returncode == 0, (result.returncode, result.stderr.decode(errors="replace"))
        return result.stdout

    def build(self, model: Path, folder: Path, *flags: Word) -> list[Word]:
        """Gives the command that runs the binary."""
        self.execute(
            command_support.INGOT, "build", model, "--name=net", "-o", folder, "--cc", self.cc, *flags
        )
        return [*(self.runner or ()), folder / f"net{self.suffix}"]

    def call(self, folder: Path, code: Sequence[Word], given: bytes, *sizes: int) -> bytes:
        """Links caller.c with a library or an object, and runs it."""
        program = folder / f"caller{self.suffix}"
        shutil.copy(CALLER, folder / "caller.c")
        linking = () if self.suffix else ("-Wl,-rpath,$ORIGIN",)
        self.execute(
            *shlex.split(self.cc), "-O2", "-I.", "caller.c", *code, *linking, "-o", program, cwd=folder
        )
        return self.execute(*self.runner, program, *map(str, sizes), given=given)


HOST = Toolchain("cc")
TOOLCHAINS = {
    "mingw": Toolchain(MINGW, ("wine",), ".exe"),
    "zig_windows": Toolchain("zig cc -target x86_64-windows-gnu", ("wine",), ".exe"),
    "musl": Toolchain("musl-gcc"),
    "zig_old_glibc": Toolchain("zig cc -target x86_64-linux-gnu.2.17"),
    "zig_arm_musl": Toolchain("zig cc -target aarch64-linux-musl", ("qemu-aarch64",)),
    "macos_x86": Toolchain("zig cc -target x86_64-macos", None),
    "macos_arm": Toolchain("zig cc -target aarch64-macos", None),
}


def joined(arrays: Sequence[np.ndarray]) -> bytes:
    return b"".join(array.tobytes() for array in arrays)


def exported_names(library: Path) -> set[str]:
    if library.suffix == ".dll":
        table = subprocess.check_output(["objdump", "-p", library], text=True).partition(
            "Name Pointer] Table\n"
        )[2]
        return {line.split()[-1] for line in table.partition("\n\n")[0].splitlines()}
    if library.suffix == ".so":
        return set(subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True).split())
    listing = subprocess.check_output(["llvm-nm", "-gj", "--defined-only", library], text=True)
    return {name[1:] for name in listing.split()} - {"__dso_handle", "_mh_dylib_header"}  # the linker's own
