"""The C stays short and plain enough to review.

To renew the golden file:
PYTHONPATH=tests:tests/e2e ~/.cache/ingot/oracles/bin/python -m audit.test_readable
"""

import difflib
import re
import tempfile
from pathlib import Path

import pytest

from command_support import ROOT, build
from zoo.skipping import fetch_or_skip

# Not named .c, because the linters' rules are for code that people write.
GOLDEN = Path(__file__).with_name("digits.c.golden")
# Versions of clang-format break lines and comments in different places.
LAYOUT = re.compile(r"\\\n|\n +\*(?= )|\s")
FLAGS = ("--name=digits", "--target=avx2", "--weights=incbin", "--no_compile")


def generated(model, folder):
    build(model, folder, *FLAGS)
    return (folder / "digits.c").read_text()


def demo(folder):
    return generated(ROOT / "models/digits/model.onnx", folder)


@pytest.mark.real_tools
def test_the_demo_is_the_golden_file(tmp_path):
    golden, text = GOLDEN.read_text(), demo(tmp_path)
    changes = difflib.unified_diff(golden.splitlines(), text.splitlines(), lineterm="")
    is_same = LAYOUT.sub("", golden) == LAYOUT.sub("", text)
    assert is_same, "\n".join([*changes, __doc__])


@pytest.mark.real_tools
def test_resnet50_can_be_reviewed(tmp_path):
    text = generated(fetch_or_skip("resnet50") / "model.onnx", tmp_path)
    assert text.count("\n") < 12_000
    assert not re.findall(r"for \(\w+ (\w+) = 0; \1 < 1;", text)
    assert not re.findall(r"\b(?:kernel|at|weight)_\w+_[0-9a-f]{6}\b", text)
    assert "p.bias" in text
    assert "p.constant" not in text


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        GOLDEN.write_text(demo(Path(scratch)))
