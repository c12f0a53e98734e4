"""Each of the benchmark's targets can be missed, and none is met for want of a measurement."""

import dataclasses
import json
import math

import pytest

from bench import targets
from bench.figures import ENGINES, Entry, Figures


def winner():
    figures = Figures("resnet50", 1, 8_000_000, 10_900_000, 1, 1)
    for threads in (1, 2):
        entries = {engine: Entry([30 / threads], peak_bytes=2, error=0) for engine in ENGINES}
        figures.entries[threads] = entries | {"ingot": Entry([20 / threads], peak_bytes=1, error=0)}
    return figures


def missed(figures):
    kept = Figures.from_json(json.loads(json.dumps(dataclasses.asdict(figures))))
    return [check.label for check in targets.checks(kept) if not check.is_met]


@pytest.mark.parametrize(
    ("threads", "engine", "change", "phrase"),
    [
        (1, "ingot", {"error": 0.01}, "error"),
        (2, "ingot", {"error": math.nan}, "error"),
        (2, "ingot", {"peak_bytes": 3}, "memory"),
        (1, "ingot", {"milliseconds": [17]}, "two threads"),
        (1, "onnxruntime", {"milliseconds": [25]}, "speed-up"),
        (2, "openvino", {"milliseconds": [12]}, "speed-up"),
        (2, "openvino", {"milliseconds": [], "absence": "cannot run"}, "cannot run"),
        (2, "ncnn", {"milliseconds": [9]}, "ncnn"),
        (1, "ncnn", {"milliseconds": [], "absence": "not installed"}, "not installed"),
        (1, "emx-onnx-cgen", {"milliseconds": [19]}, "emx"),
    ],
)
def test_one_bad_figure_misses_one_target(threads, engine, change, phrase):
    figures = winner()
    vars(figures.entries[threads][engine]).update(change)
    (label,) = missed(figures)
    assert phrase in label


def test_binary_size():
    assert missed(winner()) == []
    (label,) = missed(dataclasses.replace(winner(), binary_bytes=11_100_000))
    assert "binary" in label


@pytest.mark.parametrize(
    ("ours", "is_met"), [((20, 16), True), ((20, 18), False), ((4, 4), True), ((4, 5), False)]
)
def test_two_threads_gain_what_the_peer_does_and_never_lose(ours, is_met):
    figures = winner()
    for threads, milliseconds in enumerate(ours, 1):
        figures.entries[threads]["ingot"].milliseconds = [milliseconds]
    for engine in ENGINES[1:]:
        figures.entries[2][engine].milliseconds = [25.5]
    assert (missed(figures) == []) == is_met


def test_the_share_of_the_limit():
    figures = dataclasses.replace(winner(), multiplications=750_000_000, peak_gflops={1: 100, 2: 150})
    assert [figures.share_of_limit(threads) for threads in (1, 2)] == pytest.approx([0.75, 1])


def test_a_miss_is_the_exit_status():
    targets.judge([targets.Check("ratio", 1, most=1)])
    with pytest.raises(SystemExit, match="1"):
        targets.judge([targets.Check("ratio", 2, most=1)])
