"""Shares each build of a zoo network among the tests."""

from collections.abc import Callable
from functools import cache

import pytest

from system.networks.builds import FASTEST_TARGET, Build, build_case
from zoo.skipping import fetch_or_skip


@pytest.fixture(scope="session")
def built(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Build]:
    @cache
    def build_once(name: str, target: str) -> Build:
        return build_case(fetch_or_skip(name), target, tmp_path_factory.mktemp(f"{name}_{target}"))

    return lambda name, target=FASTEST_TARGET: build_once(name, target)
