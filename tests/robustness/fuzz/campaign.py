"""Builds the fuzzer and runs it on one reader, again after each crash, until its CPU time is used up."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from command_support import ROOT, environment
from robustness.fuzz import corpus, fixtures

HOME = ROOT / "build" / "fuzz"
C_FLAGS = (
    "-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all"
    " -fno-sanitize-coverage=trace-cmp"
)
# Lua allocates so often that remembering each caller would take most of the time.
ASAN_OPTIONS = "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16"
# The timeout is for C, and in wall time. fuzzer.c has the limits on Lua's time and memory.
LIBFUZZER = (
    "-close_fd_mask=3",
    "-timeout=15",
    "-report_slow_units=15",
    "-rss_limit_mb=4096",
    "-len_control=0",
    "-mutate_depth=2",
    "-reload=0",
)


@dataclass
class Totals:
    seconds: float = 0
    executions: int = 0
    accepted: int = 0


def build() -> Path:
    folder = HOME / "build"
    options = ("-DCMAKE_C_COMPILER=clang", "-DCMAKE_BUILD_TYPE=None", f"-DCMAKE_C_FLAGS={C_FLAGS}")
    for words in (("-S", ROOT, "-B", folder, *options), ("--build", folder, "--target", "fuzzer")):
        variables = os.environ | {"ASAN_OPTIONS": ASAN_OPTIONS}
        subprocess.run(["cmake", *words], env=variables, stdout=subprocess.DEVNULL, check=True)
    return folder / "tests" / "robustness" / "fuzz" / "fuzzer"


def prepare(target: str, folder: Path, seeds: list[bytes]) -> None:
    """The corpus of earlier runs stays."""
    for name in ("work", "findings"):
        shutil.rmtree(folder / name, ignore_errors=True)
        (folder / name).mkdir(parents=True)
    fixtures.write(folder / "work")
    corpus.add(folder / "corpus", seeds)
    (folder / "words").write_text("\n".join(corpus.words(target)))


def fuzz(fuzzer: Path, target: str, folder: Path, seconds: float, *options: str) -> Totals:
    totals = Totals()
    while totals.seconds < seconds:
        variables = environment(
            FUZZ_TARGET=target,
            FUZZ_SECONDS=str(seconds - totals.seconds),
            TMPDIR=folder / "work",
            ASAN_OPTIONS=ASAN_OPTIONS,
        )
        words = [fuzzer, "../corpus", "-artifact_prefix=../findings/", f"-max_len={corpus.MOST_BYTES}"]
        (folder / "progress").write_text("")
        before = _seconds_of_children()
        with (folder / "log").open("w") as log:
            status = subprocess.call(
                [*words, *LIBFUZZER, *options], cwd=folder / "work", env=variables, stderr=log
            )
        executions, accepted = (folder / "progress").read_text().split() or (0, 0)
        totals.seconds += _seconds_of_children() - before
        totals.executions += int(executions)
        totals.accepted += int(accepted)
        if status == 0:
            break
        _keep_crash(folder)
    return totals


def findings(folder: Path) -> list[Path]:
    return sorted((folder / "findings").glob("*.txt"))


def _seconds_of_children() -> float:
    return os.times().children_user + os.times().children_system


def _keep_crash(folder: Path) -> None:
    log = (folder / "log").read_text(errors="replace")
    written = re.search(r"Test unit written to (\S+/(?:crash|timeout|oom)-(\w{40}))", log)
    if not written:
        sys.exit(f"the fuzzer failed:\n{log[-4000:]}")
    (folder / "work" / f"{written[1]}.txt").write_text(log[-8000:])
    (folder / "corpus" / written[2]).unlink(missing_ok=True)  # or it would stop the next start too


def main() -> int:
    parser = argparse.ArgumentParser("tests/robustness/fuzz/run")
    parser.add_argument("target", choices=corpus.SOURCES)
    parser.add_argument("seconds", type=float, help="of CPU time")
    target, seconds = vars(parser.parse_args()).values()
    folder = HOME / target
    prepare(target, folder, corpus.gather(target, HOME / "records"))
    fuzzer = shutil.copy(build(), folder / "fuzzer")  # a rebuild then leaves this run alone
    totals = fuzz(fuzzer, target, folder, seconds)
    for report in findings(folder):
        print(f"{report}: {report.read_text(errors='replace').splitlines()[0]}")
    print(
        f"{target}: {totals.seconds:.0f} s of CPU, {totals.executions} executions, "
        f"{totals.accepted} accepted, {len(findings(folder))} findings"
    )
    return 1 if findings(folder) else 0


if __name__ == "__main__":
    sys.exit(main())
