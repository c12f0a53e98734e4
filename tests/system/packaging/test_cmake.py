"""The packages, and projects that use ingot_add_model from the .deb or from a git URL."""

import json
import re
import shutil
import subprocess
import tarfile

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper
from PIL import Image
from safetensors.numpy import save_file

import command_support
from command_support import INGOT, ROOT, WEIGHTS, X, add_model, make_model, node, save, value
from system.docs import pages

pytestmark = [pytest.mark.real_tools, pytest.mark.xdist_group("packages")]

DIGITS = ROOT / "models" / "digits"
AWKWARD = 'my models #1 $(x) it\'s "so" a=b'
CROSS = ("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64")
CROSS += ("-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc",)
QEMU = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")
APP = r"""
#include <stdio.h>
#include "full.h"
#include "half.h"
int main(void) {
    const float x[4] = {-1, 2, -3, 4};
    float y[8];
    if (full_run(x, y) || half_run(x, y + 4)) return 1;
    for (int i = 0; i < 8; i++) printf("%g\n", y[i]);
}
"""


def attempt(*command):
    return subprocess.run(
        command, env=command_support.environment(), capture_output=True, text=True, timeout=900, check=False
    )


def run(*command):
    result = attempt(*command)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def write_project(folder, body):
    folder.mkdir(exist_ok=True)
    (folder / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.20)\nproject(app C)\n{body}")
    return ("cmake", "-S", folder, "-B", folder / "build")


def assert_classifies(command, folder):
    run(*command, "-i", DIGITS / "sample.npy", "-o", folder)
    session = onnxruntime.InferenceSession(DIGITS / "model.onnx")
    (expected,) = session.run(None, {session.get_inputs()[0].name: np.load(DIGITS / "sample.npy")})
    np.testing.assert_allclose(np.load(folder / "output_0.npy"), expected, atol=1e-5)


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("cmake", "--build", INGOT.parent, "--target", "man_page")
    run("cpack", "--config", INGOT.parent / "CPackConfig.cmake", "-B", folder)
    return folder


@pytest.fixture(scope="module")
def prefix(packages):
    (deb,) = packages.glob("*.deb")
    run("dpkg-deb", "--extract", deb, packages / "un packed")
    return packages / "un packed" / "usr"


def test_the_deb_builds_and_runs_a_model(prefix, tmp_path):
    run(prefix / "bin" / "ingot", "build", DIGITS / "model.onnx", "-o", tmp_path)
    assert_classifies([tmp_path / "digits"], tmp_path)


def test_the_deb_depends_on_its_libraries_and_tools(packages):
    (deb,) = packages.glob("*.deb")
    depends = run("dpkg-deb", "--field", deb, "Depends")
    for name in ("liblua5.4", "libcjson", "libprotobuf-c", "libnettle", "clang-format", "gcc", "libc6-dev"):
        assert name in depends


def test_the_deb_has_the_licence_of_what_it_embeds(prefix):
    notice = (prefix / "share/doc/ingot/copyright").read_text()
    assert all(part in notice for part in ("argparse", "\nCopyright (c)", "Permission is hereby granted"))
    assert notice.rstrip().endswith("DEALINGS IN THE SOFTWARE.")


def test_the_installed_manual_has_no_dead_link(prefix):
    installed = sorted((prefix / "share/doc/ingot").rglob("*.md"))
    assert len(installed) == 1 + len(list(ROOT.glob("docs/*.md")))
    assert [(page.name, link) for page in installed for link in pages.dead_links(page)] == []


def test_the_tarball_has_the_files_of_the_deb(packages, prefix):
    (tarball,) = packages.glob("*.tar.gz")
    with tarfile.open(tarball) as archive:
        names = {member.name.split("/", 1)[1] for member in archive if member.isfile()}
    assert names == set(command_support.contents(prefix))


def test_the_man_page_has_every_word_of_the_help(prefix):
    result = attempt("env", "MANWIDTH=200", "man", "--warnings", "-l", prefix / "share/man/man1/ingot.1")
    assert (result.returncode, result.stderr) == (0, "")
    page = "".join(result.stdout.split())
    commands = re.findall(r"(?m)^   ingot (\w+)", run(INGOT, "--help"))
    assert "build" in commands
    for command in commands:
        help_text = re.sub(r"(?m)^(\w+):$", r"\1", run(INGOT, command, "--help"))
        assert "".join(help_text.split()) in page


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_change_rebuilds_just_what_it_must(prefix, tmp_path, generator):
    models = tmp_path / "a project [1]" / AWKWARD
    save(add_model(), models)
    save_file({"w": WEIGHTS}, models / "w.safetensors")
    (models / "lists.json").write_text("{}")
    half = {"precision_mode_v2": "mixed_float16", "modify_mixlist": "lists.json"}
    description = {"format": 1, "graph": "net.onnx", "configurations": {"full": {}, "half": half}}
    (models / "net.json").write_text(json.dumps(description))
    (models.parent / "app.c").write_text(APP)
    configure = write_project(
        models.parent,
        f"""find_package(ingot 0.2 REQUIRED)
        ingot_add_model(half MODEL [[{models.name}/net.json]] CONFIG half TARGET generic)
        ingot_add_model(full MODEL [[{models.name}/net.json]] CONFIG full TARGET native,generic
                        OPTIONS --weights incbin --weights_file [[{models.name}/w.safetensors]])
        add_executable(app app.c)
        target_link_libraries(app full half)""",
    )
    run(*configure, "-G", generator, f"-DCMAKE_PREFIX_PATH={prefix}")

    def steps():
        log = run("cmake", "--build", configure[-1])
        return set(re.findall(r"Generating the model (\w+)", log) + re.findall(r"(\w+\.c)\.o", log))

    def outputs():
        return [float(line) for line in run(configure[-1] / "app").split()]

    assert steps() == {"full", "half", "full.c", "half.c", "app.c"}
    assert outputs() == [*(X + WEIGHTS), *(X + WEIGHTS)]
    assert steps() == set()
    save_file({"w": 2 * WEIGHTS}, models / "w.safetensors")
    assert steps() == {"full", "full.c"}
    assert outputs() == [*(X + 2 * WEIGHTS), *(X + WEIGHTS)]
    (models / "lists.json").write_text('{"white-list": {"to-add": ["Add"]}}')
    assert {"half", "half.c"} <= steps() <= {"half", "half.c", "app.c"}
    (models / "lists.json").touch()
    assert steps() == {"half"}
    assert steps() == set()


def test_rebuilds_outlast_cleaning_renaming_and_a_stop_but_keep_edits(prefix, tmp_path):
    save(add_model(), tmp_path)
    body = "find_package(ingot REQUIRED)\ningot_add_model(net MODEL net.onnx NAME ${STEM} TARGET generic)"
    configure = write_project(tmp_path, body)
    build, folder = ("cmake", "--build", configure[-1]), configure[-1] / "net.ingot"

    def assert_builds(name, op):
        save(make_model([node(op, "x", "y", name=f"the_{op}")]), tmp_path)
        run(*build)
        assert f"the_{op}" in (folder / f"sources/{name}.c").read_text()

    run(*configure, f"-DCMAKE_PREFIX_PATH={prefix}", "-DSTEM=first")
    run(*build)
    run(*build, "--target", "clean")
    assert_builds("first", "Neg")
    run(*configure, "-DSTEM=second")
    assert_builds("second", "Abs")
    # As if the build had been stopped between ingot and the copying.
    run(INGOT, "build", save(add_model(), tmp_path), "-o", folder / "output", "--name=second", "--no_compile")
    assert_builds("second", "Relu")
    (folder / "sources/second.c").write_text("mine")
    save(add_model(), tmp_path)
    assert "sources/second.c" in attempt(*build).stderr
    assert (folder / "sources/second.c").read_text() == "mine"
    (folder / "sources/second.c").unlink()
    assert_builds("second", "Neg")


def test_a_model_takes_ranges_in_either_spelling(prefix, tmp_path):
    project = tmp_path / "project"
    inputs = [value("x", ("rows", None)), value("z", (1, None))]
    save(make_model([node("Concat", "x z", "y", axis=0)], inputs, [value("y", None)]), project)
    (project / "app.c").write_text(r"""
        #include <stdio.h>
        #include "net.h"
        int main(void) {
            const float x[] = {1, 2, 3, 4}, z[] = {5, 6};
            float y[6];
            int64_t shapes[net_SHAPES_ELEMENTS];
            if (net_run(x, z, y, shapes, 2, 2, 2)) return 1;
            printf("%d %d %d %g", net_ROWS_MAX, (int)shapes[0], (int)shapes[1], y[5]);
        }""")
    configure = write_project(
        project,
        """find_package(ingot REQUIRED)
        ingot_add_model(net MODEL net.onnx TARGET generic EXECUTABLE program
                        OPTIONS --dim rows=1..7 --input_shape "x:1..7,1~9;z:1,1~9")
        add_executable(app app.c)
        target_link_libraries(app PRIVATE net)""",
    )
    run(*configure, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", configure[-1])
    assert run(configure[-1] / "app") == "7 3 2 6"
    assert "rows=1..7" in run(configure[-1] / "program", "--info")


def test_a_program_links_the_codecs_only_if_it_reads_images(prefix, tmp_path):
    project = tmp_path / "a project"
    save(make_model([node("Neg", "x", "y")], [value("x", (1, 3, 2, 2))], [value("y", None)]), project)
    (project / "net.json").write_text('{"format": 1, "graph": "net.onnx", "image": {}}')
    pixels = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    Image.fromarray(pixels).save(project / "frame.png")
    configure = write_project(
        project,
        """find_package(ingot REQUIRED)
        ingot_add_model(net MODEL net.json TARGET generic EXECUTABLE program OPTIONS ${FLAGS})""",
    )
    build = configure[-1]
    run(*configure, f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--no-as-needed")
    run("cmake", "--build", build)
    run(build / "program", "-i", project / "frame.png", "-o", tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy")[0], pixels.transpose(2, 0, 1) / -255, 1e-6)
    run(*configure, "-DFLAGS=--no_codecs")
    run("cmake", "--build", build)
    assert "libpng" not in run("readelf", "--dynamic", build / "program")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("CONFIG half", "name an ONNX file"),
        ("MODEL a.json CONFIG", "give a value after CONFIG"),
        ("MODEL a.onnx --exact", "unknown arguments --exact"),
        ("MODEL a.onnx OPTIONS -o out", "-o is set by the function"),
        ("MODEL a.onnx OPTIONS --static", "--static cannot apply"),
        ("MODEL a.json OPTIONS --all", "--all cannot apply"),
    ],
)
def test_wrong_arguments_are_named(prefix, tmp_path, arguments, message):
    configure = write_project(tmp_path, f"find_package(ingot REQUIRED)\ningot_add_model(net {arguments})")
    result = attempt(*configure, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert result.returncode != 0
    assert message in " ".join(result.stderr.split())


@pytest.mark.long
def test_a_cross_build_fetches_ingot_and_builds_it_for_the_host(tmp_path):
    repository = tmp_path / "repository"
    for name in ("gen", "templates", "runtime", "docs", "tests"):
        shutil.copytree(ROOT / name, repository / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("CMakeLists.txt", "README.md", ".clang-format"):
        shutil.copy(ROOT / name, repository)
    git = ("git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org")
    run(*git, "init", "--initial-branch=main")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "--message=Snapshot")
    configure = write_project(
        tmp_path / "project",
        f"""enable_testing()
        include(FetchContent)
        FetchContent_Declare(ingot GIT_REPOSITORY {repository.as_uri()} GIT_TAG main)
        FetchContent_MakeAvailable(ingot)
        ingot_add_model(digits MODEL "{DIGITS}/model.onnx" EXECUTABLE classify)""",
    )
    build = configure[-1]
    run(*configure, "-G", "Ninja", *CROSS)
    run("cmake", "--build", build, "--parallel", "2")
    assert_classifies([*QEMU, build / "classify"], tmp_path)
    manifest = json.loads((build / "digits.ingot" / "output" / "manifest.json").read_text())
    assert manifest["settings"]["target"]["value"] == "neon"

    assert "Generating the model" not in run("cmake", "--build", build)
    assert "Total Tests: 0" in run("ctest", "--test-dir", build, "--show-only")
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (build / "CMakeCache.txt").read_text()
    assert "-Wextra" not in (build / "build.ninja").read_text()


@pytest.mark.long
def test_a_shared_library_with_external_weights(prefix, tmp_path):
    body = """find_package(ingot REQUIRED)
ingot_add_model(net MODEL net.onnx EXECUTABLE tool OPTIONS --shared --weights external)
file(GENERATE OUTPUT weights.txt CONTENT "$<TARGET_PROPERTY:net,INGOT_WEIGHTS_FILE>")
"""
    run(*write_project(tmp_path, body), "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    built = tmp_path / "build"
    np.save(tmp_path / "x.npy", X)
    for weights in (WEIGHTS, WEIGHTS + 1):
        save(add_model(numpy_helper.from_array(weights, "w")), tmp_path)
        run("cmake", "--build", built)
        run(built / "tool", "-i", tmp_path / "x.npy", "-o", tmp_path)
        np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), X + weights)
        run(built / "tool", "-i", tmp_path / "x.npy", "--weights", (built / "weights.txt").read_text())
    names = run("nm", "-Dj", "--defined-only", built / "libnet.so").split()
    assert "net_start_pool" in names
    assert all(name.startswith("net_") for name in names)
