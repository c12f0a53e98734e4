"""--shared and --weights external, on this system."""

import ctypes
import json
import mmap
import re
import shutil

import numpy as np
import pytest

import zoo
from command_support import assert_failed, build, ingot, refusal
from system.shipping.toolchains import HOST, exported_names, joined

pytestmark = pytest.mark.xdist_group("library")

FLAGS = ("--shared", "--weights=external")
BAD_ARGUMENT, WRONG_WEIGHTS, NO_WEIGHTS, MISALIGNED_WEIGHTS = 17, 19, 23, 24


@pytest.fixture(scope="module")
def built(network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("library") / "out"
    build(network.model, folder, *FLAGS)
    return folder


@pytest.fixture(scope="module")
def wrong_weights(network, built):
    build(network.other_model, built.parent / "other", "--weights=external", "--no_compile")
    own, other = ((folder / "net.weights").read_bytes() for folder in (built, built.parent / "other"))
    return [other, other.ljust(len(own))[: len(own)], own[:-1], own[: len(own) // 2], own + b" ", b""]


def binary_outputs(command, network, folder):
    HOST.execute(*command, *zoo.save_inputs(network.inputs, folder), "-o", folder)
    return zoo.load_outputs(folder)


def test_the_library_and_the_binary_agree_with_onnx_runtime(network, built, tmp_path):
    outputs = binary_outputs([built / "net"], network, tmp_path)
    np.testing.assert_allclose(outputs[0], network.expected, atol=1e-5)
    folder = shutil.copytree(built, tmp_path / "moved")
    given = (built / "net.weights").read_bytes() + joined(network.inputs)
    assert HOST.call(folder, ["libnet.so"], given) == joined(outputs)


def test_it_exports_what_the_header_declares_and_no_more(built):
    declarations = HOST.execute("cc", "-E", "-P", built / "net.h").decode()
    assert exported_names(built / "libnet.so") == set(re.findall(r"\b(net_[a-z_]+)[(\[]", declarations))


@pytest.mark.real_tools
def test_the_longest_name_loses_no_export(network, built, tmp_path):
    name = "n" * 64
    build(network.model, tmp_path, *FLAGS, "--no_compile", "--name", name)
    listed = (tmp_path / f"{name}.exports").read_text().replace(name, "net")
    assert listed == (built / "net.exports").read_text()


def test_the_library_refuses_wrong_weights_and_keeps_the_right_ones(network, built, wrong_weights):
    library = ctypes.CDLL(built / "libnet.so")
    library.net_set_weights.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
    output, kept = np.zeros_like(network.expected), []

    def give(data, offset=0):
        kept.append(np.frombuffer(mmap.mmap(-1, len(data) + 64), np.uint8))
        kept[-1][offset : offset + len(data)] = np.frombuffer(data, np.uint8)
        return library.net_set_weights(kept[-1].ctypes.data + offset, len(data))

    def run():
        return library.net_run(network.inputs[0].ctypes, output.ctypes)

    own = (built / "net.weights").read_bytes()
    assert run() == NO_WEIGHTS
    assert give(own, offset=4) == MISALIGNED_WEIGHTS
    assert library.net_set_weights(None, len(own)) == BAD_ARGUMENT
    assert (run(), output.any()) == (NO_WEIGHTS, False)
    assert give(own) == 0
    assert {give(data) for data in wrong_weights} == {WRONG_WEIGHTS}
    assert run() == 0
    np.testing.assert_allclose(output, network.expected, atol=1e-5)
    assert (library.net_set_weights(None, 0), run()) == (0, NO_WEIGHTS)


def test_the_binary_refuses_wrong_weights(built, wrong_weights, tmp_path):
    def complaint(*flags):
        result = HOST.attempt(tmp_path / "net", "--bench=0.01", *flags)
        assert (result.returncode, result.stdout) == (2, b"")
        return result.stderr.decode()

    shutil.copy(built / "net", tmp_path)
    assert f"{tmp_path}/net.weights: No such file" in complaint()
    assert "Is a directory" in complaint("--weights", tmp_path)
    assert "is empty" in complaint("--weights=")
    for data in wrong_weights:
        (tmp_path / "net.weights").write_bytes(data)
        assert "use the net.weights that was built with this program" in complaint()
    assert b"external weights: " in HOST.execute(tmp_path / "net", "--info")
    HOST.execute(tmp_path / "net", "--bench=0.01", "--weights", built / "net.weights")


def test_the_binary_finds_its_weights_through_a_link_and_under_another_name(built, tmp_path):
    (tmp_path / "link").symlink_to(built / "net")
    shutil.copy(built / "net", tmp_path / "renamed")
    shutil.copy(built / "net.weights", tmp_path / "renamed.weights")
    for name in ("link", "renamed"):
        assert b"min_ms" in HOST.execute(tmp_path / name, "--bench=0.01", cwd=tmp_path.parent)


def test_it_is_reproduced_and_verified(network, built):
    for command in (
        ["reproduce", built, "--from_source"],
        ["reproduce", built, "--inputs", network.model],
        ["verify", network.model, "--build", built],
    ):
        result = ingot(*command)
        assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("file", ["libnet.so", "net.weights", "net.exports"])
def test_a_changed_file_is_found_and_not_overwritten(network, built, tmp_path, file):
    folder = shutil.copytree(built, tmp_path / "out")
    with (folder / file).open("ab") as changed:
        changed.write(b" ")
    result = ingot("reproduce", folder, "--from_source")
    assert (result.returncode, file in result.stdout) == (1, True)
    if file != "libnet.so":
        assert_failed(ingot("build", network.model, "-o", folder, *FLAGS, "--no_compile"), 2, "is in the way")


def test_a_plain_rebuild_takes_the_library_and_the_weights_away(network, built, tmp_path):
    folder = shutil.copytree(built, tmp_path / "out")
    manifest = build(network.model, folder, "--no_compile")
    assert not {"library", "weights_file", "library_command"} & set(manifest)
    assert {path.name for path in folder.glob("*net*")} == {"net.c", "net.h"}
    assert not (folder / "runtime/library.c").exists()
    differences = ingot("diff", built, folder).stdout
    assert all(word in differences for word in ("shared", "external"))


def test_a_second_model_in_the_folder_gets_a_library_alone(network, built, tmp_path):
    folder = shutil.copytree(built, tmp_path / "out")
    build(network.model, folder, "--name=second", "--shared", "--no_binary")
    manifest = json.loads((folder / "second.manifest.json").read_text())
    assert not (folder / "second").exists()
    made = (folder / "libsecond.so").read_bytes()
    (folder / "libsecond.so").unlink()
    for field in ("object_command", "library_command"):
        HOST.execute(*manifest[field], cwd=folder)
    assert exported_names(folder / "libsecond.so") > {"second_run", "second_start_pool"}
    (folder / "libsecond.so").write_bytes(made)
    assert ingot("reproduce", folder / "second", "--from_source").returncode == 0


def test_no_binary_needs_shared(network):
    assert "add --shared" in refusal(network.model, "--no_binary")
