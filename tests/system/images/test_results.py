"""Class maps, masks and labels, and the C API that gives them."""

import json
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

import command_support
import harness
from command_support import make_model, node, value
from system.images.image_support import (
    NORMALISED,
    SANITIZERS,
    convolution,
    describe,
    frame,
    identity,
    invoke,
    normalised,
    reference,
)

WIDTH, HEIGHT = 21, 14
MAPS = {"max_width": 300, "max_height": 200, "class_map": {"frame_size": True, "mask": [1, 3]}}
SIZES = [(1, 1), (21, 14), (42, 28), (20, 15), (7, 3), (63, 98), (147, 49), (299, 5), (300, 200)]
LABELS = ['a "cat" */ \\', "??/ %s\n", "\x1b[31m café", "plain", "", "x" * 200]


def segmenter(*, nhwc: bool = False) -> onnx.ModelProto:
    shape = (1, HEIGHT, WIDTH, 3) if nhwc else (1, 3, HEIGHT, WIDTH)
    return convolution(shape, 5, nhwc=nhwc, pads=[1, 1, 1, 1])


@pytest.mark.parametrize(
    ("target", "post", "nhwc"),
    [*((target, "fast", False) for target in harness.TARGETS[:-1]), ("generic", "reference", True)],
)
@pytest.mark.long(but_one_in=2)
def test_class_maps(tmp_path: Path, target: str, post: str, *, nhwc: bool) -> None:
    model = segmenter(nhwc=nhwc)
    path, flags = describe(tmp_path, model, NORMALISED | MAPS), ["--knob", f"HOST_POST={post}"]
    program = harness.build(path, tmp_path, target=target, flags=flags, sanitizers=SANITIZERS, share_all=True)
    assert ("memcpy" in program.source) == (post == "fast")
    for index, size in enumerate(SIZES):
        pixels = frame(*size)
        x = normalised(cv2.resize(pixels, (WIDTH, HEIGHT)))
        scores = reference(model, x if nhwc else x.transpose(0, 3, 1, 2))[0]
        classes = scores.argmax(2 if nhwc else 0).astype(np.uint8)
        scaled = cv2.resize(classes, size, interpolation=cv2.INTER_NEAREST)
        expected = [classes, scaled, np.isin(scaled, [1, 3]).astype(np.uint8)]
        for actual, wanted in zip(program.run([pixels], 1 + index % 3), expected, strict=True):
            harness.assert_same_bits(actual, wanted, str(size))


def test_out_nodes_gives_the_scores(tmp_path: Path) -> None:
    program = harness.generate(describe(tmp_path, segmenter(), MAPS), tmp_path, flags=["--out_nodes", "y"])
    assert program.manifest["outputs"] == [{"name": "y", "dtype": "float32", "shape": [1, 5, HEIGHT, WIDTH]}]


def test_overlay_and_timing(tmp_path: Path) -> None:
    """The network is the identity, so each pixel's class is its brightest channel."""
    colours = [None, [0, 0, 255], [200, 100, 0]]
    path = describe(tmp_path, identity(1, 3, 4, 6), {"class_map": {"colours": colours, "mask": [2]}})
    program, pixels = harness.build(path, tmp_path, sanitizers=SANITIZERS), frame(45, 31)
    np.save(tmp_path / "frame.npy", pixels)
    assert invoke(program, "-i", tmp_path / "frame.npy", "-o", tmp_path).returncode == 0
    classes = cv2.resize(pixels, (6, 4)).argmax(2).astype(np.uint8)
    scaled = cv2.resize(classes, (45, 31), interpolation=cv2.INTER_NEAREST)
    blended = (pixels + np.array([[0, 0, 0], *colours[1:]])[scaled]) // 2
    np.testing.assert_array_equal(
        Image.open(tmp_path / "overlay.png"), np.where(scaled[..., None], blended, pixels)
    )
    rerun = ["-i", tmp_path / "frame.npy", "-o", tmp_path]
    assert invoke(program, *rerun).returncode == 0
    Image.open(tmp_path / "overlay.png").verify()
    Image.fromarray(pixels).save(tmp_path / "overlay.png")
    assert b"overlay.png is in the way" in invoke(program, *rerun).stderr
    np.testing.assert_array_equal(Image.open(tmp_path / "overlay.png"), pixels)
    assert (
        f"2: {100 * (classes == 2).mean():.2f}%".encode()
        in invoke(program, "-i", tmp_path / "frame.npy").stdout
    )

    stream = ["--stream", "--raw", "45x31"]
    mask = (scaled == 2).tobytes()
    assert invoke(program, *stream, stdin=pixels.tobytes() * 2).stdout == (classes.tobytes() + mask) * 2
    assert invoke(program, *stream, "--select", "1", stdin=pixels.tobytes()).stdout == mask

    timed = invoke(program, "--bench", "0.01", "--profile", "--info", "--raw", "64x48")
    assert json.loads(timed.stdout)["min_ms"] > 0
    for phrase in (b"seeded 64x48 frame", b"image/resize", b"'mask': uint8 (<=4096, <=4096)"):
        assert phrase in timed.stderr
    assert b"seeded weights" not in timed.stderr


@pytest.mark.parametrize("softmax", [True, False])
def test_top_k(tmp_path: Path, *, softmax: bool) -> None:
    model = make_model([node("Flatten", "x", "scores")], [value("x", (1, 3, 1, 2))], [value("scores", None)])
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(reversed([*enumerate(LABELS)]))}))
    labels = "config.json" if softmax else LABELS
    path = describe(
        tmp_path, model, NORMALISED | {"top_k": {"count": 6, "softmax": softmax, "labels": labels}}
    )
    program, pixels = harness.build(path, tmp_path), frame(9, 7)
    scores = normalised(cv2.resize(pixels, (2, 1))).transpose(0, 3, 1, 2).ravel()
    scores = np.exp(scores) / np.exp(scores).sum() if softmax else scores
    classes, best = program.run([pixels])
    np.testing.assert_array_equal(classes, np.argsort(-scores, kind="stable"))
    np.testing.assert_allclose(best, scores[classes], rtol=1e-5)
    printed = invoke(program, "-i", "/dev/stdin", "--raw", "9x7", stdin=pixels.tobytes()).stdout.decode()
    escaped = [label.replace("\n", "\\x0a").replace("\x1b", "\\x1b") for label in LABELS]
    assert printed.splitlines() == [
        f"{s:.4f} {c:5}  {escaped[c]}" for c, s in zip(classes, best, strict=True)
    ]


def test_labels_on_lines(tmp_path: Path) -> None:
    (tmp_path / "names.txt").write_bytes(b"\xef\xbb\xbfred\r\ngreen\r\nblue\r\n\r\n")
    path = describe(tmp_path, identity(1, 3, 1, 1), {"top_k": {"count": 1, "labels": "names.txt"}})
    program = harness.generate(path, tmp_path)
    assert '"red",\n"green",\n"blue",\n}' in program.source.replace(" ", "")
    assert program.manifest["settings"]["labels"]["value"]["file"] == "names.txt"


CALLER = """
#include "net.h"
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
enum { WIDTH = 50, HEIGHT = 33, STRIDE = 3 * WIDTH + 7, BYTES = (HEIGHT - 1) * STRIDE + 3 * WIDTH };
int main(void) {
    static uint8_t pixels[BYTES], map[net_OUTPUT_0_BYTES], large[WIDTH * HEIGHT], mask[WIDTH * HEIGHT];
    assert(fread(pixels, 1, BYTES, stdin) == BYTES);
    const size_t bad[][3] = {{0, 1, 3}, {1, 0, 3}, {net_MAX_WIDTH + 1, 1, 9999}, {1, net_MAX_HEIGHT + 1, 3},
                             {2, 2, 5}, {1, 2, SIZE_MAX}, {SIZE_MAX, 1, 3}};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert(net_run(pixels, bad[i][0], bad[i][1], bad[i][2], map, large, mask) == net_BAD_FRAME);
    assert(net_run(NULL, 1, 1, 3, map, large, mask) == net_BAD_FRAME);
    assert(net_run(pixels, WIDTH, HEIGHT, STRIDE, map, large, mask) == net_OK);
    fwrite(large, 1, sizeof large, stdout);
}
"""


def test_c_api_takes_a_stride(tmp_path: Path) -> None:
    program = harness.generate(
        describe(
            tmp_path, identity(1, 3, HEIGHT, WIDTH), MAPS | {"class_map": {"frame_size": True, "mask": [1]}}
        ),
        tmp_path,
    )
    (program.folder / "caller.c").write_text(CALLER)
    checks = (*harness.WARNINGS, "-Wpedantic", *harness.sanitizer_flags(SANITIZERS))
    harness.execute("clang", "-std=c11", *checks, "caller.c", "net.c", "-lm", "-o", "net", cwd=program.folder)
    harness.execute("g++", *checks, "-fsyntax-only", "-x", "c++", "net.h", cwd=program.folder)
    pixels = frame(50, 33)
    padded = np.pad(pixels.reshape(33, -1), [(0, 0), (0, 7)], constant_values=255)
    result = invoke(program, stdin=padded.tobytes())
    classes = cv2.resize(pixels, (WIDTH, HEIGHT)).argmax(2).astype(np.uint8)
    assert result.stdout == cv2.resize(classes, (50, 33), interpolation=cv2.INTER_NEAREST).tobytes(), (
        result.stderr
    )


@pytest.mark.long
def test_profile_guided_tiling(tmp_path: Path) -> None:
    path = describe(tmp_path, convolution((1, 3, 8, 8), 4, strides=[2, 2]), MAPS)
    manifest = command_support.build(path, tmp_path / "out", "--autofuse_enable_pgo=true")
    assert "tiling.json" in manifest["files"]
