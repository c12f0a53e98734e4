"""Times SmolLM2-135M against ONNX Runtime on the same file and, in 4 bits, against llama.cpp's Q4_0.

A round is a prompt of 128 tokens into an empty cache, and then 32 tokens one by one. It prints a Markdown
table, then the targets that are missed; with any, the exit status is 1.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

import zoo
from bench import arguments, targets
from bench.decoder_players import CHUNK, Ingot, Runtime
from bench.players import Peer
from bench.targets import Check
from bench.usage import Command, run_measured

HERE = Path(__file__).parent
NAMES = ("smol", "smol_genai_fp32", "smol_genai_int4")
FLOATS, FOUR_BITS = NAMES[1:]
VOCABULARY, PROMPT_LENGTH, SINGLES, BOUND, SHORT_BOUND = 49152, 128, 32, 2048, 256
LEAST_SPEED_UPS = {"ONNX Runtime": 1.15, "ONNX Runtime, one buffer": 1.15, "llama.cpp": 1}
PLAYER = (sys.executable, "-P", "-m", "bench.decoder_players")
MOST_MEMORY, MOST_OVER_SHORT_BOUND, MOST_BUILD_SECONDS = 1.15, 1.05, 60
# The two engines round alike, but a sum's last bit can move a level, so their errors differ by chance.
MOST_OVER_RUNTIMES_ERROR = 1.02
# The file in 4 bits has an embedding table apart from its last product, and a token reads only a row of that.
UNREAD_BYTES = {FOUR_BITS: VOCABULARY * 576 * 2}
PARTS = ("weight", "state", "arena")

Times = dict[str, list[float]]


def build(name: str, bound: int, options: argparse.Namespace) -> Iterator[Check]:
    folder = options.builds / f"{name}_{bound}"
    flags = [f"--dim=sequence_length=1..{CHUNK}", f"--dim=past_sequence_length=0..{bound}"]
    flags += ["--state=present.*:past_key_values.*", "--last_row=logits", "--shared", "--no_binary"]
    command = [os.environ["INGOT"], "build", zoo.fetch(name) / "model.onnx", "--dim=batch_size=1"]
    usage = run_measured([*command, *flags, *options.flags, "-o", folder])
    print(f"{name} builds in {usage.seconds:.0f} s for a bound of {bound}.", flush=True)
    yield Check(f"{name}: the build's seconds", usage.seconds, most=MOST_BUILD_SECONDS)


def build_llama_cpp(folder: Path) -> None:
    home = subprocess.check_output([HERE.parent / "support/setup/llama_cpp"], text=True).strip()
    flags = ["-O2", "-Wno-deprecated-declarations", f"-I{home}/include", f"-L{home}/lib"]
    flags += [f"-Wl,-rpath,{home}/lib,--no-as-needed", "-lllama", "-lggml", "-lggml-base", "-lggml-cpu"]
    subprocess.run(["c++", HERE / "llama_player.cpp", *flags, "-o", folder / "llama_player"], check=True)
    floats = zoo.fetch("smol_gguf") / "model.gguf"
    subprocess.run([folder / "llama_player", "quantise", floats, folder / "q4_0.gguf"], check=True)


def memory_of(name: str, options: argparse.Namespace) -> dict[str, int]:
    return json.loads((options.builds / f"{name}_{BOUND}" / "manifest.json").read_text())["memory"]


def greedy(name: str) -> dict[str, list[int]]:
    return json.loads((zoo.fetch(name) / "greedy.json").read_text())


def logits_along(player: Ingot | Runtime, text: dict[str, list[int]]) -> np.ndarray:
    """Those that choose each of PyTorch's tokens, when those before it are given."""
    return np.array([player.run(fed).copy() for fed in [text["prompt"], *zip(text["tokens"][:-1])]])


def check_logits(name: str, options: argparse.Namespace) -> Iterator[Check]:
    text = greedy(name)
    ours = logits_along(Ingot(options.builds / f"{name}_{BOUND}", 1), text)
    if name != FOUR_BITS:
        yield Check(f"{name}: the share of PyTorch's tokens", np.mean(ours.argmax(1) == text["tokens"]), 1)
        return
    exact, theirs = (
        logits_along(Runtime(zoo.fetch(each) / "model.onnx", 1), text) for each in (FLOATS, name)
    )
    own, their = (np.std(each - exact, axis=1).mean() for each in (ours, theirs))  # no offset matters
    print(f"{name}: the logits deviate from float32's by {own:.3f}, and ONNX Runtime's by {their:.3f}.")
    yield Check(f"{name}: the error over ONNX Runtime's", own / their, most=MOST_OVER_RUNTIMES_ERROR)


def check_memory(name: str, options: argparse.Namespace) -> Iterator[Check]:
    """With a full cache, and beyond what Python and NumPy take."""
    tokens = np.random.default_rng(0).integers(VOCABULARY, size=BOUND)
    command = [*PLAYER, options.builds / f"{name}_{BOUND}", max(options.threads), 0, BOUND, *tokens]
    with closing(Peer(list(map(str, command)))) as player:
        player.wait_for_time()
        python_bytes = player.peak_bytes
        player.take_turn()
    memory = memory_of(name, options)
    peak, planned = player.peak_bytes - python_bytes, sum(memory[f"{part}_bytes"] for part in PARTS)
    print(f"{name} peaks at {peak / 1e6:.0f} MB; its weights, cache and arena are {planned / 1e6:.0f} MB.")
    yield Check(f"{name}: the peak memory over the plan", peak / planned, most=MOST_MEMORY)


def commands(name: str, threads: int, folder: Path) -> dict[str, Command]:
    text = greedy(name)
    tokens = np.resize(text["prompt"] + text["tokens"], PROMPT_LENGTH + SINGLES)
    model, rest = zoo.fetch(name) / "model.onnx", [PROMPT_LENGTH, *tokens]
    players = {
        "ingot": [*PLAYER, folder / f"{name}_{BOUND}", threads, 0, *rest],
        "ONNX Runtime": [*PLAYER, model, threads, 0, *rest],
    }
    if "genai" in name:  # GroupQueryAttention can append in place
        players["ONNX Runtime, one buffer"] = [*PLAYER, model, threads, BOUND, *rest]
    if name == FOUR_BITS:  # whose tokens are the fastest, and would show the bound most
        players["short bound"] = [*PLAYER, folder / f"{name}_{SHORT_BOUND}", threads, 0, *rest]
        players["llama.cpp"] = [folder / "llama_player", "play", folder / "q4_0.gguf", threads, BOUND, *rest]
    return {player: list(map(str, command)) for player, command in players.items()}


def time_rounds(name: str, threads: int, options: argparse.Namespace) -> tuple[Times, Times, float]:
    """Returns the prompts' times, the tokens', and the bandwidth in GB/s."""
    with ExitStack() as stack:
        players = {}
        for player, command in commands(name, threads, options.builds).items():
            players[player] = Peer(command)
            stack.callback(players[player].close)
            players[player].wait_for_time()
        prompts, tokens = ({player: [] for player in players} for _ in range(2))
        bandwidths = []
        for number in range(options.rounds):
            for player in random.Random(number).sample(list(players), len(players)):
                prompts[player].append(players[player].take_turn())
                tokens[player].append(players[player].take_turn())
            bandwidths.append(float(subprocess.check_output([options.builds / "bandwidth", str(threads)])))
        return prompts, tokens, statistics.median(bandwidths)


def compare(name: str, threads: int, options: argparse.Namespace, notes: list[str]) -> Iterator[Check]:
    prompts, tokens, bandwidth = time_rounds(name, threads, options)
    label = f"{name} on {threads}"
    for player in (player for player in prompts if player != "short bound"):
        cells = [name, str(threads), player]
        for kind, times, count in (("decoding", tokens, 1), ("the prompt", prompts, PROMPT_LENGTH)):
            speed_up = targets.median_ratio(times[player], times["ingot"])
            cells += [f"{1000 * count / statistics.median(times[player]):.0f}", f"{speed_up:.2f}"]
            if player != "ingot":
                yield Check(
                    f"{label}: the speed-up of {kind} over {player}", speed_up, LEAST_SPEED_UPS[player]
                )
        print("|", " | ".join(cells), "|", flush=True)
    read = memory_of(name, options)["weight_bytes"] - UNREAD_BYTES.get(name, 0)
    share = read / statistics.median(tokens["ingot"]) / 1e6 / bandwidth
    notes.append(
        f"{label}: a token reads {read / 1e6:.0f} MB of weights at {share:.0%} of {bandwidth:.0f} GB/s."
    )
    if "short bound" in tokens:
        ratio = targets.median_ratio(tokens["ingot"], tokens["short bound"])
        notes[-1] += f" A token takes {ratio:.2f} times as long as with a bound of {SHORT_BOUND}."
        yield Check(f"{label}: a token's time over a short bound's", ratio, most=MOST_OVER_SHORT_BOUND)


def prepare(names: list[str], options: argparse.Namespace) -> Iterator[Check]:
    options.builds.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        ["cc", "-O2", "-pthread", HERE / "bandwidth.c", "-o", options.builds / "bandwidth"], check=True
    )
    for name in names:
        yield from build(name, BOUND, options)
        if name == FOUR_BITS:
            yield from build(name, SHORT_BOUND, options)
            build_llama_cpp(options.builds)
        yield from check_logits(name, options)
        yield from check_memory(name, options)


def benchmark(options: argparse.Namespace) -> None:
    names, checks, notes = options.names or NAMES, [], []
    with tempfile.TemporaryDirectory() as scratch:
        options.builds = (options.build_into or options.built or Path(scratch)).resolve()
        if not options.built:
            checks += prepare(names, options)
        elif missing := [name for name in names if not (options.builds / f"{name}_{BOUND}").is_dir()]:
            sys.exit(
                f"{options.built} lacks {', '.join(missing)}; run with --build_into {options.built} first"
            )
        if not options.build_into:
            heads = ["File", "Threads", "Engine", "Decoding, tokens/s", "ingot's speed-up"]
            heads += ["Prompt, tokens/s", "ingot's speed-up"]
            print("\n|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|", flush=True)
            for name in names:
                for threads in options.threads:
                    checks += compare(name, threads, options, notes)
    print("", *notes, sep="\n")
    targets.judge(checks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="tests/bench/decoders", description=__doc__)
    parser.add_argument("names", metavar="NAME", nargs="*", type=arguments.one_of(NAMES))
    steps = parser.add_mutually_exclusive_group()
    steps.add_argument(
        "--build_into", metavar="DIR", type=Path, help="only build, and check logits and memory"
    )
    steps.add_argument("--built", metavar="DIR", type=Path, help="only time what --build_into has made")
    arguments.add_timing(parser, threads=[1, 2], rounds=8, seconds=None)
    given = parser.parse_args()
    if given.built and given.flags:
        parser.error("--flags are for the build, so give them with --build_into")
    arguments.run(benchmark, given)
