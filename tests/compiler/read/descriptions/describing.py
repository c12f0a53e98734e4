"""Small descriptions, and what ingot makes of them."""

import json
from pathlib import Path
from typing import Any

from command_support import Word, add_model, build, save

Json = dict[str, Any]


def write(folder: Path, **sections: object) -> Path:
    """By default the graph is an ONNX file beside it. Every value gets a line of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    if "graph" not in sections:
        save(add_model(), folder)
    path = folder / "net.json"
    path.write_text(json.dumps({"format": 1, "graph": "net.onnx"} | sections, indent=1))
    return path


def graph(*nodes: Json, shape: object = (4,), **rest: object) -> Json:
    return {"opset": 20, "inputs": [{"name": "x", "shape": shape}], "outputs": ["."], "nodes": nodes} | rest


def weight(name: str, *shape: int | str, **rest: str) -> Json:
    return {"weight": name, "shape": shape} | rest


def place_of(path: Path, text: str) -> str:
    """How an error names the first line that holds the text."""
    lines = path.read_text().splitlines()
    return f"{path}:{next(number for number, line in enumerate(lines, 1) if text in line)}:"


def generate(path: Path, *flags: Word, **variables: Word) -> Json:
    return build(path, path.parent / "out", "--no_compile", *flags, **variables)
