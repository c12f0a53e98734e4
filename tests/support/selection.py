"""Which tests run: all with --long, by default those not marked `long`, and with --quick a fixed sample of
those that need no download, no whole network and no emulator.
"""

from collections import Counter
from itertools import groupby
from pathlib import Path

import pytest

import emulation

TESTS = Path(__file__).parents[1]

# Of each file under these paths, one test in so many runs.
STRIDES = {
    "compiler/build": 8,
    "compiler/cli": 8,
    "compiler/emit": 8,
    "compiler/kernels": 24,
    "compiler/ops/conformance": 4,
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
    parser.addoption("--long", action="store_true", help="run the tests that are marked long too")


def pytest_configure(config: pytest.Config) -> None:
    emulation.is_long = config.getoption("long")


def without_long(items: list[pytest.Item]) -> list[pytest.Item]:
    kept, seen = [], Counter()
    for item in items:
        mark, function = item.get_closest_marker("long"), item.nodeid.partition("[")[0]
        stride = mark.kwargs.get("but_one_in") if mark else 1
        if stride and seen[function] % stride == 0:
            kept.append(item)
        seen[function] += 1
    return kept


def sample(items: list[pytest.Item]) -> list[pytest.Item]:
    kept = []
    for file, tests in groupby(items, lambda item: item.path):
        stride = next((STRIDES[path] for path in STRIDES if file.is_relative_to(TESTS / path)), None)
        if stride:
            kept += list(tests)[::stride]
    return kept


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getoption("quick") and config.getoption("long"):
        raise pytest.UsageError("--quick and --long exclude each other")
    if not config.getoption("long"):
        kept = sample(without_long(items)) if config.getoption("quick") else without_long(items)
        config.hook.pytest_deselected(items=list(set(items) - set(kept)))
        items[:] = kept
