"""Commands lose nothing of their user's: other models, edits, files in the home folder, and private paths."""

import json
import shutil
import subprocess

import numpy as np
import pytest

from command_support import (
    WEIGHTS,
    X,
    add_model,
    assert_failed,
    build,
    contents,
    ingot,
    make_model,
    node,
    save,
)

QUICK = "--cflags=-O0"


def succeed(*words, **keywords):
    result = ingot(*words, **keywords)
    assert result.returncode == 0, result.stderr + result.stdout
    return result.stdout


@pytest.fixture
def models(tmp_path):
    return save(add_model(), tmp_path, "a.onnx"), save(
        make_model([node("Neg", "x", "y")]), tmp_path, "b.onnx"
    )


@pytest.mark.real_tools
def test_models_share_a_folder_and_every_command_finds_each(models, tmp_path):
    out = tmp_path / "out"
    succeed("build", models[0], f"--output={out}/encoder", QUICK)
    encoder = contents(out)
    succeed("build", models[1], f"--output={out}/decoder", QUICK, "--depfile", out / "decoder.d")
    both = contents(out)
    assert encoder.items() <= both.items()
    assert {"decoder.manifest.json", "decoder.report.html", "decoder.runtime/binding.c"} <= set(both)
    assert (out / "decoder.d").read_text().startswith(f"{out}/decoder.manifest.json:")
    np.save(tmp_path / "x.npy", X)
    for name, expected in (("encoder", X + WEIGHTS), ("decoder", -X)):
        subprocess.run([out / name, "-i", tmp_path / "x.npy", "-o", tmp_path / "y"], check=True)
        assert np.array_equal(np.load(tmp_path / "y/output_0.npy"), expected)

    (out / "decoder").unlink()
    subprocess.run(json.loads(both["decoder.manifest.json"])["compile_command"], cwd=out, check=True)
    succeed("build", models[0], "-o", out, "--name=encoder", QUICK)
    assert contents(out) == both

    assert_failed(ingot("reproduce", out), 2, "several models", "out/encoder'", "out/decoder'")
    succeed("reproduce", out / "decoder")
    succeed("reproduce", out / "decoder.manifest.json", "--from_source")
    assert not json.loads(succeed("diff", out / "encoder", out / "decoder", "--json"))["same"]
    (tmp_path / "data/0").mkdir(parents=True)
    np.save(tmp_path / "data/0/input_0.npy", X)
    np.save(tmp_path / "data/0/output_0.npy", -X)
    for place in (out, out / "decoder"):
        succeed("verify", models[1], "--build", place, "--data", tmp_path / "data")
    assert_failed(ingot("verify", models[1], "--build", out / "encoder"), 2, "another graph")


def test_a_rebuild_names_every_changed_file_and_touches_nothing(models, tmp_path):
    out, flags = tmp_path / "out", ["--name=net", "--weights=incbin", "--depfile", tmp_path / "net.d"]
    build(models[0], out, "--no_compile", *flags)
    names = ["net.c", "net.h", "net.weights", "report.html", "runtime/main.c", "runtime/binding.c", "net"]
    for name in names:
        with (out / name).open("a") as file:
            file.write("/* mine */")
    before = contents(tmp_path)
    result = ingot("build", models[1], "-o", out, QUICK, *flags)
    assert_failed(result, 2, "move or delete", *(f"out/{name}' is in the way" for name in names))
    assert contents(tmp_path) == before
    for name in names:
        (out / name).unlink()
    build(models[1], out, "--no_compile", *flags)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("out/manifest.json", '"format"', '"note": 1, "format"'), ("net.d", "onnx:\n", "onnx:\nall: out\n")],
)
def test_an_edited_manifest_or_rule_is_kept(models, tmp_path, name, old, new):
    words = ["build", models[0], "-o", tmp_path / "out", "--no_compile", "--depfile", tmp_path / "net.d"]
    succeed(*words)
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    before = contents(tmp_path)
    assert_failed(ingot(*words, "--exact"), 2, f"{name}' is in the way")
    assert contents(tmp_path) == before


def test_a_folder_without_a_checksum_is_rebuilt_into(models, tmp_path):
    """The field is optional in the manifest's first format."""
    out = tmp_path / "out"
    manifest = build(models[0], out, "--no_compile", "--name=net")
    manifest.pop("checksum", None)
    (out / "manifest.json").write_text(json.dumps(manifest))
    succeed("reproduce", out)
    assert build(models[1], out, "--no_compile", "--name=net")["sources"]["model"]["file"] == "b.onnx"


def test_a_tiling_file_that_was_edited_in_the_folder_stays_the_users(models, tmp_path):
    out = tmp_path / "out"
    build(models[0], out, "--no_compile", "--autofuse_enable_pgo=true", QUICK)
    edited = "// mine\n" + (out / "tiling.json").read_text()
    (out / "tiling.json").write_text(edited)
    for flags in (["--tiling", out / "tiling.json"], ["--tiling", out / "tiling.json"], []):
        build(models[0], out, "--no_compile", *flags)
        assert (out / "tiling.json").read_text() == edited
        if flags:
            succeed("reproduce", out)


def test_a_page_of_layers_replaces_only_its_own_unchanged_self(models, tmp_path):
    def layers(model):
        return ingot("verify", model, "--layers", "--samples=1", "-o", tmp_path / "out", QUICK)

    assert layers(models[0]).returncode == 0
    page = tmp_path / "out/layers.html"
    edited = page.read_text() + "<p>mine</p>"
    page.write_text(edited)
    assert_failed(layers(models[0]), 2, "layers.html' is in the way")
    assert layers(models[1]).returncode == 0
    assert page.read_text() == edited
    assert (tmp_path / "out/b.layers.html").exists()


def test_a_tilde_is_the_home_folder_in_every_path(tmp_path):
    home, work = tmp_path / "home", tmp_path / "work"
    save(make_model([node("Neg", "x", "y", name="neg")]), home)
    work.mkdir()
    np.save(home / "x.npy", X)
    (home / "keep.cfg").write_text("neg\n")
    here = {"cwd": work, "HOME": home}
    flags = ["--no_compile", "--const_input=x=~/x.npy", "--keep_dtype=~/keep.cfg", "--depfile=~/net.d"]
    succeed("build", "--model=~/net.onnx", "--output=~/out/net", *flags, **here)
    succeed("build", "~/net.onnx", "-o=~/other", "--no_compile", **here)
    assert {"out/net.c", "other/net.c", "net.d"} <= set(contents(home))
    succeed("reproduce", "~/out", "--inputs=~", **here)
    succeed("diff", "~/out", "~/other", **here)
    for words in (
        ["verify", "--data=~/absent"],
        ["verify", "--build=~/absent"],
        ["build", "--cc=~/absent"],
        ["build", "--tiling=~/absent"],
        ["ab", "--vary=keep_dtype=~/absent", "--vary=keep_dtype=~/keep.cfg"],
    ):
        assert f"{home}/absent" in ingot(*words, "~/net.onnx", **here).stderr, words
    assert_failed(ingot("build", home / "net.onnx", "-o=~root/out", **here), 2, "in full")
    assert_failed(ingot("build", home / "net.onnx", "-o=~/out", cwd=work, HOME=""), 2, "$HOME")
    assert not list(work.iterdir())


def test_no_output_names_a_folder_of_this_machine(tmp_path):
    home, out = tmp_path / "alice", tmp_path / "out"
    model = save(add_model(), home)
    (home / "keep.cfg").write_text("add\n")
    (home / "empty.h").write_text("")
    (home / "gcc").symlink_to(shutil.which("gcc"))
    cflags = f"--cflags=-O0 -I{home} -L {home}/lib -include {home}/empty.h -Wl,-L,{home}/a -DPLACE={home}/b"
    manifest = build(
        model, out, cflags, "--keep_dtype", home / "keep.cfg", CC=f"{home}/gcc -B{home}/c", HOME=home
    )
    for name, data in contents(out).items():
        assert b"alice" not in data, name
        assert tmp_path.name.encode() not in data, name
    assert manifest["compile_command"][0] == "gcc"
    succeed("reproduce", out, "--inputs", home, f"--cc={home}/gcc -B{home}/c", cflags, HOME=home)
    build(model, out, QUICK, CC=home / "gcc")
    succeed("reproduce", out, "--from_source")
