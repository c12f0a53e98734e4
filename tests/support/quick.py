"""`pytest --quick`: a fixed sample of the tests that need no download, no whole network and no emulator."""

from itertools import groupby
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]

# Of each file under these paths, one test in so many runs.
STRIDES = {
    "compiler/build": 8,
    "compiler/cli": 8,
    "compiler/emit": 8,
    "compiler/kernels": 24,
    "compiler/ops/conformance": 24,
    "compiler/ops": 12,
    "compiler/optimise": 12,
    "compiler/options/test_sources.py": 4,
    "compiler/plan/gears": 12,
    "compiler/read": 6,
    "compiler/source/precision/test_modes.py": 12,
    "compiler/source/precision/test_plan_lists.py": 4,
    "compiler/source/precision/test_plan_rules.py": 4,
    "robustness/limits": 12,
    "system/binary": 4,
    "system/design": 1,
    "system/docs/test_links.py": 1,
    "system/docs/test_tables.py": 1,
    "tools/verify": 12,
}


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--quick", action="store_true", help="run a sample that takes about a minute")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("quick"):
        return
    sample = []
    for file, tests in groupby(items, lambda item: item.path):
        stride = next((STRIDES[path] for path in STRIDES if file.is_relative_to(TESTS / path)), None)
        if stride:
            sample += list(tests)[::stride]
    config.hook.pytest_deselected(items=[item for item in items if item not in sample])
    items[:] = sample
