"""The project that the tests build."""

from pathlib import Path

import pytest

from tools.reproduce.reproducing import write_project


@pytest.fixture
def project(tmp_path: Path) -> Path:
    """Deep enough that no search from it reaches another test's files."""
    folder = tmp_path / "a user's" / "project"
    write_project(folder)
    return folder
