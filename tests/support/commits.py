"""Builds the ingot of another commit, for comparisons with it."""

import subprocess
from pathlib import Path

from zoo.cache import CACHE, SUPPORT


def ingot_at(revision: str) -> Path:
    """Raises CalledProcessError if git does not know the revision, or the build fails."""
    git = ["git", "-C", SUPPORT.parents[1]]
    commit = subprocess.check_output([*git, "rev-parse", "--verify", f"{revision}^{{commit}}"], text=True)
    folder = CACHE.parent / "commits" / commit.strip()
    program = folder / "build" / "ingot"
    if not program.exists():
        folder.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output([*git, "archive", commit.strip()])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        for words in (
            ["-S", folder, "-B", program.parent],
            ["--build", program.parent, "-t", "ingot", "-j2"],
        ):
            subprocess.run(["cmake", *words], stdout=subprocess.DEVNULL, check=True)
    return program
