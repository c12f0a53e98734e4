"""Fourier transforms against NumPy's, and the windows and filter banks."""

import numpy as np
from onnx import TensorProto

from compiler.ops.expectations import FLOATS
from compiler.ops.movement import Movement

# By inverse and onesided.
TRANSFORMS = {(0, 0): np.fft.fft, (0, 1): np.fft.rfft, (1, 0): np.fft.ifft, (1, 1): np.fft.irfft}


def joined(x):
    wide = x.astype(np.float64)
    return wide[..., 0] + 1j * wide[..., 1] if x.shape[-1] == 2 else wide[..., 0]


def split(y):
    return np.stack([y.real, y.imag] if np.iscomplexobj(y) else [y], axis=-1)


def add_transforms(cases, shape, axis, length, dtype=np.float32):
    for (inverse, onesided), transform in TRANSFORMS.items():
        parts = 1 + inverse if onesided else int(cases.rng.integers(1, 3))
        x = cases.normal(*shape, parts, dtype=dtype)
        inputs = cases.input(x), cases.ints(length) if length else "", cases.ints(axis)
        name = cases.op("DFT", *inputs, inverse=inverse, onesided=onesided)
        cases.expect(name, split(transform(joined(x), length, axis % x.ndim)), dtype)


def test_short_transforms(tmp_path):
    cases = Movement()
    forms = [
        ([7], 0, None),
        ([3, 8], -2, 5),
        ([6, 3], -3, 16),
        ([2, 5, 2], 1, None),
        ([2, 3], 1, 1),
        ([0, 4], 1, None),
    ]
    for index, form in enumerate(forms):
        add_transforms(cases, *form, FLOATS[index % 4])
    cases.check(tmp_path, optimisation="-O0")


def test_long_transforms_have_small_bases(tmp_path):
    cases = Movement()
    add_transforms(cases, [2, 4000], 1, 4095)
    add_transforms(cases, [2050], 0, 2000, np.float64)
    program = cases.check(tmp_path, optimisation="-O0", flags=["--weights", "incbin"])
    assert (program.folder / program.name).stat().st_size < 8 << 20


def test_default_axis_follows_the_opset(tmp_path):
    for opset, axis in [(17, 1), (20, 2)]:
        cases = Movement(opset)
        x = cases.normal(2, 3, 4, 1)
        cases.expect(cases.op("DFT", cases.input(x)), split(np.fft.fft(joined(x), axis=axis)), np.float32)
        cases.check(tmp_path, optimisation="-O0")


def test_short_time_transforms(tmp_path):
    cases = Movement()
    for index, (length, step, parts, has_window) in enumerate(
        [(400, 160, 1, True), (9, 20, 2, True), (16, 3, 1, False), (12, 5, 1, True), (1024, 256, 1, False)]
    ):
        dtype = FLOATS[index % 4]
        x = cases.normal(2, 4 * length + 3, parts, dtype=dtype)
        window = cases.normal(length, dtype=dtype) if has_window else np.ones(length)
        frames = np.lib.stride_tricks.sliding_window_view(joined(x), length, axis=1)[:, ::step]
        inputs = [cases.operand(window)] if has_window else ["", cases.ints(length)]
        name = cases.op("STFT", cases.input(x), cases.ints(step), *inputs, onesided=2 - parts)
        cases.expect(name, split(TRANSFORMS[0, 2 - parts](frames * window.astype(np.float64))), dtype)
    cases.output(cases.op("STFT", cases.random(2, 40), cases.ints(4), cases.random(8)))
    cases.check(tmp_path, sanitizers="address", optimisation="-O0")


def test_windows_and_filter_banks(tmp_path):
    cases = Movement()
    for op in ("HannWindow", "HammingWindow", "BlackmanWindow"):
        cases.output(*(cases.op(op, cases.ints(size), periodic=size % 2) for size in (4, 9, 400)))
    for size in (1, 7):
        name = cases.op("BlackmanWindow", cases.ints(size), periodic=0, output_datatype=TensorProto.DOUBLE)
        cases.expect(name, np.blackman(size))
    for sizes, edges in [
        ((80, 400, 16000), (0, 8000)),
        ((20, 511, 44100), (30, 9000)),
        ((40, 16, 8000), (100, 3000)),
    ]:
        inputs = *map(cases.ints, sizes), *(cases.operand(np.array(edge, np.float32)) for edge in edges)
        cases.output(cases.op("MelWeightMatrix", *inputs))
    cases.check(tmp_path)


def test_refusals(tmp_path):
    cases = Movement()
    x = cases.random(1, 8, 1)
    cases.op("DFT", cases.random(1, 8, 3))
    cases.op("DFT", x, "", cases.ints(-1))
    cases.op("DFT", x, cases.ints(0))
    cases.op("DFT", cases.random(1, 2 * 4099, 1))
    cases.op("STFT", x, cases.ints(0))
    cases.op("STFT", x, cases.ints(1), cases.random(9))
    cases.op("STFT", x, cases.ints(1), cases.random(4), cases.ints(5))
    cases.op("HannWindow", cases.ints(-1))
    cases.assert_refused(
        tmp_path,
        [
            "last axis has size 3",
            "holds the real and imaginary parts",
            "its length is 0",
            "prime factor 4099",
            "frame_step is 0",
            "a frame of 9 does not fit",
            "window has shape [4]",
            "size is -1",
        ],
    )
