"""`verify --layers` names the node with the fault, and a build with the lines that it prints passes."""

import pytest

from command_support import ingot
from layers import planted
from layers.other_faults import OTHER_FAULTS
from layers.reports import prepare, report

FAULTS = planted.FAULTS | OTHER_FAULTS


@pytest.mark.parametrize("name", FAULTS)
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
