"""What the benchmark measures on one model, and the ratios that follow from it."""

from dataclasses import dataclass, field

import numpy as np

RUNTIMES = ("onnxruntime", "openvino")  # The speed-up is over the faster of these.
PEERS = (*RUNTIMES, "ncnn", "emx-onnx-cgen")
ENGINES = ("ingot", *PEERS)


@dataclass
class Entry:
    """One engine at one thread count."""

    milliseconds: list[float] = field(default_factory=list)  # of each round
    peak_bytes: int | None = None
    error: float | None = None  # of its outputs against ONNX Runtime's
    absence: str | None = None  # why it has no time


@dataclass
class Figures:
    name: str
    multiplications: int  # that ingot's algorithms leave
    weight_bytes: int  # in the model's file
    binary_bytes: int
    build_seconds: float
    generator_bytes: int
    entries: dict[int, dict[str, Entry]] = field(default_factory=dict)  # by thread count and engine
    peak_gflops: dict[int, float] = field(default_factory=dict)

    @classmethod
    def from_json(cls, fields: dict) -> "Figures":
        entries = {
            int(threads): {engine: Entry(**entry) for engine, entry in engines.items()}
            for threads, engines in fields["entries"].items()
        }
        peaks = {int(threads): peak for threads, peak in fields["peak_gflops"].items()}
        return cls(**fields | {"entries": entries, "peak_gflops": peaks})

    def faster_runtime(self, threads: int) -> list[float]:
        timed = [times for peer in RUNTIMES if (times := self.entries[threads][peer].milliseconds)]
        return min(timed, key=np.median, default=[])

    def ours(self, threads: int) -> list[float]:
        return self.entries[threads]["ingot"].milliseconds

    def share_of_limit(self, threads: int) -> float:
        """The limit is the time of the multiplications alone, at the FMA peak."""
        limit = 2 * self.multiplications / self.peak_gflops[threads] / 1e6
        return limit / float(np.median(self.ours(threads)))

    def speed_ups(self, threads: int) -> list[float]:
        return ratios(self.faster_runtime(threads), self.ours(threads))


def ratios(dividends: list[float], divisors: list[float]) -> list[float]:
    """Round by round, which cancels the machine's slower changes of speed."""
    return [dividend / divisor for dividend, divisor in zip(dividends, divisors, strict=False)]
