"""The manual's reference tables. Each of TABLES fills the place that a page marks with its name."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from system.docs.declarations import ROOT, declared


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|").replace("<", "\\<") for cell in cells) + " |\n"

    return line(columns) + "|---" * len(columns) + "|\n" + "".join(map(line, rows))


def help_of(setting: dict[str, Any]) -> str:
    return setting["help"] + (" May be repeated." if setting.get("repeats") else "")


def flags() -> str:
    rows = [
        (
            f"`{setting['flag']} {setting.get('argument', '')}".strip() + "`",
            ", ".join(setting.get("only", ["all"])),
            help_of(setting),
        )
        for setting in declared()["settings"]
    ]
    return table(("Flag", "Command", "Meaning"), rows)


def aliases() -> str:
    rows = [
        (
            f"`{alias['name']}`",
            f"`{alias['of']}`",
            ", ".join(f"{word} = {plain}" for word, plain in alias.get("values", []) if word != plain),
        )
        for alias in sorted(declared()["aliases"], key=lambda alias: alias["name"].isupper())
    ]
    return table(("Alias", "Plain name", "Its own values"), rows)


def knobs() -> str:
    def shown(value: object) -> str:
        return str(int(value) if isinstance(value, bool) else value)

    rows = [
        (
            f"`{knob['name']}`",
            f"`{knob['alias'].split('=')[0]}`" if "alias" in knob else "",
            ", ".join(map(shown, knob["choices"])) if "choices" in knob else knob["syntax"],
            shown(knob["default"]) or "empty",
            knob["kind"],
            ", ".join(knob["needs"]),
            knob["help"],
        )
        for knob in declared()["knobs"]
    ]
    return table(("Knob", "Alias", "Values", "Default", "Kind", "Needs", "Meaning"), rows)


def precision_lists() -> str:
    def those(key: str, value: object) -> str:
        return ", ".join(name for name, facts in declared()["precision"].items() if facts[key] == value)

    rows = [
        ("Cube", those("is_cube", True)),
        ("White list", those("list", "white")),
        ("Black list", those("list", "black")),
        ("Gray list", "Those on neither list"),
    ]
    return table(("Built in", "Operators"), rows)


def operators() -> str:
    def attribute(name: str, spec: object) -> str:
        choices = spec.get("choices") if isinstance(spec, dict) else None
        return f"`{name}` ({', '.join(map(str, choices))})" if choices else f"`{name}`"

    registry = declared()["registry"]
    implemented = registry["operators"]
    refused = {name: operator["reason"] for name, operator in registry["refused"].items()}
    sections = [f"There are {len(implemented)} operators. The newest opset is {registry['newest_opset']}.\n"]
    for family in sorted({operator["family"] for operator in implemented.values()}):
        rows = [
            (
                name,
                ", ".join(attribute(*item) for item in operator.get("attributes", {}).items()),
                operator.get("note", ""),
            )
            for name, operator in implemented.items()
            if operator["family"] == family
        ]
        sections += [f"## {family}\n", table(("Operator", "Attributes", "Notes"), rows)]
    rows = [
        (", ".join(name for name in refused if refused[name] == reason), reason)
        for reason in sorted(set(refused.values()))
    ]
    return "\n".join([*sections, "## Refused\n", table(("Operators", "Why each is refused"), rows)])


def limits() -> str:
    def shown(value: int) -> str:
        if value > 1 << 20 and 1 in (value.bit_count(), (value + 1).bit_count()):
            return f"2^{value.bit_length()} - 1" if value % 2 else f"2^{value.bit_length() - 1}"
        return str(value)

    meanings = re.findall(
        r"(?m)^  (?:-- (.*)\n  )?(\w+) = ", (ROOT / "gen" / "base" / "limits.lua").read_text()
    )
    assert all(meaning for meaning, _ in meanings), "each limit needs a comment of one line"
    rows = [(f"`{name}`", shown(declared()["limits"][name]), meaning) for meaning, name in meanings]
    return table(("Limit", "Value", "Of what"), rows)


TABLES: dict[str, Callable[[], str]] = {
    make.__name__: make for make in (flags, aliases, knobs, precision_lists, operators, limits)
}
