"""`verify --layers` names the node with the fault, and a build with the lines that it prints passes."""

import numpy as np
import pytest

from command_support import ingot
from graphs import Graph
from tools.layers import planted
from tools.layers.other_faults import OTHER_FAULTS
from tools.layers.reports import prepare, report

FAULTS = planted.FAULTS | OTHER_FAULTS


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.long(but_one_in=3)
def test_names_the_node_and_mends_it(name, tmp_path):
    fault = FAULTS[name]()
    words = [*prepare(fault.graph, tmp_path, fault.samples(3)), *fault.flags, "--gate", fault.gate]
    layers = report(words, tmp_path)
    assert not layers["passed"]
    assert layers["follows_build"]
    assert layers["culprit"]["node"] == fault.culprit
    assert layers["fix"]["passes"]

    lines = layers["fix"]["customize_dtypes"]
    widened = {line.split("::")[0] for line in lines}
    assert "fc4" not in widened
    if name in planted.FAULTS:
        assert widened <= set(fault.wide)
        assert layers["rows"][fault.culprit]["kernel"]["nodes"] > 1
        (tmp_path / "fix.cfg").write_text("\n".join(lines))
        assert ingot(*words, "--customize_dtypes", tmp_path / "fix.cfg").returncode == 0


def test_flags_an_overflow_that_only_fusion_hides(tmp_path):
    fault = planted.square()
    words = [*prepare(fault.graph, tmp_path, fault.samples(2)), "--precision_mode_v2=fp16"]
    for flags, kind in (((), "hidden_overflow"), (("--exact",), "overflow")):
        layers = report(words, tmp_path, "--gate", fault.gate, *flags)
        assert (layers["culprit"]["node"], layers["culprit"]["kind"]) == (fault.culprit, kind)
        assert layers["passed"] == (kind == "hidden_overflow")
        assert layers["follows_build"]


@pytest.mark.parametrize("name", planted.FAULTS)
def test_plain_rounding_above_a_tight_gate_hides_no_fault(name, tmp_path):
    fault = planted.FAULTS[name]()
    words = [*prepare(fault.graph, tmp_path, fault.samples(1)), *fault.flags]
    layers = report(words, tmp_path, "--gate", "rel_l2<=1e-4")
    assert layers["nodes"][0]["own_error"]["rel_l2"] > layers["tolerance"]
    assert layers["culprit"]["node"] == fault.culprit


@pytest.mark.parametrize(("op", "factor"), [("Div", 1e9), ("Div", 6e4), ("Mul", 2e-5)])
def test_the_fix_of_an_underflow_leaves_earlier_layers_narrow(op, factor, tmp_path):
    graph = Graph()
    random = np.random.default_rng(0)
    x = graph.input(random.standard_normal((4, 32), np.float32))
    for name in ("fc1", "fc2", "fc3"):
        x = graph.op(
            "MatMul", x, graph.constant(random.standard_normal((32, 32), np.float32) / 32), name=name
        )
    x = graph.op(op, x, graph.constant(np.array(factor, np.float32)), name="shrink")
    graph.output(graph.op("Mul", x, graph.constant(np.array(1e4, np.float32)), name="grow"))
    flags = ("--precision_mode_v2=fp16", "--exact", "--gate", "rel_l2<=0.01")
    layers = report(prepare(graph, tmp_path), tmp_path, *flags)
    assert layers["culprit"]["node"] == "shrink"
    assert layers["fix"]["passes"]
    assert not [line for line in layers["fix"]["customize_dtypes"] if line.startswith(("fc1:", "fc2:"))]
