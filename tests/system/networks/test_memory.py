"""Networks use a tight static arena, no heap and little stack; the generator's memory is bounded."""

import re
import subprocess
from itertools import combinations

import pytest

import zoo
from bench.usage import run_measured
from system.networks.builds import BENCHMARK_NETWORKS, INGOT, TOLERANCE, for_networks
from zoo.skipping import fetch_or_skip

MB = 1_000_000
ALLOCATOR = re.compile(r"alloc|memalign|mmap|brk|strn?dup|^free$")


def share_a_step(a, b):
    return max(a["first"], b["first"]) <= min(a["last"], b["last"])


def share_a_byte(a, b):
    return max(a["offset"], b["offset"]) < min(a["offset"] + a["bytes"], b["offset"] + b["bytes"])


@for_networks(*BENCHMARK_NETWORKS)
def test_arena_is_within_a_tenth_of_the_live_bytes(built, name):
    manifest = built(name).manifest
    buffers, memory = manifest["buffers"], manifest["memory"]
    live_bytes = max(
        sum(buffer["bytes"] for buffer in buffers if buffer["first"] <= step <= buffer["last"])
        for step in {buffer["first"] for buffer in buffers}
    )
    assert memory["live_bytes"] == live_bytes
    assert max(buffer["offset"] + buffer["bytes"] for buffer in buffers) <= memory["arena_bytes"]
    assert memory["arena_bytes"] <= 1.1 * live_bytes


@for_networks(*BENCHMARK_NETWORKS)
def test_live_buffers_do_not_overlap(built, name):
    live_together = [pair for pair in combinations(built(name).manifest["buffers"], 2) if share_a_step(*pair)]
    assert live_together
    assert [pair for pair in live_together if share_a_byte(*pair)] == []


@for_networks(*BENCHMARK_NETWORKS)
def test_scratch_is_at_most_8_mb_a_thread(built, name):
    assert built(name).manifest["memory"]["scratch_bytes"] <= 8 * MB


@for_networks(*BENCHMARK_NETWORKS)
@pytest.mark.long(but_one_in=4)
def test_generated_file_calls_no_allocator(built, name, tmp_path):
    # The generic file needs no flags, and without optimisation no call is removed.
    compiled = tmp_path / "network.o"
    subprocess.run(
        ["cc", "-O0", "-c", "network.c", "-o", compiled], cwd=built(name, "generic").folder, check=True
    )
    undefined = subprocess.check_output(
        ["nm", "--undefined-only", "--just-symbols", compiled], text=True
    ).split()
    assert [symbol for symbol in undefined if ALLOCATOR.search(symbol)] == []


@for_networks(*BENCHMARK_NETWORKS)
def test_runs_on_a_64_kib_stack(built, name):
    build = built(name)
    # The environment lies on the stack too, and its size is not the model's doing.
    outputs = build.run(
        threads=1, launcher=["env", "--ignore-environment", "prlimit", f"--stack={64 * 1024}"]
    )
    assert zoo.relative_error(outputs, zoo.read_outputs(build.case)) <= TOLERANCE


@pytest.mark.long(but_one_in=4)
def test_generator_stays_under_three_model_sizes_plus_200_mb(tmp_path):
    model = fetch_or_skip("resnet50") / "model.onnx"
    usage = run_measured([INGOT, "build", model, "--no_compile", "-o", tmp_path / "out"])
    assert usage.peak_bytes < 3 * model.stat().st_size + 200 * MB
