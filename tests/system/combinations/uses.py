"""What a user does with a case: builds and runs it, or gives it to a tool. Each checks the outcome."""

import json
import shlex
import shutil
from pathlib import Path

import harness
import ingot
from command_support import INGOT, ROOT, Word
from system.combinations import running
from system.combinations.cases import UNOPTIMISED, Case, RefusedError, chosen, succeed
from system.combinations.drawing import Feed
from system.combinations.table import FEATURES

STRICT = "--cflags=-Wno-misleading-indentation " + " ".join(harness.WARNINGS)
PROJECT = """cmake_minimum_required(VERSION 3.20)
project(app C)
add_executable(ingot::ingot IMPORTED)
set_target_properties(ingot::ingot PROPERTIES IMPORTED_LOCATION "{ingot}")
include("{root}/gen/host/package/add_model.cmake")
ingot_add_model(model MODEL net.json NAME net EXECUTABLE net OPTIONS {options})
"""


def assert_has_features(case: Case, folder: Path) -> dict:
    """No option is ignored. Gives the manifest."""
    manifest, header = json.loads((folder / "manifest.json").read_text()), (folder / "net.h").read_text()
    assert not [name for name in case.features if not FEATURES[name].shows(manifest, header)]
    return manifest


def built(case: Case, *flags: Word, name: str = "out") -> harness.Program:
    folder = case.folder / name
    succeed(
        "build", case.path, *case.flags, *case.flags_of(shared="--shared"), UNOPTIMISED, *flags, "-o", folder
    )
    return harness.Program(folder, assert_has_features(case, folder))


def results_of(case: Case, program: harness.Program) -> list[Feed]:
    if "shared" in case.features:
        return running.through_python(case, ingot.load(program.folder, threads=case.threads))
    return running.through_binary(case, program, case.threads)


def build(case: Case) -> list[Feed]:
    program = built(case, STRICT)
    results = results_of(case, program)
    running.assert_right(case, results)
    if {"shared", "io_in_workspace"} <= case.features and "external_weights" not in case.features:
        running.assert_same_bits(results, running.through_workspace(case, program, results))
    return results


def entry_of(case: Case) -> str:
    """The tools that run samples take one entry at a time."""
    return list(case.graphs)[-1]


def outcome(command: str, case: Case, *flags: Word) -> dict:
    return json.loads(succeed(command, case.path, *flags, "--json"))


def gate(case: Case) -> str:
    return f"--gate=rel_l2<={5 * running.allowed_error(case)}"


def inspect(case: Case) -> None:
    seen, manifest = outcome("inspect", case, *case.flags), built(case, "--no_compile").manifest
    for key in ("targets", "macs", "memory", "nodes", "rewrites"):
        assert seen[key] == manifest[key], key
    assert "builds for" in succeed("inspect", case.path, *case.flags)


def verify(case: Case) -> None:
    """On seeded samples."""
    assert outcome("verify", case, *case.flags, *chosen(entry_of(case)), gate(case), UNOPTIMISED)["passed"]


def verify_build(case: Case) -> None:
    entry = entry_of(case)
    flags = ["--build", built(case).folder, "--data", case.samples(entry), *chosen(entry)]
    assert outcome("verify", case, *flags, gate(case))["passed"]


def layers(case: Case) -> None:
    entry = entry_of(case)
    flags = ["--layers", "-o", case.folder / "page", "--data", case.samples(entry), *chosen(entry)]
    result = outcome("verify", case, *case.flags, *flags, gate(case), UNOPTIMISED)
    assert result["passed"]
    assert result["layers"]["nodes"]


def tune(case: Case) -> None:
    """The command that it prints builds."""
    entry = entry_of(case)
    flags = [*case.flags, *case.tuning(entry), *chosen(entry), "-o", case.folder / "tuned"]
    program, *words = shlex.split(outcome("tune", case, *flags)["command"])
    assert program == "ingot"
    succeed(*words, "--no_compile", "-o", case.folder / "out")


def ab(case: Case) -> None:
    flags = ["--vary=epilogue=0", "--vary=epilogue=1", "--seconds=0.01", *chosen(entry_of(case))]
    flags += ["--max_ram=1000000"] * ("max_ram" in case.features)
    assert len(outcome("ab", case, *case.flags, *flags, gate(case), UNOPTIMISED)["variants"]) == 2


def tilings(case: Case) -> None:
    """A build from the stored tilings has the C of the one that measured them."""
    measured = built(case, "--measure_tilings=true")
    running.assert_right(case, results_of(case, measured))
    stored = built(case, "--tiling", measured.folder / "tiling.json", "--no_compile", name="stored")
    assert stored.manifest["kernels"] == measured.manifest["kernels"]


def reproduce(case: Case) -> None:
    succeed("reproduce", built(case).folder / "manifest.json", "--inputs", case.folder)


def diff(case: Case) -> None:
    one = built(case, "--no_compile")
    other = built(case, "--no_compile", "--max_threads=2", "--max_ram=1000000", name="other")
    assert "max_threads" in succeed("diff", one.folder, other.folder)


def report(case: Case) -> None:
    program = built(case, "--no_compile")
    page = (program.folder / "report.html").read_text()
    assert all(kernel["function"] in page for kernel in program.manifest["kernels"])


def cmake(case: Case) -> None:
    options = " ".join([*case.flags, *case.flags_of(shared="--shared")])
    (case.folder / "CMakeLists.txt").write_text(PROJECT.format(ingot=INGOT, root=ROOT, options=options))
    folder, compiler = case.folder / "out", f"-DCMAKE_C_COMPILER={shutil.which('cc')}"
    harness.execute("cmake", "-S", case.folder, "-B", folder, compiler, "-DCMAKE_C_ABI_COMPILED=1")
    harness.execute("cmake", "--build", folder)
    program = harness.Program(folder, assert_has_features(case, folder / "model.ingot" / "output"))
    running.assert_right(case, running.through_binary(case, program))


def python(case: Case) -> None:
    pairs = (flag.removeprefix("--").partition("=") for flag in case.flags)
    settings = {name: value or True for name, _, value in pairs}
    try:
        model = ingot.compile(case.path, threads=case.threads, cache=case.folder, cflags="-O0", **settings)
    except ingot.BuildError as error:
        raise RefusedError(str(error)) from error
    assert_has_features(case, Path(model.folder))
    running.assert_right(case, running.through_python(case, model))
