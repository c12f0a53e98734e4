"""Compares the C that this ingot emits with another commit's, on many models in several modes and targets.

A refactoring leaves the C as it is. Where the C is meant to change, --bits compiles whatever differs and
compares the outputs instead.
"""

import argparse
import difflib
import hashlib
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import command_support
import commits
import harness
import shortcuts
import zoo
from command_support import ROOT
from compiler.ops.conformance import backend
from zoo.cache import CACHE

SETTINGS = {
    "plain": [],
    "generic": ["--target=generic"],
    "neon": ["--target=neon"],
    "avx512": ["--target=avx512"],
    "exact": ["--exact"],
    "mixed_float16": ["--precision_mode_v2=mixed_float16"],
    "mixed_bfloat16": ["--precision_mode_v2=mixed_bfloat16"],
    "fp16": ["--precision_mode_v2=fp16"],
    "cube_hif8": ["--precision_mode_v2=cube_hif8"],
    "unfused": ["--enable_autofuse=false"],
    "all_fused": ["--autofuse_enable_pass=reduce,concat"],
}
NODE_TEST_STRIDE = 5
DIFF_LINES = 40


@dataclass(frozen=True)
class Job:
    name: str
    model: Path
    flags: tuple[str, ...]
    inputs: tuple[Path, ...] = ()  # none for the binary's seeded ones


def case_jobs(label: str, folder: Path, flags: list[str], inputs: list[Path], other: str) -> Iterator[Job]:
    for setting in ("plain", other):
        words = tuple(map(str, [*flags, *SETTINGS[setting]]))
        yield Job(f"{label}/{setting}", folder / "model.onnx", words, tuple(inputs))


def all_jobs(wanted: re.Pattern) -> Iterator[Job]:
    """Each model is built plainly and in one other way, and the other ways take turns."""
    others = itertools.cycle(list(SETTINGS)[1:])
    cases = sorted(model.parent for model in (ROOT / "tests").rglob("cases/*/model.onnx"))
    networks = [name for name in zoo.NAMES if not name.startswith("hub_")]
    for label, case in [
        *((f"cases/{case.name}", case) for case in cases),
        *((f"networks/{name}", None) for name in networks),
        *(
            (f"trained/{model.parent.name}", model.parent)
            for model in sorted(zoo.THIRD_PARTY.glob("*/*.onnx"))
        ),
    ]:
        other = next(others)
        if wanted.search(f"{label}/plain") or wanted.search(f"{label}/{other}"):
            folder = case or zoo.fetch(label.partition("/")[2])
            flags = [*zoo.input_shape_flags(folder), *([harness.PARTITIONING] * ("/dynamic_" in label))]
            inputs = sorted(
                folder.glob("test_data_set_0/input_*.pb"), key=lambda file: (len(file.name), file)
            )
            yield from case_jobs(label, folder, flags, inputs, other)
    failures = backend.expected_failures()
    for name in [name for name in backend.names() if name not in failures][::NODE_TEST_STRIDE]:
        flags, inputs = backend.feeds(name, backend.data_sets(name)[0])
        yield from case_jobs(name, backend.folder(name), flags, inputs, next(others))
    for description in sorted(ROOT.glob("models/*/model.json")):
        _, _, configurations = description.read_text().partition('\n  "configurations": {')
        for name in re.findall(r'(?m)^    "(\w+)": \{', configurations.partition("\n  }")[0]) or ["default"]:
            flags = ("--seeded_weights", *([f"--config={name}"] if configurations else []))
            yield Job(f"descriptions/{description.parent.name}/{name}", description, flags)


class Side:
    """One ingot. What it gave is kept under the hash of the program, so that it is asked only once."""

    def __init__(self, program: Path) -> None:
        self.program = program
        self.cache = CACHE.with_name("comparisons") / hashlib.sha256(program.read_bytes()).hexdigest()[:16]

    def emitted(self, job: Job) -> str:
        """The C, which names the hash of its weights, and the header; or else the error."""
        with tempfile.TemporaryDirectory() as scratch:
            error = self._build(job, Path(scratch), [*job.flags, "--no_compile"])
            return error or "".join(Path(scratch, f"net.{ending}").read_text() for ending in "ch")

    def outputs(self, job: Job) -> str:
        """Their hashes, on a target that runs here; or else the error."""
        foreign = [f"--target={target}" for target in SETTINGS if target not in harness.TARGETS]
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            error = self._build(job, folder, [flag for flag in job.flags if flag not in foreign])
            if error:
                return error
            inputs = zoo.save_inputs(map(backend.read_tensor, job.inputs), folder)
            seeded = ["--raw=640x360", "--bench=0.001"] if job.model.suffix == ".json" else []
            run = subprocess.run(
                [folder / "net", *inputs, *seeded, "--threads=2", "-o", folder / "results"],
                capture_output=True,
                check=False,
            )
            arrays = zoo.load_outputs(folder / "results") if run.returncode == 0 else []
            hashes = [
                f"{array.shape} {hashlib.sha256(without_payloads(array)).hexdigest()}" for array in arrays
            ]
            return "\n".join([f"status {run.returncode}", *hashes])

    def remembered(self, what: str, job: Job) -> str:
        stamp = [what, job.name, job.flags, job.model.stat().st_size]
        file = self.cache / hashlib.sha256(json.dumps(stamp).encode()).hexdigest()
        if not file.exists():
            self.cache.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=self.cache, delete=False) as fresh:
                fresh.write(getattr(self, what)(job))
            shutil.move(fresh.name, file)
        return file.read_text()

    def _build(self, job: Job, folder: Path, flags: list[str]) -> str:
        result = subprocess.run(
            [self.program, "build", job.model, "--name=net", "-o", folder, *flags],
            env=command_support.environment(PATH=shortcuts.STAND_IN_PATH),
            capture_output=True,
            text=True,
            check=False,
        )
        return result.stderr.replace(f"{job.model.parent}/", "") if result.returncode else ""


def without_payloads(array) -> bytes:  # noqa: ANN001
    """The bits of a NaN are outside ingot's promise."""
    is_nan = array != array
    return is_nan.tobytes() + array[~is_nan].tobytes()


def difference(job: Job, this: Side, other: Side, by_bits: bool) -> list[str]:
    texts = other.remembered("emitted", job), this.emitted(job)
    if by_bits and texts[0] != texts[1]:
        texts = other.remembered("outputs", job), this.outputs(job)
    return list(difflib.unified_diff(*(text.splitlines() for text in texts), "other", "this", lineterm=""))


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/compare", description=__doc__)
    parser.add_argument("other", metavar="COMMIT", help="a commit, or the path of an ingot")
    parser.add_argument("--bits", action="store_true", help="compare the outputs where the C differs")
    parser.add_argument("-k", type=re.compile, default="", metavar="PATTERN", help="only jobs of such a name")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only one job in so many")
    parser.add_argument("-j", type=int, default=os.cpu_count(), metavar="N", help="jobs at a time")
    options = parser.parse_args()
    this = Side(command_support.INGOT)
    other = Side(
        Path(options.other).resolve() if Path(options.other).is_file() else commits.ingot_at(options.other)
    )
    jobs = [job for job in all_jobs(options.k) if options.k.search(job.name)][:: options.every]
    count = 0
    with ThreadPoolExecutor(options.j) as pool:
        found = pool.map(lambda job: difference(job, this, other, options.bits), jobs)
        for job, lines in zip(jobs, found, strict=True):
            if lines:
                print(f"{job.name} differs", *lines[: 0 if count else DIFF_LINES], sep="\n", flush=True)
                count += 1
    print(f"{len(jobs) - count} of {len(jobs)} builds have the same {'bits' if options.bits else 'C'}")
    sys.exit(1 if count or not jobs else 0)


if __name__ == "__main__":
    main()
