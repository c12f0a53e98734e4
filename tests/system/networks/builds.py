"""Builds whole networks with ingot, and runs them."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import harness
import zoo

INGOT = Path(os.environ.get("INGOT", Path(__file__).parents[3] / "build" / "ingot")).resolve()
FASTEST_TARGET = harness.TARGETS[0]
TOLERANCE = 1e-4  # of the largest output
BENCHMARK_NETWORKS = ("resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0", "kws", "policy")


def for_networks(*names: str) -> pytest.MarkDecorator:
    """Runs a test for each `name`, on the worker that holds that network's builds."""
    return pytest.mark.parametrize("name", [pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in names])


@dataclass(frozen=True)
class Build:
    case: Path
    folder: Path

    @property
    def manifest(self) -> dict[str, Any]:
        return json.loads((self.folder / "manifest.json").read_text())

    def run(
        self, inputs: Sequence[np.ndarray] | None = None, threads: int = 1, launcher: Sequence[str] = ()
    ) -> list[np.ndarray]:
        """Returns the outputs for the inputs, by default those of the case's test data."""
        with tempfile.TemporaryDirectory() as scratch:
            flags = zoo.save_inputs(zoo.read_inputs(self.case) if inputs is None else inputs, Path(scratch))
            command = [*launcher, self.folder / "network", *flags, "--threads", str(threads), "-o", scratch]
            subprocess.run(command, check=True)
            return zoo.load_outputs(Path(scratch))


def build_case(case: Path, target: str, folder: Path, flags: Sequence[str] = ()) -> Build:
    """Builds from within `folder`, so that no two builds share a working directory."""
    command = [
        INGOT,
        "build",
        case / "model.onnx",
        "--name",
        "network",
        "--target",
        target,
        "-o",
        folder / "out",
        *(zoo.input_shape_flags(case) if (case / "test_data_set_0").is_dir() else ()),
        *flags,
    ]
    subprocess.run(command, cwd=folder, check=True)
    return Build(case, folder / "out")
