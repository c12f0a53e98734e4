"""Keeps what the tests compile out of the user's cache, and the user's settings out of the tests."""

from collections.abc import Iterator

import pytest

from command_support import ROOT


@pytest.fixture(scope="module", autouse=True)
def _own_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setattr("ingot._cache.default_folder", lambda: folder)
        patch.setenv("PYTHONPATH", str(ROOT / "runtime" / "python"))
        patch.delenv("CC", raising=False)
        patch.delenv("AUTOFUSE_FLAGS", raising=False)
        yield
