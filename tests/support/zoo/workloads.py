"""How the networks with open sizes are built and fed, for the tests and the benchmark alike."""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import onnx

from zoo.cache import fetch

Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Workload:
    ranges: dict[str, tuple[int, int]]  # by the model's name for the dimension
    sizes: list[Sizes]  # to try, in the order of the ranges
    make_inputs: Callable[..., list[np.ndarray]]  # from a generator and the sizes
    more_flags: list[str] = field(default_factory=list)
    is_sound: bool = False

    def flags(self, sizes: Sizes | None = None) -> list[str]:
        """Returns those for the whole ranges, or for one choice of sizes."""
        values = sizes or [f"{low}..{high}" for low, high in self.ranges.values()]
        return [
            f"--dim={name}={value}" for name, value in zip(self.ranges, values, strict=True)
        ] + self.more_flags

    def inputs(self, sizes: Sizes) -> list[np.ndarray]:
        return self.make_inputs(np.random.default_rng(0), *sizes)


def sentences(random: np.random.Generator, batch: int, length: int) -> list[np.ndarray]:
    lengths = np.append(length, random.integers(1, length + 1, batch - 1))
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return [random.integers(1000, 30000, (batch, length)) * mask, mask, np.zeros_like(mask)]


@functools.cache
def average_voice() -> np.ndarray:
    """Kokoro's file has no voice, and on a random style ONNX Runtime does not even agree with itself.

    Training moves a layer's weights along its average input as it moves its bias, so the layers that read
    each half of the style tell that half's direction.
    """
    graph = onnx.load(fetch("hub_kokoro") / "model.onnx").graph
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    halves = []
    for part in ("/decoder", "/encoder"):
        layers = [
            node.input[1:] for node in graph.node if node.op_type == "Gemm" and node.name.startswith(part)
        ]
        direction = sum(stored[bias] @ stored[w] for w, bias in layers if stored[w].shape[1] == 128)
        halves.append(direction / np.linalg.norm(direction))
    return np.concatenate(halves)[None]


def phonemes(random: np.random.Generator, length: int) -> list[np.ndarray]:
    ids = np.pad(random.integers(43, 69, (1, length - 2)), ((0, 0), (1, 1)))
    return [ids, average_voice(), np.ones(1, np.float32)]


# "The birch canoe slid on the smooth planks. Glue the sheet to the dark blue background."
SPEECH = "ðə bˈɜːtʃ kənˈuː slˈɪd ɔnðə smˈuːð plˈæŋks. ɡlˈuː ðə ʃˈiːt tə ðə dˈɑːɹk blˈuː bˈækɡɹaʊnd."  # noqa: RUF001


def speech(_: np.random.Generator, length: int) -> list[np.ndarray]:
    """Piper puts a pad after each phoneme. Its noise scales are 0, so that engines can be compared."""
    table = json.loads((fetch("hub_piper") / "voice.json").read_text())["phoneme_id_map"]
    ids = [table[each][0] for each in "_".join(f"^{SPEECH}")[: length - 2] + "_$"]
    return [np.array([ids]), np.array([len(ids)]), np.array([0, 1, 0], np.float32)]


def noise(shape: Callable[..., Sizes]) -> Callable[..., list[np.ndarray]]:
    return lambda random, *sizes: [random.standard_normal(shape(*sizes), np.float32)]


def picture(brightness: float) -> Callable[..., list[np.ndarray]]:
    """Through seeded weights, so little of an ordinary one arrives that only rounding ranks the boxes."""
    return lambda random: [random.random((1, 3, 320, 320), np.float32) * np.float32(brightness)]


SENTENCE_SHAPES = {1: [3, 7, 13, 24, 32, 65, 128, 255, 512], 2: [17, 200], 3: [5, 40], 4: [100, 384], 5: [33]}
SENTENCE_SHAPES[8] = [9, 64, 129, 512]

WORKLOADS = {
    "hub_minilm": Workload(
        {"batch_size": (1, 8), "sequence_length": (1, 512)},
        [(batch, length) for batch, lengths in SENTENCE_SHAPES.items() for length in lengths],
        sentences,
    ),
    "odd_unet": Workload(
        {"height": (16, 512), "width": (16, 512)},
        [(16, 16), (37, 53), (16, 512), (131, 97), (255, 321), (512, 512)],
        noise(lambda height, width: (1, 3, height, width)),
    ),
    "hub_wav2vec2": Workload(
        {"samples": (400, 160000)},
        [(400,), (4001,), (16000,), (48311,), (160000,)],
        noise(lambda samples: (1, samples)),
    ),
    "tagger": Workload({"time": (1, 1000)}, [(1,), (7,), (133,), (1000,)], noise(lambda time: (1, time, 80))),
    "hub_kokoro": Workload(
        {"sequence_length": (3, 512)},
        [(12,), (51,)],
        phonemes,
        ["--max_extent=/encoder/Range=2000"],
        is_sound=True,
    ),
    "hub_piper": Workload({"phonemes": (1, 512)}, [(35,), (89,)], speech, ["--max_extent=/Range=2000"]),
    "faster_rcnn": Workload({}, [()], picture(1e7)),
    "ssdlite": Workload({}, [()], picture(1e13)),
}


def spectrogram_cosine(first: np.ndarray, second: np.ndarray) -> float:
    """A vocoder's phases drift with the last bits of its pitch, so sounds are compared by magnitudes."""
    if first.shape != second.shape:
        raise ValueError(f"expected a sound of {second.shape}, got {first.shape}")
    frames = (np.lib.stride_tricks.sliding_window_view(each.ravel(), 1024)[::256] for each in (first, second))
    ours, theirs = (np.abs(np.fft.rfft(each * np.hanning(1024))).ravel() for each in frames)
    return float(ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs))
