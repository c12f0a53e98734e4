"""Runs the guide in docs/accuracy.md."""

import shlex
import subprocess
import sys

from command_support import ingot
from system.docs import pages
from tools.tune.tuning import QUICK


def blocks(language):
    return pages.blocks(pages.GUIDE_PAGE, language, pages.GUIDE_HEADING)


def quick(line):
    return [] if "--build" in line else [QUICK]


def test_from_nan_to_a_passing_build(tmp_path):
    subprocess.run([sys.executable, "-c", *blocks("python")], cwd=tmp_path, check=True)
    lines = "".join(blocks("sh")).splitlines()
    outcomes = [ingot(*shlex.split(line, comments=True)[1:], *quick(line), cwd=tmp_path) for line in lines]
    assert [outcome.returncode for outcome in outcomes] == [1, 0, 0, 0], [each.stderr for each in outcomes]
    broken, tuned = outcomes[0].stdout, outcomes[1].stdout
    assert "NaN" in broken
    assert "first overflow is at node 'exp'" in broken
    shown_layers, shown_plan = blocks("text")
    assert shown_layers in broken
    assert shown_plan in tuned
    assert "holds 100.0% of the weights" in tuned
    assert tuned.splitlines()[-1].replace(f" {QUICK}", "") == lines[2]
