"""The C says what each run-time size is, and why a check is there."""

import re

import numpy as np
import pytest

from ranged import Ranged


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    # The second name is one that ingot would give to a size of its own.
    g = Ranged(length=(1, 300), block_rows_1=(1, 300), side=(8, 40))
    x = g.tensor("length", 64)
    product = g.op("MatMul", x, g.weights(64, 64, scale=0.1))
    g.case("Softmax", product, axis=1)
    g.case("Concat", g.tensor(2, "length"), g.tensor(3, "block_rows_1"), axis=0)
    g.case("Relu", g.op("Reshape", g.tensor("side"), g.ints(-1, 2)))
    pooled = g.op("MaxPool", g.tensor(1, 8, "side", "side"), kernel_shape=[2, 2], strides=[2, 2])
    g.case("Conv", pooled, g.weights(16, 8, 3, 3, scale=0.1), strides=[2, 2])
    g.case("Neg", g.op("NonZero", g.tensor("length", dtype=np.int32)))
    sizes = [{"length": 7, "block_rows_1": 7, "side": 10}]
    return g.check(tmp_path_factory.mktemp("sizes"), sizes, sanitizers="").c_file.read_text()


@pytest.fixture(scope="module")
def calls(source):
    return source[source.index("static void run_model") : source.index("==== Vocabulary")]


def test_sizes_have_names_and_are_worked_out_once(source, calls):
    assert not re.findall(r"\bp\.size\b|\bsize_\d", source)
    assert "/* block_rows */ block_rows_2," in calls
    formulas = re.findall(r"const ptrdiff_t \w+ = (.*); /\* \d+ to \d+", calls)
    assert len(set(formulas)) == len(formulas) == calls.count("const ptrdiff_t")
    assert not re.findall(r"\*/ (?:LEAST|MOST)\(", calls)
    assert re.search(r"const ptrdiff_t extent_\w+ = .*/\* 0 to 300, and at most length \*/", calls)


def test_a_kernels_comment_lists_its_sizes(source):
    kernels = re.findall(r"(?s)/\*\n \* kernel_(.*?)\*/\nstruct \w+ \{(.*?)\};", source)
    assert kernels
    for comment, fields in kernels:
        listed = re.findall(r"p\.(\w+): ", comment.partition("Sizes:")[2])
        assert listed == re.findall(r"ptrdiff_t (\w+);", fields)
    assert "p.input_height: side / 2, 4 to 20" in source


def test_what_the_ranges_decide_is_not_tested(calls):
    assert not re.findall(r"MOST\(even_rows_\d, 1\)|\* \d+ > 1\b|(\w+) > 1 && \1 >=", calls)


def test_a_check_names_its_node_and_its_reason(calls):
    reasons = re.findall(r"\((\w+)\); otherwise, (.*) \*/\n *REQUIRE", calls)
    assert len(reasons) == calls.count("REQUIRE")
    assert dict(reasons).keys() == {"Concat", "Reshape"}
    assert dict(reasons)["Concat"] == "two axes that must match differ"
