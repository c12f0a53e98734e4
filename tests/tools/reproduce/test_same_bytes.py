"""The bytes of a build depend on its inputs, its settings and its tools, and on nothing else."""

import os
import shutil
import subprocess

import pytest

from command_support import INGOT, contents, environment, ingot

WORDS = ["build", "--all", "--target", "generic", "--cflags", "-O0 -g", "--weights", "incbin"]


@pytest.mark.real_tools
def test_folder_time_locale_user_umask_cores_and_jobs(project, tmp_path):
    first = ingot(*WORDS, "models/net.json", "-o", "out", cwd=project, LC_ALL="C", TZ="UTC")
    assert first.returncode == 0, first.stderr

    other = shutil.copytree(project, tmp_path / 'étage "2"', ignore=shutil.ignore_patterns("out"))
    for path in other.rglob("*"):
        os.utime(path, (1e9, 1e9))
    variables = environment(
        LC_ALL="C.UTF-8",
        LANGUAGE="tr",
        TZ="Pacific/Kiritimati",
        SOURCE_DATE_EPOCH="1000000000",
        USER="someone",
        LOGNAME="someone",
        HOME=other,
        TMPDIR=other,
    )
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    command = [*one_core, INGOT, *WORDS, other / "models/net.json", "-j", "2", "-o", other / "built"]
    subprocess.run(command, cwd=tmp_path, env=variables, umask=0o077, check=True)
    assert {"half/net", "geared/manifest.json"} <= contents(other / "built").keys()
    assert contents(other / "built") == contents(project / "out")
