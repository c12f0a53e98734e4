"""scikit-build-core's backend, whose wheels get the tag of the oldest glibc that runs them."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403

# The packed relocations that some distributions link by default came with this version.
RELR_MINOR = 36


def glibc_minor(wheel: Path) -> int | None:
    """Gives N of the latest GLIBC_2.N that the wheel's binaries name, or None for another C library."""
    with zipfile.ZipFile(wheel) as archive:
        binaries = [data for data in map(archive.read, archive.namelist()) if data.startswith(b"\x7fELF")]
    names = [name for data in binaries for name in re.findall(rb"\0GLIBC_(?:2\.(\d+)|ABI_DT_RELR)", data)]
    return max((int(name or RELR_MINOR) for name in names), default=None)


def build_wheel(  # type: ignore[no-redef, unused-ignore]
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    wheel = Path(wheel_directory, build.build_wheel(wheel_directory, config_settings, metadata_directory))
    minor = glibc_minor(wheel)
    if minor is None:
        return wheel.name
    tag = f"manylinux_2_{minor}_{wheel.stem.rpartition('-linux_')[2]}"
    retag = [sys.executable, "-m", "wheel", "tags", "--remove", "--platform-tag", tag, str(wheel)]
    return subprocess.check_output(retag, text=True).strip()
