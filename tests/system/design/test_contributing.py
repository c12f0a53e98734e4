"""The contributor page's examples are the real code, and its claims about files hold."""

import re

import pytest

from command_support import ROOT

SOURCES = {
    str(path.relative_to(ROOT)): path.read_text()
    for folder in ("gen", "templates", "runtime")
    for path in (ROOT / folder).rglob("*")
    if path.is_file()
}
EXAMPLES = re.findall(
    r"(?s)`(gen/\S+)`[^`]*(?:`\w+`[^`]*)*```lua\n(.*?)```", (ROOT / "docs/contributing.md").read_text()
)


def test_the_examples_are_in_the_files_that_the_page_names():
    assert len(EXAMPLES) == 3
    for path, example in EXAMPLES:
        assert example in SOURCES[path], path


@pytest.mark.parametrize(("name", "count"), [("ImageScaler", 1), ("FOLD_BN", 1), ("banded_tail", 3)])
def test_no_other_file_knows_them(name, count):
    assert sum(name in text for text in SOURCES.values()) == count
