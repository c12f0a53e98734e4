"""The rules for integers and searches on what PyTorch's two exporters write, against PyTorch's values."""

import json
from pathlib import Path

import onnx
import pytest

import harness
import zoo
from compiler.kernels.lanes import scalar_kernels
from zoo.skipping import fetch_or_skip

pytestmark = pytest.mark.xdist_group("integer_exports")


def nodes_behind(model, tensor):
    node = next((node for node in model.graph.node if tensor in node.output), None)
    return {node.name}.union(*(nodes_behind(model, name) for name in node.input)) if node else set()


@pytest.mark.parametrize("exporter", ["script", "dynamo"])
def test_rules_fire_and_give_pytorchs_values(exporter, tmp_path):
    case = fetch_or_skip(Path(__file__).with_name("integer_exports.py")) / exporter
    rules, model = json.loads((case / "rules.json").read_text()), onnx.load(case / "model.onnx")
    program = harness.build(case / "model.onnx", tmp_path, optimisation="-O2")
    assert not scalar_kernels(program)
    results = program.run(zoo.read_inputs(case, 0)), zoo.read_outputs(case, 0)
    for output, rule, actual, expected in zip(model.graph.output, rules, *results, strict=True):
        harness.assert_same_bits(actual, expected, output.name)
        nodes = nodes_behind(model, output.name)
        assert rule in {
            each["rule"] for each in program.manifest["rewrites"] if nodes & set(each["nodes"])
        }, nodes
