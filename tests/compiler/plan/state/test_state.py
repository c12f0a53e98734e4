"""--state, in the binary, the C API, descriptions and `ingot verify`."""

import json

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

import command_support
import harness
from command_support import ingot, make_model, node, value
from compiler.plan.gears.gear_support import drawn, reference
from system.images import image_support
from system.images.image_support import invoke
from tools.verify.verifying import QUICK, outcome, verify, write

PAIRS = ["--state=h:1:h:0", "--state", "next:count"]

CALLER = """
#include "net.h"
#include <string.h>

enum { FRAMES = 6 };
typedef float Results[FRAMES][net_OUTPUT_0_ELEMENTS];

static int step(void *workspace, int stream, int frame, int64_t pick, Results results) {
    float x[net_INPUT_0_ELEMENTS];
    for (int i = 0; i < net_INPUT_0_ELEMENTS; i++) x[i] = (float)(i + frame) * (stream ? 0.1f : -0.2f);
    float *const y = results[frame];
    return workspace ? net_run_in(workspace, NULL, x, &pick, y) : net_run(x, &pick, y);
}

int main(void) {
    static Results alone[2], again[2];
    static unsigned char workspaces[2][net_WORKSPACE_BYTES + 1];
    for (int stream = 0; stream < 2; stream++) {
        for (int frame = 0; frame < FRAMES; frame++) step(NULL, stream, frame, 1, alone[stream]);
        if (*(const int32_t *)net_state(1) != FRAMES) return 1;
        net_reset();
    }
    for (int frame = 0; frame < FRAMES; frame++) step(NULL, 0, frame, 1, again[0]);
    if (memcmp(alone[0], again[0], sizeof(Results)) != 0) return 2;

    memset(workspaces, 0xff, sizeof workspaces);
    memset(again, 0, sizeof again);
    for (int stream = 0; stream < 2; stream++) net_reset_in(workspaces[stream] + 1);
    for (int frame = 0; frame < FRAMES; frame++)
        for (int stream = 0; stream < 2; stream++) {
            /* A failed run must not count. */
            if (step(workspaces[stream] + 1, 1, frame, 99, again[stream]) != net_INDEX_OUT_OF_RANGE) return 3;
            if (step(workspaces[stream] + 1, stream, frame, 1, again[stream]) != net_OK) return 4;
        }
    if (memcmp(alone, again, sizeof alone) != 0 || memcmp(alone[0], alone[1], sizeof(Results)) == 0) return 5;
    return net_state_in(workspaces[0] + 1, net_STATE_COUNT) == NULL && net_STATE_0_BYTES == 16 ? 0 : 6;
}
"""


def cell():
    """Two states of different types, with TensorFlow's names, among the other inputs and outputs."""
    constants = {"w": drawn(4, 4, seed=1), "one": np.int32(1)}
    nodes = [
        node("MatMul", "h:0 w", "turned"),
        node("Add", "turned x", "sum"),
        node("Tanh", "sum", "h:1"),
        node("Add", "count one", "next"),
        node("Cast", "next", "steps", to=TensorProto.FLOAT),
        node("Gather", "x pick", "picked"),
        node("Sum", "h:1 steps picked", "y"),
    ]
    inputs = [
        value("count", [], TensorProto.INT32),
        value("x"),
        value("h:0"),
        value("pick", [], TensorProto.INT64),
    ]
    outputs = [value("h:1"), value("y"), value("next", [], TensorProto.INT32)]
    return make_model(nodes, inputs, outputs, [numpy_helper.from_array(a, n) for n, a in constants.items()])


def recorded(frames):
    """Each step's inputs and outputs, from ONNX Runtime."""
    steps, state = [], {"h:0": np.zeros(4, np.float32), "count": np.array(0, np.int32)}
    for x in frames:
        inputs = {"count": state["count"], "x": x, "h:0": state["h:0"], "pick": np.array(1)}
        outputs = dict(zip(["h:1", "y", "next"], reference(cell(), **inputs), strict=True))
        state = {"h:0": outputs["h:1"], "count": outputs["next"]}
        steps.append(inputs | outputs)
    return steps


def streamed(steps):
    return b"".join(step["x"].tobytes() + step["pick"].tobytes() for step in steps)


def assert_follows(result, steps):
    np.testing.assert_allclose(
        np.frombuffer(result.stdout, np.float32).reshape(-1, 4), [s["y"] for s in steps], 1e-5
    )


STEPS = recorded(drawn(9, 4))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return harness.build(
        cell(), tmp_path_factory.mktemp("state"), flags=PAIRS, sanitizers="address,undefined"
    )


def test_a_stream_carries_the_state(program):
    assert [port["name"] for port in program.manifest["inputs"] + program.manifest["outputs"]] == [
        "x",
        "pick",
        "y",
    ]
    assert program.manifest["states"][0] == {
        "input": "h:0",
        "output": "h:1",
        "dtype": "float32",
        "shape": [4],
    }
    assert_follows(invoke(program, "--stream", stdin=streamed(STEPS)), STEPS)


def test_a_stream_that_ends_inside_a_frame(program):
    result = invoke(program, "--stream", stdin=streamed(STEPS)[:-3])
    assert_follows(result, STEPS[:-1])
    assert result.returncode == 2
    assert b"ends in frame 9, after 21 of its 24 bytes" in result.stderr


def test_files_give_and_take_the_state(program, tmp_path):
    write(tmp_path, {f"{name}.npy": STEPS[3][name] for name in ("x", "pick", "h:0", "count")})
    given = [
        tmp_path / "x.npy",
        tmp_path / "pick.npy",
        f"count={tmp_path / 'count.npy'}",
        tmp_path / "h:0.npy",
    ]
    assert invoke(program, "-i", *given, "-o", tmp_path, "--bench=0.01").returncode == 0
    states = [tmp_path / f"state_{index}.npy" for index in range(2)]
    assert_follows(invoke(program, "--stream", "-i", *states, stdin=streamed(STEPS[4:])), STEPS[4:])
    assert b"from standard input; drop its -i" in invoke(program, "--stream", "-i", f"x={given[0]}").stderr
    assert b"but input 'h:0' is float32 (4,)" in invoke(program, "--stream", "-i", states[1]).stderr


@pytest.mark.real_tools
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_resets_and_independent_workspaces(tmp_path, compiler):
    folder = harness.generate(cell(), tmp_path, flags=PAIRS).folder
    (folder / "caller.c").write_text(CALLER)
    flags = ["-std=c11", *harness.WARNINGS, "-fsanitize=address,undefined"]
    harness.execute(compiler, *flags, "caller.c", "net.c", "-lm", cwd=folder)
    harness.execute(folder / "a.out")


def accumulator(shape=(4,), outputs=("total",)):
    nodes = [node("Add", "x sum", "total"), node("Identity", "sum", "before")]
    return make_model(
        nodes, [value("x", shape), value("sum", shape)], [value(name, None) for name in outputs]
    )


@pytest.mark.parametrize(
    ("outputs", "flags", "dtype"),
    [
        (["total"], [], np.float32),
        (["total", "before"], [], np.float32),
        (["total", "before"], ["--output_type=FP16"], np.float16),
        (["total", "before"], ["--precision_mode_v2=fp16"], np.float32),
    ],
)
def test_what_is_shown(tmp_path, outputs, flags, dtype):
    """A state that is the only output stays one, and an output may be the old state itself."""
    frames = np.arange(12, dtype=np.float32).reshape(3, 4)
    program = harness.build(accumulator(outputs=outputs), tmp_path, flags=["--state=total:sum", *flags])
    expected = frames.cumsum(0) - (frames if "before" in outputs else 0)
    assert invoke(program, "--stream", stdin=frames.tobytes()).stdout == expected.astype(dtype).tobytes()


def test_states_that_swap(tmp_path):
    nodes = [node("Add", "a x", "new_b"), node("Identity", "b", "new_a"), node("Neg", "a", "y")]
    model = make_model(
        nodes, [value(name) for name in "xab"], [value(name) for name in ("y", "new_a", "new_b")]
    )
    program = harness.build(model, tmp_path, flags=["--state=new_a:a;new_b:b"])
    result = invoke(program, "--stream", stdin=np.repeat(np.float32([1, 2, 4, 8, 16]), 4).tobytes())
    assert np.frombuffer(result.stdout, np.float32)[::4].tolist() == [0, 0, -1, -2, -5]


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--state=y"], "'y' is not OUTPUT:INPUT"),
        (["--state=nxt:count"], "no output 'nxt' (did you mean 'next'?)"),
        (["--state=h:1:h"], "no input 'h'"),
        (["--state=count:next"], "the output comes first; write 'next:count'"),
        (["--state=y:x", "--state=h:1:x"], "'x' is in another pair too"),
        (
            ["--state=next:pick"],
            "'next', int32 [], cannot become input 'pick', int64 [], because their types",
        ),
        (["--state=h:1:h:0", "--input_fp16_nodes=h:0"], "their types differ"),
        (["--out_nodes=y;steps", "--state=steps:x"], "float32 [], cannot become input 'x', float32 [4]"),
    ],
)
def test_a_bad_pair(tmp_path, flags, phrase):
    assert phrase in command_support.refusal(command_support.save(cell(), tmp_path), *flags)


def test_a_state_needs_one_shape(tmp_path):
    path = command_support.save(accumulator(["n"]), tmp_path)
    flags = ["--state=total:sum", "--input_shape=x:-1", "--dynamic_dims=2;3"]
    assert "a state needs one shape" in command_support.refusal(path, *flags)
    inputs = [value("x"), value("keep", [4], TensorProto.BOOL)]
    path = command_support.save(make_model([node("Compress", "x keep", "y")], inputs), tmp_path)
    assert "depends on the data" in command_support.refusal(path, "--state=y:x", harness.PARTITIONING)


def test_gears_share_the_state(tmp_path):
    nodes = [node("ReduceSum", "x", "part"), node("Add", "part sum", "total")]
    model = make_model(nodes, [value("x", ["n"]), value("sum", [1])], [value("total", None)])
    for index, size in enumerate([2, 5, 2]):
        write(
            tmp_path / f"data/{index}",
            {"x.npy": np.ones(size, "f"), "total.npy": np.float32([[2, 7, 9][index]])},
        )
    flags = ["--state=total:sum", "--input_shape=x:-1", "--dynamic_dims=2;5", "--gate=identical"]
    assert verify(command_support.save(model, tmp_path), *flags, "--data", tmp_path / "data")["passed"]


def test_an_image_deployment_with_state_in_its_description(tmp_path):
    model = accumulator((1, 3, 2, 2))
    path = image_support.describe(tmp_path, model, {}, settings={"state": ["total:sum"]})
    pixels = image_support.frame(2, 2)
    result = invoke(harness.build(path, tmp_path), "--stream", "--raw=2x2", stdin=pixels.tobytes() * 2)
    first = pixels.transpose(2, 0, 1) / 255
    np.testing.assert_allclose(
        np.frombuffer(result.stdout, np.float32).reshape(2, 3, 2, 2), [first, 2 * first], 1e-6
    )


@pytest.mark.parametrize("names", ["x pick y", "x pick h:1 y next", "count x h:0 pick h:1 y next"])
def test_verify_takes_the_samples_as_frames(tmp_path, names):
    steps = STEPS[::2] if "count" in names else STEPS
    for index, step in enumerate(steps, 8):
        write(tmp_path / f"data/frame{index}", {f"{name}.npy": step[name] for name in names.split()})
    path, gate = command_support.save(cell(), tmp_path), ["--data", tmp_path / "data", "--gate=max_abs<=1e-5"]
    command_support.build(path, tmp_path / "out", QUICK, *PAIRS)
    command = ["verify", path, "--build", tmp_path / "out", "--json", *gate]
    assert outcome(ingot(*command))["passed"]
    (tmp_path / "data/frame9").rename(tmp_path / "data/frame99")
    assert outcome(ingot(*command))["passed"] == ("count" in names)


def test_errors_that_only_the_state_shows(tmp_path):
    """A float16 sum stops growing, which no single frame would show."""
    nodes = [node("MatMul", "x w", "part"), node("Add", "part sum", "total", name="add")]
    weights = [numpy_helper.from_array(np.eye(4, dtype=np.float32), "w")]
    path = command_support.save(
        make_model(nodes, [value("x"), value("sum")], [value("total")], weights), tmp_path
    )
    for folder, start in (("data", 2048), ("others", 4100)):
        frames = [start, *(0.5 + index / start for index in range(1, 30))]
        write(
            tmp_path / folder, {f"{index}.npy": np.full(4, x, np.float32) for index, x in enumerate(frames)}
        )
    flags = ["--state=total:sum", "--data", tmp_path / "data", "--gate=rel_l2<=0.002"]
    assert not verify(path, *flags, "--precision_mode_v2=fp16", "--enable_autofuse=false")["passed"]
    tuned = ingot(
        "tune", path, *flags, "--held_out", tmp_path / "others", "-o", tmp_path / "tuned", "--json", QUICK
    )
    assert [each["name"] for each in json.loads(tuned.stdout)["nodes"]["wider"]] == ["add"]


def test_profile_guided_tiling_compares_trials_on_equal_streams(tmp_path):
    """This state never settles, so each number of runs gives other outputs."""
    nodes = [node("MatMul", "x w", "turned"), node("Add", "turned total", "next"), node("Neg", "next", "y")]
    model = make_model(
        nodes,
        [value("x", [1, 4]), value("total", [1, 4])],
        [value("y", [1, 4]), value("next", [1, 4])],
        [numpy_helper.from_array(drawn(4, 4, seed=1), "w")],
    )
    path = tmp_path / "sum.onnx"
    path.write_bytes(model.SerializeToString())
    flags = ["--state=next:total", "--autofuse_enable_pgo=true", "--log=info"]
    result = ingot("build", path, "-o", tmp_path / "out", *flags)
    assert result.returncode == 0, result.stderr
    assert "timing tilings" in result.stderr
    assert "changed the outputs' bits" not in result.stderr
