"""--stream on models that take no images."""

from pathlib import Path

import numpy as np
from onnx import TensorProto

import harness
from command_support import make_model, node, value
from system.images.image_support import SANITIZERS, invoke


def test_frames_are_the_inputs_in_order(tmp_path: Path) -> None:
    """The output's shape depends on the data, so it goes before the elements."""
    model = make_model([node("Compress", "x keep", "y")], [value("x"), value("keep", (4,), TensorProto.BOOL)])
    program = harness.build(model, tmp_path, flags=[harness.PARTITIONING], sanitizers=SANITIZERS)
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    keep = np.uint8([[1, 0, 7, 0], [0, 0, 0, 0], [1, 1, 1, 255]])
    frames = b"".join(row.tobytes() + flags.tobytes() for row, flags in zip(x, keep, strict=True))
    kept = [row[flags != 0] for row, flags in zip(x, keep, strict=True)]
    expected = b"".join(np.int64(each.size).tobytes() + each.tobytes() for each in kept)

    whole, cut = (
        invoke(program, "--stream", stdin=frames),
        invoke(program, "--stream", stdin=frames + bytes(17)),
    )
    assert (whole.returncode, whole.stdout) == (0, expected)
    assert (cut.returncode, cut.stdout) == (2, expected)
    assert b"ends in frame 4, after 17 of its 20 bytes" in cut.stderr
    assert invoke(program, "--stream").returncode == 0
    for words, phrase in [
        ("--stream --raw 2x2", b"takes no images"),
        ("--stream --bench 1", b"drop -i, -o, --bench and --profile"),
        ("--select 0", b"add --stream"),
    ]:
        refused = invoke(program, *words.split())
        assert refused.returncode == 2
        assert phrase in refused.stderr
