"""docs/description.schema.json agrees with the reader."""

import json
import re

import jsonschema
import pytest

from command_support import ROOT, ingot, refusal
from compiler.read.descriptions.describing import graph, write

SCHEMA = json.loads((ROOT / "docs" / "description.schema.json").read_text())
DEFINITIONS = SCHEMA["definitions"]
ODD = {"zzzz": 1}


def without_comments(text):
    return json.loads(re.sub(r'("(?:\\.|[^"\\])*")|//.*', lambda found: found[1] or "", text))


def test_it_is_a_schema():
    jsonschema.Draft7Validator.check_schema(SCHEMA)


@pytest.mark.parametrize("path", sorted(ROOT.glob("models/*/model.json")), ids=lambda path: path.parent.name)
def test_the_models_are_valid(path):
    jsonschema.validate(without_comments(path.read_text()), SCHEMA)


def test_the_manual_s_examples_are_valid_and_the_written_one_builds(tmp_path):
    examples = re.findall(r"(?s)```jsonc\n(.*?)```", (ROOT / "docs" / "descriptions.md").read_text())
    for example in examples:
        jsonschema.validate(without_comments(example), SCHEMA)
    (written,) = [example for example in examples if '"nodes"' in example]
    (tmp_path / "net.json").write_text(written)
    result = ingot("inspect", tmp_path / "net.json", "--seeded_weights")
    assert result.returncode == 0, result.stderr


OBJECTS = {
    "root": ODD,
    "graph": {"graph": graph(**ODD)},
    "input": {"graph": graph(inputs=[ODD])},
    "block": {"graph": graph(blocks={"b": ODD})},
    "node": {"graph": graph(ODD)},
    "operand": {"graph": graph({"op": "Relu", "inputs": [ODD]})},
    "knob": {"knobs": {"K": ODD}},
    "image": {"image": ODD},
    "class_map": {"image": {"class_map": ODD}},
    "top_k": {"image": {"top_k": ODD}},
}


@pytest.mark.parametrize("name", OBJECTS)
def test_an_object_has_the_reader_s_keys(tmp_path, name):
    path = write(tmp_path, **OBJECTS[name])
    keys = re.search(r"'zzzz' is not a key here; use one of (.*)", refusal(path))[1].split(", ")
    assert sorted(keys) == sorted(DEFINITIONS.get(name, SCHEMA)["properties"])
    assert not jsonschema.Draft7Validator(SCHEMA).is_valid(json.loads(path.read_text()))


@pytest.mark.parametrize(
    "gate",
    [
        "identical",
        "max_abs <= 1e-3",
        "max_rel<1",
        "rel_l2<=.1",
        "cosine>-1",
        "argmax_agreement>=1",
        "cosine<1",
        "rel_l2",
        "psnr>3",
    ],
)
def test_both_take_the_same_gates(tmp_path, gate):
    path = write(tmp_path, gates=[gate])
    is_valid = jsonschema.Draft7Validator(SCHEMA).is_valid(json.loads(path.read_text()))
    assert is_valid == (ingot("inspect", path).returncode == 0)
