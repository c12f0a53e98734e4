"""Resizing, sampling and Fourier transforms along axes that a run chooses."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

from ranged import Ranged

long = pytest.mark.long


def scaled(g: Ranged, x: str, *scales: float, **attributes: object) -> None:
    g.case("Resize", x, "", g.constant(np.array([1, 1, *scales], np.float32)), **attributes)


def by_scales() -> Ranged:
    g = Ranged(height=(3, 9), width=(4, 21))
    x = g.tensor(1, 2, "height", "width")
    scaled(g, x, 2, 3)
    scaled(g, x, 2, 2, mode="linear")
    scaled(g, x, 0.5, 1.5, mode="linear", coordinate_transformation_mode="align_corners")
    scaled(g, x, 1.2345678, 0.25, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    return g


def by_sizes() -> Ranged:
    g = Ranged(height=(1, 23), width=(2, 9), wanted=(1, 12))
    x = g.tensor(1, 2, "height", "width")
    sizes = g.ints(1, 2, g.size(g.tensor("wanted")), 5)
    g.case("Resize", x, "", "", sizes, mode="linear", coordinate_transformation_mode="pytorch_half_pixel")
    g.case("Resize", x, "", "", sizes, mode="cubic", exclude_outside=1)
    g.case("Resize", x, "", "", sizes, mode="linear", antialias=1)
    g.case(
        "Resize",
        x,
        "",
        "",
        g.ints(1, 2, 29, 11),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
    g.case(
        "Resize",
        x,
        "",
        "",
        g.ints(24, 16),
        axes=[2, 3],
        mode="linear",
        keep_aspect_ratio_policy="not_smaller",
    )
    return g


def sampling() -> Ranged:
    g = Ranged(20, batch=(1, 2), height=(2, 7), width=(2, 9), regions=(1, 5))
    x = g.tensor("batch", 3, "height", "width")
    grid = g.case("AffineGrid", g.tensor("batch", 2, 3), g.op("Shape", x), align_corners=1)
    g.case("GridSample", x, grid, padding_mode="reflection")
    g.case("GridSample", x, g.tensor("batch", "regions", 2, 2), align_corners=1)
    boxes = g.tensor("regions", 4, fill=lambda shape, _: np.sort(np.abs(4 * g.random(*shape))))
    images = g.indices("regions", below="batch", signed=False)
    g.case("RoiAlign", x, boxes, images, output_height=2, output_width=3)
    return g


def spectra() -> Ranged:
    g = Ranged(batch=(1, 2), samples=(8, 45))
    x = g.tensor("batch", "samples", 1)
    g.case("STFT", x, g.scalar(3), g.weights(8))
    g.case("DFT", x, onesided=1)
    g.case("DFT", x, g.scalar(16))
    g.case("HannWindow", g.op("Squeeze", g.size(x, 1)), periodic=0)
    return g


@pytest.mark.parametrize(
    "make", [by_scales, *(pytest.param(make, marks=long) for make in (by_sizes, sampling, spectra))]
)
def test_operators_agree_with_onnx_runtime(make: Callable[[], Ranged], tmp_path: Path) -> None:
    make().check(tmp_path, atol=1e-4)


@long
@pytest.mark.parametrize("make", [by_scales, by_sizes, sampling, spectra])
def test_bits_are_those_of_fixed_builds(make: Callable[[], Ranged], tmp_path: Path) -> None:
    g = make()
    sizes = g.some_sizes()
    wide = g.build(tmp_path, ranges={name: (0, 3 * high) for name, (_, high) in g.ranges.items()})
    g.assert_fixed_builds_agree(wide, tmp_path, [sizes[0], *sizes[-3:]])
