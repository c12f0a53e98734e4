"""`compile`: its keywords, what it says, and its cache."""

import os
import pty
import signal
import stat
import subprocess
import sys
import time

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import command_support
import ingot
from command_support import WEIGHTS, X, add_model, make_model, node, save, value
from system.python.sessions import QUICK

SCRIPT = """
import sys, ingot
model = ingot.compile(sys.argv[1], cache=sys.argv[2], cflags="-O0")
print(model.run(None, {"x": [0] * 4})[0].tolist())
"""
# Notes each library that it links. While the file `hold` is there, it waits before that.
COMPILER = """#!/bin/sh
here=$(dirname "$0")
case " $* " in *" -shared "*)
    echo linked >>"$here/links"
    while [ -e "$here/hold" ]; do sleep 0.02; done
esac
exec cc "$@"
"""


@pytest.fixture
def links(tmp_path, monkeypatch):
    """Gives a function that counts the builds so far."""
    (tmp_path / "compiler").write_text(COMPILER)
    (tmp_path / "compiler").chmod(0o755)
    (tmp_path / "links").touch()
    monkeypatch.setenv("CC", str(tmp_path / "compiler"))
    return lambda: len((tmp_path / "links").read_text().split())


def start(folder, **options):
    command = [sys.executable, "-c", SCRIPT, folder / "net.onnx", folder / "cache"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def assert_succeeds(process):
    assert process.communicate(timeout=command_support.SECONDS)[0] == f"{WEIGHTS.tolist()}\n"


def wait_until(condition):
    deadline = time.monotonic() + command_support.SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_keywords_become_flags(tmp_path):
    inputs = [value("a;b", ["rows", "columns"]), value("c=d"), value("e", ["length"])]
    nodes = [onnx.helper.make_node("Add", ["a;b", "c=d"], ["y"]), node("Neg", "e", "z")]
    model = ingot.compile(
        make_model(nodes, inputs, [value("y", None), value("z", None)]).SerializeToString(),
        input_shape={"a;b": ("1..3", 4)},
        const_input={"c=d": WEIGHTS},
        dim=["length=2"],
        knob={"epilogue": False},
        cflags=["-O0", "-g0"],
        exact=True,
        ignore_env=False,
        clip_weights=False,
        precision=None,
    )
    assert [each.shape for each in model.get_inputs()] == [["rows", 4], [2]]
    np.testing.assert_array_equal(model.run(["y"], {"a;b": X[None], "e": [1, 2]})[0][0], X + WEIGHTS)
    wanted = {"exact": True, "cflags": ["-O0", "-g0"], "EPI": False, "is_weight_clip": False}
    assert {key: model.manifest["settings"][key]["value"] for key in wanted} == wanted


@pytest.mark.parametrize(
    ("settings", "kind", "phrase"),
    [
        ({"precison": "float16"}, ingot.BuildError, "'--precision'"),
        ({"precision": "float17"}, ingot.BuildError, "'float17' is not a choice"),
        ({"target": ["avx2", "generic"]}, TypeError, "takes one value"),
        ({"precision_mode": ["force_fp16", "force_fp32"]}, TypeError, "takes one value"),
        ({"no_compile": True}, TypeError, "takes no 'no_compile'"),
        ({"cc": "absent-compiler"}, ingot.BuildError, "cannot run 'absent-compiler'"),
    ],
)
def test_wrong_keywords(settings, kind, phrase):
    with pytest.raises(kind, match=phrase):
        ingot.compile(add_model(), **settings)


def test_an_error_has_the_command_s_text_and_is_not_printed(tmp_path, capfd):
    path = save(make_model([node("Neg", "x", "y")], [value("x", [1, "length"])]), tmp_path)
    with pytest.raises(ingot.BuildError, match="--dim length=") as failure:
        ingot.compile(path, cache=tmp_path / "cache")
    assert command_support.refusal(path) == f"ingot: error: {failure.value}\n"
    assert capfd.readouterr() == ("", "")
    assert [entry for entry in (tmp_path / "cache").iterdir() if entry.is_dir()] == []


def test_a_notice_is_shown_once_by_each_call(capsys):
    for _ in range(2):
        ingot.compile(make_model([node("Neg", "x", "y")], [value("x", ["batch", 2])]), **QUICK)
        assert capsys.readouterr().err.count("ingot: notice:") == 1


def test_progress_on_a_terminal(tmp_path):
    save(add_model(), tmp_path)
    ours, theirs = pty.openpty()
    assert_succeeds(start(tmp_path, stderr=theirs))
    shown = os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert b"compiling..." in shown
    assert shown.endswith(b"\r\x1b[K")


def test_the_cache_goes_by_contents(tmp_path, links):
    def result(folder, weights):
        model = add_model(numpy_helper.from_array(weights, "w"))
        (folder / "data").unlink(missing_ok=True)
        folder.mkdir(exist_ok=True)
        onnx.save(model, folder / "net.onnx", save_as_external_data=True, location="data", size_threshold=0)
        os.utime(folder / "data", (0, 0))
        return ingot.compile(folder / "net.onnx", **QUICK).run(None, {"x": [0] * 4})[0].tolist(), links()

    assert result(tmp_path / "a", WEIGHTS) == (WEIGHTS.tolist(), 1)
    assert result(tmp_path / "b", WEIGHTS) == (WEIGHTS.tolist(), 1)
    assert result(tmp_path / "a", X) == (X.tolist(), 2)


def test_a_damaged_entry_is_built_again(tmp_path, links):
    folder = ingot.compile(add_model(), **QUICK).folder
    library = next(folder.glob("*.so"))
    library.write_bytes(bytes(library.stat().st_size))
    np.testing.assert_array_equal(ingot.compile(add_model(), **QUICK).run(None, {"x": X})[0], X + WEIGHTS)
    assert links() == 2


def test_two_processes_at_once_share_one_build(tmp_path, links):
    save(add_model(), tmp_path)
    (tmp_path / "hold").touch()
    processes = [start(tmp_path), start(tmp_path)]
    wait_until(links)
    (tmp_path / "hold").unlink()
    for process in processes:
        assert_succeeds(process)
    assert links() == 1


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["Python alone", "with ingot"])
def test_a_killed_process_leaves_nothing_that_is_used(tmp_path, links, kill):
    save(add_model(), tmp_path)
    (tmp_path / "hold").touch()
    victim = start(tmp_path, start_new_session=True, env=os.environ | {"TMPDIR": str(tmp_path)})
    wait_until(links)
    kill(victim.pid, signal.SIGKILL)
    victim.communicate()
    (tmp_path / "hold").unlink()
    assert_succeeds(start(tmp_path))
    assert links() == 2
    assert sorted(path.suffix for path in (tmp_path / "cache").iterdir()) == ["", ".lock"]


def test_a_model_that_changes_during_its_build_is_not_kept(tmp_path, links):
    path = save(add_model(), tmp_path)
    (tmp_path / "hold").touch()
    process = start(tmp_path, stderr=subprocess.PIPE)
    wait_until(links)
    save(add_model(numpy_helper.from_array(X, "w")), tmp_path, "new.onnx").rename(path)
    (tmp_path / "hold").unlink()
    assert "changed during the build" in process.communicate()[1]
    assert [entry.suffix for entry in (tmp_path / "cache").iterdir()] == [".lock"]


def test_the_cache_is_private_and_drops_only_its_own_leftovers(tmp_path):
    cache = tmp_path / "cache"
    names = {"stale": "a" * 64, "draft": "b" * 64 + ".draft", "fresh": "c" * 64, "user's": "notes"}
    ingot.compile(add_model(), cache=cache, **QUICK)
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700
    for kind, name in names.items():
        (cache / name).mkdir()
        os.utime(cache / name, None if kind == "fresh" else (0, 0))
    ingot.compile(add_model(), cache=cache, exact=True, **QUICK)
    assert [kind for kind, name in names.items() if (cache / name).exists()] == ["fresh", "user's"]
    cache.chmod(0o777)
    with pytest.raises(ingot.BuildError, match="others can write"):
        ingot.compile(add_model(), cache=cache, **QUICK)
