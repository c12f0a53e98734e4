"""An operator's traits are in its own record. Elsewhere a pattern may name it, but no list may."""

import re

import onnx
import pytest

from command_support import ROOT

NAME = "(?:" + "|".join({schema.name for schema in onnx.defs.get_all_schemas_with_history()}) + r")\b"
LISTS = {
    "a set or a table of facts": rf"[{{,]\s*{NAME} = (?:true|false|[\d\"{{])",
    "a list": rf'"{NAME}",\s*"{NAME}"\s*[,}}]',
    "a string of names": rf'(?:"|\[\[)\s*{NAME}(?:,?\s+{NAME})+\s*(?:"|\]\])',
    "a chain of comparisons": rf'(?:[=~]= "{NAME}"\s+(?:or|and)\s+[\w.]+ ){{2}}[=~]= "{NAME}"',
    "a pattern of names": r"\bop:(?:find|match)\(\"\^?[A-Z]",
}
# The operators themselves, and how other tools spell them.
HOMES = ("gen/ops/families/", "gen/options/aliases/")


def lists_in(text):
    code = re.sub(r"--.*", "", text)
    return [kind for kind, pattern in LISTS.items() if re.search(pattern, code)]


def test_no_pass_or_tool_lists_operators():
    files = {str(path.relative_to(ROOT)): path for path in (ROOT / "gen").rglob("*.lua")}
    found = {name: lists_in(path.read_text()) for name, path in files.items() if not name.startswith(HOMES)}
    assert not {name: kinds for name, kinds in found.items() if kinds}, "use a trait of gen/ops/classes.lua"


@pytest.mark.parametrize(
    "text",
    [
        "local LAYERS = { Conv = true, Gemm = true }",
        "local PLACES = {\n  Gather = { 1 },\n}",
        'local GATES = { "Sigmoid", "HardSigmoid" }',
        "set_of([[\n  Sqrt Log\n  Sign\n]])",
        'node.op == "LSTM" or node.op == "GRU" or node.op == "RNN"',
        'node.op:find("Normalization$")',
    ],
)
def test_each_way_to_list_them_is_seen(text):
    assert lists_in(text)
