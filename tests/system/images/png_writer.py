"""PNG files of every colour type and depth, interlaced too, which neither OpenCV nor Pillow writes."""

import struct
import zlib

import numpy as np

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
CHANNELS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
DEPTHS = {GREY: (1, 2, 4, 8, 16), PALETTE: (1, 2, 4, 8)}
KINDS = [(colour, depth) for colour in CHANNELS for depth in DEPTHS.get(colour, (8, 16))]
# Each pass's first row and column, and its steps.
ADAM7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]


def chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def colour_chunks(colour: int, depth: int) -> bytes:
    """What a viewer would apply, and training code does not."""
    significant = bytes([max(1, depth // 2)] * (3 if colour == PALETTE else CHANNELS[colour]))
    primaries = struct.pack(">8I", 34570, 35850, 73470, 26530, 15960, 84040, 3660, 10)
    return chunk(b"gAMA", struct.pack(">I", 100000)) + chunk(b"cHRM", primaries) + chunk(b"sBIT", significant)


def scanline(samples: np.ndarray, depth: int) -> bytes:
    bits = samples.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
    return b"\0" + np.packbits(bits.ravel()).tobytes()


def noise(width: int, height: int, colour: int, depth: int, chunks: bytes, *, interlaced: bool) -> bytes:
    """With chunks, it also has a transparent colour where its type allows one."""
    random = np.random.default_rng([colour, depth])
    samples = random.integers(0, 1 << depth, (height, width, CHANNELS[colour]))
    passes = ADAM7 if interlaced else [(0, 0, 1, 1)]
    rows = [row for top, left, down, across in passes for row in samples[top::down, left::across]]
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    palette = chunk(b"PLTE", random.bytes(3 << depth)) if colour == PALETTE else b""
    clear = random.bytes(1 << depth) if colour == PALETTE else samples[0, 0].astype(">u2").tobytes()
    transparency = chunk(b"tRNS", clear) if chunks and colour in (GREY, RGB, PALETTE) else b""
    data = chunk(b"IDAT", zlib.compress(b"".join(scanline(row, depth) for row in rows)))
    body = chunk(b"IHDR", header) + chunks + palette + transparency + data + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + body
