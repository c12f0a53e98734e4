"""Runs a model through ingot quickly: only the model's own C is compiled each time, with warnings as errors.

result = harness.run(graph.model(), graph.arrays, tmp_path, target="generic", threads=2)
program = harness.build(model, tmp_path, sanitizers="address,undefined")  # to run more than once
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import boards
import command_support
import emulation
import shortcuts
import zoo
from command_support import SECONDS, Word

# Those that run here, the fastest first.
TARGETS = emulation.NATIVE
# Those that `build` can run.
ALL_TARGETS = (*TARGETS, *emulation.EMULATED)
# Those of them that differ on floats.
FLOAT_TARGETS = (TARGETS[0], *(each for each in ALL_TARGETS[1:] if each not in emulation.FOR_INTEGERS))
# The types that a .npy file holds as bare bytes, by ingot's names.
ML_DTYPES = {
    name.lower(): onnx.helper.tensor_dtype_to_np_dtype(code)
    for name, code in onnx.TensorProto.DataType.items()
    if code >= onnx.TensorProto.BFLOAT16
}
PARTITIONING = "--experimental_enable_jit_executor_v2=true"
WARNINGS = ("-Wall", "-Wextra", "-Werror")
# With the sanitizers' libraries, gold takes a quarter of ld's time.
LINKING = ("-pthread", "-fuse-ld=gold")
# The lines of a model's C that bring in the intrinsics, and those before them that change how they compile.
CONTRACTION = re.compile(r"(?m)^#ifdef __clang__\n#pragma STDC FP_CONTRACT OFF\n[\s\S]*?^#endif\n(?=\n)")
INTRINSICS = re.compile(
    r"(?m)^#if .*\n#define INTRINSIC\([\s\S]*?^#endif\n|^#include .*(arm_neon|emulated_avx512)\.h.\n"
)

# New heap blocks are all ones, so an output element that nothing writes is NaN.
ASAN_OPTIONS = "malloc_fill_byte=255:max_malloc_fill_size=1073741824:detect_leaks=0"

SOILING = """
#include "../NAME.h"
#include <stdlib.h>
#include <string.h>
static void *soiled(void *workspace) {
    static int runs;
    const char *byte = getenv("WORKSPACE_BYTE");
    return runs++ ? workspace : memset(workspace, byte ? atoi(byte) : 255, NAME_WORKSPACE_BYTES);
}
#define NAME_run_tensors_in(workspace, ...) NAME_run_tensors_in(soiled(workspace), __VA_ARGS__)
"""


@dataclass(frozen=True)
class Program:
    """A build's folder. It has a binary once it is compiled."""

    folder: Path
    manifest: dict[str, Any]

    @property
    def name(self) -> str:
        return self.manifest["settings"]["name"]["value"]

    @property
    def target(self) -> str:
        return self.manifest["settings"]["target"]["value"]

    @property
    def c_file(self) -> Path:
        return self.folder / f"{self.name}.c"

    @property
    def is_formatted(self) -> bool:
        return self.manifest["tools"]["clang_format"] != shortcuts.UNFORMATTED

    @cached_property
    def source(self) -> str:
        """The C, laid out as a user gets it."""
        if self.is_formatted:
            return self.c_file.read_text()
        formatter = shutil.which("clang-format", path=shortcuts.REAL_PATH) or "clang-format"
        return execute(formatter, f"--style=file:{command_support.ROOT / '.clang-format'}", self.c_file)

    def run(
        self, inputs: Sequence[np.ndarray], threads: int = 1, options: Sequence[str] = ()
    ) -> list[np.ndarray]:
        """The runtime gives each input and output a heap block of its exact size, for ASan to guard."""
        if self.target in boards.BOARDS:
            return self.run_on_board(inputs, threads)[0]
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            flags = [*zoo.save_inputs(inputs, Path(scratch)), *options]
            runner = emulation.tools(self.target, "gcc").runner
            execute(*runner, self.folder / self.name, *flags, "--threads", str(threads), "-o", scratch)
            outputs = zoo.load_outputs(Path(scratch))
        return [
            array.view(ML_DTYPES.get(port["dtype"], array.dtype))
            for array, port in zip(outputs, self.manifest["outputs"], strict=True)
        ]

    def run_on_board(self, inputs: Sequence[np.ndarray], threads: int = 1) -> tuple[list[np.ndarray], float]:
        """Gives the outputs, and the count of instructions."""
        board = boards.BOARDS[self.target]
        boards.write_inputs(self.folder, inputs, threads)
        ticks = int(execute(*board.runner, self.name, cwd=self.folder))
        dtypes = [ML_DTYPES.get(port["dtype"], port["dtype"]) for port in self.manifest["outputs"]]
        return list(boards.read_outputs(self.folder, dtypes)), ticks / board.ticks_per_instruction


@dataclass(frozen=True)
class Result:
    outputs: list[np.ndarray]
    manifest: dict[str, Any]


class CommandError(AssertionError):
    """A compiler or a compiled program failed. The message holds what it printed."""


def execute(*command: Word, cwd: Path | None = None) -> str:
    """Gives the standard output of a command that must succeed."""
    environment = os.environ | {"ASAN_OPTIONS": ASAN_OPTIONS}
    result = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=5 * SECONDS, check=False
    )
    if result.returncode != 0:
        raise CommandError(f"{command[0]} gave status {result.returncode}:\n{result.stderr[:8000]}")
    return result.stdout


def generate(
    model: onnx.ModelProto | Path, folder: Path, *, target: str = TARGETS[0], flags: Sequence[Word] = ()
) -> Program:
    """Stops at the C, in a new folder inside `folder`. `flags` are ingot's."""
    folder = Path(tempfile.mkdtemp(prefix=f"{target}_", dir=folder))
    path = model if isinstance(model, Path) else command_support.save(model, folder)
    if target in boards.BOARDS and not any(str(flag).startswith("--max_threads") for flag in flags):
        flags = [*flags, "--max_threads=8"]  # as on the other targets
    return Program(folder, command_support.build(path, folder, "--no_compile", "--target", target, *flags))


def build(
    model: onnx.ModelProto | Path,
    folder: Path,
    *,
    target: str = TARGETS[0],
    flags: Sequence[Word] = (),
    compiler: str = "gcc",
    sanitizers: str = "",
    optimisation: str = "-O1",
    cflags: Sequence[str] = (),
    share_all: bool = False,
    dirty: bool = False,
) -> Program:
    """With `share_all`, even the kernels that are too small to gain from threads are split among them.

    With `dirty`, the workspace starts full of the byte that $WORKSPACE_BYTE gives.
    A Cortex-M has only gcc and no sanitizers, and its workspace is always dirty.
    """
    program = generate(model, folder, target=target, flags=flags)
    if dirty:
        binding = program.folder / "runtime" / "binding.c"
        binding.write_text(SOILING.replace("NAME", program.name) + binding.read_text())
    if share_all:
        sharing = r"(\(run,[^;]*?)\b(?:ALONE|SHARED),"  # a condition stays, as it may be a size's only use
        text, count = re.subn(sharing, r"\1SHARED,", program.c_file.read_text())
        assert count or not program.manifest["kernels"]
        program.c_file.write_text(text)
    if target in boards.BOARDS:
        board, main = boards.BOARDS[target], boards.write_main(program.folder, program.name)
        options = ("-std=c11", *WARNINGS, "-Wno-misleading-indentation", optimisation, *cflags)
        execute(
            *board.compiler,
            *options,
            program.c_file,
            main,
            *board.linking,
            "-o",
            program.name,
            cwd=program.folder,
        )
        return program
    if target.startswith("avx512") and emulation.is_emulated(target):
        text = emulation.without_avx512(program.c_file.read_text())
        program.c_file.write_text(INTRINSICS.sub(f'#include "{emulation.AVX512_HEADER}"\\n', text))
    base = (*emulation.tools(target, compiler).compiler, "-std=c11", *WARNINGS, *sanitizer_flags(sanitizers))
    needed = [word for word in program.manifest["compile_command"] if word.startswith("-mcmodel")]
    command = (*base, *needed, optimisation, *cflags)
    if not program.is_formatted:
        command += ("-Wno-misleading-indentation", *_precompiled_intrinsics(program, command))
    execute(*command, "-c", program.c_file, "-o", "model.o", cwd=program.folder)
    objects = ["model.o", "runtime/binding.c", *_runtime_objects(program, base)]
    libraries = [word for word in program.manifest["compile_command"] if word.startswith("-l")]
    execute(*base, *needed, *objects, *libraries, *LINKING, "-o", program.name, cwd=program.folder)
    return program


def run(
    model: onnx.ModelProto | Path,
    inputs: Sequence[np.ndarray],
    folder: Path,
    *,
    threads: int = 1,
    **options: Any,  # noqa: ANN401
) -> Result:
    """Builds with the options of `build`, and runs once."""
    program = build(model, folder, **options)
    return Result(program.run(inputs, threads), program.manifest)


def sanitizer_flags(sanitizers: str) -> tuple[str, ...]:
    return (f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all") if sanitizers else ()


def assert_same_bits(actual: np.ndarray, expected: np.ndarray, label: str = "") -> None:
    """Tells -0 from 0. All NaNs are alike, because their payloads are outside ingot's promise."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    with np.errstate(invalid="ignore"):
        both_nan = (actual != actual) & (expected != expected)
    bits = [np.where(both_nan, 0, array.view(f"u{array.itemsize}")) for array in (actual, expected)]
    np.testing.assert_array_equal(*bits, err_msg=label)


def _runtime_objects(program: Program, command: tuple[str, ...]) -> list[Path]:
    sources = sorted(path for path in program.folder.glob("runtime/*.c") if path.name != "binding.c")
    folder = shortcuts.once(command, lambda folder: execute(*command, "-O1", "-c", *sources, cwd=folder))
    return sorted(folder.glob("*.o"))


def _precompiled_intrinsics(program: Program, command: tuple[str, ...]) -> tuple[Word, ...]:
    """Reading their headers is half of a small model's compilation. The object is the same either way."""
    text = program.c_file.read_text()
    contraction, intrinsics = CONTRACTION.search(text), INTRINSICS.search(text)
    if not (contraction and intrinsics):
        return ()
    header = contraction[0] + intrinsics[0]

    def precompile(folder: Path) -> None:
        (folder / "intrinsics.h").write_text(header)
        execute(*command, "-x", "c-header", "intrinsics.h", "-o", "intrinsics.h.gch", cwd=folder)

    return ("-Winvalid-pch", "-include", shortcuts.once((command, header), precompile) / "intrinsics.h")
