"""From a WAV file to what Whisper hears: log-mel spectra of 30 seconds each."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]

RATE, FRAME, HOP, BANDS = 16000, 400, 160, 80
WINDOW, LAST_PART, PAUSE = 30 * RATE, 5 * RATE, RATE // 5
PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
RATES = range(1000, 768001)


def _chunks(contents: bytes) -> dict[bytes, bytes]:
    chunks: dict[bytes, bytes] = {}
    start = 12
    while contents[:4] == b"RIFF" and contents[8:12] == b"WAVE" and start + 8 <= len(contents):
        name, size = struct.unpack_from("<4sI", contents, start)
        chunks.setdefault(name, contents[start + 8 : start + 8 + size])
        start += 8 + size + size % 2
    return chunks


def _resampled(samples: Floats, rate: int) -> Floats:
    """Whole seconds keep the ratio exact, and one of silence keeps the end from wrapping round."""
    if rate == RATE:
        return samples
    seconds = len(samples) // rate + 2
    spectrum = np.fft.rfft(samples, seconds * rate) * (RATE / rate)
    return np.fft.irfft(spectrum, seconds * RATE)[: len(samples) * RATE // rate]


def read(path: Path) -> Floats:
    """One channel at 16 kHz."""
    chunks = _chunks(path.read_bytes())
    form, data = chunks.get(b"fmt ", b"").ljust(26, b"\0"), chunks.get(b"data")
    kind, channels, rate, bits, inner_kind = struct.unpack_from("<HHI6xH8xH", form)
    kind, width = inner_kind if kind == EXTENSIBLE else kind, bits // 8
    is_known = bits in {PCM: (8, 16, 24, 32), FLOAT: (32, 64)}.get(kind, ())
    if data is None or not (is_known and channels and rate in RATES):
        raise ValueError(
            f"{path} is no WAV file of integers or floats; convert it with: ffmpeg -i FILE out.wav"
        )
    raw = np.frombuffer(data, np.uint8, len(data) - len(data) % (width * channels))
    if kind == FLOAT:
        samples = np.nan_to_num(raw.view(f"<f{width}")).clip(-1, 1)
    elif width == 1:
        samples = raw / 128 - 1
    else:
        samples = np.pad(raw.reshape(-1, width), ((0, 0), (4 - width, 0))).view("<i4") / 2**31
    return _resampled(samples.reshape(-1, channels).mean(axis=1), rate)


def windows(samples: Floats) -> Iterator[Floats]:
    """A longer recording is cut where it is quietest, shortly before each 30 seconds are full."""
    while len(samples) > WINDOW:
        loudness = np.square(samples[WINDOW - LAST_PART : WINDOW]).reshape(-1, PAUSE).sum(axis=1)
        end = WINDOW - LAST_PART + int(loudness.argmin()) * PAUSE + PAUSE // 2
        yield samples[:end]
        samples = samples[end:]
    yield samples


def _mel_filters() -> Floats:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz, its mel 15."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(FRAME, 1 / RATE)
    corners = (edges[band : band + 3] for band in range(BANDS))
    return np.array([np.interp(hertz, three, [0, 2 / (three[2] - three[0]), 0]) for three in corners])


def features(window: Floats) -> NDArray[np.float32]:
    padded = np.pad(np.pad(window, (0, WINDOW - len(window))), FRAME // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME)[:WINDOW:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(_mel_filters() @ power.T, 1e-10))
    return np.array([np.maximum(levels, levels.max() - 8) / 4 + 1], np.float32)
