"""Values for some nodes reach those nodes, and values that reach none are refused."""

import json

import numpy as np
import pytest
from onnx import numpy_helper

from command_support import assert_failed, ingot, make_model, node, save, value
from compiler.options.listing import describe, flags

LAYERS = ("body.0", "body.1", "head")
BFLOAT16 = "--precision_mode_v2=mixed_bfloat16"


@pytest.fixture
def graph(tmp_path):
    """Three convolutions, for each of which Winograd's algorithm pays."""
    weights = np.random.default_rng(0).standard_normal((64, 64, 3, 3), np.float32)
    nodes = [
        node("Conv", f"{x} w", y, name=name, pads=[1] * 4)
        for name, x, y in zip(LAYERS, "xab", "aby", strict=True)
    ]
    inputs = [value("x", (1, 64, 24, 24))]
    return save(make_model(nodes, inputs, initializers=[numpy_helper.from_array(weights, "w")]), tmp_path)


def build(model, *words, **variables):
    return ingot("build", model, "-o", model.parent / "out", "--no_compile", "--json", *words, **variables)


def manifest_of(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def winograd_layers(model, *words, **variables):
    rewrites = manifest_of(build(model, *words, **variables))["rewrites"]
    return {name for rewrite in rewrites if rewrite["rule"] == "winograd" for name in rewrite["nodes"]}


def test_a_glob_beats_the_whole_model_in_one_source_and_loses_to_a_later_source(graph):
    assert winograd_layers(graph, *flags("FIDELITY@body.*=HiFi3", "FIDELITY=HiFi4")) == {"body.0", "body.1"}
    assert winograd_layers(graph, *flags("FIDELITY@*=HiFi4", "FIDELITY@*.1=HiFi2")) == {"body.1"}
    model = describe(
        graph.parent, groups={"ends": ["*.0", "head"]}, settings={"knobs": {"FIDELITY@ends": "HiFi4"}}
    )
    assert winograd_layers(model) == {"body.1"}
    assert winograd_layers(model, INGOT_FIDELITY="HiFi3") == set(LAYERS)


def test_a_models_knob_refines_those_declared_before_it(graph):
    knobs = {
        "ALL": {"default": "HiFi4", "sets": {"FIDELITY": "{value}"}},
        "DIRECT": {
            "form": "list",
            "parts": [0, 1],
            "default": "0",
            "sets": {"FIDELITY@body.{part}": "HiFi4"},
        },
    }
    model = describe(graph.parent, knobs=knobs)
    assert winograd_layers(model) == set()
    assert winograd_layers(model, *flags("ALL=HiFi3")) == {"body.1", "head"}
    assert winograd_layers(model, *flags("FIDELITY=HiFi3")) == set(LAYERS)
    assert winograd_layers(model, *flags("DIRECT=1"), INGOT_FIDELITY="HiFi3") == {"body.0", "head"}


def test_the_manifest_records_every_knob(graph):
    settings = manifest_of(build(graph, *flags("CONV_CFG@head=h2db"), INGOT_EPI="0"))["settings"]
    assert settings["CONV_CFG@head"] == {"value": "h2db", "source": "command line"}
    assert settings["EPI"] == settings["EPI_SPLIT"] == {"value": False, "source": "environment"}
    assert settings["CONV_L1"] == {"value": 3200, "source": "default"}


def test_a_target_that_matches_nothing_is_refused(graph):
    message = "--knob EPI@haed: 'haed' is no group and matches no node (did you mean 'head'?)"
    assert_failed(build(graph, *flags("EPI@haed=0")), 2, message)
    knob = {"form": "list", "parts": [1, 2], "default": "off", "sets": {"EPI@bdy.{part}": 0}}
    assert_failed(
        build(describe(graph.parent, knobs={"PLAIN": knob})), 2, "EPI@bdy.{part}: 'bdy.1' is no group"
    )


def test_needs_hold_at_each_node(graph):
    result = build(graph, *flags("EPI@head=0", "EPI_SPLIT=1", "EPI_SPLIT@body.*=1"))
    assert result.returncode == 0
    assert result.stderr.count("EPI_SPLIT goes off for 'head', because it needs EPI") == 1
    assert_failed(
        build(graph, *flags("EPI@*.1=0", "EPI_SPLIT@body.*=1")), 2, "switched off by --knob EPI@*.1"
    )


@pytest.mark.parametrize("name", ["WEIGHT_TERMS", "ACT_TERMS"])
def test_terms_need_a_bfloat16_layer(graph, name):
    message = f"{name}=2 needs a bfloat16 layer"
    assert_failed(build(graph, *flags(f"{name}=2")), 2, message, "mixed_bfloat16")
    kept = graph.parent / "kept.txt"
    kept.write_text("head\n")
    assert_failed(build(graph, BFLOAT16, "--keep_dtype", kept, *flags(f"{name}@head=2")), 2, message)
    result = build(graph, BFLOAT16, *flags(f"{name}=2"))
    assert (result.returncode, result.stderr) == (0, "")
    model = describe(graph.parent, settings={"precision_mode_v2": "mixed_bfloat16", "knobs": {name: 2}})
    result = build(model, "--precision_mode_v2=origin")
    assert result.returncode == 0
    assert f"notice: {name} goes off, because none of the layers" in result.stderr
