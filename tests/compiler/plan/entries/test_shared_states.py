"""States that one entry writes and others read or append to, against ONNX Runtime carrying them by hand."""

import numpy as np
import pytest
from onnx import TensorProto

import harness
import ingot as package
from command_support import build, ingot, make_model, node, refusal, value
from compiler.plan.entries.entry_support import (
    MIXER,
    TABLE,
    WIDTH,
    WORDS,
    assert_close,
    constants,
    describe,
    reference,
)

HEADS = 2
IDS = value("ids", ["batch", "new"], TensorProto.INT64)
MEMORY, CACHE = (
    value("memory", ["batch", 3, WIDTH]),
    value("past.k", ["batch", HEADS, "past", WIDTH // HEADS]),
)
WEIGHTS = constants(
    table=TABLE, mixer=MIXER / 6, split=np.array([0, 0, HEADS, -1]), time=np.array([2]), first=np.array([0])
)
NEW_KEYS = [
    node("Gather", "table ids", "rows"),
    node("ReduceMean", "memory", "heard", axes=[1]),
    node("Add", "rows heard", "joined"),
    node("MatMul", "joined mixer", "mixed"),
    node("Reshape", "mixed split", "parted"),
    node("Transpose", "parted", "keys", perm=[0, 2, 1, 3]),
]
TOTAL = node("ReduceSum", "present.k time", "y")


def graph(nodes, inputs, *outputs):
    model = make_model(nodes, inputs, [value(name, None) for name in outputs], WEIGHTS)
    model.opset_import[0].version = 17
    return model


STEP = graph(
    [*NEW_KEYS, node("Concat", "past.k keys", "present.k", axis=2), TOTAL],
    [IDS, MEMORY, CACHE],
    "y",
    "present.k",
)
MODELS = {
    "encode": graph([node("MatMul", "x mixer", "encoded")], [value("x", ["batch", 3, WIDTH])], "encoded"),
    "first": graph(
        [*NEW_KEYS, node("Identity", "keys", "present.k"), TOTAL], [IDS, MEMORY], "y", "present.k"
    ),
    "chunk": STEP,
    "step": STEP,
    "total": graph([node("ReduceSum", "past.k time", "y")], [CACHE], "y"),
    "pick": graph(
        [node("Gather", "past.k places", "y", axis=2)], [CACHE, value("places", [2], TensorProto.INT64)], "y"
    ),
}
SETTINGS = {"dim": ["new=1..4", "past=0..8"], "state": ["encoded:memory", "present.*:past.*"]}
OWN = {"step": {"dim": "new=1"}}
RANDOM = np.random.default_rng(2)


class Pair:
    """A build and ONNX Runtime, which must agree after every run."""

    def __init__(self, folder, batch):
        self.model, self.batch, self.states = package.load(folder), batch, {}

    def run(self, name, **feed):
        taken = {port.name for port in MODELS[name].graph.input}
        expected = reference(MODELS[name], **feed, **{k: v for k, v in self.states.items() if k in taken})
        (actual,) = self.model.entries[name].run(None, feed)
        assert_close(actual, next(iter(expected.values())))
        for output, state in (("encoded", "memory"), ("present.k", "past.k")):
            self.states |= {state: expected[output]} if output in expected else {}

    def encode(self):
        self.run("encode", x=RANDOM.standard_normal((self.batch, 3, WIDTH)).astype(np.float32))

    def feed(self, name, count):
        self.run(name, ids=RANDOM.integers(0, WORDS, (self.batch, count)))

    def read(self):
        self.run("total")
        self.run("pick", places=np.array([-1, 0]))


@pytest.fixture(scope="module", params=["1", "1..3"])
def built(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("states")
    flags = "--cflags=-O1 -Wall -Wextra -Werror -Wno-misleading-indentation"
    manifest = build(
        describe(folder, MODELS, OWN, settings=SETTINGS),
        folder / "out",
        "--shared",
        "--dim",
        f"batch={request.param}",
        flags,
    )
    assert [state.get("in_place") for state in manifest["states"]] == [None, True]
    assert [(entry["reads"], entry["writes"]) for entry in manifest["entries"][:2]] == [
        ([], ["memory"]),
        (["memory"], ["past.k"]),
    ]
    return folder / "out", 1 if request.param == "1" else 2


def test_entries_write_append_to_and_read_one_state(built):
    pair = Pair(*built)
    for _ in range(2):  # the second time, `first` replaces a state that is full
        pair.encode()
        for name, count in (("first", 3), ("step", 1), ("chunk", 2), ("step", 1)):
            pair.feed(name, count)
            pair.read()
        pair.encode()
        pair.feed("chunk", 4)
        assert pair.model.state_length() == 11
        assert_close(pair.model.get_state()["past.k"], pair.states["past.k"])
        with pytest.raises(package.RunError, match="full"):
            pair.feed("step", 1)


def test_a_failed_run_and_a_cut_leave_the_state_right(built):
    pair = Pair(*built)
    pair.encode()
    pair.feed("first", 4)
    for name in ("first", "chunk"):
        with pytest.raises(package.RunError, match="index"):
            pair.model.entries[name].run(None, {"ids": np.array([[1, WORDS]] * pair.batch)})
        pair.read()
    pair.model.cut_state(2)
    pair.states["past.k"] = pair.states["past.k"][:, :, :2]
    pair.feed("step", 1)
    pair.model.reset()
    assert pair.model.state_length() == 0
    assert not pair.model.get_state()["memory"].any()


def test_the_binary_hands_states_on_in_files(built, tmp_path):
    folder, batch = built
    ids, x = (
        RANDOM.integers(0, WORDS, (batch, 1)),
        RANDOM.standard_normal((batch, 3, WIDTH)).astype(np.float32),
    )
    np.save(tmp_path / "ids.npy", ids)
    np.save(tmp_path / "x.npy", x)
    for words in (
        "--entry encode -i x.npy -o a",
        "--entry first -i ids.npy -i memory=a/state_0.npy -o b",
        "--entry step -i ids.npy b/state_0.npy b/state_1.npy -o c",
        "--entry step --state_length 5 --bench 0.01",
    ):
        harness.execute(folder / "net", *words.split(), cwd=tmp_path)
    memory = reference(MODELS["encode"], x=x)["encoded"]
    cache = reference(MODELS["first"], ids=ids, memory=memory)["present.k"]
    expected = reference(STEP, ids=ids, memory=memory, **{"past.k": cache})
    assert_close(np.load(tmp_path / "c" / "output_0.npy"), expected["y"])
    assert_close(np.load(tmp_path / "c" / "state_1.npy"), expected["present.k"])


def test_fixed_states_alone_and_narrow(tmp_path):
    models = {name: MODELS[name] for name in ("encode", "first")}
    path = describe(
        tmp_path, models, settings={"dim": "new=2", "state": "encoded:memory", "state_type": "FP16"}
    )
    model, x = (
        package.compile(path, cache=tmp_path / "cache"),
        RANDOM.standard_normal((1, 3, WIDTH)).astype(np.float32),
    )
    (encoded,) = model.entries["encode"].run(None, {"x": x})
    ids = np.array([[5, 7]])
    expected = reference(MODELS["first"], ids=ids, memory=encoded.astype(np.float16).astype(np.float32))
    for _ in range(2):
        assert_close(model.entries["first"].run(["y"], {"ids": ids})[0], expected["y"])


def test_one_entry_scatters_in_place_into_what_another_replaces(tmp_path):
    slots, row = value("slots", [4, WIDTH]), value("row", [1, WIDTH])
    put = make_model(
        [node("ScatterND", "slots place row", "changed"), node("Mul", "changed row", "y")],
        [slots, row],
        [value("y", None), value("changed", None)],
        constants(place=np.array([[2]])),
    )
    models = {
        "put": put,
        "fill": graph([node("Neg", "x", "changed")], [value("x", [4, WIDTH])], "changed"),
        "mix": graph([node("MatMul", "slots mixer", "changed")], [slots], "changed"),
    }
    path = describe(tmp_path, models, settings={"state": "changed:slots"})
    model, held = package.compile(path, cache=tmp_path / "cache"), np.zeros((4, WIDTH), np.float32)
    for name in ("put", "mix", "put", "fill", "put", "mix", "mix", "put"):
        ports = model.entries[name].get_inputs()
        feed = {port.name: RANDOM.standard_normal(port.shape).astype(np.float32) for port in ports}
        expected = reference(models[name], **feed, **({} if name == "fill" else {"slots": held}))
        assert_close(model.entries[name].run(None, feed)[0], next(iter(expected.values())))
        assert_close(model.get_state()["slots"], held := expected["changed"])


def test_lengths_of_one_name_stay_apart_and_those_that_grow_come_first(tmp_path):
    def appender(state, dimension):
        nodes = [
            node("Concat", f"old.{state} x", f"new.{state}", axis=0),
            node("ReduceSum", f"new.{state}", "y"),
        ]
        return graph(nodes, [value("x", [1]), value(f"old.{state}", [dimension])], "y", f"new.{state}")

    models = {
        "keep": graph([node("Neg", "x", "new.kept")], [value("x", ["n"])], "new.kept"),
        "recall": graph([node("ReduceSum", "old.kept", "y")], [value("old.kept", ["n"])], "y"),
        "left": appender("a", "n"),
        "right": appender("b", "n"),
        "right_again": appender("b", "m"),
    }
    path = describe(tmp_path, models, settings={"dim": ["n=0..3", "m=0..3"], "state": "new.*:old.*"})
    model, one = package.compile(path, cache=tmp_path / "cache"), {"x": np.ones(1, np.float32)}
    names = [length["name"] for length in model.manifest["lengths"]]
    assert names == ["n_2", "n_3", "n"]
    for name in ("keep", "left", "left", "right", "right_again", "right", "right_again"):
        model.entries[name].run(None, one)
    assert [model.state_length(name) for name in (None, *names)] == [2, 2, 4, 1]
    with pytest.raises(package.RunError, match="full: n_3 is 4"):
        model.entries["right_again"].run(None, one)
    model.cut_state(0, "n_3")
    assert [model.entries[name].run(None, one)[0].item() for name in ("left", "right")] == [3, 1]


def test_an_entry_alone_keeps_only_its_own_pairs(tmp_path):
    manifest = build(
        describe(tmp_path, MODELS, OWN, settings=SETTINGS),
        tmp_path / "out",
        "--entry",
        "step",
        "--no_compile",
    )
    assert [port["name"] for port in manifest["inputs"]] == ["ids", "memory"]
    assert [state["input"] for state in manifest["states"]] == ["past.k"]
    flags = ["--entry", "encode", "--no_compile", "--state_type", "FP16"]
    assert "states" not in build(tmp_path / "net.json", tmp_path / "encoder", *flags)


@pytest.mark.parametrize(
    ("own", "flags", "phrase"),
    [
        ({}, ["--state", "absent.*:past.*"], "absent.*"),
        ({"total": {"dim": "past=0..5"}}, [], "the same sizes or ranges"),
        ({"encode": {"dim": "batch=2"}}, [], "the same sizes or ranges"),
        ({"encode": {"output_type": "encoded:0:float16"}}, [], "give both one type"),
        ({"encode": {"cut_at": "x"}}, [], "has lost its partner"),
        ({"encode": {"last_row": "encoded:1"}}, [], "is a state"),
        ({"step": {"state": "y:ids"}}, [], "state is for all entries"),
    ],
)
def test_entries_that_disagree_are_refused(tmp_path, own, flags, phrase):
    assert phrase in refusal(describe(tmp_path, MODELS, own, settings=SETTINGS), *flags)


@pytest.mark.long
def test_the_tools_reach_states_that_an_entry_only_reads_or_writes(tmp_path):
    path = describe(tmp_path, MODELS, OWN, settings=SETTINGS)
    build(path, tmp_path / "out", "--cflags=-O0", "--measure_tilings=true")
    for name in MODELS:
        result = ingot(
            "verify",
            path,
            "--entry",
            name,
            "--build",
            tmp_path / "out",
            "--at=past=3" if name == "pick" else "--samples=2",
        )
        assert result.returncode == 0, result.stderr + result.stdout
