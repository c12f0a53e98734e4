"""C programs and the binary choose a run's sizes."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import command_support
import harness
from command_support import assert_failed, make_model, node, value
from compiler.sizes.sized_models import RANGES, appended, appending, negating

pytestmark = pytest.mark.xdist_group("sized_callers")

SANITIZERS = "address,undefined"
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sized")
    return harness.build(appending(), folder, flags=RANGES, sanitizers=SANITIZERS, optimisation="-O0")


def finding():
    """The places of x's non-zeros, with the sum of all its elements so far as a state."""
    nodes = [node("NonZero", "x", "y"), node("ReduceSum", "x", "sum"), node("Add", "sum total", "next")]
    inputs = [value("x", ["rows", "columns"]), value("total", [1, 1])]
    return make_model(nodes, inputs, [value("y", None, 7), value("next", None)])


def test_c_callers(program, tmp_path):
    flags = ["--name=chosen", "--input_shape=x:-1,1~4", "--dynamic_batch_size=1,3", "--state=next:total"]
    others = [
        harness.generate(finding(), tmp_path, flags=flags),
        harness.generate(negating([2, 3]), tmp_path, flags=["--name=fixed"]),
    ]
    caller, includes = Path(__file__).with_name("caller.c.in"), [f"-I{p.folder}" for p in (program, *others)]
    sources = [program.folder / "model.o", *(other.c_file for other in others), "-xc", caller]
    command = ["gcc", "-std=c11", *harness.WARNINGS, *harness.sanitizer_flags(SANITIZERS), *includes]
    harness.execute(*command, "-Wno-misleading-indentation", *sources, "-lm", "-o", tmp_path / "caller")
    harness.execute(tmp_path / "caller")
    harness.execute("clang", "-xc++", "-fsyntax-only", *STRICT, *includes, caller)


def test_any_name_of_a_dimension_is_safe(tmp_path):
    """Among them is every word of the functions that take the sizes, in a build that has all their parts."""
    flags = ["--input_shape=x:-1,1~4", "--dynamic_batch_size=1,3", "--state=next:total"]
    text = re.sub(r"(?s)/\*.*?\*/", "", harness.generate(finding(), tmp_path, flags=flags).c_file.read_text())
    bodies = re.findall(r"(?s)(?:net_run_in|void check_and_run\w*|void run_model\w*)\([^;{]*\{.*?\n\}", text)
    names = {word for body in bodies for word in re.findall(r"\b[a-z]\w*", body)} - {"rows", "columns"}
    assert {"arena", "try_lock", "are_apart"} <= names
    names |= {
        "class",
        "N",
        "n",
        "NULL",
        "1st",
        "größe",
        "*/ ?",
        '"\\',
        "static_workspace",
        "derived",
        "_",
        "a%s",
    }
    model, extra = finding(), negating(*([1, name] for name in sorted(names)))
    for part in ("node", "input", "output"):
        getattr(model.graph, part).extend(getattr(extra.graph, part))
    program = harness.generate(model, tmp_path, flags=[*flags, *(f"--dim={name}=1..2" for name in names)])
    assert len({each["argument"] for each in program.manifest["ranges"]}) == len(names) + 1
    harness.execute("gcc", "-fsyntax-only", "-Werror", program.c_file)
    harness.execute("clang", "-xc++", "-fsyntax-only", *STRICT, program.c_file.with_suffix(".h"))


def binary(program, folder, arrays, *words, stdin=b""):
    """A name that ends in .bin is a raw file."""
    files = [name if "." in name else f"{name}.npy" for name in arrays]
    for file, array in zip(files, arrays.values(), strict=True):
        array.tofile(folder / file) if file.endswith(".bin") else np.save(folder / file, array)
    command = [program.folder / program.name, *(["-i", *files] if files else []), *words]
    environment = command_support.environment(ASAN_OPTIONS=harness.ASAN_OPTIONS)
    result = subprocess.run(
        command, cwd=folder, input=stdin, env=environment, capture_output=True, check=False
    )
    result.stderr = result.stderr.decode()
    return result


def as_raw(arrays, *names):
    return {f"{name}.bin" if name in names else name: array for name, array in arrays.items()}


@pytest.mark.parametrize(
    ("sizes", "raw", "flags"),
    [
        ((4, 9, 5), [], []),
        ((1, 0, 0), [], []),
        ((3, 2, 4), ["old", "mask"], []),
        ((2, 0, 3), ["x", "old", "mask", "bias"], ["--dims=2,0,3"]),
    ],
)
def test_the_files_give_the_sizes(program, tmp_path, sizes, raw, flags):
    given, expected = appended(*sizes)
    assert binary(program, tmp_path, as_raw(given, *raw), "-o", "out", *flags).stderr == ""
    np.testing.assert_array_equal(np.load(tmp_path / "out/output_0.npy"), expected, strict=True)


GOOD = appended(2, 3, 1)[0]


@pytest.mark.parametrize(
    ("arrays", "flags", "phrase"),
    [
        (
            appended(5, 3, 1)[0],
            [],
            "x.npy: axis 0 of input 'x' has the size 5, but this build takes batch=1..4",
        ),
        (appended(0, 3, 1)[0], [], "has the size 0, but this build takes batch=1..4"),
        (as_raw(appended(2, 3, 6)[0], "old"), [], "old.bin: axis 1 of input 'old' has the size 6"),
        (
            GOOD | {"old": GOOD["old"][:1]},
            [],
            "old.npy: axis 0 of input 'old' makes batch 1, but x.npy makes it 2",
        ),
        (
            GOOD | {"mask": GOOD["x"]},
            [],
            "has the size 3, but it is length + past, which the other sizes make 4",
        ),
        (GOOD | {"x": GOOD["x"][0]}, [], "x.npy: has (3,), but input 'x' is float32 (batch, length)"),
        (as_raw(GOOD | {"x": GOOD["x"][0]}, "x"), [], "x.bin: has 12 bytes, but input 'x' is"),
        (
            as_raw(GOOD, "x", "old", "mask"),
            [],
            "does not tell batch; add --dims with a size for each of batch=1..4",
        ),
        (GOOD, ["--dims=2,4,1"], "makes length 3, but --dims makes it 4"),
        *[
            (GOOD, [f"--dims={text}"], "as in --dims 4,9,5")
            for text in ("2,3", "2,3,6", "2,3,1,", "2,-3,1", "")
        ],
    ],
)
def test_the_binary_refuses_sizes(program, tmp_path, arrays, flags, phrase):
    assert_failed(binary(program, tmp_path, arrays, "-o", "out", *flags), 2, phrase)
    assert not (tmp_path / "out").exists()


def test_a_stream_takes_its_sizes_from_the_flag(program, tmp_path):
    given, expected = appended(2, 3, 1)
    frame = b"".join(array.tobytes() for array in given.values())
    result = binary(program, tmp_path, {}, "--stream", "--dims=2,3,1", "--select=0", stdin=frame * 2)
    assert result.stdout == expected.tobytes() * 2
    assert_failed(binary(program, tmp_path, {}, "--stream"), 2, "add --dims")


def test_seeded_inputs_take_the_bounds(program, tmp_path):
    result = binary(program, tmp_path, {}, "--bench=0.001", "--info", "-o", "out")
    assert np.load(tmp_path / "out/output_0.npy").shape == (4, 14)
    assert "batch=1..4, length=0..9, past=0..5" in result.stderr
    assert "'y': float32 (batch, length + past)" in result.stderr
