"""The rules on what PyTorch's two exporters really write, against PyTorch's own values."""

import json
from pathlib import Path

import onnx
import pytest

import harness
import zoo
from compiler.source.masks import masking
from zoo.skipping import fetch_or_skip

pytestmark = pytest.mark.xdist_group("indexing_exports")


@pytest.mark.parametrize("group", ["static", "indexed", "assigned", "extracted"])
@pytest.mark.parametrize("exporter", ["script", "dynamo"])
def test_rules_fire_and_give_pytorchs_values(exporter, group, tmp_path):
    case = fetch_or_skip(Path(__file__).with_name("indexing_exports.py")) / f"{exporter}_{group}"
    expected, model = json.loads((case / "expressions.json").read_text()), onnx.load(case / "model.onnx")
    flags = [masking.PARTITION] if group == "extracted" else []
    program = harness.build(case / "model.onnx", tmp_path, flags=flags)

    fired = dict(zip(expected, masking.rules_by_output(model, program.manifest), strict=True))
    assert fired == {text: set(rules) for text, rules in expected.items()}
    names = sorted(node.name for node in model.graph.node if node.op_type != "Constant")
    assert sorted(node["name"] for node in program.manifest["nodes"] if node["op"] != "Constant") == names
    for data_set in range(3):
        outputs = program.run(zoo.read_inputs(case, data_set))
        masking.assert_alike(outputs, zoo.read_outputs(case, data_set), list(expected), rounds=True)

    # Writing at run-time indices and extracting have no vector form.
    if group in ("static", "assigned"):
        assert not masking.scalar_kernels(program.manifest)
