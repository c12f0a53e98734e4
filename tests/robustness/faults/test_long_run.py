"""A binary that runs for long on two threads gives the same bits each time, in constant memory."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

from command_support import build, make_model, node, save, value

INFERENCES, FRAMES_IN_ROUND = 100_000, 100
SHAPE = (1, 16, 12, 12)


def network(random):
    shapes = {"w1": (64, 16, 1, 1), "w2": (64, 1, 5, 5), "w3": (64, 10)}
    nodes = [
        node("Conv", "x w1", "a"),
        node("Sigmoid", "a", "b"),
        node("Conv", "b w2", "c", group=64, pads=[2] * 4),
        node("Tanh", "c", "d"),
        node("GlobalAveragePool", "d", "e"),
        node("Flatten", "e", "f"),
        node("MatMul", "f w3", "y"),
    ]
    weights = [numpy_helper.from_array(random.normal(0, 0.1, s).astype("f4"), n) for n, s in shapes.items()]
    return make_model(nodes, [value("x", SHAPE)], initializers=weights)


def footprint(pid):
    """From the page tables: the counters in `status` are only approximate."""
    process = Path(f"/proc/{pid}")
    pages = re.search(r"Anonymous: +(\d+)", (process / "smaps_rollup").read_text())
    size = re.search(r"VmSize:\s+(\d+)", (process / "status").read_text())
    files, threads = (len(list((process / name).iterdir())) for name in ("fd", "task"))
    return {"resident": int(pages[1]), "mapped": int(size[1]), "files": files, "threads": threads}


@pytest.mark.long
def test_100000_inferences_on_two_threads(tmp_path):
    random = np.random.default_rng(0)
    build(save(network(random), tmp_path), tmp_path / "out", "--max_threads=2")
    assert len(re.findall(r"\(run, SHARED,", (tmp_path / "out/net.c").read_text())) >= 2
    # The frames differ, so a task that is skipped leaves another frame's values behind.
    frames = random.normal(size=(FRAMES_IN_ROUND, *SHAPE)).astype("f4").tobytes()
    command = [tmp_path / "out/net", "--stream"]
    expected = subprocess.run([*command, "--threads=1"], input=frames, capture_output=True, check=True).stdout
    assert len(np.unique(np.frombuffer(expected, "f4").reshape(-1, 10), axis=0)) == FRAMES_IN_ROUND

    rounds = INFERENCES // FRAMES_IN_ROUND
    with subprocess.Popen(
        [*command, "--threads=2"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        for index in range(rounds):
            process.stdin.write(frames)  # A round's outputs fit in the pipe.
            process.stdin.flush()
            assert process.stdout.read(len(expected)) == expected, f"round {index}"
            if index == rounds // 10:
                early = footprint(process.pid)
        late = footprint(process.pid)
    assert process.returncode == 0
    # A thread may touch its stack and scratch late. Leaking one byte in each inference would take 88 KiB.
    assert late.pop("resident") - early.pop("resident") <= 64
    assert late == early
    assert late["threads"] == 2
