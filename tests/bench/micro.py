"""Counts the instructions, flash and RAM of .tflite models on emulated Cortex-M boards, beside CMSIS-NN's.

It takes each int8 file of a folder that has one input and one output, and checks the boards' bytes against
the host's. Each is built plainly, with --io_in_workspace and, where there is a target for it, with --max_ram.
It prints a Markdown table, then the targets that are missed; with any, the exit status is 1.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import command_support
import harness
from bench import targets
from bench.targets import Check
from boards import BOARDS
from harness import execute

LOOP_TURNS = 100_000  # of two instructions
MOST_INSTRUCTIONS, MOST_BYTES = {"cortex_m4": 0.8, "cortex_m55": 1.0}, 1.1  # as multiples of CMSIS-NN's
MOST_TIGHT_RAM, MOST_SLOWING = 0.6, 1.15  # with --max_ram: of CMSIS-NN's RAM, and of the plain instructions
INSIDE = "--io_in_workspace"
STACK_ALLOWANCE = 512  # which --max_ram does not count


@dataclass(frozen=True)
class Yardstick:
    instructions: tuple[int, int]  # on each of BOARDS
    flash: int
    ram: int
    has_tight_target: bool = False


# MLPerf Tiny's models with CMSIS-NN at commit 99f736a, called layer by layer; arm-none-eabi-gcc 12.2.
CMSIS_NN = {
    "kws_ref_model": Yardstick((7_221_208, 1_779_743), 21_476 + 30_172, 16_000),
    "pretrainedResnet_quant": Yardstick((28_500_176, 4_805_880), 17_864 + 82_612, 49_728, True),
    "vww_96_int8": Yardstick((22_599_433, 6_423_178), 22_860 + 244_200, 55_296, True),
    "ad01_int8": Yardstick((570_165, 146_818), 4_484 + 271_808, 768),
}


@dataclass(frozen=True)
class Counts:
    instructions: int
    flash: int
    ram: dict[str, int]
    kernels: list[tuple[str, int]]
    output: bytes


def count(model: Path, target: str, x: np.ndarray, folder: Path, more: list[str]) -> Counts:
    board, flags = (
        BOARDS[target],
        (*more, "--name=net", "--weights=inline", "--no_compile"),
    )
    manifest = command_support.build(model, folder, "--target", target, *flags)
    execute(*board.compiler, "-O2", "-ffunction-sections", "-fdata-sections", "-c", "net.c", cwd=folder)
    is_inside = manifest["memory"].get("io_in_workspace", False)
    # All that the caller reaches, with its share of the C library. A call of libm would not link.
    roots = "net_invoke,-u,net_input_0,-u,net_output_0" if is_inside else "net_run"
    alone = ("-nostartfiles", f"-Wl,--gc-sections,--entry={roots}", "-o", "alone")
    execute(*board.compiler, "net.o", *alone, cwd=folder)
    text, data, zeros = map(int, execute("arm-none-eabi-size", folder / "alone").splitlines()[1].split()[:3])

    main = (
        "-O2",
        "-I.",
        f"-DLOOP_TURNS={LOOP_TURNS}",
        *["-DIO_IN_WORKSPACE"] * is_inside,
        "-x",
        "c",
        Path(__file__).with_name("micro_main.c.in"),
    )
    execute(*board.compiler, "net.o", *main, *board.linking, "-o", "net", cwd=folder)
    x.tofile(folder / "input.bin")
    loop, ticks, stack, *each = map(int, execute(*board.runner, "net", cwd=folder).split())
    output, per_tick = (folder / "output.bin").read_bytes(), 2 * LOOP_TURNS / loop
    kernels = zip(manifest["kernels"], each, strict=False)
    own_bytes = 0 if is_inside else x.nbytes + len(output)
    return Counts(
        round(ticks * per_tick),
        text + data,
        {"workspace": data + zeros, "input and output": own_bytes, "stack": stack},
        [(kernel["function"], round(own * per_tick)) for kernel, own in kernels],
        output,
    )


def play(model: Path, options: argparse.Namespace, scratch: Path) -> Iterator[Check]:
    manifest = command_support.inspect(model)
    if [port["dtype"] for port in manifest["inputs"]] != ["int8"] or len(manifest["outputs"]) != 1:
        print(f"{model.name} is left out: it needs one int8 input and one output", file=sys.stderr)
        return
    x = np.random.default_rng(0).integers(-128, 128, manifest["inputs"][0]["shape"], np.int8)
    host = scratch / "host"
    program = harness.Program(host, command_support.build(model, host, "--name=net"))
    (expected,), theirs = program.run([x]), CMSIS_NN.get(model.stem)
    settings = ["", INSIDE]
    if theirs and theirs.has_tight_target:
        settings.append(f"--max_ram={int(MOST_TIGHT_RAM * theirs.ram) - STACK_ALLOWANCE}")
    for place, target in enumerate(BOARDS):
        counts = {}
        for setting in settings:
            label, folder = f"{model.stem} on {target} {setting}".strip(), scratch / f"{target}{setting}"
            ours = counts[setting] = count(model, target, x, folder, [*setting.split(), *options.flag])
            yield Check(f"{label}: the count of wrong outputs", ours.output != expected.tobytes(), most=0)
            figures = (ours.instructions, ours.flash, sum(ours.ram.values()))
            cells = [f"{figure:,}" for figure in figures]
            if theirs:
                ratios = np.divide(figures, (theirs.instructions[place], theirs.flash, theirs.ram))
                cells = [f"{cell} ({ratio:.2f})" for cell, ratio in zip(cells, ratios, strict=True)]
                yield Check(f"{label}: the ratio of flash", ratios[1], most=MOST_BYTES)
                if setting.startswith("--max_ram"):
                    slowing = ours.instructions / counts[""].instructions
                    yield Check(f"{label}: the instructions over those without", slowing, most=MOST_SLOWING)
                    yield Check(f"{label}: the ratio of RAM", ratios[2], most=MOST_TIGHT_RAM)
                else:
                    yield Check(
                        f"{label}: the ratio of instructions", ratios[0], most=MOST_INSTRUCTIONS[target]
                    )
                if setting == INSIDE:  # CMSIS-NN's figure reuses the room of the input and the output too
                    yield Check(f"{label}: the ratio of RAM", ratios[2], most=MOST_BYTES)
            print(
                f"| {model.stem} | `{target}` | {setting and f'`{setting}`'} | {' | '.join(cells)} |",
                flush=True,
            )
            for name, amount in (*ours.kernels, *ours.ram.items()) if options.profile else ():
                print(f"    {amount:>10,}  {name}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/bench/micro", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-k", default="", metavar="TEXT", help="only the files with this in their names")
    parser.add_argument(
        "--profile", action="store_true", help="each kernel's instructions, and the RAM's parts"
    )
    parser.add_argument(
        "--flag", action="append", default=[], help="for the boards, as --flag=--max_threads=2"
    )
    options = parser.parse_args()
    models = [path for path in sorted(options.folder.glob("*.tflite")) if options.k in path.name]
    if not models:
        parser.error(f"{options.folder} has no such .tflite file")
    print("| Model | Target | Setting | Instructions | Code and constants, bytes | RAM, bytes |")
    print("|---|---|---|--:|--:|--:|")
    checks: list[Check] = []
    for model in models:
        with tempfile.TemporaryDirectory() as scratch:
            checks += play(model, options, Path(scratch))
    targets.judge(checks)


if __name__ == "__main__":
    main()
