"""Fetches networks for pytest, and decides what it means for a test that one is unavailable."""

import os
from pathlib import Path

import pytest

import zoo


def fetch_or_skip(source: str | Path, environment: str = "exporters") -> Path:
    """Takes a network's name, or a script that exports in that environment."""
    try:
        return zoo.fetch_from(source, environment) if isinstance(source, Path) else zoo.fetch(source)
    except zoo.HubUnavailable as reason:
        pytest.skip(str(reason))
    except zoo.ExporterUnavailable as reason:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(reason))
