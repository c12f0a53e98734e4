"""Counts the backend tests that really pass: to pytest, one that fails as expected has passed too."""

from collections import Counter

import pytest

from compiler.ops.conformance import backend


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = terminalreporter.stats.get("passed", [])
    counts = Counter(
        tuple(value) for report in reports for key, value in report.user_properties if key == "backend"
    )
    for suite in sorted({suite for suite, _ in counts}):
        total = sum(name.startswith(f"{suite}/") for name in backend.names())
        terminalreporter.write_line(
            f"ONNX {suite} tests: {counts[suite, 'passed']} of {total} pass; "
            f"{counts[suite, 'refused']} are refused and {counts[suite, 'differs']} differ, as listed"
        )
