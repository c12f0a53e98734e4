"""Runs `ingot verify --layers` on a graph."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from command_support import Word, ingot, save
from graphs import Graph

QUICK_COMPILES = "--cflags=-O0"


def prepare(graph: Graph, folder: Path, samples: Sequence[np.ndarray] = ()) -> list[Word]:
    """The words of `ingot verify`. Without samples, the graph's own inputs are the only one."""
    for index, sample in enumerate([[sample] for sample in samples] or [graph.arrays]):
        data_set = folder / "data" / f"sample_{index}"
        data_set.mkdir(parents=True, exist_ok=True)
        for name, array in zip(graph.inputs, sample, strict=True):
            np.save(data_set / f"{name}.npy", array)
    return ["verify", save(graph.model(), folder), "--data", folder / "data", QUICK_COMPILES]


def report(words: Sequence[Word], folder: Path, *flags: Word) -> dict[str, Any]:
    """What --json has under `layers`, with `rows` by name."""
    result = ingot(*words, *flags, "--layers", "--json", "-o", folder / "report")
    assert result.returncode in (0, 1), result.stderr
    layers = json.loads(result.stdout)["layers"]
    assert result.returncode == (0 if layers["passed"] else 1)
    return layers | {"rows": {row["name"]: row for row in layers["nodes"]}}
