"""Times `ingot tune` on trained networks, and prints how far their weights shrink.

Each printed command is then run, and ONNX Runtime judges its binary on the held-out samples.
"""

import argparse
import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import skimage.data
import skimage.transform

import zoo
from zoo import case

SAMPLES, MOST_SECONDS = 32, 300
LEAST_COSINE = {"float16": 0.999, "bfloat16": 0.999, "hifloat8": 0.99}
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket", "camera", "coins", "hubble_deep_field", "brick")
SIDE, MEAN, DEVIATION = 224, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def write_crops(folder: Path, seed: int) -> None:
    random = np.random.default_rng(seed)
    for index in range(SAMPLES):
        pixels = np.atleast_3d(getattr(skimage.data, PHOTOGRAPHS[index % len(PHOTOGRAPHS)])())
        side = int(min(pixels.shape[:2]) * random.uniform(0.5, 0.95))
        top, left = (random.integers(size - side) for size in pixels.shape[:2])
        crop = skimage.transform.resize(pixels[top : top + side, left : left + side], (SIDE, SIDE))
        sample = folder / f"crop_{index}"
        sample.mkdir(parents=True)
        np.save(sample / "image.npy", ((crop - MEAN) / DEVIATION).transpose(2, 0, 1)[None].astype(np.float32))


def write_paragraphs(folder: Path, seed: int) -> None:
    paragraphs = sorted(zoo.fetch_from(Path(__file__).with_name("tune_paragraphs.py")).glob("paragraph_*"))
    for index in range(seed * SAMPLES, (seed + 1) * SAMPLES):
        paragraph = paragraphs[index % len(paragraphs)]
        shutil.copytree(paragraph, folder / paragraph.name)


WRITERS = {"hub_resnet18": write_crops, "hub_minilm": write_paragraphs}


def cosines_of(model: Path, command: str, samples: Path, scratch: Path) -> list[float]:
    built = scratch / "built"
    subprocess.run(
        [os.environ["INGOT"], *shlex.split(command)[1:], "--name=net", "-o", built],
        check=True,
        capture_output=True,
    )
    session, cosines = onnxruntime.InferenceSession(model), []
    for sample in samples.iterdir():
        files = {file.stem: file for file in sample.iterdir()}
        inputs = [word for name, file in files.items() for word in ("-i", f"{name}={file}")]
        subprocess.run([built / "net", *inputs, "-o", scratch / "outputs"], check=True, capture_output=True)
        expected = session.run(None, {name: np.load(file) for name, file in files.items()})
        for ours, theirs in zip(case.load_outputs(scratch / "outputs"), expected, strict=True):
            cosines.append(np.vdot(ours, theirs) / (np.linalg.norm(ours) * np.linalg.norm(theirs)))
    return cosines


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(network: str, dtype: str, scratch: Path) -> bool:
    model, gate = zoo.fetch(network) / "model.onnx", f"cosine>={LEAST_COSINE[dtype]}"
    flags = ["--data", scratch / "data", "--held_out", scratch / "held_out", "--to", dtype, "--gate", gate]
    start, used = time.perf_counter(), processor_seconds()
    command = [os.environ["INGOT"], "tune", model, *flags, "-o", scratch / "tuned", "--json"]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    seconds = time.perf_counter() - start
    row = f"| {network} | {dtype} | `{gate}` | {seconds:.0f} s | {processor_seconds() - used:.0f} s |"
    if not result.get("passed"):
        print(row, result.get("problem") or result["error"]["message"], flush=True)
        return False
    weights, cosine = (
        result["weights"],
        np.min(cosines_of(model, result["command"], scratch / "held_out", scratch)),
    )
    sizes = f"{weights['before_bytes'] / 2**20:.1f} to {weights['after_bytes'] / 2**20:.1f} MiB"
    nodes = f"{result['nodes']['narrow']} of {result['nodes']['total']}"
    print(f"{row} {weights['narrow_share']:.1%} | {nodes} | {sizes} | {cosine:.6f} |", flush=True)
    return seconds <= MOST_SECONDS and cosine >= LEAST_COSINE[dtype]


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/bench/tune", description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--to", nargs="+", choices=LEAST_COSINE, default=list(LEAST_COSINE))
    parser.add_argument("--seed", type=int, default=0, help="chooses other samples")
    options = parser.parse_args()
    print(
        "| Network | `--to` | Gate | Time | CPU | Narrow weights | Narrow nodes | Weights | Held-out cosine |"
    )
    print("|---" * 9 + "|")
    passes = []
    for network in options.networks:
        with tempfile.TemporaryDirectory() as folder:
            WRITERS[network](Path(folder) / "data", 2 * options.seed)
            WRITERS[network](Path(folder) / "held_out", 2 * options.seed + 1)
            passes += [measure(network, dtype, Path(folder)) for dtype in options.to]
    return 0 if all(passes) else 1


if __name__ == "__main__":
    sys.exit(main())
