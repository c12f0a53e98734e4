"""Ascend's and Tenstorrent's spellings stop at gen/options/aliases/."""

import re

from command_support import ROOT
from system.docs.declarations import declared

# Released fields of JSON results, and the files that ATC reads.
WRITERS = {
    "gen/tools/tune/plan_files.lua": {"customize_dtypes"},
    "gen/tools/layers/init.lua": {"customize_dtypes"},
    "gen/tools/layers/text.lua": {"customize_dtypes"},
    "templates/html/layers.html.in": {"customize_dtypes"},
}


def cryptic_words():
    aliases = declared()["aliases"]
    values = {word for alias in aliases for word, plain in alias.get("values", []) if word != plain}
    # The other values are everyday words, such as "all".
    return {alias["name"] for alias in aliases} | {word for word in values if re.search(r"[A-Z_\d]", word)}


def test_no_other_script_has_an_alias():
    words = "|".join(map(re.escape, cryptic_words()))
    found = []
    for path in [*ROOT.glob("gen/**/*.lua"), *ROOT.glob("templates/**/*.in")]:
        name = str(path.relative_to(ROOT))
        if not name.startswith("gen/options/aliases/"):
            # The modules of aliases are named for the files that they read, and so are their locals.
            text = path.read_text()
            modules = set(re.findall(r'require\("options\.aliases\.(\w+)"\)', text))
            used = set(re.findall(rf"(?<![\w])(?:{words}|autofuse)(?!\w)", text))
            found += [f"{name}: {word}" for word in sorted(used - modules - WRITERS.get(name, set()))]
    assert not found, "\n".join(found)
