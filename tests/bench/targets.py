"""The targets that the benchmarks' figures must meet. As a program, it judges what `run --json` kept."""

import argparse
import json
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.figures import PEERS, RUNTIMES, Figures, ratios

LEAST_SPEED_UPS = {
    "sceneseg": 4.3,
    "resnet18": 2.0,
    "efficientnet_b0": 1.5,
    "mobilenet_v2": 1.35,
    "kws": 1.8,
    "policy": 6,
}
TRANSFORMERS = (
    "minilm",
    "swin_t",
    "hub_dinov2",
    "hub_detr",
    "hub_whisper_encoder",
    "hub_minilm",
    "hub_vit",
    "hub_distilgpt2",
)
LEAST_SPEED_UPS |= dict.fromkeys(TRANSFORMERS, 1.15)
OTHERS_LEAST_SPEED_UP = 1.3
MOST_OWN_ERROR = 1e-4  # of the largest output, as in the tests of accuracy
LEAST_SCALING, SCALES_OVER_MS = 1.8, 5
NEVER_SLOWER = 0.97  # A tiny model runs the same code on one thread and on two, so noise alone decides.


@dataclass(frozen=True)
class Check:
    """A value that was not measured is NaN, and meets no target."""

    label: str
    value: float
    least: float = -math.inf
    most: float = math.inf

    @property
    def is_met(self) -> bool:
        return self.least <= self.value <= self.most

    def __str__(self) -> str:
        bound = f"at least {self.least:.3g}" if self.most == math.inf else f"at most {self.most:.3g}"
        return f"{self.label} is {self.value:.3g}, and must be {bound}"


def median_ratio(dividends: list[float], divisors: list[float]) -> float:
    each = ratios(dividends, divisors)
    return float(np.median(each)) if each else math.nan


def checks(figures: Figures) -> Iterator[Check]:
    for threads in figures.entries:
        yield from _checks_at(figures, threads)
    name = figures.name
    if {1, 2} <= figures.entries.keys():
        least = NEVER_SLOWER
        if np.median(figures.ours(1)) > SCALES_OVER_MS:
            theirs = median_ratio(figures.faster_runtime(1), figures.faster_runtime(2))
            least = max(least, min(LEAST_SCALING, theirs))
        yield Check(f"{name}: the gain from two threads", median_ratio(*map(figures.ours, (1, 2))), least)
    room = 1.25 * figures.weight_bytes + 1e6
    yield Check(f"{name}: the binary's size in MB", figures.binary_bytes / 1e6, most=room / 1e6)


def _checks_at(figures: Figures, threads: int) -> Iterator[Check]:
    entries, on = figures.entries[threads], f"{figures.name}, {threads} thread{'s' * (threads > 1)}"
    ours = entries["ingot"]
    yield Check(f"{on}: the error", ours.error, most=MOST_OWN_ERROR)
    for peer in PEERS:
        # A peer that cannot take a model loses. One that is missing here proves nothing.
        if entries[peer].absence == "not installed":
            yield Check(f"{on}: the speed-up over {peer} (not installed)", math.nan, 1)
        elif peer not in RUNTIMES and not entries[peer].absence:
            speed_up = median_ratio(entries[peer].milliseconds, ours.milliseconds)
            yield Check(f"{on}: the speed-up over {peer}", speed_up, 1)
    absent = [f"{peer}: {entries[peer].absence}" for peer in RUNTIMES if entries[peer].absence]
    if absent:  # The other one may be the slower.
        label, speed_up = f"{on}: the speed-up ({', '.join(absent)})", math.nan
    else:
        label, speed_up = f"{on}: the speed-up", float(np.median(figures.speed_ups(threads)))
    yield Check(label, speed_up, LEAST_SPEED_UPS.get(figures.name, OTHERS_LEAST_SPEED_UP))
    share = ours.peak_bytes / (entries["onnxruntime"].peak_bytes or math.nan)
    yield Check(f"{on}: the memory over ONNX Runtime's", share, most=1)


def of_models(models: Iterable[Figures]) -> list[Check]:
    return [check for figures in models for check in checks(figures)]


def judge(results: Sequence[Check]) -> None:
    """Prints the targets that are missed, and exits with status 1 if there are any."""
    missed = [check for check in results if not check.is_met]
    print(f"\n{len(results) - len(missed)} of {len(results)} targets are met.")
    for check in missed:
        print(f"- {check}")
    if missed:
        sys.exit(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.targets", description=__doc__)
    parser.add_argument("file", type=Path)
    judge(of_models(map(Figures.from_json, json.loads(parser.parse_args().file.read_text()))))
