"""`ingot ab`. A runner makes up the times, so that nothing here depends on the machine's speed."""

import contextlib
import json
import os
import pty
import subprocess

import numpy as np
import pytest
from onnx import numpy_helper

from command_support import INGOT, assert_failed, ingot, inspect, make_model, node, save, value
from tools.verify.verifying import QUICK, X, outcome, script, worst, write

WEIGHTS = np.random.default_rng(0).normal(size=(4, 64)).astype(np.float32)
BRIEF = (QUICK, "--seconds=0.01")


@pytest.fixture
def model(tmp_path):
    nodes = [node("MatMul", "x w", "sums"), node("Relu", "sums", "y")]
    weights = [numpy_helper.from_array(WEIGHTS, "w")]
    return save(make_model(nodes, [value("x", ("batch", 4))], initializers=weights), tmp_path)


def varying(*values):
    return [f"--vary={text}" for text in values]


def ab(model, *flags):
    return outcome(ingot("ab", model, "--json", *BRIEF, *flags))


def test_times_are_interleaved_and_summed_up(model, tmp_path):
    times = np.random.default_rng(1).integers(10, 99, 16)
    (tmp_path / "times").write_text("".join(f"{ms}\n" for ms in times))
    runner = script(
        tmp_path / "runner",
        f"""case "$*" in *--bench*) ;; *) exec "$@" ;; esac
        cd {tmp_path}; echo "$*" >>calls; ms=$(sed -n "$(wc -l <calls)p" times)
        echo '{{"min_ms": '$((ms - 1))', "median_ms": '$ms', "runs": 1, "threads": 3}}'""",
    )
    first, second = ab(model, *varying("EPI=1", "EPI=0"), "--runner", runner, "--threads=3")["variants"]
    calls = (tmp_path / "calls").read_text().splitlines()
    assert all(call.endswith("--bench=0.00125 --threads=3") for call in calls)
    is_first = np.array([call == calls[0] for call in calls])
    assert list(is_first) == [True, False, False, True] * 4
    for variant, own in ((first, times[is_first]), (second, times[~is_first])):
        time = variant["time"]
        assert (time["median_ms"], time["min_ms"]) == (np.median(own), own.min() - 1)
        assert (time["spread_ms"], time["rounds_ms"]) == ([own.min(), own.max()], list(own))
    ratios = times[is_first] / times[~is_first]
    wanted = {"median": np.median(ratios), "least": ratios.min(), "most": ratios.max()}
    assert second["time"]["speedup"] == pytest.approx(wanted)
    assert (second["values"], second["identical"]) == ({"EPI": "0"}, True)


def test_memory_and_distance_of_a_narrow_variant(model, tmp_path):
    data = write(tmp_path / "data", {"a.npy": X})
    result = ab(model, "--data", data, *varying("precision-mode-v2=", "precision_mode_v2=fp16"))
    assert result["passed"]
    for variant, mode in zip(result["variants"], ("origin", "fp16"), strict=True):
        assert variant["memory"] == inspect(model, "--dim=batch=2", "--precision_mode_v2", mode)["memory"]
    narrow = (X @ WEIGHTS.astype(np.float16).astype(np.float32)).astype(np.float16)
    distance = np.abs(np.maximum(narrow, 0) - np.maximum(X @ WEIGHTS, 0)).max()
    assert not result["variants"][1]["identical"]
    assert worst(result["variants"][1]["comparison"])["max_abs"] == pytest.approx(distance, rel=1e-3)


def test_configurations_fail_a_gate(model, tmp_path):
    configurations = {"wide": {}, "narrow": {"precision_mode_v2": "fp16"}}
    description = tmp_path / "net.json"
    description.write_text(json.dumps({"format": 1, "graph": model.name, "configurations": configurations}))
    result = ingot("ab", description, *BRIEF, *varying("config=wide", "config=narrow"), "--gate=identical")
    assert result.returncode == 1, result.stderr
    for phrase in ("speed-up", "differ", "config=narrow against config=wide", "FAIL  identical"):
        assert phrase in result.stdout


def test_several_names_give_every_combination(model):
    values = varying("cc=gcc", "cc=clang", "target=generic", "target=native")
    result = ab(model, *values, "--gate=identical")
    assert result["passed"]
    assert [variant["name"] for variant in result["variants"]] == [
        f"cc={cc} target={target}" for cc in ("gcc", "clang") for target in ("generic", "native")
    ]


def test_other_inputs_are_timed_and_pass_no_gate(model):
    result = ab(model, *varying("dim=batch=1", "dim=batch=2"), "--gate=cosine>=0")
    second = result["variants"][1]
    assert (result["passed"], second["incomparable"]) == (False, "it takes other inputs")
    assert second["time"]["median_ms"] > 0


@pytest.mark.parametrize(
    ("values", "settings"),
    [
        (["exact=1", "exact=false"], ["exact = true", "exact = false"]),
        (["--max_fusion_size=0", "max_fusion_size=7"], ["max_fusion_size = 0", "max_fusion_size = 7"]),
        (
            ["AUTOFUSE_FLAGS=--enable_autofuse=false", "autofuse_flags=--enable_autofuse=true"],
            ["enable_autofuse = false", "enable_autofuse = true"],
        ),
        (["EPI@y=0", "EPI@y=1"], ["EPI@y = false", "EPI@y = true"]),
    ],
)
def test_each_kind_of_value_reaches_its_build(model, values, settings):
    result = ingot("ab", model, *varying(*values), "--log=debug", "--cc=false")
    assert result.returncode == 3
    first, second = (result.stderr.index(f"debug: {setting} (") for setting in settings)
    assert first < second


def test_progress_shows_on_a_terminal(model):
    ours, theirs = pty.openpty()
    command = [INGOT, "ab", model, *BRIEF, *varying("EPI=1", "EPI=1")]
    shown = b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=theirs) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # how a terminal's end reads
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0
    assert b"building EPI=1..." in shown and b"timing round 8 of 8..." in shown


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ([], "nothing to compare"),
        (varying("EPI"), "not NAME=VALUE"),
        (varying("EPI=0"), "only one value"),
        (varying("EPI=0", "EPI=maybe"), "--vary EPI=maybe"),
        (varying("EPY=0", "EPY=1"), "did you mean 'EPI'"),
        (varying("targt=generic", "targt=native"), "did you mean 'target'"),
        (varying("exact=0", "exact=maybe"), "--vary exact=maybe"),
        (varying("data=a", "data=b"), "no property of a variant"),
        (varying("name=a", "name=b"), "no property of a variant"),
        ([*varying("EPI=0", "EPI=1"), "--knob=EPI=0"], "also set for all variants"),
        ([*varying("exact=0", "exact=1"), "--exact"], "also set for all variants"),
        ([*varying("EPI=0", "EPI=1"), "--seconds=0"], "above 0"),
        (varying(*(f"max_threads={count}" for count in range(65))), "more than 64"),
    ],
)
def test_bad_usage_stops_before_any_build(model, flags, phrase):
    assert_failed(ingot("ab", model, "--cc=false", *flags), 2, phrase)
