"""The seeded tester of kernels: many cases in one model, on every target, under ASan and UBSan.

Setting TEST_SEED gives other data, and other sizes in the cases that draw them.
"""

import itertools
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import ml_dtypes
import numpy as np

import emulation
import harness
from graphs import NARROW_FLOATS, Graph

FLOAT32, FLOAT16 = np.dtype(np.float32), np.dtype(np.float16)
SEED = int(os.environ.get("TEST_SEED", "0"))
THREADS = (1, 2, 3)
# Two compilers, so that the same bits are not an accident of one.
COMPILERS = dict.fromkeys(harness.ALL_TARGETS, "gcc") | {"avx2": "clang"}
TARGETS = harness.ALL_TARGETS if emulation.EVERYWHERE else harness.TARGETS
# Targets differ most on integers, so --long takes those sweeps everywhere too.
INTEGER_TARGETS = harness.ALL_TARGETS if emulation.is_long else TARGETS
# For the sweeps that cost most.
FEW_INTEGER_TARGETS = [
    each
    for each in INTEGER_TARGETS
    if emulation.is_long or emulation.EVERYWHERE or each in ("avx2", TARGETS[0])
]
# For float32 arithmetic, as a share of a case's largest value.
TOLERANCE = 4e-6
EXACT_OPERATORS = {"Abs", "Concat", "Gather", "MaxPool", "Neg", "Relu", "Reshape", "Transpose"}

Item = TypeVar("Item")


@dataclass(frozen=True)
class Form:
    """A case's storage type, and whether elementwise work follows its main node."""

    dtype: np.dtype
    fused: bool


PLAIN, FUSED = Form(FLOAT32, fused=False), Form(FLOAT32, fused=True)
NARROW_FORMS = tuple(Form(dtype, fused) for fused in (False, True) for dtype in NARROW_FLOATS)
FORMS = (PLAIN, FUSED, *NARROW_FORMS)


def with_forms(cases: Sequence[Item], forms: Sequence[Form] = FORMS) -> Iterator[tuple[Item, Form]]:
    """Deals the forms out in turn, which costs far less than every case in every form."""
    return zip(cases, itertools.islice(itertools.cycle(forms), SEED, None), strict=False)


@dataclass(frozen=True)
class Case:
    label: str
    dtype: np.dtype
    rounded: list[str]  # the tensors before the output that may be rounded to the dtype
    output: str
    is_fused: bool


class Sweep(Graph):
    """A case is the nodes added since the last `finish`. None may magnify the error of an earlier one."""

    def __init__(
        self, name: str, *, has_windows: bool = False, fidelity: str = "HiFi4", tolerance: float = TOLERANCE
    ) -> None:
        super().__init__()
        self.flags, self.tolerance = ["--knob", f"FIDELITY={fidelity}"], tolerance
        self.random = np.random.default_rng([SEED, zlib.crc32(name.encode())])
        self.oracle = self.reference if has_windows else self.reference_in_float64
        self.cases: list[Case] = []
        self.first_node = 0
        self.more_targets: Sequence[str] = ()  # emulated ones, even in the default run

    def pick(self, *choices: Item) -> Item:
        return choices[self.random.integers(len(choices))]

    def data(self, shape: Sequence[int], dtype: np.dtype, scale: float = 1) -> np.ndarray:
        return np.asarray(self.random.uniform(-scale, scale, shape)).astype(dtype)

    def operand(self, array: np.ndarray, *, constant: bool = False, order: Sequence[int] = ()) -> str:
        """`order` lists the axes from the outermost in memory to the innermost."""
        add = self.constant if constant else self.input
        if not order:
            return add(array)
        return self.op("Transpose", add(array.transpose(order).copy()), perm=np.argsort(order).tolist())

    def finish(
        self, name: str, form: Form, label: object, *, bias_axis: int = -1, order: Sequence[int] = ()
    ) -> None:
        """Ends a case: adds a bias, a residual and an activation if it is fused, and stores it in `order`."""
        if form.fused:
            shape = self.oracle([name])[0].shape
            bias_shape = [size if axis == bias_axis % len(shape) else 1 for axis, size in enumerate(shape)]
            name = self.op("Add", name, self.constant(self.data(bias_shape, form.dtype)))
            name = self.op("Add", name, self.operand(self.data(shape, form.dtype), order=order))
            name = self.op("LeakyRelu", name, alpha=0.5)
        inexact = [node.name for node in self.nodes[self.first_node :] if node.op_type not in EXACT_OPERATORS]
        name = self.op("Transpose", name, perm=order) if order else name
        self.output(name)
        self.cases.append(Case(f"{name}: {label}, {form}", form.dtype, inexact[:-1], name, form.fused))
        self.first_node = len(self.nodes)

    def check(self, folder: Path, variants: Sequence[str] = (), *, fuses_into: Sequence[str] = ()) -> None:
        """The avx2 code must match each of the `variants`, and have epilogues in those kinds of kernel."""
        programs = self.check_values(folder)
        vector = programs.get("avx2") or harness.generate(
            self.model(), folder, target="avx2", flags=self.flags
        )
        text = flattened(vector.source)
        missing = [variant for variant in variants if not re.search(variant, text)]
        assert not missing, f"no case reaches {missing} in {vector.c_file}"
        for case in self.cases:
            if case.is_fused and fuses_into:
                kinds = [
                    each["kind"] for each in vector.manifest["kernels"] if case.rounded[-1] in each["nodes"]
                ]
                assert len(kinds) == 1 and kinds[0] in fuses_into, f"{case.label} is in {kinds}"

    def check_values(self, folder: Path) -> dict[str, harness.Program]:
        programs = {
            target: harness.build(
                self.model(),
                folder,
                target=target,
                flags=["--weights", "incbin", "--max_threads", str(max(THREADS)), *self.flags],
                compiler=COMPILERS[target],
                sanitizers="address,undefined",
                optimisation="-O0",
                share_all=True,
            )
            for target in dict.fromkeys((*TARGETS, *self.more_targets))
        }
        runs = {
            f"{target} on {threads} threads": program.run(self.arrays, threads)
            for target, program in programs.items()
            for threads in (THREADS[-1:] if emulation.is_emulated(target) else THREADS)
        }
        names = [name for case in self.cases for name in (*case.rounded, case.output)]
        expected = dict(zip(names, self.oracle(names), strict=True))
        first, *others = runs
        for index, case in enumerate(self.cases):
            _assert_close(runs[first][index], case, expected, self.tolerance)
            for other in others:
                harness.assert_same_bits(runs[other][index], runs[first][index], f"{case.label}, {other}")
        return programs


def flattened(source: str) -> str:
    """The C on one line, so that a pattern does not depend on where clang-format broke it."""
    return re.sub(r"\s+(\* +(?=[-\w]))?", lambda gap: " " if "\n" in gap[0] else gap[0], source)


def _assert_close(actual: np.ndarray, case: Case, expected: dict[str, np.ndarray], tolerance: float) -> None:
    wanted = expected[case.output]
    assert (actual.dtype, actual.shape) == (case.dtype, wanted.shape), case.label
    if case.dtype.kind in "iu":
        np.testing.assert_array_equal(actual, wanted, err_msg=case.label)
        return
    assert np.isfinite(wanted).all(), case.label
    earlier = [np.abs(expected[name]).max() for name in case.rounded]
    rounding = float(ml_dtypes.finfo(case.dtype).eps) / 2 if case.dtype in NARROW_FLOATS else 0
    slack = tolerance * max(1, np.abs(wanted).max(), *earlier) + rounding * sum(earlier)
    np.testing.assert_allclose(actual.astype(np.float64), wanted, rounding, slack, err_msg=case.label)
