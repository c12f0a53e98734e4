"""What a compiler's words decide: the system, the default target and the commands."""

import json

import numpy as np
import onnx
import pytest

from command_support import build, make_model, node, refusal, save, value

CASES = [
    (["--cc=x86_64-w64-mingw32-gcc-posix"], "windows", "x86-64"),
    (["--cc=ccache /opt/a-b/aarch64-w64-mingw32-clang"], "windows", "arm64"),
    (["--cc=clang", "--cflags=--target=arm64-apple-darwin23"], "macos", "arm64"),
    (["--cc=zig cc -target x86_64-macos.13.0"], "macos", "x86-64"),
    (["--cc=zig cc -target x86_64-macos", "--target=avx2"], "macos", "avx2"),
    (["--cc=riscv64-linux-gnu-gcc-12"], "linux", "generic"),
    (["--cc=arm-none-eabi-gcc"], "linux", "generic"),
    (["--cc=./wrapper", "--system=windows", "--target=sse2"], "windows", "sse2"),
]
FILES = {
    "linux": ("net", "libnet.so"),
    "windows": ("net.exe", "libnet.dll"),
    "macos": ("net", "libnet.dylib"),
}


@pytest.mark.parametrize(("flags", "system", "target"), CASES)
def test_the_compiler_decides(network, tmp_path, flags, system, target):
    manifest = build(network.model, tmp_path, "--no_compile", "--shared", *flags)
    assert [manifest["settings"][key]["value"] for key in ("system", "target")] == [system, target]
    command = manifest["compile_command"]
    assert (command[command.index("-o") + 1], manifest["library"]) == FILES[system]


def test_other_names_leave_the_target_alone(network, tmp_path):
    def settings(compiler):
        record = build(network.model, tmp_path, "--no_compile", "--cc", compiler)["settings"]
        return record["system"], record["target"]

    usual = settings("cc")
    for compiler in (
        "musl-gcc",
        "my-own-gcc",
        "/opt/windows-tools-gcc/cc",
        "zig cc -target native-linux-musl",
    ):
        assert settings(compiler) == usual


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--cc=x86_64-w64-mingw32-gcc", "--system=linux"], "the compiler is for windows"),
        (["--cc=zig cc -target aarch64-macos", "--static"], "drop --static"),
    ],
)
def test_contradictions_are_refused(network, flags, phrase):
    assert phrase in refusal(network.model, "--no_compile", *flags)


def test_a_description_may_name_zig_but_no_other_of_its_commands(network, tmp_path):
    def describe(compiler):
        description = {"format": 1, "graph": "net.onnx", "settings": {"cc": compiler}}
        (tmp_path / "net.json").write_text(json.dumps(description))
        return save(onnx.load(network.model), tmp_path).with_suffix(".json")

    assert (
        build(describe("zig cc -target aarch64-macos"), tmp_path / "out", "--no_compile")["targets"][-1]
        == "neon"
    )
    for compiler in ("zig run", "zig", "zig cc -target", "zig cc -target -fplugin=x", "zig cc -o x"):
        assert "pass it with --c" in refusal(describe(compiler), "--no_compile")


@pytest.mark.long
def test_weights_beyond_a_binarys_reach_must_be_external(tmp_path):
    count = 1 << 29
    with (tmp_path / "w.bin").open("wb") as sparse:
        sparse.write((np.arange(8, dtype=np.float32) / 3).tobytes())  # which 16 bits cannot hold
        sparse.truncate(4 * count)
    table = onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, dims=[count // 8, 8])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="w.bin")
    inputs = [value("x", element_type=onnx.TensorProto.INT64)]
    model = save(make_model([node("Gather", "w x", "y")], inputs, initializers=[table]), tmp_path)
    for system in ("windows", "macos"):
        assert "build with --weights external" in refusal(model, "--system", system, "--no_compile")
