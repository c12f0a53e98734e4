"""Converts models for ncnn and emx-onnx-cgen, and keeps the results and the refusals in the user's cache."""

import fcntl
import functools
import hashlib
import json
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

import zoo
from bench.usage import Command
from zoo.cache import CACHE, SUPPORT

CONVERSIONS = CACHE.parent / "conversions"
C_FLAGS = ("-O3", "-march=native")
# In CPU seconds, so that a busy machine does not leave a refusal in the cache.
LONGEST_STEP, LONGEST_CALL = 120, 30
PNNX_TYPES = {"float32": "f32", "float64": "f64", "int32": "i32", "int64": "i64", "uint8": "u8", "int8": "i8"}


class Absent(Exception):
    """A peer has no time for a model. The message is the table's cell."""


@functools.cache
def environment() -> Path | None:
    setup = subprocess.run([SUPPORT / "setup" / "environment", "peers"], stdout=subprocess.PIPE, check=False)
    return Path(setup.stdout.decode().strip()) if setup.returncode == 0 else None


def pinned_version(package: str) -> str:
    lines = (SUPPORT / "setup" / "peers.txt").read_text().splitlines()
    return next(line.split("==")[1] for line in lines if line.startswith(f"{package}=="))


def peer_command(engine: str, case: Path, scratch: Path) -> Command:
    """Returns what runs the case with bench.peer, less its options. Raises Absent."""
    if engine not in CONVERTERS:
        return [sys.executable, "-P", "-m", "bench.peer", engine, _with_constant_weights(case, scratch)]
    if not environment():
        raise Absent("not installed")
    folder = CONVERSIONS / f"{case.name}.{engine}.{_recipe_hash(case)[:16]}"
    CONVERSIONS.mkdir(parents=True, exist_ok=True)
    with (CONVERSIONS / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            _convert(engine, case, folder)
    if (folder / "refusal").exists():
        raise Absent((folder / "refusal").read_text())
    return _converted_command(engine, folder)


@functools.cache
def _with_constant_weights(case: Path, scratch: Path) -> Path:
    """Old exporters list the weights as inputs too. ingot folds them; ONNX Runtime would not."""
    model = onnx.load(case / "model.onnx")
    constants = {initializer.name for initializer in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in constants]
    if model.ir_version < 4 or len(inputs) == len(model.graph.input):  # Before that version they had to be.
        return case / "model.onnx"
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    onnx.save(model, scratch / "constant_weights.onnx")
    return scratch / "constant_weights.onnx"


def _converted_command(engine: str, folder: Path) -> Command:
    return [environment() / "bin" / "python", "-P", "-m", "bench.peer", engine, folder]


def _recipe_hash(case: Path) -> str:
    """The compiler's macros stand for its version and for the CPU that -march=native found."""
    digest = hashlib.sha256(subprocess.check_output(["cc", *C_FLAGS, "-dM", "-E", "-xc", "/dev/null"]))
    digest.update(repr((LONGEST_STEP, LONGEST_CALL, [each.shape for each in zoo.read_inputs(case)])).encode())
    for file in (SUPPORT / "setup" / "peers.txt", case / "model.onnx"):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _convert(engine: str, case: Path, folder: Path) -> None:
    print(f"Converting {case.name} for {engine}, with a log in {folder}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=CONVERSIONS, prefix=".") as scratch:
        work, kept = Path(scratch, "work"), Path(scratch, "kept")
        work.mkdir()
        kept.mkdir()
        _save_with_fixed_inputs(case, work / "model.onnx")
        try:
            results = CONVERTERS[engine](case, work)
        except Absent as reason:
            (work / "refusal").write_text(str(reason))
            results = ["refusal"]
        for name in ("log", *results):
            if (work / name).exists():
                shutil.move(work / name, kept)
        kept.rename(folder)


def _save_with_fixed_inputs(case: Path, file: Path) -> None:
    """Every engine gets the shapes that ingot gets."""
    model = onnx.load(case / "model.onnx")
    constants = {initializer.name for initializer in model.graph.initializer}
    declared = [value for value in model.graph.input if value.name not in constants]
    arrays = [*zoo.read_inputs(case), *zoo.read_outputs(case)]
    for value, array in zip([*declared, *model.graph.output], arrays, strict=True):
        for dimension, size in zip(value.type.tensor_type.shape.dim, array.shape, strict=False):
            dimension.dim_value = size
    onnx.save(model, file)


def _step(command: Command, work: Path, failure: str, limit: int = LONGEST_STEP) -> None:
    with (work / "log").open("a") as log:
        limited = ["prlimit", "--core=0", f"--cpu={limit}:{limit + 1}", *command]
        process = subprocess.run(
            limited, cwd=work, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=False
        )
    if process.returncode == -signal.SIGXCPU and limit == LONGEST_CALL:
        raise Absent(f"over {limit} s")
    if process.returncode != 0:
        raise Absent(failure)


def _for_ncnn(case: Path, work: Path) -> list[str]:
    # The package's own launcher imports PyTorch; the program in it does not need it.
    (pnnx,) = environment().glob("lib/python3*/site-packages/pnnx/pnnx")
    arrays = zoo.read_inputs(case)
    shapes = ",".join(
        f"[{','.join(map(str, a.shape))}]{PNNX_TYPES.get(a.dtype.name, a.dtype)}" for a in arrays
    )
    _step([pnnx, "model.onnx", "fp16=0", f"inputshape={shapes}"], work, "cannot convert")
    return ["model.ncnn.param", "model.ncnn.bin", "model_ncnn.py"]


def _for_emx(case: Path, work: Path) -> list[str]:
    inputs, outputs = zoo.read_inputs(case), zoo.read_outputs(case)
    generator = environment() / "bin" / "emx-onnx-cgen"
    _step([generator, "compile", "model.onnx", "model.c", "--model-name", "model"], work, "cannot convert")

    places = range(len(inputs) + len(outputs))
    (work / "repeat.c").write_text(
        f"void model({', '.join('void *' for _ in places)});\n"
        "void repeat(void **tensors, int calls) {\n"
        f"    while (calls--) model({', '.join(f'tensors[{place}]' for place in places)});\n"
        "}\n"
    )
    library = ["-shared", "-fPIC", "-fno-semantic-interposition", "-o", "model.so"]
    _step(["cc", *C_FLAGS, *library, "model.c", "repeat.c", "-lm"], work, "cannot compile")
    (work / "outputs.json").write_text(json.dumps([(array.shape, array.dtype.name) for array in outputs]))

    one_call = [*zoo.save_inputs(inputs, work), "--threads=1", "--bench=1", "--turns"]
    _step([*_converted_command("emx-onnx-cgen", work), *one_call], work, "cannot run", LONGEST_CALL)
    return ["model.so", "model.bin", "outputs.json"]


CONVERTERS = {"ncnn": _for_ncnn, "emx-onnx-cgen": _for_emx}
