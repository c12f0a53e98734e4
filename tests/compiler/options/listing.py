"""Runs `ingot knobs`, and writes the descriptions that it reads."""

import json
from pathlib import Path
from typing import Any

from command_support import Word, assert_failed, ingot


def listed(*words: Word, **variables: Word) -> tuple[dict[str, dict[str, Any]], str]:
    """Gives the entries by name, and what was said on standard error."""
    result = ingot("knobs", "--json", *words, **variables)
    assert result.returncode == 0, result.stderr
    return {entry["name"]: entry for entry in json.loads(result.stdout)["knobs"]}, result.stderr


def refused(*words: Word, **variables: Word) -> str:
    result = ingot("knobs", *words, **variables)
    assert_failed(result, 2)
    return result.stderr


def flags(*assignments: str) -> list[str]:
    return [f"--knob={assignment}" for assignment in assignments]


def effects(entry: dict[str, Any]) -> list[str]:
    """What a model's knob sets, each as --knob would take it."""
    return [
        f"{item['name']}{'@' + item['target'] if 'target' in item else ''}={as_text(item['value'])}"
        for item in entry["sets"]
    ]


def as_text(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def describe(folder: Path, **sections: object) -> Path:
    path = folder / "net.json"
    path.write_text(json.dumps({"format": 1, "graph": "net.onnx", **sections}, indent=1))
    return path
