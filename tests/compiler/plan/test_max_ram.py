"""--max_ram: bands that keep the bits, in the RAM that it promises, or else the least that is possible."""

import re

import numpy as np
import pytest

import command_support
import harness
from boards import BOARDS
from graphs import Graph

ONE_THREAD = ("--max_threads", "1")
# Filters, window, stride and whether it is depthwise. An odd width makes tiles of two pixels cross lines.
LAYERS = [(16, 3, 1, False), (16, 3, 1, True), (24, 1, 1, False), (24, 5, 2, True), (8, 3, 2, False)]


def network(dtype, height=45, width=21):
    rng, graph = np.random.default_rng(0), Graph()
    x = rng.integers(0, 256, (1, 3, height, width)).astype(dtype)
    value, channels = graph.input(x), 3
    for filters, window, stride, is_depthwise in LAYERS:
        shape = (filters, 1 if is_depthwise else channels, window, window)
        weights, scale = rng.integers(-127, 128, shape), np.float32(np.prod(shape[1:]) ** -0.5 / 80)
        geometry = {
            "strides": [stride] * 2,
            "pads": [window // 2] * 4,
            "group": channels if is_depthwise else 1,
        }
        if dtype == np.uint8:
            grid = [graph.constant(np.float32(1)), graph.constant(np.uint8(120))]
            factor = [graph.constant(each) for each in (weights.astype(np.int8), scale, np.int8(0))]
            value = graph.op("QLinearConv", value, *grid, *factor, *grid, **geometry)
        else:
            value = graph.op("Conv", value, graph.constant(weights.astype(dtype) * scale), **geometry)
        channels = filters
    graph.output(value)
    return graph.model(), x


def least_of(model, folder, *flags):
    message = command_support.refusal(command_support.save(model, folder), "--max_ram", "100", *flags)
    return int(re.search(r"the least that ingot can plan is (\d+) bytes", message)[1]), message


@pytest.mark.parametrize(
    ("target", "dtype"),
    [
        pytest.param(harness.TARGETS[0], np.float32, marks=pytest.mark.long),
        ("cortex_m4", np.uint8),
        pytest.param("cortex_m55", np.uint8, marks=pytest.mark.long),
        pytest.param("cortex_m4", np.float32, marks=pytest.mark.long),
        pytest.param("generic", np.uint8, marks=pytest.mark.long),
    ],
)
def test_the_least_that_it_names_is_met_with_the_same_bits(tmp_path, target, dtype):
    model, x = network(dtype)
    least, _ = least_of(model, tmp_path, "--target", target, "--no_compile", *ONE_THREAD)
    checks = {} if target in BOARDS else {"sanitizers": "address,undefined"}
    flags = [*ONE_THREAD, "--max_ram", str(least)]
    tight = harness.build(model, tmp_path, target=target, flags=flags, optimisation="-O0", **checks)
    loose = harness.build(model, tmp_path, flags=ONE_THREAD, optimisation="-O0")
    (expected,), memory = loose.run([x]), tight.manifest["memory"]
    harness.assert_same_bits(tight.run([x])[0], expected)
    assert memory["ram_bytes"] == memory["workspace_bytes"] == least
    assert memory["workspace_bytes"] < loose.manifest["memory"]["workspace_bytes"]


@pytest.mark.long
def test_bands_come_before_a_change_of_the_interface(tmp_path):
    model, x = network(np.uint8, height=41)
    loose = harness.build(model, tmp_path, target="cortex_m4", flags=ONE_THREAD)
    room = loose.manifest["memory"]["ram_bytes"] - 1
    tight = harness.build(model, tmp_path, target="cortex_m4", flags=[*ONE_THREAD, f"--max_ram={room}"])
    (expected,), memory = loose.run([x]), tight.manifest["memory"]
    harness.assert_same_bits(tight.run([x])[0], expected)
    assert memory["ram_bytes"] == memory["workspace_bytes"] + x.nbytes + expected.nbytes <= room


def test_the_error_names_what_takes_the_room(tmp_path):
    _, message = least_of(network(np.uint8)[0], tmp_path, "--target", "generic", "--no_compile")
    assert "'x0' (2.8 KiB)" in message
    assert "add --max_threads 1" in message


def test_enough_room_changes_nothing(tmp_path):
    model, _ = network(np.uint8)
    plain, roomy = (
        harness.generate(model, tmp_path, flags=flags) for flags in ([], ["--max_ram", "100000000"])
    )
    assert plain.c_file.read_text() == roomy.c_file.read_text()


def test_inspect_gives_a_microcontrollers_ram_and_flash(tmp_path):
    path, flags = command_support.save(network(np.uint8)[0], tmp_path), ("--target", "cortex_m4", *ONE_THREAD)
    memory = command_support.build(path, tmp_path / "out", "--no_compile", *flags)["memory"]
    text = command_support.ingot("inspect", path, *flags).stdout
    assert re.search(rf"RAM +{memory['ram_bytes']} bytes", text)
    assert re.search(rf"flash +{memory['weight_bytes']} bytes", text)
    assert "the least that ingot can plan" in command_support.ingot("inspect", path, "--max_ram=9").stdout
