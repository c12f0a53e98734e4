"""The part of docs/description.schema.json that follows from the settings' declarations."""

import json
import re
from typing import Any

from system.docs.declarations import declared
from system.docs.tables import help_of


def form(setting: dict[str, Any]) -> dict[str, Any]:
    if "argument" not in setting:
        return {"type": "boolean"}
    complaint = setting.get("complaint", "")
    if choices := re.search(r"use one of (.*)", complaint):
        if setting["name"] == "target":
            word = f"({choices[1].replace(', ', '|')})"
            several = {"type": "string", "pattern": f"^{word}( *, *{word})+$"}
            return {"anyOf": [{"enum": choices[1].split(", ")}, several]}
        return {"enum": [True, False, 0, 1] if choices[1] == "0, 1, false, true" else choices[1].split(", ")}
    if bounds := re.search(r"whole number from (\d+) to (\d+)", complaint):
        return {"type": "integer", "minimum": int(bounds[1]), "maximum": int(bounds[2])}
    return {"$ref": "#/definitions/texts"} if setting.get("repeats") else {"type": "string"}


def renewed(text: str) -> str:
    found = {"knobs": {"$ref": "#/definitions/knob_values"}, "gates": {"$ref": "#/definitions/gates"}}
    for setting in declared()["settings"]:
        if setting["is_described"]:
            aliases = [alias for alias in declared()["aliases"] if alias["of"] == setting["name"]]
            own = form(setting)
            if words := [word for alias in aliases for word, _ in alias.get("values", [])]:
                own["enum"] = list(dict.fromkeys(own["enum"] + words))
            found[setting["name"]] = {"description": help_of(setting, "help_with_aliases")} | own
            for alias in aliases:
                found[alias["name"]] = {"$ref": f"#/definitions/configuration/properties/{setting['name']}"}
    schema = json.loads(text)
    schema["definitions"]["configuration"]["properties"] = found
    return json.dumps(schema, indent=2) + "\n"
