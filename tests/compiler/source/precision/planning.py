"""Asks `ingot inspect` for the precision plan of a graph, with the precision files given as Python values."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import command_support
from command_support import Word
from graphs import Graph

FILES = {
    "mixlist": ("--modify_mixlist", "mix.json"),
    "op_info": ("--op_info", "ops.json"),
    "rules": ("--customize_dtypes", "rules.cfg"),
    "keep": ("--keep_dtype", "keep.cfg"),
}
MIXED = "mixed_float16"

Contents = str | dict[str, Any]


@dataclass(frozen=True)
class Plan:
    summary: dict[str, Any]
    notices: list[str]

    @property
    def dtypes(self) -> dict[str, str]:
        return {node["name"]: node["dtype"] for node in self.summary["nodes"]}

    @property
    def reasons(self) -> dict[str, str]:
        return {node["name"]: node["reason"] for node in self.summary["nodes"]}

    def nodes_in(self, dtype: str) -> set[str]:
        return {name for name, actual in self.dtypes.items() if actual == dtype}

    def tier(self, node: str) -> str:
        """The conversions around a scalar node may be vector kernels."""
        tiers = {kernel["tier"] for kernel in self.summary["kernels"] if node in kernel["nodes"]}
        return "scalar" if "scalar" in tiers else tiers.pop()

    def assert_warning(self, *phrases: str) -> None:
        """There is exactly one."""
        assert len(self.notices) == 1, self.notices
        for phrase in ("ingot: warning: ", *phrases):
            assert phrase in self.notices[0]


def ones(*shape: int, dtype: Any = np.float32) -> np.ndarray:  # noqa: ANN401
    return np.ones(shape, dtype)


def flags(folder: Path, mode: str, **files: Contents) -> list[Word]:
    """Writes the files, whose keywords are those of FILES."""
    flag = "--precision_mode" if mode.startswith(("allow_", "force_", "must_")) else "--precision_mode_v2"
    words: list[Word] = [flag, mode]
    for keyword, contents in files.items():
        option, name = FILES[keyword]
        (folder / name).write_text(contents if isinstance(contents, str) else json.dumps(contents))
        words += [option, folder / name]
    return words


def _inspect(graph: Graph | onnx.ModelProto, folder: Path, *words: Word) -> subprocess.CompletedProcess:
    if isinstance(graph, Graph):
        used = {name for node in graph.nodes for name in node.input}
        graph.outputs = graph.outputs or [node.name for node in graph.nodes if node.name not in used]
        graph = graph.model()
    return command_support.ingot("inspect", command_support.save(graph, folder), "--json", *words)


def plan(graph: Graph | onnx.ModelProto, folder: Path, mode: str, *words: Word, **files: Contents) -> Plan:
    """A graph without outputs gets the results that nothing reads."""
    result = _inspect(graph, folder, *flags(folder, mode, **files), *words)
    assert result.returncode == 0, result.stderr + result.stdout
    return Plan(json.loads(result.stdout), result.stderr.splitlines())


def refusal(graph: Graph, folder: Path, mode: str, **files: Contents) -> str:
    result = _inspect(graph, folder, *flags(folder, mode, **files))
    command_support.assert_failed(result, 2)
    return result.stderr or "\n".join(json.loads(result.stdout)["problems"])


def edits(*lines: str) -> dict[str, dict[str, list[str]]]:
    """A mixlist from lines such as "add black Relu"."""
    mixlist: dict[str, dict[str, list[str]]] = {}
    for line in lines:
        action, colour, name = line.split()
        mixlist.setdefault(f"{colour}-list", {}).setdefault(f"to-{action}", []).append(name)
    return mixlist
