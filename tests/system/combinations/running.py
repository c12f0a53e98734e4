"""Runs a case's calls as one stream, through the binary or through Python, and judges the results."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

import harness
import ingot
from system.combinations.cases import Case, chosen
from system.combinations.drawing import Feed

# The error that each feature may add, as a share of the output's size or of 1, whichever is more. A quantised
# file may be a level off where a float lies between two. The same bits are asked of other builds.
ERRORS = {"qdq": 0.01, "dynamic": 0.01, "int8": 0.15}
ERRORS_OF_MODES = {"float16": 0.01, "mixed_float16": 0.01, "float16_products": 0.01, "mixed_bfloat16": 0.05}
ERRORS_OF_WEIGHTS = {"int8": 0.03, "int4": 0.35}
FLOAT_ERROR = 2e-5


def face_of(manifest: dict, entry: str) -> dict:
    return next((each for each in manifest.get("entries", []) if each["name"] == entry), manifest)


def through_binary(case: Case, program: harness.Program, threads: int = 1) -> list[Feed]:
    """Each call is a process, which hands the states to the next. The targets take turns."""
    manifest, results, states = program.manifest, [], []
    for turn, (entry, frame) in enumerate(case.calls):
        folder, flags = Path(mkdtemp(dir=program.folder)), [*chosen(entry), *states, f"--threads={threads}"]
        for name, array in case.graphs[entry].feeds[frame].items():
            np.save(folder / f"{name}.npy", array)
            flags += ["-i", f"{name}={folder / name}.npy"]
        target = manifest["targets"][turn // len(case.graphs) % len(manifest["targets"])]
        runner = harness.emulation.tools(target, "gcc").runner
        harness.execute(*runner, program.folder / program.name, *flags, f"--target={target}", "-o", folder)
        ports = enumerate(face_of(manifest, entry)["outputs"])
        results.append({port["name"]: np.load(folder / f"output_{index}.npy") for index, port in ports})
        states = [
            word
            for index, state in enumerate(manifest.get("states", []))
            for word in ("-i", f"{state['input']}={folder}/state_{index}.npy")
        ]
    return results


def through_python(case: Case, model: ingot.Model) -> list[Feed]:
    """Each call draws the random numbers of a first run, as a process does."""
    results = []
    for entry, frame in case.calls:
        face = model.entries[entry] if entry else model
        if "random_numbers" in case.features:
            face.seed(0)
        outputs = face.run(None, case.graphs[entry].feeds[frame])
        results.append({port.name: array for port, array in zip(face.get_outputs(), outputs, strict=True)})
    return results


def through_workspace(case: Case, program: harness.Program, like: Sequence[Feed]) -> list[Feed]:
    """Calls NAME_invoke in the shared library. The outputs take their shapes from `like`."""
    library, results = ctypes.CDLL(str(program.folder / program.manifest["library"])), []

    def call(name: str, *arguments: int) -> int:
        function = getattr(library, name)
        function.restype = ctypes.c_int if name.endswith("invoke") else ctypes.c_size_t
        return function(*map(ctypes.c_size_t, arguments))

    for (entry, frame), model in zip(case.calls, like, strict=True):
        face, stem = face_of(program.manifest, entry), f"net_{entry}".rstrip("_")
        feed, sizes = case.graphs[entry].feeds[frame], case.graphs[entry].sizes[frame]
        gear, shapes = [sizes["gear"]] if "gears" in face else [], np.zeros(64, np.int64)
        for index, port in enumerate(face["inputs"]):
            ctypes.memmove(
                call(f"{stem}_input_{index}", *gear),
                feed[port["name"]].ctypes.data,
                feed[port["name"]].nbytes,
            )
        arguments = [*feed["pixels"].shape[1::-1]] if "pixels" in feed else []
        arguments += [shapes.ctypes.data] * (
            f"{stem}_SHAPES_ELEMENTS" in (program.folder / "net.h").read_text()
        )
        if "random_numbers" in case.features:
            call("net_seed", 0)
        assert (
            call(
                f"{stem}_invoke", *arguments, *gear, *(sizes[each["name"]] for each in face.get("ranges", []))
            )
            == 0
        )
        results.append({name: np.empty_like(array) for name, array in model.items()})
        for index, array in enumerate(results[-1].values()):
            ctypes.memmove(array.ctypes.data, call(f"{stem}_output_{index}", *gear), array.nbytes)
    return results


def allowed_error(case: Case) -> float:
    errors = ERRORS | {
        "narrow": ERRORS_OF_MODES[case.mode],
        "weight_type": ERRORS_OF_WEIGHTS[case.weight_type],
    }
    roundings = sum(errors.get(feature, 0) for feature in case.features)
    is_perturbed = case.features & {"narrow", "weight_type", "int8"} and case.features & {"qdq", "dynamic"}
    return FLOAT_ERROR + roundings + (0.03 if is_perturbed else 0)


def assert_same_noise(results: Sequence[Feed]) -> None:
    """Of one entry's calls. Each is a first run of seed 0, where a draw follows from its index alone."""
    draws = [each["noise"].ravel() for each in results]
    for draw in draws:
        harness.assert_same_bits(draw, max(draws, key=len)[: len(draw)], "noise")


def assert_right(case: Case, results: Sequence[Feed]) -> None:
    for place in range(len(case.graphs) * ("random_numbers" in case.features)):
        assert_same_noise(results[place :: len(case.graphs)])
    states: Feed = {}
    for (entry, frame), ours in zip(case.calls, results, strict=True):
        expected = case.graphs[entry].oracle(frame, states, ours)
        assert ours.keys() == expected.keys()
        for name, wanted in expected.items():
            label, actual = f"{name} in frame {frame} {entry}", ours[name]
            assert actual.shape == wanted.shape, label
            if wanted.dtype.kind != "f":
                harness.assert_same_bits(actual, wanted, label)
                continue
            error, size = (
                np.sqrt(np.mean(np.square(each, dtype=float))) for each in (actual - wanted, wanted)
            )
            assert error <= allowed_error(case) * max(size, 1), label


def assert_same_bits(results: Sequence[Feed], others: Sequence[Feed]) -> None:
    for turn, (ours, theirs) in enumerate(zip(results, others, strict=True)):
        assert ours.keys() == theirs.keys()
        for name, array in ours.items():
            harness.assert_same_bits(array, theirs[name], f"{name} in call {turn}")
