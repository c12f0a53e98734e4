"""A full disk or a signal at each call by which a build changes a file. TEST_EVERY_FAULT=1 skips none."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from command_support import INGOT, add_model, assert_failed, build, contents, ingot, save
from robustness.faults import faulting

EVERY_FAULT = bool(os.environ.get("TEST_EVERY_FAULT"))
# These take the same path through ingot as runtime/binding.c.
ALIKE = re.compile(r"runtime[/-](?!binding)\w+\.[ch]$")
DEPFILE = "net.d"


class Rebuild:
    """A build that replaces and removes files of an earlier one, or adds a model, beside a user's own."""

    def __init__(self, folder: Path, name: str = "net"):
        self.temporary, self.place, self.saved = folder / "tmp", folder / "place", folder / "saved"
        self.out = self.place / "out"
        self.temporary.mkdir()
        self.variables = {"TMPDIR": self.temporary, "FAULT_APART": self.temporary}
        self.flags = ["--no_compile", "--depfile", self.place / DEPFILE]
        self.earlier_model = save(add_model(), folder, "earlier.onnx")
        self.build_earlier()
        (self.out / "notes.txt").write_text("mine")
        self.before = contents(self.place)
        shutil.copytree(self.place, self.saved)
        model = save(add_model(), folder)
        self.command = [INGOT, "build", model, "-o", self.out, f"--name={name}", *self.flags]
        calls = faulting.calls(self.command, folder / "trace", **self.variables)
        self.calls = {at: call for at, call in calls.items() if EVERY_FAULT or not ALIKE.search(call)}
        self.after = contents(self.place)

    def build_earlier(self):
        build(
            self.earlier_model, self.out, "--name=net", "--weights=incbin", *self.flags, TMPDIR=self.temporary
        )

    def reset(self):
        shutil.rmtree(self.place)
        shutil.copytree(self.saved, self.place)

    def run(self, at, number=0):
        self.reset()
        return faulting.run(self.command, at, number, **self.variables)

    def outcome(self, may_litter=False):
        """Which of the two builds the folder has, whole."""
        found = {
            path: data
            for path, data in contents(self.place).items()
            if not (may_litter and ".ingot-" in path)
        }
        assert may_litter or not [*self.temporary.iterdir(), *self.place.rglob(".*")]
        if found == self.after:
            return "new"
        assert found in (self.before, self.before | {DEPFILE: self.after[DEPFILE]})
        return "earlier"


@pytest.fixture
def rebuild(tmp_path):
    return Rebuild(tmp_path)


@pytest.mark.long
def test_a_full_disk_at_each_write(rebuild):
    places = set()
    for at, call in rebuild.calls.items():
        result = rebuild.run(at)
        if call.startswith(f"rename {rebuild.temporary}"):  # The temporary folder does without its new name.
            assert (result.returncode, rebuild.outcome()) == (0, "new")
            continue
        place = (
            "$TMPDIR" if str(rebuild.temporary) in call else "with -o" if "/place/out" in call else DEPFILE
        )
        assert_failed(result, 3, "(No space left on device)", place)
        assert rebuild.outcome() == "earlier", call
        places.add(place)
    assert len(places) == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_at_each_write(rebuild, number):
    outcomes = set()
    for at in list(rebuild.calls)[:: 1 if EVERY_FAULT else -7]:
        result = rebuild.run(at, number)
        assert (result.returncode, result.stderr) == (
            -number,
            f"ingot: error: interrupted by {number.name}\n",
        )
        outcomes.add(rebuild.outcome())
    assert outcomes == {"earlier", "new"}


@pytest.mark.long
def test_a_kill_at_each_write_and_the_next_build_clears_up(rebuild):
    outcomes = set()
    for at, call in rebuild.calls.items():
        if EVERY_FAULT or call.startswith(("fclose", "rename", "mkdir")):
            assert rebuild.run(at, signal.SIGKILL).returncode == -signal.SIGKILL
            outcomes.add(rebuild.outcome(may_litter=True))
            if call.startswith(
                f"rename {rebuild.temporary}"
            ):  # Killed before its temporary folder could be told from others.
                next(rebuild.temporary.iterdir()).rmdir()
            assert len(list(rebuild.temporary.iterdir())) <= 1
            if EVERY_FAULT or at % 8 == 0 or at == max(rebuild.calls):
                rebuild.build_earlier()
                assert rebuild.outcome() == "earlier", call
    assert outcomes == {"earlier", "new"}


@pytest.mark.parametrize("name", ["net", "second"])
def test_the_next_build_undoes_a_move_that_a_crash_cut_short(tmp_path, name):
    rebuild = Rebuild(tmp_path, name)
    moves = [at for at, call in rebuild.calls.items() if call.startswith(f"rename {rebuild.out}")]
    for at in moves[:: 1 if EVERY_FAULT else -3]:
        rebuild.reset()
        crashed = faulting.run(rebuild.command, at, signal.SIGKILL, FAULT_FORKS="1", **rebuild.variables)
        assert crashed.returncode == -signal.SIGKILL
        assert contents(rebuild.place)["out/manifest.json"] == rebuild.before["out/manifest.json"]
        # A build that is refused, so that only its repair shows.
        (rebuild.out / "third.c").write_text("mine")
        words = ["build", rebuild.earlier_model, "-o", rebuild.out, "--no_compile", "--name=third"]
        assert_failed(ingot(*words, TMPDIR=rebuild.temporary), 2, "third.c' is in the way")
        (rebuild.out / "third.c").unlink()
        assert rebuild.outcome() == "earlier"
