"""Quantises trained networks with one `ingot tune --to int8` each, beside ONNX Runtime's quantiser.

Both get the same samples, and ONNX Runtime's float32 judges both on the held-out ones. ONNX Runtime has the
best of its recipes, and runs them with kernels that do not saturate. Exits with 1 if an aim is missed.
"""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

import zoo
from bench import tune_networks
from zoo import quantised

LEAST_COSINE, LARGEST_SHARE = 0.99, 0.35
PER_CHANNEL_OPSET = 13
WRITERS = tune_networks.WRITERS | {"trained_mobilenet": tune_networks.write_crops}


def model_of(network: str) -> Path:
    script = Path(__file__).with_name(f"{network}.py")
    return (zoo.fetch(network) if network in zoo.NAMES else zoo.fetch_from(script)) / "model.onnx"


def feeds_in(folder: Path) -> list[quantised.Feed]:
    return [{file.stem: np.load(file) for file in sample.iterdir()} for sample in sorted(folder.iterdir())]


def peer_recipes(model: Path, scratch: Path) -> Iterator[tuple[str, Path]]:
    prepared, made, feeds = scratch / "prepared.onnx", scratch / "peer.onnx", feeds_in(scratch / "data")
    loaded = onnx.load(model)
    if loaded.opset_import[0].version < PER_CHANNEL_OPSET:
        loaded = onnx.version_converter.convert_version(loaded, PER_CHANNEL_OPSET)
    quantization.quant_pre_process(loaded, prepared, skip_symbolic_shape=True)
    for name, operators in (("static", None), ("static, products", ["Conv", "Gemm", "MatMul", "Gather"])):
        quantization.quantize_static(
            prepared,
            made,
            quantised.Samples(feeds),
            op_types_to_quantize=operators,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        yield name, made
    if "image" not in feeds[0]:  # it advises this one for transformers only
        quantization.quantize_dynamic(prepared, made, per_channel=True)
        yield "dynamic", made


def peer_cosines(model: Path, scratch: Path) -> dict[str, list[float]]:
    feeds, reference = feeds_in(scratch / "held_out"), onnxruntime.InferenceSession(model)
    expected, cosines = [reference.run(None, feed) for feed in feeds], {}
    for name, path in peer_recipes(model, scratch):
        session = quantised.literal_session(path)
        cosines[name] = [
            quantised.cosine(session.run(None, feed), outputs)
            for feed, outputs in zip(feeds, expected, strict=True)
        ]
    return cosines


def measure(network: str, scratch: Path) -> bool:
    model, used = model_of(network), tune_networks.processor_seconds()
    flags = ["--data", scratch / "data", "--held_out", scratch / "held_out", "--to", "int8", "--json"]
    command = [
        os.environ["INGOT"],
        "tune",
        model,
        *flags,
        f"--gate=cosine>={LEAST_COSINE}",
        "-o",
        scratch / "plan",
    ]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    row = f"| {network} | {tune_networks.processor_seconds() - used:.0f} s |"
    if not result.get("passed"):
        print(row, result.get("problem") or result["error"]["message"], flush=True)
        return False
    share = result["weights"]["after_bytes"] / result["weights"]["before_bytes"]
    ours = tune_networks.cosines_of(model, result["command"], scratch / "held_out", scratch)
    peers = peer_cosines(model, scratch)
    recipe = max(peers, key=lambda name: np.mean(peers[name]))
    print(
        f"{row} {result['nodes']['narrow']} of {result['nodes']['total']} | {share:.1%} |",
        *(f"{min(cosines):.4f}, {np.mean(cosines):.4f} |" for cosines in (ours, peers[recipe])),
        f"{recipe} |",
        flush=True,
    )
    leads = all(min(ours) >= min(theirs) and np.mean(ours) >= np.mean(theirs) for theirs in peers.values())
    return share < LARGEST_SHARE and np.min(ours) >= LEAST_COSINE and leads


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/bench/calibrate", description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--seed", type=int, default=0, help="chooses other samples")
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # the quantiser's advice
    print(
        "| Network | CPU | Layers in int8 | Weights | Worst and mean cosine | ONNX Runtime's | Its recipe |"
    )
    print("|---" * 7 + "|")
    passes = []
    for network in options.networks:
        with tempfile.TemporaryDirectory() as folder:
            WRITERS[network](Path(folder) / "data", 2 * options.seed)
            WRITERS[network](Path(folder) / "held_out", 2 * options.seed + 1)
            passes.append(measure(network, Path(folder)))
    return 0 if all(passes) else 1


if __name__ == "__main__":
    sys.exit(main())
