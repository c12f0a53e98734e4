"""The fuzzer builds, reaches each reader, and sees a fault."""

import re

import pytest

from robustness.fuzz import campaign, corpus

pytestmark = pytest.mark.xdist_group("fuzzer")


@pytest.fixture(scope="module")
def fuzzer():
    return campaign.build()


@pytest.mark.parametrize("target", corpus.SOURCES)
@pytest.mark.long
def test_a_short_run_finds_nothing(fuzzer, target, tmp_path):
    campaign.prepare(target, tmp_path, corpus.built_in(target))
    totals = campaign.fuzz(fuzzer, target, tmp_path, 60, "-runs=25", "-seed=1")
    assert [report.read_text() for report in campaign.findings(tmp_path)] == []
    assert totals.executions >= 25
    assert totals.accepted >= len(corpus.built_in(target))


@pytest.mark.long
def test_the_lines_of_lua_steer_it(fuzzer, tmp_path):
    campaign.prepare("onnx", tmp_path, corpus.built_in("onnx"))
    campaign.fuzz(fuzzer, "onnx", tmp_path, 60, "-runs=0")
    edges, features = re.search(r"INITED cov: (\d+) ft: (\d+)", (tmp_path / "log").read_text()).groups()
    assert int(features) > 8 * int(edges)  # the most that the edges of the C can give


@pytest.mark.parametrize(
    ("fault", "phrase"),
    [
        ("return #nil", "attempt to get length"),
        ("while true do end", "takes too long"),
        ("return ('x'):rep(1 << 30)", "not enough memory"),
    ],
)
@pytest.mark.long
def test_a_planted_fault_is_found(fuzzer, fault, phrase, tmp_path):
    script = tmp_path / "planted" / "read" / "tensor_files.lua"
    script.parent.mkdir(parents=True)
    script.write_text(f"return {{ read = function(path) if io.open(path):read(1) then {fault} end end }}")
    campaign.prepare("npy", tmp_path, corpus.built_in("npy"))
    campaign.fuzz(fuzzer, "npy", tmp_path, 60, "-runs=0")
    assert any(phrase in report.read_text() for report in campaign.findings(tmp_path))
