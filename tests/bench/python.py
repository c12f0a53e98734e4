"""Times whole calls of models that do next to nothing, and a second `ingot.compile` of MiniLM.

It prints two Markdown tables, then the targets that are missed; with any, the exit status is 1.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial

import ingot
import zoo
from bench import targets
from bench.targets import Check
from ranged import Ranged
from system.python.sessions import session_of

MOST_CALL_MICROSECONDS, MOST_COMPILE_SECONDS = 10, 1
MINILM_SIZES = {"batch_size": "1..8", "sequence_length": "1..512"}
# The count of inputs, the size of their one axis, and whether the target holds for such a model.
SMALL_MODELS = {
    "1 input": (1, 4, True),
    "3 inputs with a range": (3, "length", True),
    "126 inputs": (126, 4, False),
}


def fastest(*actions: Callable[[], object], number: int, rounds: int) -> list[float]:
    """Gives each one's seconds, from rounds in which they take turns."""
    times = [[timeit.timeit(action, number=number) / number for action in actions] for _ in range(rounds)]
    return [min(each) for each in zip(*times, strict=True)]


def calls(cache: str) -> Iterator[Check]:
    print("| Model | A call in µs | ONNX Runtime's |\n|---|---|---|")
    for label, (count, size, is_judged) in SMALL_MODELS.items():
        g = Ranged(length=(1, 4))
        g.case("Sum", *(g.tensor(size) for _ in range(count)))
        model = ingot.compile(g.model(), cache=cache, dim={"length": "1..4"} if size == "length" else None)
        runs = [partial(each.run, None, g.inputs) for each in (model, session_of(g.model()))]
        ours, theirs = (1e6 * seconds for seconds in fastest(*runs, number=500, rounds=20))
        print(f"| {label} | {ours:.1f} | {theirs:.1f} |")
        if is_judged:
            yield Check(f"{label}: a call's µs", ours, most=MOST_CALL_MICROSECONDS)


def compiles(cache: str) -> Iterator[Check]:
    path = str(zoo.fetch("hub_minilm") / "model.onnx")
    compile_ = partial(ingot.compile, path, cache=cache, dim=MINILM_SIZES)
    script = f"import ingot; ingot.compile({path!r}, cache={cache!r}, dim={MINILM_SIZES!r})"
    start = time.perf_counter()
    compile_()
    print(f"\n| MiniLM's compile | Seconds |\n|---|---|\n| The first | {time.perf_counter() - start:.2f} |")
    again = {
        "Again": compile_,
        "A whole new process": partial(subprocess.check_call, [sys.executable, "-c", script]),
    }
    for label, seconds in zip(again, fastest(*again.values(), number=1, rounds=5), strict=True):
        print(f"| {label} | {seconds:.2f} |")
        yield Check(f"{label}: the seconds", seconds, most=MOST_COMPILE_SECONDS)


if __name__ == "__main__":
    argparse.ArgumentParser(prog="tests/bench/python", description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        targets.judge([*calls(scratch), *compiles(scratch)])
