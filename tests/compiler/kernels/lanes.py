"""Cases with exact NumPy values and a known tier, run on every target under ASan and UBSan."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from onnx import helper

import harness
from compiler.kernels.sweep import COMPILERS, SEED, TARGETS
from graphs import Graph

SHORT = tuple(map(np.dtype, ("i1", "u1", "i2", "u2")))
INT32, UINT32, INT64 = map(np.dtype, ("i4", "u4", "i8"))
# Around the edges of 8 and 16 lanes.
LENGTHS = (7, 8, 9, 15, 16, 17, 31, 33)


class Lanes(Graph):
    """A case is the nodes added since the last `expect`."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.random = np.random.default_rng([SEED, zlib.crc32(name.encode())])
        self.expected: list[np.ndarray] = []
        self.cases: list[tuple[set[str], bool]] = []
        self.first_node = 0

    def length(self) -> int:
        return int(self.random.choice(LENGTHS))

    def integers(self, dtype: np.dtype, *shape: int) -> np.ndarray:
        """Half are at the ends of the type or of a narrower one, or near zero."""
        limits = np.iinfo(dtype)
        ends = [
            sign * 2**bits + step
            for bits in (0, 7, 8, 15, 16, 31, 32, 63)
            for sign in (1, -1)
            for step in (-1, 0)
        ]
        special = np.array([end for end in ends if limits.min <= end <= limits.max], dtype)
        anything = self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        return np.where(self.random.random(shape) < 0.5, self.random.choice(special, shape), anything)

    def cast(self, name: str, dtype: np.dtype | type) -> str:
        return self.op("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def expect(self, name: str, value: np.ndarray, *, vector: bool = True) -> None:
        self.output(name)
        self.expected.append(np.asarray(value))
        self.cases.append(({node.name for node in self.nodes[self.first_node :]}, vector))
        self.first_node = len(self.nodes)

    def compare(self, program: harness.Program, threads: int = 1) -> None:
        results = zip(self.outputs, program.run(self.arrays, threads), self.expected, strict=True)
        for name, actual, expected in results:
            harness.assert_same_bits(actual, expected, f"{name} in {program.c_file}")

    def check(self, folder: Path, targets: Sequence[str] = TARGETS) -> harness.Program:
        for target in targets:
            program = harness.build(
                self.model(),
                folder,
                target=target,
                flags=["--max_threads", "2"],
                compiler=COMPILERS[target],
                sanitizers="address,undefined",
                optimisation="-O0",
                share_all=True,
            )
            self.compare(program, threads=2)
            for nodes, vector in self.cases:
                scalar = [kernel for kernel in scalar_kernels(program) if nodes & set(kernel["nodes"])]
                assert vector != bool(scalar), (sorted(nodes), scalar)
        return program


def scalar_kernels(program: harness.Program) -> list[dict]:
    return [kernel for kernel in program.manifest["kernels"] if kernel["tier"] == "scalar"]


def fired(program: harness.Program) -> set[str]:
    return {rewrite["rule"] for rewrite in program.manifest["rewrites"]}
