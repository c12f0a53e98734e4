"""The binary's image files and streams. Its network is the identity, so its output is the decoded frame."""

import io
import re
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageOps

import command_support
import harness
from system.images import png_writer
from system.images.image_support import SANITIZERS, describe, frame, identity, invoke, run_file

WIDTH, HEIGHT = 40, 24
PHOTOGRAPH = Image.fromarray(skimage.data.chelsea()).resize((WIDTH, HEIGHT))
IMAGE = {"divisor": 1, "max_width": 200, "max_height": 100}


@pytest.fixture(scope="module")
def program(tmp_path_factory: pytest.TempPathFactory) -> harness.Program:
    folder = tmp_path_factory.mktemp("files")
    return harness.build(
        describe(folder, identity(1, HEIGHT, WIDTH, 3), IMAGE), folder, sanitizers=SANITIZERS
    )


def encoded(image: Image.Image, kind: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def saved(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def decoded(program: harness.Program, folder: Path, contents: bytes) -> np.ndarray:
    (folder / "image").write_bytes(contents)
    return run_file(program, folder / "image")[0][0]


def with_alpha(mode: str) -> Image.Image:
    image = PHOTOGRAPH.convert(mode)
    image.putalpha(Image.fromarray(frame(WIDTH, HEIGHT)[..., 0]))
    return image


def subsampled(sampling: int) -> bytes:
    factor = getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{sampling}")
    return cv2.imencode(".jpg", frame(WIDTH, HEIGHT), [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor])[1].tobytes()


def exif_of(orientation: int) -> bytes:
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[0x10F], exif[0x112] = "a camera", orientation
    return exif.tobytes().removeprefix(b"Exif\0\0")


def exif_segment(exif: bytes) -> bytes:
    return b"\xff\xe1" + struct.pack(">H", len(exif) + 8) + b"Exif\0\0" + exif


def opencv_pixels(contents: bytes) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(contents, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]


CMYK = encoded(Image.frombytes("CMYK", (WIDTH, HEIGHT), with_alpha("RGB").tobytes()), "JPEG")
PNG, JPEG = encoded(PHOTOGRAPH, "PNG"), encoded(PHOTOGRAPH, "JPEG")
PROGRESSIVE = encoded(PHOTOGRAPH, "JPEG", progressive=True)
FILES = {
    **{f"PNG {mode}": encoded(PHOTOGRAPH.convert(mode), "PNG") for mode in ("RGB", "L", "P", "1")},
    **{f"PNG {mode}": encoded(with_alpha(mode), "PNG") for mode in ("RGBA", "LA")},
    "PNG transparent palette": encoded(PHOTOGRAPH.quantize(16), "PNG", transparency=3),
    "JPEG": JPEG,
    "JPEG grey": encoded(PHOTOGRAPH.convert("L"), "JPEG"),
    "JPEG progressive": PROGRESSIVE,
    "JPEG RGB": encoded(PHOTOGRAPH, "JPEG", keep_rgb=True),
    "JPEG CMYK": CMYK,
    "JPEG YCCK": re.sub(rb"(?s)(Adobe.{6})\0", b"\\1\2", CMYK, count=1),
    **{f"JPEG {sampling}": subsampled(sampling) for sampling in (411, 420, 422, 440, 444)},
    "JPEG with two EXIF segments": JPEG[:2] + exif_segment(exif_of(3)) + exif_segment(exif_of(2)) + JPEG[2:],
    "PNG animated": encoded(PHOTOGRAPH, "PNG", save_all=True, append_images=[ImageOps.flip(PHOTOGRAPH)]),
}


@pytest.mark.parametrize("kind", FILES)
def test_decodes_as_opencv_does(program: harness.Program, tmp_path: Path, kind: str) -> None:
    np.testing.assert_array_equal(decoded(program, tmp_path, FILES[kind]), opencv_pixels(FILES[kind]))


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(("colour", "depth"), png_writer.KINDS)
def test_every_kind_of_png_gives_its_stored_samples(
    program: harness.Program, tmp_path: Path, colour: int, depth: int, *, interlaced: bool
) -> None:
    for chunks in (b"", png_writer.colour_chunks(colour, depth)):
        contents = png_writer.noise(WIDTH, HEIGHT, colour, depth, chunks, interlaced=interlaced)
        actual = decoded(program, tmp_path, contents)
        np.testing.assert_array_equal(actual, opencv_pixels(contents))
        if (colour, depth) != (png_writer.GREY, 16):  # which Pillow clips to 255
            pillow = Image.open(io.BytesIO(contents)).convert("RGBA")
            np.testing.assert_array_equal(actual, np.asarray(pillow)[..., :3])


@pytest.mark.parametrize("orientation", range(1, 10))
def test_exif_orientation(program: harness.Program, tmp_path: Path, orientation: int) -> None:
    """Each image fits the build's maximum only when it is upright."""
    stored = Image.fromarray(frame(30, 150) if 5 <= orientation <= 8 else frame(150, 30))
    jpeg, png, exif = encoded(stored, "JPEG"), encoded(stored, "PNG"), exif_of(orientation)
    before_and_after = [png[:at] + png_writer.chunk(b"eXIf", exif) + png[at:] for at in (33, -12)]
    for contents in (jpeg[:2] + exif_segment(exif) + jpeg[2:], *before_and_after):
        upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(contents))))
        np.testing.assert_array_equal(upright, opencv_pixels(contents))
        actual = decoded(program, tmp_path, contents)
        np.testing.assert_array_equal(actual, cv2.resize(upright, (WIDTH, HEIGHT)))


@pytest.mark.parametrize("exif", [b"", b"II*\0\xff\xff\xff\xff", b"MM\0*\0\0\0\x08\xff\xff\x01\x12"])
def test_damaged_exif_is_ignored(program: harness.Program, tmp_path: Path, exif: bytes) -> None:
    jpeg = JPEG[:2] + exif_segment(exif) + JPEG[2:]
    np.testing.assert_array_equal(decoded(program, tmp_path, jpeg), opencv_pixels(JPEG))
    png = PNG[:33] + png_writer.chunk(b"eXIf", exif) + PNG[33:]
    np.testing.assert_array_equal(decoded(program, tmp_path, png), PHOTOGRAPH)


def test_npy_in_fortran_order(program: harness.Program, tmp_path: Path) -> None:
    pixels = frame(200, 100)
    actual = decoded(program, tmp_path, saved(np.asfortranarray(pixels)))
    np.testing.assert_array_equal(actual, cv2.resize(pixels, (WIDTH, HEIGHT)))


def png_of_size(width: int, height: int) -> bytes:
    return PNG[:8] + png_writer.chunk(b"IHDR", struct.pack(">II", width, height) + PNG[24:29]) + PNG[33:]


def jpeg_of_size(width: int, height: int) -> bytes:
    at = PROGRESSIVE.index(b"\xff\xc2") + 5
    return PROGRESSIVE[:at] + struct.pack(">HH", height, width) + PROGRESSIVE[at + 4 :]


BAD_FILES = {
    "empty": (b"", "is empty; give a PNG, a JPEG"),
    "GIF": (encoded(PHOTOGRAPH, "GIF"), "no image that this build reads"),
    "truncated PNG": (PNG[: len(PNG) // 2], "cannot read this PNG (the file is truncated)"),
    "PNG signature": (PNG[:5], "cannot read this PNG"),
    "corrupt PNG": (PNG[:200] + bytes(20) + PNG[220:], "cannot read this PNG"),
    "enormous PNG": (png_of_size(900000, 900000), "is 900000x900000, but this build takes at most 200x100"),
    "high PNG": (encoded(Image.new("L", (1, 101)), "PNG"), "is 1x101, but this build takes at most 200x100"),
    "higher PNG": (png_of_size(1, 201), "raise max_width and max_height"),
    "PNG without its end": (PNG[:-12], "the file is truncated"),
    "truncated JPEG": (JPEG[:-100], "cannot read this JPEG (Premature end of JPEG file)"),
    "truncated progressive JPEG": (PROGRESSIVE[:-100], "cannot read this JPEG"),
    "corrupt JPEG": (JPEG[:-100] + b"\xff\xd3" + JPEG[-98:], "Corrupt JPEG data"),
    "enormous JPEG": (jpeg_of_size(65000, 65000), "is 65000x65000, but this build takes at most 200x100"),
    "floats": (saved(np.zeros((4, 4, 3), np.float32)), "a frame is uint8 (height, width, 3)"),
    "no pixels": (saved(np.zeros((0, 4, 3), np.uint8)), "give one that has pixels"),
    "wide npy": (saved(frame(201, 1)), "is 201x1"),
    "truncated npy": (saved(frame(4, 4))[:-1], "truncated"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_bad_file(program: harness.Program, tmp_path: Path, kind: str) -> None:
    contents, phrase = BAD_FILES[kind]
    (tmp_path / "image").write_bytes(contents)
    result = invoke(program, "-i", tmp_path / "image", "-o", tmp_path / "out")
    assert result.returncode == 2
    assert f"{tmp_path / 'image'}: " in result.stderr.decode()
    assert phrase in result.stderr.decode()
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("extra", [0, 10])
def test_stream(program: harness.Program, extra: int) -> None:
    frames = frame(33, 3 * 50).reshape(3, 50, 33, 3)
    result = invoke(program, "--stream", "--raw", "33x50", stdin=frames.tobytes() + bytes(extra))
    assert result.stdout == np.float32([cv2.resize(each, (WIDTH, HEIGHT)) for each in frames]).tobytes()
    assert result.returncode == (2 if extra else 0)
    assert (b"ends in frame 4, after 10 of its 4950 bytes" in result.stderr) == bool(extra)


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        ("--stream", "add --raw WxH"),
        ("--stream --raw 201x5", "at most 200x100"),
        ("--stream --raw 20", "such as 1280x720"),
        ("--stream --raw 20x-1", "such as 1280x720"),
        ("--stream --raw 2x2 --select 1", "from 0 to 0"),
        ("--raw 2x2 -i /dev/stdin", "the 12 bytes of one 2x2 RGB frame"),
    ],
)
def test_bad_usage(program: harness.Program, words: str, phrase: str) -> None:
    result = invoke(program, *words.split())
    assert result.returncode == 2
    assert phrase in result.stderr.decode()


@pytest.mark.parametrize("flag", ["--static", "--no_codecs"])
def test_linking(tmp_path: Path, flag: str) -> None:
    path = describe(tmp_path, identity(1, HEIGHT, WIDTH, 3), IMAGE)
    program = harness.Program(tmp_path / "out", command_support.build(path, tmp_path / "out", flag))
    assert b"libpng16.so" not in (program.folder / program.name).read_bytes()
    contents = PNG if flag == "--static" else saved(np.asarray(PHOTOGRAPH))
    np.testing.assert_array_equal(decoded(program, tmp_path, contents), PHOTOGRAPH)
    if flag == "--no_codecs":
        assert "-lpng" not in program.manifest["compile_command"]
        assert b"built with --no_codecs" in invoke(program, "-i", "/dev/stdin", stdin=PNG).stderr
