"""What the benchmarks' command lines share."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Collection
from pathlib import Path

import zoo


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def counts(text: str) -> list[int]:
    return list(dict.fromkeys(map(count, text.split(","))))


def duration(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError("must be above 0")
    return float(text)


def one_of(names: Collection[str]) -> Callable[[str], str]:
    """argparse's `choices` would refuse an empty list of them."""

    def name(text: str) -> str:
        if text not in names:
            raise argparse.ArgumentTypeError(f"{text} is not one of {', '.join(names)}")
        return text

    return name


def model_name(text: str) -> str:
    if text in zoo.NAMES or (Path(text, "model.onnx").is_file() and Path(text, "test_data_set_0").is_dir()):
        return text
    raise argparse.ArgumentTypeError(
        f"{text} is neither a folder with model.onnx and test_data_set_0 nor one of {', '.join(zoo.NAMES)}"
    )


def case_folder(name: str) -> Path:
    return zoo.fetch(name) if name in zoo.NAMES else Path(name).resolve()


def add_timing(
    parser: argparse.ArgumentParser, threads: list[int], rounds: int | str, seconds: float | None = 0.4
) -> None:
    """Where the default depends on the model, `rounds` describes it and the option is None."""
    parser.add_argument(
        "--threads",
        type=counts,
        default=",".join(map(str, threads)),
        help="thread counts (default: %(default)s)",
    )
    if seconds:
        parser.add_argument(
            "--seconds", type=duration, default=seconds, help="of one turn (default: %(default)s)"
        )
    parser.add_argument(
        "--rounds",
        type=count,
        default=rounds if isinstance(rounds, int) else None,
        help=f"turns of each engine (default: {rounds})",
    )
    parser.add_argument(
        "--flags",
        type=shlex.split,
        default=[],
        help="more flags for ingot build, as --flags='--target generic'",
    )


def run(benchmark: Callable[[argparse.Namespace], None], options: argparse.Namespace) -> None:
    """A missing program or model, or a command that fails, ends it with a message."""
    ingot = os.environ["INGOT"]
    if not shutil.which(ingot):
        sys.exit(f"{ingot} is missing: run `cmake -B build && cmake --build build`, or set INGOT")
    try:
        benchmark(options)
    except (zoo.Unavailable, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
