"""Runs `ingot tune` on a graph, and holds the command that it prints to ONNX Runtime."""

import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

import numpy as np
import onnx

import command_support
import harness
from command_support import Word
from graphs import Graph

QUICK = "--cflags=-O0"
TYPES = r"\w+(,\w+)*"
STRICT_RULE = re.compile(rf".+::InputDtype:{TYPES},OutputDtype:{TYPES}")


@dataclass(frozen=True)
class Job:
    """A graph with one input. With ONNX Runtime's outputs beside the samples, no reference is compiled."""

    graph: Graph
    folder: Path

    @classmethod
    def write(cls, graph: Graph, folder: Path, model: onnx.ModelProto | None = None) -> "Job":
        job, random = cls(graph, folder), np.random.default_rng(1)
        command_support.save(model or graph.model(), folder)
        for name in ("data", "held"):
            for index in range(4):
                job.add_sample(f"{name}/{index}", random.standard_normal(graph.arrays[0].shape, np.float32))
        return job

    def add_sample(self, name: str, x: np.ndarray) -> None:
        (self.folder / name).mkdir(parents=True)
        self.graph.inputs["x"] = x
        np.save(self.folder / name / "input_0.npy", x)
        np.save(self.folder / name / "output_0.npy", self.graph.reference()[0])

    def run(self, *flags: Word) -> CompletedProcess:
        words = ["net.onnx", "--data", "data", "--held_out", "held", "-o", "tuned", QUICK, *flags]
        return command_support.ingot("tune", *words, cwd=self.folder)

    def tune(self, *flags: Word) -> dict[str, Any]:
        outcome = self.run("--json", *flags)
        assert outcome.returncode == 0, outcome.stdout + outcome.stderr
        assert "\x1b" not in outcome.stderr
        lists = json.loads((self.folder / "tuned/ops_info.json").read_text())
        assert set(lists) <= {"black-list", "white-list"}
        for line in (self.folder / "tuned/customize_dtypes.cfg").read_text().splitlines():
            assert line.startswith("# ") or STRICT_RULE.fullmatch(line)
        return json.loads(outcome.stdout)

    def follow(self, result: dict[str, Any]) -> tuple[float, dict[str, Any]]:
        """The worst held-out rel_l2 of a build with the printed precision flags, and its manifest."""
        words = [word for word in shlex.split(result["command"])[3:] if word != QUICK]
        flags = [word.replace("=tuned/", f"={self.folder}/tuned/") for word in words]
        remarks = command_support.ingot("inspect", self.folder / "net.onnx", *flags).stderr
        assert not remarks, remarks
        program = harness.build(self.folder / "net.onnx", self.folder, flags=flags, optimisation="-O0")
        errors = []
        for sample in (self.folder / "held").iterdir():
            (actual,) = program.run([np.load(sample / "input_0.npy")], 1)
            expected = np.load(sample / "output_0.npy")
            errors.append(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
        return np.max(errors), program.manifest


def wider(result: dict[str, Any]) -> set[str]:
    return {node["name"] for node in result["nodes"]["wider"]}
