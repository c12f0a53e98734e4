"""Folders of samples as people have them, and as they get them wrong."""

import io
import subprocess

import numpy as np
import pytest

from command_support import INGOT, assert_failed
from tools.verify import verifying
from tools.verify.verifying import X, worst, write

IDS = X.astype(np.int64)
STRAYS = {
    ".DS_Store": b"\0",
    "._input_0.npy": b"\0",
    "__MACOSX/input_0.npy": b"\0",
    "Thumbs.db": b"",
    "a.txt": b"",
}


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("test_data_set_{}/input_0.pb", "test_data_set_{}/output_0.pb"),
        ("net/test_data_set_{}/input_0.pb", "net/test_data_set_{}/output_0.pb"),
        ("input_{}.npy", "output_{}.npy"),
        ("{}/x.npy", "{}/x_out.npy"),
        ("inputs/{}.npy", "outputs/{}.npy"),
        ("in/input_{}.npy", "out/output_{}.pb"),
        ("input-{}.npy", "output-{}.npy"),
        ("cat{}.npy", "cat{}_expected.npy"),
        ("x{}.npy", "Golden{}.npy"),
        ("{}/in.npy", "{}/out.npy"),
        ("{}/x.npy", "{}/expected_output.npy"),
        ("{}/input.bin", "{}/output.npy"),
        ("größe {} 猫/a=b $c.NPY", "größe {} 猫/output_0.npy"),
    ],
)
def test_each_sample_meets_its_own_expected_output(single, tmp_path, given, expected):
    files = {given.format(n): X * n for n in range(12)} | {expected.format(n): X * n for n in range(12)}
    data = write(tmp_path / "my dätä", files | STRAYS)
    result = single.run(data, "--gate=identical")
    assert (result.returncode, result.stderr) == (0, "")
    assert f"12 samples from {data}, against their expected outputs" in result.stdout
    write(data, {expected.format(10): X * 10 + 0.5})
    (gate,) = single.verdict(data, "--gate=max_abs<0.5")["gates"]
    assert (gate["passed"], gate["value"]) == (False, 0.5)
    assert str(data / given.format(10)).startswith(gate["sample"])


@pytest.mark.parametrize(
    "names",
    [
        "input_0.pb input_1.pb output_0.pb output_1.pb",
        "ids_0.npy a_mask.npy ids_0_out.npy a_mask_out.npy",
        "ids:0.npy input_1.bin output_0.npy output_1.npy",
    ],
)
@pytest.mark.parametrize("folder", ["", "only/"])
def test_several_inputs_go_by_number_or_by_name(double, tmp_path, names, folder):
    files = {folder + name: array for name, array in zip(names.split(), (IDS, X, IDS, X + 2), strict=True)}
    verdict = double.verdict(write(tmp_path, files))
    assert [worst(verdict, output)["max_abs"] for output in (0, 1)] == [0, 2]


def test_loose_arrays_are_held_to_the_reference_build(single, tmp_path):
    data = write(tmp_path, {"cat.npy": X, "dog 2.npy": -X, "more.npz": b"PK"} | STRAYS)
    result = single.run(data)
    assert result.returncode == 0
    assert f"2 samples from {data}, against the unfused float32 build" in result.stdout
    assert f"skipped: '{data}/more.npz'\n" in result.stderr


@pytest.mark.parametrize(
    ("files", "phrases"),
    [
        ({}, ["holds no sample", ".npy files"]),
        (STRAYS, ["holds no sample"]),
        ({"cat.jpg": b""}, ["cat.jpg", "image section"]),
        (
            {"a.npy": X, "b.npy": X.astype(np.float64)},
            ["b.npy", "float64 [2, 4]", "float32 [2, 4]", "astype"],
        ),
        ({"a.npy": X.T}, ["a.npy", "[4, 2]", "[2, 4]", "transpose"]),
        ({"a.npy": X[:1]}, ["a.npy", "[1, 4]", "[2, 4]"]),
        ({"a.npy": X.astype(str)}, ["a.npy", "not real numbers"]),
        ({"a.npy": b""}, ["a.npy", "not a whole .npy"]),
        ({"a.npy": saved(X)[:40]}, ["a.npy", "truncated inside the .npy header"]),
        ({"a.npy": saved(X)[:-3]}, ["a.npy", "29 bytes"]),
        ({"a.bin": X[:1]}, ["a.bin", "16 bytes"]),
        ({"a.pb": b"\x08\x02\x4a\x20abc"}, ["a.pb", "not a whole ONNX tensor"]),
        ({"s/input_0.npy": X, "s/output_0.npy": X.T}, ["output_0.npy", "[4, 2]", "[2, 4]"]),
        ({"s/input_0.npy": X, "s/output_0.npy": IDS}, ["output_0.npy", "int64", "float32"]),
        ({"s/input_0.npy": X, "s/output_0.npy": saved(X)[:-4]}, ["output_0.npy", "28 bytes"]),
        ({"s/input_0.npy": X, "s/output_0.npy": X, "t/input_0.npy": X}, ["/t/input_0.npy' has none"]),
        ({"s/input_0.npy": X, "s/output_0.npy": X, "s/output_1.npy": X}, ["only 1 output"]),
        ({"a.npy": X, "s/a.npy": X}, ["both in it"]),
        ({"a.npy": X, "b.npy": X, "output_0.npy": X}, ["unclear which sample"]),
        ({"test_data_set_0/input_0.pb": X, "test_data_set_0/input_1.pb": X}, ["only 1 input"]),
        (
            {"s/input_0.npy": X, "s/output_0.npy": X, "t/output_0.npy": X},
            ["/t: no file gives the input 'x'"],
        ),
    ],
)
def test_bad_data_names_the_file_and_the_cause(single, tmp_path, files, phrases):
    assert_failed(single.run(write(tmp_path, files)), 2, str(tmp_path), *phrases)


def test_a_missing_folder(single, tmp_path):
    assert_failed(single.run(tmp_path / "absent"), 2, "absent", "No such file")


def test_a_dangling_link_is_not_skipped(single, tmp_path):
    (write(tmp_path, {"a.npy": X}) / "b.npy").symlink_to("gone.npy")
    assert_failed(single.run(tmp_path), 2, "b.npy", "No such file")


@pytest.mark.parametrize(
    ("files", "phrase"),
    [
        ({"s/input_0.npy": IDS}, "no file gives the input 'a/mask'"),
        ({"s/input_0.npy": IDS, "s/input_1.npy": X, "s/output_0.npy": IDS}, "the output 'a/mask_out'"),
        ({"s/input_0.npy": IDS, "s/input_0.pb": IDS, "s/input_1.npy": X}, "the same input"),
    ],
)
def test_an_incomplete_sample(double, tmp_path, files, phrase):
    assert_failed(double.run(write(tmp_path, files)), 2, phrase)


@pytest.mark.parametrize("extension", ["npy", "pb"])
def test_memory_does_not_grow_with_the_samples(tmp_path, extension):
    large = np.ones(1 << 18, np.float32)
    built = verifying.build(verifying.echo({"x": large}), tmp_path)
    original = write(tmp_path, {f"large.{extension}": large}) / f"large.{extension}"

    def peak_kib(count):
        data = tmp_path / f"{count}_samples"
        data.mkdir()
        for number in range(count):
            for side in ("input", "output"):
                (data / f"{side}_{number}.{extension}").hardlink_to(original)
        command = [
            "time",
            "--format=%M",
            INGOT,
            "verify",
            built.model,
            "--build",
            built.folder,
            "--data",
            data,
        ]
        return int(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()[-1])

    # The 80 further samples hold 160 MiB.
    assert peak_kib(100) - peak_kib(20) < 16 * 1024


def test_a_word_for_outputs_alone_makes_no_expected_output(single, tmp_path):
    data = write(tmp_path, {"time_out.npy": X, "golden_retriever.npy": X, "cat.npy": X})
    verdict = single.verdict(data)
    assert (verdict["samples"], verdict["reference"]) == (3, "the unfused float32 build")


def test_two_outputs_for_one_input_are_refused(single, tmp_path):
    result = single.run(write(tmp_path, {"a.npy": X, "a_out.npy": X, "a_expected.npy": X}))
    assert result.returncode == 2
    assert "a_out.npy: it is unclear which output" in result.stderr
