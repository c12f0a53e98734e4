"""The manual's reference tables. Each of TABLES fills the place that a page marks with its name."""

import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from system.combinations.table import FEATURES, LIMITS, TOOLS
from system.docs.declarations import ROOT, declared


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|").replace("<", "\\<") for cell in cells) + " |\n"

    return line(columns) + "|---" * len(columns) + "|\n" + "".join(map(line, rows))


def merged(rows: Iterable[Sequence[str]]) -> list[Sequence[str]]:
    """Rows that differ only in their first cells become one, in the place of the first."""
    firsts: dict[tuple[str, ...], list[str]] = {}
    for first, *rest in rows:
        firsts.setdefault(tuple(rest), []).append(first)
    return [(", ".join(names), *rest) for rest, names in firsts.items()]


def usage(setting: dict[str, Any]) -> str:
    return f"`{setting['flag']} {setting.get('argument', '')}".strip() + "`"


def help_of(setting: dict[str, Any], key: str = "help") -> str:
    return setting[key] + (" May be repeated." if setting.get("repeats") else "")


def flags() -> str:
    own = [setting for setting in declared()["settings"] if not setting["is_of_atc"]]
    common = [(usage(setting), help_of(setting)) for setting in own if "only" not in setting]
    others = [
        (usage(setting), ", ".join(setting["only"]), help_of(setting)) for setting in own if "only" in setting
    ]
    return "\n".join(
        [table(("Flag of all commands", "Meaning"), common), table(("Flag", "Only for", "Meaning"), others)]
    )


def atc_flags() -> str:
    rows = [(usage(setting), help_of(setting)) for setting in declared()["settings"] if setting["is_of_atc"]]
    return table(("Flag", "Meaning"), merged(rows))


def aliases() -> str:
    def meaning(alias: dict[str, Any]) -> str:
        values = ", ".join(f"{word} = {plain}" for word, plain in alias.get("values", []) if word != plain)
        return f"`{alias['of']}`" + (f": {values}" if values else "")

    ordered = sorted(declared()["aliases"], key=lambda alias: alias["name"].isupper())
    rows = [(f"`{alias['name']}`", meaning(alias)) for alias in ordered]
    return table(("Alias", "Plain name, and values"), merged(rows))


def knobs() -> str:
    def shown(value: object) -> str:
        return str(int(value) if isinstance(value, bool) else value)

    rows = [
        (
            f"`{knob['name']}`",
            ", ".join(map(shown, knob["choices"])) if "choices" in knob else knob["syntax"],
            shown(knob["default"]) or "empty",
            knob["kind"],
            knob["help"] + "".join(f" Needs {need}." for need in knob["needs"]),
        )
        for knob in declared()["knobs"]
    ]
    return table(("Knob", "Values", "Default", "Kind", "Meaning"), rows)


def precision_lists() -> str:
    def those(key: str, value: object) -> str:
        return ", ".join(name for name, facts in declared()["precision"].items() if facts[key] == value)

    rows = [
        ("Products", those("is_cube", True)),
        ("White list", those("list", "white")),
        ("Black list", those("list", "black")),
        ("Gray list", "Those on neither list"),
    ]
    return table(("Built in", "Operators"), rows)


def operators() -> str:
    others = sorted(item for item in declared()["other_domains"].items() if item[0] != "tflite")
    domains = [
        ("The default domain", declared()["registry"]),
        *((f"`{name}`", each) for name, each in others),
    ]
    return "\n".join(operators_of(title, registry) for title, registry in domains if registry["operators"])


def tflite_operators() -> str:
    by_types: dict[str, list[str]] = {}
    for name, operator in sorted(declared()["other_domains"]["tflite"]["operators"].items()):
        by_types.setdefault(operator.get("note", "Any"), []).append(name)
    return table(
        ("Input's type", "Operators"), [(types, ", ".join(by_types[types])) for types in sorted(by_types)]
    )


def operators_of(title: str, registry: dict) -> str:
    def attribute(name: str, spec: object) -> str:
        choices = spec.get("choices") if isinstance(spec, dict) else None
        return f"`{name}` ({', '.join(map(str, choices))})" if choices else f"`{name}`"

    implemented = registry["operators"]
    refused = {name: operator["reason"] for name, operator in registry["refused"].items()}
    sections = [
        f"{title} has {len(implemented)} operators. Its newest opset is {registry['newest_opset']}.\n"
    ]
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
        sections += [table((family, "Attributes", "Notes"), merged(rows))]
    rows = [
        (", ".join(name for name in refused if refused[name] == reason), reason)
        for reason in sorted(set(refused.values()))
    ]
    return "\n".join([*sections, table(("Refused", "Because"), rows)] if rows else sections)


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


def combinations() -> str:
    words = {name: feature.words for name, feature in FEATURES.items()} | TOOLS
    lists = (
        f"- Features: {', '.join(words[name] for name in FEATURES)}.\n- Tools: {', '.join(TOOLS.values())}."
    )
    rows = [(words[each.one], ", ".join(map(words.get, each.others)), each.reason) for each in LIMITS]
    wrapped = (
        textwrap.fill(line, 120, subsequent_indent="  ", break_on_hyphens=False)
        for line in lists.splitlines()
    )
    return "\n".join(wrapped) + "\n\n" + table(("This", "Does not go with", "Because"), rows)


TABLES: dict[str, Callable[[], str]] = {
    make.__name__: make
    for make in (
        flags,
        atc_flags,
        aliases,
        knobs,
        precision_lists,
        operators,
        tflite_operators,
        limits,
        combinations,
    )
}
