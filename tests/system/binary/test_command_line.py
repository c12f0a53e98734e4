"""The binary's options, reports and exit statuses, on small_model.c."""

import json
import os
import resource
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.xdist_group("runtime")

X = np.array([[1, -2, 3], [6, 5, 0.5]], np.float32)
INPUTS = ("-i", "x.npy", "-i", "index.npy")


@pytest.fixture(autouse=True)
def input_files(in_empty_folder):
    for name in ("x.npy", "a=b.npy", "x=1.npy"):
        np.save(name, X)
    np.save("index.npy", np.int64(4))


@pytest.mark.parametrize(
    "arguments",
    [
        "-i x.npy -i index.npy",
        "-i x.npy index.npy",
        "-i x=index=index.npy -i x=x.npy",
        "-i index.npy -i x=x.npy",
        "-i a=b.npy -i index.npy",
        "-i x=a=b.npy -i index.npy",
        "-i ./x=1.npy -i index.npy",
        "-i x.npy --threads=3 -i index.npy",
    ],
)
def test_inputs_go_by_name_or_order(small, arguments):
    result = small(*arguments.split(), "-o", "new/nested/")
    assert result.stdout == result.stderr == ""
    assert sorted(path.name for path in Path("new/nested").iterdir()) == [f"output_{n}.npy" for n in range(3)]
    np.testing.assert_array_equal(np.load("new/nested/output_0.npy"), 2 * X, strict=True)
    assert np.load("new/nested/output_1.npy") == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "input 'x' has no file; add -i 'x=FILE'"),
        (["--info", "-o", "out"], "input 'x' has no file"),
        (["-i", "x.npy", "--bench", "1"], "input 'x=index' has no file"),
        (["-i", "x=", "index.npy"], "input 'x' has no file"),
        ([*INPUTS, "extra.npy"], "-i extra.npy: no input is left for this file; the model takes 2"),
        (["-i", "x=x.npy", "x=x.npy"], "input 'x' is given twice"),
        (["-i", "y=x.npy", "index.npy"], "the name before '=' against --info"),
        (["-i", "gone.npy", "index.npy"], "gone.npy: cannot open it for input 'x': No such file"),
        (["-i", ".", "index.npy"], ".: Is a directory"),
        (["x.npy"], "unexpected argument 'x.npy'; put -i before"),
        ([*INPUTS, "--", "more"], "unexpected argument"),
        (["--fast\x1b"], "unknown option '--fast\\x1b'"),
        (["--profile=1"], "unknown option '--profile=1'"),
        (["--threads"], "--threads needs a value"),
        (["--threads", "5"], "at most 4; rebuild it with --max_threads 5"),
        *((["--threads", text], "a whole number from 1 to 4") for text in ("0", "-1", "2x", "")),
        *((["--bench", text], "seconds above 0") for text in ("0", "-1", "nan", "inf", "0,5", "")),
        (["-o", ""], "-o is empty"),
        (["-o", "a", "-o", "b"], "-o is given twice"),
        (["--threads=1", "--threads=2"], "--threads is given twice"),
        (["--bench=1", "--bench=2"], "--bench is given twice"),
    ],
)
def test_bad_usage(small, arguments, message):
    result = small(*arguments, status=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_a_failed_call_writes_nothing(small):
    np.save("index.npy", np.int64(6))
    assert "node 'pick': index out of range" in small(*INPUTS, "-o", "out", status=2).stderr
    assert not Path("out").exists()


def test_summary_keeps_names_as_text(small):
    assert small(*INPUTS, "--threads", "1").stdout.splitlines() == [
        "output 0 'doubled': float32 (2, 3)",
        "  values: 2 -4 6 12 10 1",
        "  min -4, max 12, mean 4.5",
        "  top: [3] 12, [4] 10, [2] 6, [0] 2, [5] 1",
        r"output 1 'größe %s\x1b[2J\xc2\x9b\x0a': float32 ()",
        "  values: 5",
        "output 2 'has_pool': bool ()",
        "  values: 0",
    ]


def test_summary_counts_nan_apart(small):
    np.save("x.npy", np.where(X > 0.5, np.nan, X))
    assert "min -4, max 1, mean -1.5\n  top: [5] 1, [1] -4\n  NaN: 4 of 6" in small(*INPUTS).stdout


def test_bench_prints_one_line_of_json(small):
    result = small("--bench=0.02", "--threads", "2", "--profile", "--info", "-o", "out")
    (line,) = result.stdout.splitlines()
    report = json.loads(line)
    assert list(report) == ["min_ms", "median_ms", "runs", "threads"]
    assert 0 < report["min_ms"] <= report["median_ms"]
    assert report["runs"] >= 1
    assert report["threads"] == 2
    assert all(text in result.stderr for text in ("seeded inputs", "GFLOP/s", "target: avx2"))
    assert np.load("out/output_2.npy")


def test_profile_counts_repeated_and_unreached_kernels(small):
    result = small(*INPUTS, "--profile")
    rows = [line.split() for line in result.stdout.splitlines()[1:]]
    assert [row[3:] for row in rows] == [
        ["3", "double"],
        ["1", "pick"],
        ["0", "never_reached"],
        ["4", "total"],
    ]
    assert rows[2][:3] == ["0.0000", "0.0%", "0.0"]
    assert rows[3][1] == "100.0%"
    assert result.stderr == ""


def test_threads_follow_the_cpus_allowed(small):
    cpus = os.sched_getaffinity(0)
    assert f"threads: {min(len(cpus), 4)} of at most 4" in small("--info").stdout
    confined = small("--info", preexec_fn=lambda: os.sched_setaffinity(0, [min(cpus)]))
    assert "threads: 1 of at most 4" in confined.stdout


def test_an_old_cpu_gets_info_and_help_but_no_run(small, monkeypatch):
    monkeypatch.setenv("SMALL_MODEL_OLD_CPU", "1")
    assert "needs a CPU with AVX2, FMA and F16C" in small(*INPUTS, status=3).stderr
    assert small("--help").stdout.startswith("usage: small -i")
    info = small("--info").stdout
    assert "source sha256: 0123\nweights sha256: 4567\ninput 0 'x': float32 (2, 3)\n" in info


def test_a_failed_write_keeps_earlier_outputs(small):
    small(*INPUTS, "-o", "out")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    np.save("x.npy", -X)
    result = small(
        *INPUTS,
        "-o",
        "out",
        status=3,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (140, 140)),
    )
    assert "out/output_0.npy: cannot write it: File too large" in result.stderr
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_blocked_output_paths(small):
    assert "x.npy/out: cannot create this folder" in small(*INPUTS, "-o", "x.npy/out", status=3).stderr
    Path("out/output_1.npy").mkdir(parents=True)
    assert "out/output_1.npy is in the way" in small(*INPUTS, "-o", "out", status=2).stderr
    assert not list(Path("out").glob(".*"))


def test_a_full_standard_output_is_a_failure(small):
    with Path("/dev/full").open("w") as full:
        assert "cannot write to standard output" in small(*INPUTS, status=3, stdout=full).stderr
