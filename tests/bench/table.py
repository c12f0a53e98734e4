"""Formats the benchmark's figures as Markdown: the times a row at a time, then a summary of each model."""

import textwrap
from collections.abc import Iterable, Sequence
from importlib.metadata import version

import numpy as np

from bench.contest import MOST_ERROR, SLOW_MS
from bench.conversions import C_FLAGS, pinned_version
from bench.figures import ENGINES, Entry, Figures, ratios

ABSENT = "-"
TITLES = dict(zip(ENGINES, ("ingot", "ORT", "OpenVINO", "ncnn", "emx"), strict=True))
TIME_WIDTHS = {
    "Model": 19,
    "Threads": 7,
    **{f"{title} ms": 14 for title in TITLES.values()},
    "Speed-up": 10,
    "Of limit": 8,
    "Peak": 4,
    "Error": 7,
}


def times_header() -> str:
    return _header(TIME_WIDTHS)


def times_row(figures: Figures, threads: int) -> str:
    entries, peak = figures.entries[threads], figures.peak_gflops[threads]
    cells = [
        figures.name,
        str(threads),
        *(entries[engine].absence or median_and_spread(entries[engine].milliseconds) for engine in ENGINES),
        median_and_spread(figures.speed_ups(threads)),
        f"{figures.share_of_limit(threads):.0%}",
        f"{peak:.0f}",
        f"{entries['ingot'].error:.1e}",
    ]
    return _line(cells, TIME_WIDTHS)


def summary(models: Sequence[Figures]) -> str:
    rows = list(map(_summary_cells, models))
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in rows[0]}
    return "\n".join([_header(widths), *(_line(row.values(), widths) for row in rows)])


def legend(seconds: float) -> str:
    return textwrap.fill(
        f"ORT is ONNX Runtime {version('onnxruntime')}; OpenVINO is {version('openvino')}; "
        f"ncnn is {pinned_version('ncnn')}; "
        f"emx is emx-onnx-cgen {pinned_version('emx-onnx-cgen')} at {' '.join(C_FLAGS)}. "
        f"Times are medians over interleaved rounds of {seconds} s, ± half the interquartile range; "
        f"ncnn and emx are timed once where they take over {SLOW_MS} ms. "
        "Speed-up is the time of the faster of ORT and OpenVINO over ingot's, round by round. "
        "The limit is the time of ingot's multiplications alone at the FMA peak, "
        "which is in GFLOP/s and the best of those rounds. "
        "Error is the largest difference from ORT, as a share of the largest output; "
        f"a peer's output is wrong beyond {MOST_ERROR}. "
        "Scaling is the time at the first thread count over that at another, "
        "for ingot and for the faster of ORT and OpenVINO at each count. "
        "Memory is the peak resident size of a process, at any thread count. "
        "The peers' figures include Python: its memory and, but for emx, microseconds for each call.",
        width=110,
    )


def median_and_spread(values: Sequence[float] | np.ndarray) -> str:
    if len(values) == 0:
        return ABSENT
    low, median, high = np.percentile(values, [25, 50, 75])
    spread = f" ±{(high - low) / 2 / median:.0%}" if len(values) > 1 else ""
    return _three_digits(median) + spread


def _summary_cells(figures: Figures) -> dict[str, str]:
    cells = {"Model": figures.name}
    fewest, *others = figures.entries
    for threads in others:
        for title, times in (("Scaling", figures.ours), ("Peer's", figures.faster_runtime)):
            cells[f"{title} to {threads}"] = median_and_spread(ratios(times(fewest), times(threads)))
    for engine, title in TITLES.items():
        cells[f"{title} MB"] = _peak_megabytes(entries[engine] for entries in figures.entries.values())
    weights = figures.weight_bytes
    return cells | {
        "Binary MB": _megabytes(figures.binary_bytes),
        "Over weights": f"{figures.binary_bytes / weights:.2f}" if weights else ABSENT,
        "Build s": f"{figures.build_seconds:.1f}",
        "Generator MB": _megabytes(figures.generator_bytes),
    }


def _peak_megabytes(entries: Iterable[Entry]) -> str:
    sizes = [entry.peak_bytes for entry in entries if not entry.absence]
    return _megabytes(max(sizes)) if sizes else ABSENT


def _header(widths: dict[str, int]) -> str:
    return (
        _line(widths, widths) + "\n" + _line(("-" * (width - 1) + ":" for width in widths.values()), widths)
    )


def _line(cells: Iterable[str], widths: dict[str, int]) -> str:
    padded = (cell.rjust(width) for cell, width in zip(cells, widths.values(), strict=True))
    return f"| {' | '.join(padded)} |"


def _three_digits(value: float) -> str:
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def _megabytes(size: int) -> str:
    return _three_digits(size / 1e6)
