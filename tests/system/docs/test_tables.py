"""The generated parts of the manual agree with the declarations."""

import shutil

import pytest

from system.docs import renewal
from system.docs.tables import TABLES


def test_nothing_is_stale():
    stale = [path.name for path in renewal.stale()]
    assert not stale, f"run tests/system/docs/renew: the declarations have changed for {', '.join(stale)}"


def test_each_table_has_one_place():
    text = "".join(path.read_text() for path in renewal.MANUAL.glob("*.md"))
    assert sorted(place[2] for place in renewal.PLACE.finditer(text)) == sorted(TABLES)


@pytest.mark.parametrize(
    ("name", "word"),
    [("commands.md", "`--max_threads N`"), ("description.schema.json", '"max_threads"')],
)
def test_an_edit_is_found_and_undone(tmp_path, name, word):
    path = shutil.copytree(renewal.MANUAL, tmp_path / "docs") / name
    expected = renewal.renewed(path)
    path.write_text(expected.replace(word, word.upper()))
    assert path in renewal.stale(path.parent)
    assert renewal.renewed(path) == expected
