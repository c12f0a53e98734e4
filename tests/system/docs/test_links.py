"""What the manual points to exists. tests/system/packaging checks the links of the installed copy."""

import re

import pytest

from command_support import ROOT
from system.docs import pages


@pytest.mark.parametrize("page", pages.PAGES, ids=pages.name_of)
def test_links_and_paths_resolve(page):
    assert pages.dead_links(page) == []
    paths = re.findall(r"(?<![\w/-])(?:gen|templates|tests|models|docs)/[\w./*-]*[\w/*]", page.read_text())
    # A word in capitals stands for a name of the reader's.
    named = [path for path in paths if not re.search(r"\b(?!README)[A-Z]{3,}\b", path)]
    assert [path for path in named if not any(ROOT.glob(path))] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*?\]\((docs/.*?)\) \|", (ROOT / "README.md").read_text())
    assert sorted(listed) == sorted(map(pages.name_of, ROOT.glob("docs/*.md")))


def test_dead_links_are_found(tmp_path):
    (tmp_path / "a.md").write_text("# It's `here`\n```sh\n# comment\n```\n")
    page = tmp_path / "b.md"
    page.write_text("# Top\n[1](a.md#its-here) [2](#top) [`3`](c.md) [4](a.md#comment) [5](#its-here)")
    assert pages.dead_links(page) == ["c.md", "a.md#comment", "#its-here"]
