"""One tuned build that the tests share."""

import shutil
from pathlib import Path

import pytest

from tools.tiling.tuning import layers, offered, tune


@pytest.fixture(scope="session")
def tuned_once(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("tuned")
    tune(layers("dense"), folder, {1: {"ns": 500}})
    return folder


@pytest.fixture(scope="session")
def candidates(tuned_once: Path) -> list[str]:
    """Those of each product in `layers`, the default first."""
    return offered(tuned_once, "dense")


@pytest.fixture
def folder(tuned_once: Path, tmp_path: Path) -> Path:
    """Has net.onnx, and in `tuned` its build with a tiling that is not the default."""
    return shutil.copytree(tuned_once, tmp_path / "copy", ignore=shutil.ignore_patterns("replayed"))
