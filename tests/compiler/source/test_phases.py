"""The phase of a spectrum, in the form that PyTorch exports."""

from pathlib import Path

import numpy as np
import pytest

import harness
from graphs import Graph


def angles(signal: np.ndarray, length: int) -> Graph:
    g = Graph()
    spectrum = g.op("STFT", g.input(signal[None, :, None]), g.constant(length), "", g.constant(length))
    x, y = (g.op("Gather", spectrum, g.constant(part), axis=3) for part in (0, 1))
    zero, pi = (g.constant(np.array(value, np.float32)) for value in (0, np.pi))
    angle = g.op("Atan", g.op("Div", y, x))
    turned = g.op("Where", g.op("Greater", y, zero), g.op("Add", angle, pi), g.op("Sub", angle, pi))
    g.output(g.op("Where", g.op("Less", x, zero), turned, angle))
    return g


def test_real_bins_have_numpys_phase(tmp_path: Path) -> None:
    frames = np.random.default_rng(0).standard_normal((12, 6), np.float32)
    frames[0] = [1, 2, 3, 2, 1, 1]  # whose last bin is 0
    g = angles(frames.ravel(), 6)
    (phases,) = harness.run(g.model(), g.arrays, tmp_path).outputs
    assert np.isfinite(phases).all()
    np.testing.assert_allclose(phases[0, 1:], np.angle(np.fft.rfft(frames[1:])), atol=1e-4)


@pytest.mark.parametrize(("length", "flags"), [(8, []), (6, ["--exact"])])
def test_other_spectra_keep_their_zeros(length: int, flags: list[str], tmp_path: Path) -> None:
    g = angles(-np.arange(length, dtype=np.float32), length)
    (phases,) = harness.run(g.model(), g.arrays, tmp_path, flags=flags).outputs
    assert phases[0, 0, 0] == -np.float32(np.pi)
