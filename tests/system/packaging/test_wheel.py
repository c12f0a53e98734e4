"""pip installs the command and the package into new environments, from a wheel and from a git URL."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

import command_support
from command_support import ROOT

pytestmark = [pytest.mark.long, pytest.mark.real_tools, pytest.mark.xdist_group("wheel")]

BUILD = ["build", "digits/model.onnx", "-o", "out", "--shared"]
SCRIPT = """
import ingot, numpy
for model in (ingot.compile("digits/model.onnx", threads=2), ingot.load("out")):
    feed = {model.get_inputs()[0].name: numpy.load("digits/sample.npy")}
    print(model.run(None, feed)[0].argmax(), end=" ")
"""
# Takes the root, the folders to show in it, "--" and a command.
ENTER = """
root=$1; shift
while [ "$1" != -- ]; do mkdir -p "$root$1" && mount --rbind "$1" "$root$1" || exit; shift; done; shift
exec unshare --root="$root" --wd=/work "$@"
"""
OWN_LIBRARIES = "lua|cjson|protobuf-c|nettle"


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def install(folder, requirement):
    run(sys.executable, "-m", "venv", "--copies", folder)
    run(folder / "bin" / "pip", "install", requirement, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it is, with what is not yet committed."""
    folder = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.split("\0")):
        copy(ROOT / name, folder / name)
    for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, repository)
    (found,) = folder.glob("*.whl")
    return found


def assert_works(environment, work, *prefix):
    """Gives the manifest. Neither the environment's folder nor the checkout is on any search path."""
    shutil.copytree(ROOT / "models" / "digits", work / "digits")
    variables = {"PATH": "/usr/bin:/bin", "HOME": "/work" if prefix else str(work)}

    def inside(*command):
        return run(*prefix, *command, cwd=work, env=variables)

    inside(environment / "bin" / "ingot", *BUILD)
    assert "top: [7]" in inside("out/digits", "-i", "digits/sample.npy")
    assert inside(environment / "bin" / "python", "-c", SCRIPT) == "7 7 "
    return json.loads((work / "out" / "manifest.json").read_text())


def test_the_wheel_has_the_licences_of_what_it_holds(wheel):
    assert re.fullmatch(r"ingot-[\d.]+-py3-none-manylinux_2_\d+_\w+\.whl", wheel.name)
    with zipfile.ZipFile(wheel) as archive:
        files = {Path(name).name: archive.read(name) for name in archive.namelist()}
    assert {"py.typed", "LGPL-3", "GPL-3"} <= files.keys()
    libraries = {match[1] for name in files if (match := re.match(r"lib([a-z-]+).*\.so", name))}
    noticed = set(re.findall(r"ingot includes (\S+)", files["copyright"].decode().lower()))
    assert libraries | {"lua", "argparse"} == noticed


def test_a_wheel_writes_the_checkout_s_c(wheel, tmp_path):
    manifest = assert_works(install(tmp_path / "environment", wheel), tmp_path)
    assert "clang-format-wheel" in manifest["tools"]["clang_format"]
    own = command_support.build(tmp_path / BUILD[1], tmp_path / "own", "--shared", "--no_compile")
    if "version 14." not in own["tools"]["clang_format"]:
        pytest.skip("the wheel works, but this machine's clang-format is not 14, so the C may differ")
    assert own["files"]["digits.c"] == manifest["files"]["digits.c"]


def test_a_git_url(repository, tmp_path):
    assert_works(install(tmp_path / "environment", f"git+{repository.as_uri()}"), tmp_path)


def test_the_extra_cc_works_in_a_root_that_has_only_python(wheel, tmp_path):
    enter = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*enter, "true"], check=False).returncode:
        pytest.skip("this system allows no user namespace")
    environment, root = install(tmp_path / "environment", f"{wheel}[cc]"), tmp_path / "root"
    standard = Path(sysconfig.get_path("stdlib"))
    binaries = [environment / "bin" / "python", *standard.glob("lib-dynload/*.so")]
    binaries += environment.glob("lib/*/site-packages/numpy/**/*.so")
    binaries += environment.glob("lib/*/site-packages/clang_format/data/bin/clang-format")
    for library in set(re.findall(r"(/\S+) \(0x", run("ldd", *binaries))):
        assert not re.search(OWN_LIBRARIES, Path(library).name)
        copy(Path(library), root / os.path.normpath(library).lstrip("/"))
    copy(Path("/usr/bin/env"), root / "usr/bin/env")  # zig learns the C library from it
    (root / "tmp").mkdir(exist_ok=True)
    shown = ["/proc", "/dev", standard, environment]
    manifest = assert_works(environment, root / "work", *enter, "sh", "-c", ENTER, "sh", root, *shown, "--")
    assert manifest["settings"]["cc"]["value"] == ["zig", "cc"]
