"""The registry against ONNX's schemas."""

import numpy as np
import onnx

from compiler.ops.expectations import Cases
from system.docs.declarations import declared

OLDEST_OPSET = 7


def schemas_in_use():
    """Every version that some opset from the oldest on selects."""
    names = {schema.name for schema in onnx.defs.get_all_schemas_with_history() if schema.domain == ""}
    opsets = range(OLDEST_OPSET, onnx.defs.onnx_opset_version() + 1)
    return [
        onnx.defs.get_schema(name, opset) for name in names for opset in opsets if onnx.defs.has(name, opset)
    ]


def test_the_newest_opset_is_known():
    assert declared()["registry"]["newest_opset"] == onnx.defs.onnx_opset_version()


def test_every_operator_is_either_implemented_or_refused():
    implemented, refused = (set(declared()["registry"][key]) for key in ("operators", "refused"))
    assert not implemented & refused
    standard = {schema.name for schema in schemas_in_use()}
    assert refused <= standard <= implemented | refused
    unexplained = [
        name for name in implemented - standard if "note" not in declared()["registry"]["operators"][name]
    ]
    assert not unexplained


def test_every_attribute_is_declared():
    operators = declared()["registry"]["operators"]
    missing = {
        f"{schema.name}-{schema.since_version}: {name}"
        for schema in schemas_in_use()
        if schema.name in operators
        for name in schema.attributes
        if name not in operators[schema.name].get("attributes", {})
    }
    assert not missing


def test_operators_are_refused_by_name_with_their_kind(tmp_path):
    g = Cases()
    refused = declared()["registry"]["refused"]
    for name in refused:
        g.op(name, g.input(np.zeros(2, np.float32)), name="n" + name)
    g.assert_refused(
        tmp_path, [f"{name} is not supported (node 'n{name}'): {refused[name]['reason']}" for name in refused]
    )
