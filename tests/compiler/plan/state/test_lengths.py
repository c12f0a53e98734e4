"""States that have lengths, in the flags, the C API, the binary and the commands."""

import json
from pathlib import Path

import numpy as np
import pytest

import harness
from command_support import ingot, refusal, save
from compiler.plan.state import caches
from compiler.plan.state.caches import PAIR, WORDS, Oracle, decoder
from system.images.image_support import invoke
from tools.verify.verifying import QUICK, verify, write

SIZES = ["--dim=seq=1..4", "--dim=past=0..12", "--dim=batch=1"]
FLAGS = [*SIZES, f"--state={PAIR}"]
MODEL = decoder(caches.grouped)


def recorded(counts):
    """Each step's inputs, states before it and logits, from ONNX Runtime."""
    oracle, steps, length = Oracle(MODEL), [], 0
    for count in counts:
        length += count
        inputs = {
            "ids": np.arange(length - count, length)[None] % WORDS,
            "mask": np.ones((1, length), np.int64),
        }
        steps.append(inputs | oracle.states | {"logits": oracle.run(inputs)})
    return steps


STEPS = recorded([1] * 14)


def streamed(steps):
    return b"".join(step["ids"].tobytes() + step["mask"].tobytes() for step in steps)


def assert_follows(result, steps):
    logits = np.frombuffer(result.stdout, np.float32).reshape(-1, 1, 1, WORDS)
    np.testing.assert_allclose(logits, [step["logits"] for step in steps], 2e-5, 2e-5)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return harness.build(
        MODEL, tmp_path_factory.mktemp("lengths"), flags=FLAGS, sanitizers="address,undefined"
    )


def test_a_stream_grows_until_it_is_full(program):
    result = invoke(program, "--stream", "--dims=1", stdin=streamed(STEPS))
    assert_follows(result, STEPS[:13])
    assert result.returncode == 2
    assert b"the state is full (STATE_FULL): past is 13, and this build takes up to 12" in result.stderr


def test_files_give_and_take_a_state_that_is_cut_back(program, tmp_path):
    names = ["ids", "mask", "past.k", "past.v"]
    write(tmp_path, {f"{name}.npy": STEPS[12][name] for name in names})
    given = [tmp_path / f"{name}.npy" for name in names]
    assert invoke(program, "-i", *given, "-o", tmp_path, "--bench=0.01", "--profile").returncode == 0
    states = [tmp_path / f"state_{index}.npy" for index in range(2)]
    np.testing.assert_allclose(np.load(states[0]), STEPS[13]["past.k"], 2e-5, 2e-5)
    stream = ["--stream", "--dims=1", "-i", *states]
    assert_follows(invoke(program, *stream, "--state_length=5", stdin=streamed(STEPS[5:9])), STEPS[5:9])
    for words, phrase in [
        (["-i", *given[:2], *states], b"the state is full"),
        (["-i", *given[:2]], b"which the other sizes make 1;"),
        (["-i", *given[:3], states[1]], b"give one dimension two sizes"),
        (["-i", *given[:2], given[0]], b"but input 'past.k' is float32"),
        ([*stream, "--state_length=13"], b"give a whole number from 0 to 12"),
    ]:
        result = invoke(program, *words)
        assert result.returncode == 2
        assert phrase in result.stderr
    assert json.loads(invoke(program, "--bench=0.01", "--state_length=12").stdout)["runs"] > 1
    assert b"(1, 2, past, 16)" in invoke(program, "--info").stdout


@pytest.mark.real_tools
@pytest.mark.parametrize(("compiler", "flags"), [("gcc", []), ("clang", ["--state_type=BF16"])])
def test_the_c_api(tmp_path, compiler, flags):
    folder = harness.generate(MODEL, tmp_path, flags=FLAGS + flags).folder
    (folder / "caller.c").write_text((Path(__file__).parent / "lengths_caller.c.in").read_text())
    options = ["-std=c11", *harness.WARNINGS, "-fsanitize=address,undefined"]
    harness.execute(compiler, *options, "caller.c", "net.c", "-lm", cwd=folder)
    harness.execute(folder / "a.out")


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--state=future.*:past.*"], "no output 'future.*'; its outputs are: 'logits', 'present.k'"),
        (["--state=present.*:cache.*"], "no input 'cache.*'; its inputs are: 'ids', 'mask', 'past.k'"),
        (["--state=present.*:past.[k]"], "2 outputs and 1 input, and no input goes with 'present.v'"),
        (["--state=present*:past.*"], "no input goes with 'present.k', 'present.v', and no output goes with"),
        (["--state=past.*:present.*"], "the output comes first; write 'present.*:past.*'"),
        ([f"--state={PAIR}", "--state=present.k:past.v"], "'present.k' is in another pair too"),
        ([f"--state={PAIR}", "--last_row=present.k"], "is a state, which the next run needs whole"),
        ([f"--state={PAIR}", "--last_row=logit"], "no output 'logit' (did you mean 'logits'?)"),
        ([f"--state={PAIR}", "--last_row=logits:3"], "has no axis 3"),
        (["--dim=total=1..16", "--state_type=FP16"], "there is no --state"),
        ([f"--state={PAIR}", "--state_type=int8"], "float16"),
    ],
)
def test_refusals(tmp_path, flags, phrase):
    assert phrase in refusal(save(MODEL, tmp_path), *SIZES, *flags)


def test_the_suggested_sizes_let_the_state_grow(tmp_path):
    model = save(MODEL, tmp_path)
    suggested = refusal(model, f"--state={PAIR}").splitlines()[-1].split()
    assert "past=0..512" in suggested
    assert ingot("inspect", model, f"--state={PAIR}", *suggested).stdout.count("; in place") == 2


@pytest.mark.parametrize("flag", ["--dim=total=1..16", "--input_shape=mask:1,1~16"])
def test_a_range_for_the_total_gives_way(tmp_path, flag):
    result = ingot("inspect", save(MODEL, tmp_path), *FLAGS, flag)
    assert "the dimension 'total' is" in result.stderr
    assert result.stdout.count("; in place") == 2


def test_verify_follows_the_stream(tmp_path):
    model, steps = save(MODEL, tmp_path), recorded([4, 1, 2])
    files = {
        f"{index}/{kind}.npy": step[name]
        for index, step in enumerate(steps)
        for kind, name in (("input_0", "ids"), ("input_1", "mask"), ("output_0", "logits"))
    }
    assert verify(model, *FLAGS, "--data", write(tmp_path / "frames", files), "--gate=max_abs<=2e-5")[
        "passed"
    ]
    narrow = verify(model, *FLAGS, "--state_type=FP16", "--last_row=logits", "--gate=max_abs<=0")
    assert not narrow["passed"]


@pytest.mark.long
def test_a_description_for_several_targets_is_reproduced(tmp_path):
    settings = {"dim": ["seq=1..4", "past=0..12"], "state": PAIR, "state_type": "FP16", "last_row": "logits"}
    save(MODEL, tmp_path)
    (tmp_path / "net.json").write_text(json.dumps({"format": 1, "graph": "net.onnx", "settings": settings}))
    targets = f"--target={','.join(harness.TARGETS)}"
    assert ingot("build", "net.json", "-o", "out", targets, QUICK, cwd=tmp_path).returncode == 0
    assert ingot("reproduce", "out", cwd=tmp_path).returncode == 0
    program = harness.Program(tmp_path / "out", json.loads((tmp_path / "out/manifest.json").read_text()))
    results = {
        invoke(program, "--stream", "--dims=1", f"--target={target}", stdin=streamed(STEPS[:6])).stdout
        for target in harness.TARGETS
    }
    (logits,) = (np.frombuffer(result, np.float32).reshape(-1, 1, 1, WORDS) for result in results)
    np.testing.assert_allclose(logits, [step["logits"] for step in STEPS[:6]], atol=5e-3)
