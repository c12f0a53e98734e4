"""The integer kernel of convolutions and matrix products, at the edges of its tiles and its shortcuts."""

import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pytest

import harness
import integer_rule as rule
from compiler.kernels import sweep
from compiler.ops.expectations import Cases
from ranged import Ranged

TARGETS = sweep.FEW_INTEGER_TARGETS
FORMS = ("tiles of words", "tiles of pairs", "tiles of signed pairs")
Draw = Callable[[np.random.Generator, Sequence[int], int], np.ndarray]


def near(spread: float, outliers: float = 0) -> Draw:
    """Inputs around the zero point, and a share of them at 0 and 255."""

    def draw(rng: np.random.Generator, shape: Sequence[int], zero: int) -> np.ndarray:
        x = np.clip(np.rint(zero + spread * rng.standard_normal(shape)), 0, 255)
        return np.where(rng.random(shape) < outliers, rng.choice([0, 255], shape), x).astype(np.uint8)

    return draw


def at_the_limits(rng: np.random.Generator, shape: Sequence[int], zero: int) -> np.ndarray:
    """Where sums of two or four inputs just fit 16 bits, or just do not, under weights of -128 and 127."""
    sizes = rng.choice(
        [31, 32, 33, 63, 64, 65, 127, 128, 129], shape, p=np.array([9, 9, 9, 9, 9, 9, 1, 1, 1]) / 57
    )
    is_used = rng.random(shape) < rng.choice([0.2, 0.5, 0.7], (*shape[:-1], 1))
    return np.clip(zero + rng.choice([-1, 1], (*shape[:-1], 1)) * sizes * is_used, 0, 255).astype(np.uint8)


def lone_groups(rng: np.random.Generator, shape: Sequence[int], zero: int) -> np.ndarray:
    """Few enough for a tile to keep its short sums: here and there two or four inputs that share one."""
    x = np.full(np.prod(shape) + 8, zero)
    for first in rng.choice(len(x) // 8, len(x) // 64 + 1) * 8:
        places = first + rng.choice([0, 2]) + rng.permutation([0, 1, 4, 5])[: rng.choice([2, 4])]
        total = rng.choice([127, 128, 129, 130, 255, 256, 257, 258, 259, 510, 1020])
        x[places] += rng.choice([-1, 1]) * ((total + np.arange(len(places))) // len(places))
    return np.clip(x[:-8], 0, 255).reshape(shape).astype(np.uint8)


# From none that a sum of 16 bits must leave out, over a few and many, to all.
DRAWS: tuple[Draw, ...] = (
    near(8),
    near(8, 0.01),
    near(30),
    near(45, 0.03),
    near(70),
    at_the_limits,
    lone_groups,
    lambda rng, shape, _: rule.levels(rng, shape, np.uint8),
    lambda _, shape, __: np.full(shape, 255, np.uint8),
    lambda _, shape, __: np.zeros(shape, np.uint8),
)


def extreme_weights(rng: np.random.Generator, shape: Sequence[int], column_axis: int) -> np.ndarray:
    """A third of the columns are all -128 and a third all 127, which overflow whatever can."""
    kinds = rule.along(np.arange(shape[column_axis]) % 3, column_axis, len(shape))
    return np.choose(kinds, [-128, 127, rule.levels(rng, shape, np.int8)]).astype(np.int8)


class Products(Cases):
    """Each case is built once, and run on every kind of input."""

    def __init__(self) -> None:
        super().__init__(10, sweep.SEED)
        # A constant or, as None, an input.
        self.zeros = itertools.cycle([0, 128, 0, None, 0, 255, 3])
        self.redraws: list[Callable[[Draw], None]] = []

    def add(
        self,
        op: str,
        x_shape: Sequence[int],
        shape: Sequence[int],
        *,
        varies: bool = False,
        **attributes: object,
    ) -> None:
        """A convolution's input has its channels last, unless it has three."""
        zero = next(self.zeros)
        weights = extreme_weights(self.rng, shape, 0 if op == "Conv" else -1)
        axes = list(range(len(x_shape)))
        order = [0, *axes[2:], 1] if op == "Conv" and x_shape[1] != 3 else axes
        stored = [x_shape[axis] for axis in order]
        x = self.input(np.zeros(stored, np.uint8))
        zero_name = (self.input if zero is None else self.constant)(np.array(zero or 0, np.uint8))
        factors = (
            self.op("Transpose", x, perm=np.argsort(order).tolist()),
            (self.input if varies else self.constant)(weights),
        )
        result = self.op(f"{op}Integer", *factors, zero_name, **attributes)
        self.output(result)

        def redraw(draw: Draw) -> None:
            level = int(self.rng.choice([0, 1, 100, 254])) if zero is None else zero
            if zero is None:
                self.inputs[zero_name] = np.array(level, np.uint8)
            self.inputs[x] = draw(self.rng, stored, level)
            centred = self.inputs[x].transpose(np.argsort(order)).astype(np.int64) - level
            multiply = rule.conv if op == "Conv" else np.matmul
            self.expected[result] = multiply(centred, weights.astype(np.int64), **attributes).astype(np.int32)  # type: ignore[operator]

        self.redraws.append(redraw)

    def check_all(self, folder: Path, target: str, variants: Sequence[str], *flags: str) -> None:
        """The avx2 code must match each of the `variants`."""
        program = harness.build(
            self.model(),
            folder,
            target=target,
            flags=["--max_threads", "3", *flags],
            compiler=sweep.COMPILERS[target],
            sanitizers="address,undefined",
            optimisation="-O0",
            share_all=True,
            dirty=True,
        )
        for draw, threads in zip(DRAWS, itertools.cycle(sweep.THREADS), strict=False):
            for redraw in self.redraws:
                redraw(draw)
            for name, actual in zip(self.outputs, program.run(self.arrays, threads), strict=True):
                np.testing.assert_array_equal(
                    actual, self.expected[name], f"{name}, draw {DRAWS.index(draw)}"
                )
        kinds = [kernel["kind"] for kernel in program.manifest["kernels"]]
        assert kinds.count("conv") + kinds.count("matmul") == len(self.outputs)
        text = program.c_file.read_text()
        missing = [variant for variant in variants if not re.search(variant, text)]
        assert target != "avx2" or not missing, f"no case reaches {missing}"


@pytest.mark.parametrize("target", TARGETS)
def test_matrix_products(tmp_path, target):
    cases = Products()
    for rows, depth, columns in (
        (1, 1, 1),
        (1, 300, 70),
        (3, 7, 15),
        (4, 32, 16),
        (5, 33, 17),
        (9, 64, 8),
        (13, 257, 33),
        (49, 520, 65),
        (261, 24, 24),
        (5, 12500, 20),
    ):
        cases.add("MatMul", (rows, depth), (depth, columns))
    cases.add("MatMul", (2, 9, 37), (2, 37, 19), varies=True)
    cases.add("MatMul", (2, 6, 64), (64, 32), varies=True)
    cases.add("MatMul", (3, 5, 12), (3, 12, 9))
    cases.check_all(tmp_path, target, [*FORMS, "guarded_pairs_streaming", r"guarded_\w+_1_rows", r"_pack\("])


@pytest.mark.parametrize("target", TARGETS)
def test_convolutions(tmp_path, target):
    cases = Products()
    cases.add("Conv", (1, 3, 19, 21), (64, 3, 7, 7), strides=[2, 2], pads=[3, 3, 3, 3])
    cases.add("Conv", (2, 16, 9, 7), (80, 16, 3, 3), strides=[2, 2], pads=[1, 1, 1, 1])
    cases.add("Conv", (1, 64, 7, 7), (33, 64, 1, 1), strides=[2, 2])
    cases.add("Conv", (1, 10, 8, 9), (34, 5, 2, 3), group=2, dilations=[2, 1], pads=[0, 2, 1, 0])
    cases.add("Conv", (1, 40, 23), (17, 40, 5))
    cases.add("Conv", (1, 6, 4, 5, 4), (16, 6, 2, 2, 2), pads=[1, 0, 0, 0, 1, 1])
    cases.add("Conv", (1, 12, 18, 17), (20, 12, 3, 2), varies=True, pads=[1, 0, 1, 1])
    cases.add("Conv", (1, 12, 6, 6), (27, 4, 3, 2), group=3)
    cases.check_all(tmp_path, target, FORMS)


@pytest.mark.long
@pytest.mark.parametrize("preset", ["rows3+fetch_both", "columns2+fetch_inputs"])
def test_presets(tmp_path, preset):
    cases = Products()
    cases.add("Conv", (1, 64, 12, 13), (48, 64, 1, 1))
    cases.add("Conv", (1, 24, 12, 13), (48, 24, 3, 2), pads=[1, 1, 1, 1])
    cases.check_all(tmp_path, "avx2", [r"prefetch_run\(rows"], f"--knob=conv_preset={preset}")


@pytest.mark.parametrize("target", TARGETS)
def test_sizes_that_a_run_chooses(tmp_path, target):
    g = Ranged(10, rows=(0, 300), depth=(0, 70), side=(1, 20))
    draws, checks = itertools.cycle(DRAWS[:8]), []

    def add(op: str, x_shape: Sequence[int | str], shape: Sequence, zero: int, **attributes: object) -> None:
        x = g.tensor(*x_shape, fill=lambda actual, _: next(draws)(g.generator, actual, zero))
        axis, is_fixed = 0 if op == "Conv" else -1, all(isinstance(size, int) for size in shape)
        fixed = extreme_weights(g.generator, shape, axis) if is_fixed else None
        weights = (
            g.tensor(*shape, fill=lambda actual, _: extreme_weights(g.generator, actual, axis))
            if fixed is None
            else g.constant(fixed)
        )
        g.case(f"{op}Integer", x, weights, g.scalar(zero, np.uint8), **attributes)
        multiply = rule.conv if op == "Conv" else np.matmul
        checks.append(
            lambda: multiply(
                g.inputs[x].astype(np.int64) - zero,
                g.inputs.get(weights, fixed).astype(np.int64),
                **attributes,
            )
        )

    add("MatMul", ("rows", 96), (96, 40), 0)
    add("MatMul", ("rows", "depth"), ("depth", "side"), 119)
    add("Conv", (2, 5, "side", "side"), (18, 5, 3, 2), 7, pads=[1, 1, 1, 0])
    program = g.build(tmp_path, target=target, flags=["--max_threads", "2"], share_all=True)
    for number, sizes in enumerate(g.some_sizes()):
        g.resize(sizes)
        for actual, expected in zip(program.run(g.arrays, 1 + number % 2), checks, strict=True):
            np.testing.assert_array_equal(actual, expected(), str(sizes))
