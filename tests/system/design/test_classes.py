"""All of a class's fields stand in one place. LuaLS would merge two declarations without a word."""

import re
from collections import defaultdict

from command_support import ROOT


def test_each_class_is_declared_once():
    places = defaultdict(list)
    for path in sorted((ROOT / "gen").rglob("*.lua")):
        for name in re.findall(r"(?m)^\s*---@class (?:\(\w+\) )?(\w+)", path.read_text()):
            places[name].append(str(path.relative_to(ROOT)))
    assert "Node" in places
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
