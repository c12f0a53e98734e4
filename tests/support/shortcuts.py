"""Spares the tests the work that is the same for every model, or whose result they do not read."""

import atexit
import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

STAND_INS = Path(__file__).with_name("stand_ins")
REAL_PATH = os.environ["PATH"].replace(f"{STAND_INS}:", "")
STAND_IN_PATH = f"{STAND_INS}:{REAL_PATH}"
# What a manifest has for the version of clang-format's stand-in.
UNFORMATTED = "unformatted"

# pytest's workers and the stand-in for cc inherit the folder.
if "TEST_SCRATCH" not in os.environ:
    os.environ["TEST_SCRATCH"] = tempfile.mkdtemp(prefix="ingot-tests-")
    atexit.register(shutil.rmtree, os.environ["TEST_SCRATCH"])
SCRATCH = Path(os.environ["TEST_SCRATCH"])


def once(key: object, fill: Callable[[Path], object]) -> Path:
    """Gives the folder that `fill` filled for this key, in this process or in another of the same run."""
    folder = SCRATCH / hashlib.sha256(repr(key).encode()).hexdigest()
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            folder.mkdir(exist_ok=True)
            fill(folder)
            (folder / "done").touch()
    return folder
