"""The settings in docs/description.schema.json, from the manual's table of flags and ingot's answers.

To bring the file up to date: PYTHONPATH=tests:tests/e2e python -m descriptions.schema_settings
"""

import json
import re
import tempfile
from pathlib import Path

from command_support import ROOT, ingot
from descriptions.describing import Json, write

PATH = ROOT / "docs" / "description.schema.json"
ALIASES = {
    "precision_mode": "ge.exec.precision_mode",
    "precision_mode_v2": "ge.exec.precision_mode_v2",
    "modify_mixlist": "ge.exec.modify_mixlist",
    "customize_dtypes": "ge.customizeDtypes",
}
# Their values are more than one choice.
COMPOUND = ("PASSES", "TYPES", "TYPE", "NAMES", "SIZES")


def form(argument: str, help_text: str, complaint: str) -> Json:
    choices = re.search(r"is not a choice.*; use one of (.*)", complaint)
    bounds = re.search(r"whole number from (\d+) to (\d+)", complaint)
    if not argument or (choices and choices[1] == "0, 1, false, true"):
        return {"enum": [True, False, 0, 1]} if argument else {"type": "boolean"}
    if choices and argument not in COMPOUND:
        return {"enum": choices[1].split(", ")}
    if bounds and argument not in COMPOUND:
        return {"type": "integer", "minimum": int(bounds[1]), "maximum": int(bounds[2])}
    return {"$ref": "#/definitions/texts"} if help_text.endswith("May be repeated.") else {"type": "string"}


def properties(folder: Path) -> Json:
    found = {"knobs": {"$ref": "#/definitions/knob_values"}, "gates": {"$ref": "#/definitions/gates"}}
    rows = re.findall(
        r"(?m)^\| `--(\w+) ?(\S*)` \| (?:all|build[^|]*) \| (.*) \|$",
        (ROOT / "docs" / "commands.md").read_text(),
    )
    for name, argument, help_text in rows:
        complaint = ingot("inspect", write(folder, graph="absent.onnx", settings={name: "?"})).stderr
        if "a description cannot set" not in complaint:
            found[name] = {"description": help_text} | form(argument, help_text, complaint)
    return found | {alias: found[name] for name, alias in ALIASES.items()}


if __name__ == "__main__":
    schema = json.loads(PATH.read_text())
    with tempfile.TemporaryDirectory() as scratch:
        schema["definitions"]["configuration"]["properties"] = properties(Path(scratch))
    PATH.write_text(json.dumps(schema, indent=2) + "\n")
