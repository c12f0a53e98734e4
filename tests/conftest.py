"""Gives each test its tools: the stand-ins of e2e/stand_ins/, unless it is marked `real_tools`."""

import os

import pytest

import shortcuts


# A fixture would come too late for the fixtures of a wider scope.
@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    is_real = item.get_closest_marker("real_tools")
    os.environ["PATH"] = shortcuts.REAL_PATH if is_real else shortcuts.STAND_IN_PATH
