"""Two models, and two configurations of one, in one program and on several threads at once."""

from pathlib import Path

import numpy as np

import harness
from graphs import Graph
from harness import execute

DRIVER = Path(__file__).with_name("several_models.c.in")
THREADS, ROUNDS = 2, 5
SHAPE = (1, 4, 9, 9)
RANDOM = np.random.default_rng(0)


def network(activation, channels):
    graph = Graph()
    x = graph.input(np.zeros(SHAPE, np.float32))
    for shape in ((channels, 4, 3, 3), (3, channels, 1, 1)):
        x = graph.op("Conv", x, graph.constant(RANDOM.normal(size=shape).astype(np.float32)))
        x = graph.op(activation, x)
    graph.output(x)
    return graph.model()


def test_they_link_into_c_and_cpp_and_run_at_once(tmp_path):
    first = network("Relu", 16)
    narrow = ["--precision_mode_v2", "mixed_float16", "--weights", "incbin"]
    builds = {
        "first": (first, harness.TARGETS[0], ["--weights", "incbin"]),
        "first_narrow": (first, "generic", narrow),
        "second": (network("Tanh", 7), harness.TARGETS[0], ["--weights", "inline"]),
    }
    includes, objects, expected = [], [], {}
    for name, (model, target, flags) in builds.items():
        program = harness.build(
            model, tmp_path, target=target, flags=["--name", name, *flags], sanitizers="thread"
        )
        includes.append(f"-I{program.folder}")
        objects.append(program.folder / "model.o")
        for thread in range(THREADS):
            x = RANDOM.normal(size=SHAPE).astype(np.float32)
            x.tofile(tmp_path / f"{name}.{thread}.in")
            expected[f"{name}.{thread}.out"] = np.tile(program.run([x])[0].ravel(), ROUNDS)
    for compiler, language, standard in (("gcc", "c", "c11"), ("g++", "c++", "c++11")):
        options = (f"-std={standard}", *harness.WARNINGS, *harness.sanitizer_flags("thread"), *includes)
        sources = ("-x", language, DRIVER, "-x", "none", *objects)
        execute(compiler, *options, *sources, "-lm", *harness.LINKING, "-o", "all", cwd=tmp_path)
        execute(tmp_path / "all", cwd=tmp_path)
        for file, wanted in expected.items():
            harness.assert_same_bits(np.fromfile(tmp_path / file, np.float32), wanted, f"{language}, {file}")
            (tmp_path / file).unlink()
