"""Where the fuzzer starts: the files and command lines of ingot's own tests, and the words of each reader."""

import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import onnx

from command_support import ROOT, ingot
from compiler.ops.conformance import backend, freezing
from compiler.ops.ml import test_trees
from compiler.ops.random_graphs.growth import Growth
from compiler.ops.random_graphs.steps import STEPS
from compiler.read.tflite import cases
from graphs import Graph
from robustness.fuzz.fixtures import FILES, npy_bytes

MOST_BYTES = 1 << 13  # which leaves out whole networks
MOST_NODES = 12

# For each target: its fixtures, the names of the tests' files for it, and the scripts that hold its words.
SOURCES = {
    "onnx": (("net.onnx", "layers.onnx"), ("*.onnx",), ("ops/families",)),
    "trees": ((), (), ("ops/families/ml",)),
    "tflite": ((), (), ("read/tflite",)),
    "description": (
        ("net.json",),
        ("net.json", "model.json"),
        ("read/description", "source/image", "options"),
    ),
    "safetensors": (("w.safetensors",), ("*.safetensors",), ("read/weights",)),
    "mixlist": (("mix.json",), ("mix.json",), ("options/aliases", "source/precision")),
    "dtypes": (
        ("ops.json", "rules.cfg", "keep.cfg"),
        ("ops.json", "*.cfg"),
        ("options/aliases", "source/precision"),
    ),
    "flags": ((), (), ("options", "targets/init.lua", "build/pipeline.lua")),
    "ranges": ((), (), ("read/shapes.lua",)),
    "globs": ((), (), ("base/globs.lua",)),
    "calibration": ((), (), ("options/calibration.lua",)),
    "npy": (("x.npy",), ("*.npy",), ("read",)),
}

# Tests that write many small files before they first call ingot.
RECORDED = (
    "compiler/build/test_lowering_errors.py",
    "compiler/cli",
    "compiler/sizes/test_extents.py",
    "compiler/ops/test_control_flow.py",
    "compiler/optimise/test_autofuse_settings.py",
    "compiler/options/test_groups.py",
    "compiler/options/test_model_knobs.py",
    "compiler/options/test_sources.py",
    "compiler/plan/gears/test_gears.py",
    "compiler/read",
    "compiler/source/masks/test_masks.py",
    "compiler/source/precision/test_plan_*.py",
    "system/images/test_diagnostics.py",
    "system/images/test_results.py",
)

COMMAND_LINES = (
    "build layers.onnx --no_compile --target=avx2 --name net --knob winograd=off --out_nodes relu:0",
    "build named.onnx --input_shape x:1,-1 --dynamic_dims 2;4 --state r:z",
    "inspect named.onnx --dim sequence=3 --const_input z=x.npy --json",
    "inspect layers.onnx --precision_mode_v2 mixed_float16 --modify_mixlist mix.json",
    "inspect layers.onnx --precision_mode force_fp16 --keep_dtype keep.cfg --output_type add:0:FP16",
    "inspect layers.onnx --customize_dtypes rules.cfg --input_fp16_nodes x --input_format NCHW",
    "knobs net.json --knob winograd@head=off --autofuse_flags --enable_autofuse=true",
    "verify net.onnx --data samples --gate cosine>=0.9 --layers",
    "tune net.onnx --data samples --held_out others -o tuned",
    "ab net.onnx --vary target=avx2 --vary target=generic",
    "reproduce manifest.json --from_source",
    "diff one other",
)


# The ends of the command lines of readers.lua, in which each flag has a value.
LINES = {
    "flags": COMMAND_LINES,
    "ranges": (
        "--dim batch=1..3 --dim height=5..40 --dim width=9 --input_shape z:1..3,0..7 --max_extent found=5",
        "--input_shape x:1,2,5~64,8..9;z:1,4",
    ),
    "globs": (
        "--state present.*:past.*",
        "--state present.?.*:past.?.* --state present.[1-9]0.[!v]*:past.[1-9]0.[!v]*"
        ";present.10.value:past.10.value",
    ),
}


def built_in(target: str) -> list[bytes]:
    if target in LINES:
        return [_lines(line.split()) for line in LINES[target]]
    if target == "trees":
        return [test_trees.stump().model().SerializeToString()]
    if target == "calibration":
        return [_calibration()]
    if target == "tflite":
        return list(cases.parts("network-int8"))
    return [FILES[name] for name in SOURCES[target][0]]


def gather(target: str, records: Path) -> list[bytes]:
    """`records` keeps what the tests gave to ingot. Remove it to ask them again."""
    if target == "tflite":
        return [part for case in cases.CASES for part in cases.parts(case)]
    if target in ("ranges", "globs", "calibration"):
        return built_in(target)
    if target == "trees":
        records = records.with_name("classical_records")
        _record(records, ["compiler/ops/ml"])
        seeds = (path.read_bytes() for path in records.rglob("*.onnx"))
        return [*built_in(target), *_single_nodes(seeds)]
    _record(records, RECORDED)
    folders = (records, ROOT / "models", ROOT / "tests/compiler/ops/cases")
    paths = [path for folder in folders for name in SOURCES[target][1] for path in folder.rglob(name)]
    seeds = built_in(target) + [path.read_bytes() for path in paths]
    if target == "onnx":
        seeds += (model.SerializeToString() for model in (*backend_models(), *_random_models()))
    elif target == "flags":
        seeds += map(_with_fixtures, records.glob("*/words"))
    elif target == "npy":
        dtypes = ("<f4", ">f4", "<f2", ">i8", "?", "u1", "<c8", "V2", "f4,i4")
        seeds += (npy_bytes(np.zeros((2, 3), dtype, order)) for dtype in dtypes for order in "CF")
    return [seed for seed in seeds if len(seed) <= MOST_BYTES]


def add(folder: Path, seeds: Iterable[bytes]) -> None:
    """Names them as libFuzzer does."""
    folder.mkdir(exist_ok=True)
    for seed in seeds:
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def words(target: str) -> list[str]:
    places = [ROOT / "gen" / place for place in SOURCES[target][2]]
    text = "".join(path.read_text() for place in places for path in [*place.rglob("*.lua")] or [place])
    found = re.findall(r'"([\w.:-]+)"|[{,] (\w+) = ', text)
    names = {word for pair in found for word in pair if word}
    return sorted(
        names | {"x", "w", "conv", "relu", "add", *(FILES if target not in ("onnx", "trees") else ())}
    )


def _lines(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()


def _calibration() -> bytes:
    """As `tune` writes it, and with gains."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "head.onnx").write_bytes(FILES["head.onnx"])
        for name, least in (("samples", -2), ("others", -1)):
            (folder / name).mkdir()
            np.save(folder / name / "0", np.linspace(least, 1, 8, dtype=np.float32).reshape(1, 8, 1, 1))
        flags = [
            "--data",
            "samples",
            "--held_out",
            "others",
            "--to",
            "int8",
            "--gate",
            "cosine>=0.5",
            "-o",
            "plan",
        ]
        result = ingot("tune", "head.onnx", *flags, cwd=folder)
        assert result.returncode == 0, result.stderr
        written = json.loads((folder / "plan" / "calibration.json").read_text())
    return json.dumps(written | {"gains": {"features": [1, 2] * 4}}).encode()


def _single_nodes(models: Iterable[bytes]) -> Iterator[bytes]:
    """The tests put many operators side by side. Each that reads only inputs becomes a model."""
    for model in map(onnx.load_from_string, models):
        inputs = {each.name: each for each in model.graph.input}
        for node in model.graph.node:
            if set(node.input) <= set(inputs):
                outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output]
                graph = onnx.helper.make_graph(
                    [node], "graph", [inputs[name] for name in node.input], outputs
                )
                seed = onnx.helper.make_model(graph, opset_imports=model.opset_import).SerializeToString()
                if len(seed) <= MOST_BYTES:
                    yield seed


def _record(records: Path, patterns: Iterable[str]) -> None:
    if records.exists():
        return
    records.mkdir(parents=True)
    tests = [path for pattern in patterns for path in (ROOT / "tests").glob(pattern)]
    with tempfile.TemporaryDirectory() as scratch:
        recorder = {
            "INGOT": Path(__file__).with_name("record"),
            "FUZZ_RECORDS": records,
            "FUZZ_TESTS": scratch,
        }
        command = [
            sys.executable,
            "-m",
            "pytest",
            "--tb=no",
            "-p",
            "no:cacheprovider",
            "--basetemp",
            scratch,
            *tests,
        ]
        subprocess.run(command, cwd=ROOT, env=os.environ | recorder, capture_output=True, check=False)


def _with_fixtures(recorded: Path) -> bytes:
    """A test's command line, with the names of its files in place of their paths."""
    return _lines(re.sub(r"/\S*/", "", word) for word in recorded.read_text(errors="replace").splitlines())


def backend_models() -> Iterator[onnx.ModelProto]:
    """With the inputs that decide shapes as constants."""
    refused = {name for name, failure in backend.expected_failures().items() if failure.kind == "refused"}
    for name in sorted(set(backend.names()) - refused):
        model = onnx.load(backend.folder(name) / "model.onnx")
        if len(model.graph.node) > MOST_NODES:
            continue
        constants = {initializer.name for initializer in model.graph.initializer}
        frozen = freezing.parameter_inputs(model.graph)
        for index, value in enumerate(value for value in model.graph.input if value.name not in constants):
            if value.name in frozen:
                array = backend.read_tensor(backend.data_sets(name)[0] / f"input_{index}.pb")
                model.graph.initializer.append(onnx.numpy_helper.from_array(array, value.name))
        yield model


def _random_models() -> Iterator[onnx.ModelProto]:
    for seed in range(40):
        graph = Graph()
        graph.output(*(value.name for value in Growth(graph, seed).grow(STEPS)))
        yield graph.model()
