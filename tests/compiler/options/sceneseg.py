"""Builds and runs SceneSeg's description, shrunk unless TEST_FULL_SCENESEG is set."""

import json
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import command_support
import harness
import zoo
from command_support import ROOT, Word
from compiler.options.listing import flags

DESCRIPTION = ROOT / "models" / "sceneseg" / "model.json"
IS_FULL = bool(os.environ.get("TEST_FULL_SCENESEG"))

# The small network has a 25th of the pixels, and so must have of CONV_L1 for its layers to run in bands.
HEIGHT, WIDTH, CONV_L1 = 64, 128, 128
# Winograd's algorithm and the sub-pixel form are taken only where they pay, which needs this many channels.
DECODER_WIDTH = 48

C_TOKEN = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|\d[\w.]*|\w+|\S', re.DOTALL)


def shrunk() -> dict[str, Any]:
    """The same blocks, groups, knobs and configurations, with fewer pixels, channels and repeats."""
    model = json.loads(re.sub(r"(?m)^\s*//.*$", "", DESCRIPTION.read_text()))
    graph, blocks = model["graph"], model["graph"]["blocks"]
    graph["inputs"][0]["shape"][2:] = HEIGHT, WIDTH
    stages = blocks["backbone"]["nodes"] = [
        stage for stage in blocks["backbone"]["nodes"] if stage["name"] != "7"
    ]
    for stage in stages:
        sizes = stage["with"]
        sizes |= {"in": min(sizes["in"], 16), "out": 16}
        if "depth" in sizes:
            sizes |= {"depth": 1, "expand": min(sizes.get("expand", 2), 2)}
    gate_shape = [1, 1, HEIGHT // 32, WIDTH // 32]
    blocks["context"]["parameters"] = {
        "features": [16, 16, 16, int(np.prod(gate_shape))],
        "channels": [1, *[16] * 4],
    }
    next(node for node in blocks["context"]["nodes"] if node.get("op") == "Reshape")["inputs"][1]["value"] = (
        gate_shape
    )
    *ups, last = (node["with"] for node in graph["nodes"] if "with" in node)
    for sizes in ups:
        sizes.update(dict.fromkeys(("in", "mid", "out"), DECODER_WIDTH), skip=min(sizes["skip"], 16))
    ups[0]["in"], last["in"] = 16, DECODER_WIDTH
    model["settings"] = {"knobs": {"CONV_L1": CONV_L1}}
    return model


def frame(height: int, width: int) -> np.ndarray:
    """Patches of colour under noise."""
    random = np.random.default_rng(0)
    patches = random.integers(32, 224, (9, 16, 3))[np.arange(height) * 9 // height][
        :, np.arange(width) * 16 // width
    ]
    return (patches + random.integers(-32, 32, patches.shape)).astype(np.uint8)


def without_comments_and_names(program: harness.Program) -> list[str | int]:
    """The tokens of C, with a number for each name. Strings go too, because they hold names."""
    numbers: dict[str, int] = {}
    return [
        numbers.setdefault(token, len(numbers)) if token.isidentifier() else token
        for token in C_TOKEN.findall(program.c_file.read_text())
        if not token.startswith(("/*", "//", '"'))
    ]


class Network:
    """Makes each build once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.builds: dict[tuple, harness.Program] = {}
        self.results: dict[tuple, list[np.ndarray]] = {}
        self.words: list[Word] = ["--weights=incbin", "--no_codecs"]
        if IS_FULL:
            self.description, self.frame = DESCRIPTION, frame(720, 1280)
            self.words += ["--weights_file", zoo.fetch("sceneseg") / "weights.safetensors"]
        else:
            self.description, self.frame = folder / "small.json", frame(135, 240)
            self.description.write_text(json.dumps(shrunk()))
            self.words += ["--seeded_weights", "--cflags=-O0"]

    def build(self, config: str, knobs: Sequence[str], *words: Word, **variables: Word) -> harness.Program:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        words = ("--config", config, *flags(*knobs), *self.words, *words)
        manifest = command_support.build(self.description, folder, *words, **variables)
        return harness.Program(folder, manifest)

    def generated(self, config: str, *knobs: str) -> harness.Program:
        key = (config, *knobs)
        if key not in self.builds:
            self.builds[key] = self.build(config, knobs, "--no_compile")
            (self.builds[key].folder / f"{self.builds[key].name}.weights").unlink()
        return self.builds[key]

    def outputs(self, config: str, *knobs: str, logits: bool = False) -> list[np.ndarray]:
        """The class map, the same at the frame's size and the mask; or else the logits."""
        key = (logits, config, *knobs)
        if key not in self.results:
            program = self.build(config, knobs, *["--out_nodes=logits"] * logits)
            self.results[key] = program.run([self.frame], threads=2)
            for name in (program.name, f"{program.name}.weights"):  # those of the full network fill a disk
                (program.folder / name).unlink()
        return self.results[key]
