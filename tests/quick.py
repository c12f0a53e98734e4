"""`pytest --quick`: a fixed sample of the tests that need no download, no whole network and no emulator."""

from itertools import groupby
from pathlib import Path

import pytest

TESTS = Path(__file__).parent

# Of each file under these paths, one test in so many runs.
STRIDES = {
    "accuracy": 12,
    "audit/test_readable.py": 4,
    "cases": 8,
    "conformance": 20,
    "descriptions": 4,
    "design": 1,
    "docs/test_links.py": 1,
    "docs/test_tables.py": 1,
    "e2e": 8,
    "fusion": 12,
    "gears": 12,
    "kernels": 24,
    "knobs/test_sources.py": 4,
    "limits": 12,
    "ops": 12,
    "precision/test_modes.py": 12,
    "precision/test_plan_lists.py": 4,
    "precision/test_plan_rules.py": 4,
    "runtime": 4,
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
