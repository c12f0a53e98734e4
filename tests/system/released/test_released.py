"""What users have of 0.2.0 (commit 750c02b) goes on working. Nothing in the folder `0.2.0` is ever renewed.

`inputs` has files that it read, and `builds` what it wrote for each line of `builds.txt`. `commands.json` and
`names.json` are from its manual and its help, and `caller.txt` is what the caller printed with its C.
"""

import json
import re
import shutil
from pathlib import Path

import pytest
from onnx import numpy_helper

import harness
from command_support import ROOT, ingot, inspect, make_model, node, save, value
from system.docs import scenery
from system.docs.test_commands import assert_succeed

RELEASED = Path(__file__).with_name("0.2.0")
BUILDS = {name: words for name, *words in map(str.split, (RELEASED / "builds.txt").read_text().splitlines())}
HEADERS = [path.name.removesuffix(".h.txt") for path in sorted(RELEASED.glob("builds/*.h.txt"))]
NAMES = json.loads((RELEASED / "names.json").read_text())
SCRIPTS = json.loads((RELEASED / "commands.json").read_text())


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The inputs, with each build's manifest under `old`."""
    folder = tmp_path_factory.mktemp("released")
    shutil.copytree(RELEASED / "inputs", folder, dirs_exist_ok=True)
    shutil.copyfile(ROOT / "models/digits/model.onnx", folder / "digits.onnx")
    for name in BUILDS:
        (folder / "old" / name).mkdir(parents=True)
        shutil.copyfile(RELEASED / f"builds/{name}.manifest.json", folder / "old" / name / "manifest.json")
    return folder


def build_again(project, name, target="avx2"):
    flags = ["--name", name, "--target", target, "--no_compile", "-o", f"{target}/{name}", "--json"]
    result = ingot("build", *BUILDS[name], *flags, cwd=project)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def fields(item, path=""):
    """Each field's place, with its type. The names of files and the values of settings are data."""
    if isinstance(item, dict) and path != "/files" and not path.endswith("/value"):
        return {field for key, each in item.items() for field in fields(each, f"{path}/{key}")}
    if isinstance(item, list) and not path.endswith("/value"):
        return {field for each in item for field in fields(each, path + "[]")}
    return {(path, type(item))}


@pytest.mark.parametrize("name", BUILDS)
def test_a_build_keeps_its_meaning_and_its_manifest_s_fields(project, name):
    old, new = json.loads((project / "old" / name / "manifest.json").read_text()), build_again(project, name)
    # Which rewrites apply is free, so there may be none.
    assert {
        path for path, _ in fields(old) - fields(new) if new["rewrites"] or "rewrites" not in path
    } == set()
    changes = json.loads(ingot("diff", f"old/{name}", f"avx2/{name}", "--json", cwd=project).stdout)
    assert changes["sources"] == [each for each in changes["dtypes"] if "a" in each] == []
    for side in ("inputs", "outputs", "states"):
        ports = zip(old.get(side, []), new.get(side, []), strict=True)
        assert all(before.items() <= after.items() for before, after in ports)
    changed = {each["name"] for each in changes["settings"] if "a" in each}
    assert changed <= {"experimental_enable_jit_executor_v2"}  # The changelog has its new default.


@pytest.mark.parametrize("name", BUILDS)
def test_a_manifest_is_replayed(project, name):
    if "--tiling" in BUILDS[name]:
        shutil.copyfile(project / "digits.tiling.json", project / "old" / name / "tiling.json")
    result = ingot("reproduce", f"old/{name}/manifest.json", "--json", cwd=project)
    assert result.returncode == 1, result.stderr
    found = json.loads(result.stdout)
    assert {each["kind"] for each in found["differences"]} == {
        "delivered file",
        "rebuilt file",
        "manifest field",
    }
    assert ("ingot", "0.2.0") in {(each["name"], each["expected"]) for each in found["tools"]}


def test_a_tiling_is_followed(project):
    stored = json.loads((project / "digits.tiling.json").read_text())["layers"]
    used = [kernel.get("tiling", "") for kernel in build_again(project, "tiled")["kernels"]]
    assert set(stored.values()) <= {part for each in used for part in each.split("; ")}


def test_the_largest_description_opens(project):
    path = project / "sceneseg.json"
    for configuration in json.loads(re.sub(r"(?m)^\s*//.*$", "", path.read_text()))["configurations"]:
        result = ingot("knobs", path, "--config", configuration)
        assert result.returncode == 0, result.stderr


@pytest.mark.long
def test_the_largest_description_is_planned(project):
    found = inspect(project / "sceneseg.json", "--seeded_weights", "--config", "published")
    assert [port["shape"] for port in found["inputs"]] == [[2160, 3840, 3]]


@pytest.mark.parametrize("headers", ["released", "new"])
@pytest.mark.long(but_one_in=2)
def test_a_caller_prints_the_same(project, tmp_path, headers):
    sources = []
    for name in HEADERS:
        build_again(project, name, "generic")
        own = project / "generic" / name / name
        header = RELEASED / f"builds/{name}.h.txt" if headers == "released" else own.with_suffix(".h")
        shutil.copyfile(header, tmp_path / f"{name}.h")
        sources.append(own.with_suffix(".c"))
    caller = shutil.copy(RELEASED.with_name("caller.c.in"), tmp_path / "caller.c")
    harness.execute("gcc", "-std=c11", *harness.WARNINGS, caller, *sources, "-lm", "-o", tmp_path / "caller")
    assert harness.execute(tmp_path / "caller") == (RELEASED / "caller.txt").read_text()


@pytest.mark.parametrize("name", HEADERS)
def test_a_header_s_constants_keep_their_values(project, tmp_path, name):
    build_again(project, name)
    text = (RELEASED / f"builds/{name}.h.txt").read_text()
    values = dict(re.findall(r"(?m)^#define (\w+) (\d+)", text))
    statuses = re.findall(rf"(?m)^    ({name}_[A-Z_]+)", text)
    values |= {status: place for place, status in enumerate(statuses)}
    del values[f"{name}_WORKSPACE_BYTES"], values[f"{name}_KERNEL_COUNT"]
    lines = [f'_Static_assert({key} == {number}, "{key}");' for key, number in values.items()]
    (tmp_path / "values.c").write_text("\n".join([f'#include "{name}.h"', *lines]))
    harness.execute("gcc", "-fsyntax-only", "-I", project / "avx2" / name, tmp_path / "values.c")


@pytest.mark.parametrize("command", NAMES["flags"])
def test_every_flag_is_known(command):
    flags = [flag for flag in NAMES["flags"][command].split() if flag not in ("-h", "--help")]
    result = ingot(command, *(word for flag in flags for word in (flag, "1")), "--the_first_unknown")
    assert "unknown option '--the_first_unknown'" in result.stderr


def test_every_knob_is_known():
    knobs = NAMES["knobs"].split()
    unknown = [each for each in [*knobs, "NONE"] if "not a knob" in ingot("knobs", f"--knob={each}=1").stderr]
    assert unknown == ["NONE"]


@pytest.mark.long
@pytest.mark.parametrize("page", SCRIPTS)
def test_the_manual_s_commands_succeed(page, tmp_path):
    save(scenery.models()["faster_rcnn"], tmp_path, "tail.onnx")
    large = numpy_helper.from_array(6e4 * scenery.WEIGHTS["first"], "large")
    layer = make_model(
        [node("Conv", "image large", "y")], [value("image", scenery.SMALL)], initializers=[large]
    )
    save(layer, tmp_path, "overflowing.onnx")
    assert_succeed(SCRIPTS[page], tmp_path)
