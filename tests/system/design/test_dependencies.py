"""Data moves one way: a folder of the generator requires only itself and those before it."""

import re

from command_support import ROOT

GEN = ROOT / "gen"
ORDER = "host base options ir targets ops read source optimise kernels plan emit build tools cli".split()  # noqa: SIM905


def scripts():
    return {path.relative_to(GEN): path.read_text() for path in GEN.rglob("*.lua")}


def test_the_folders_are_those_of_the_architecture():
    assert sorted(path.name for path in GEN.iterdir()) == sorted(ORDER)
    assert re.findall(r"(?m)^\| `gen/(\w+)/` \|", (ROOT / "docs" / "architecture.md").read_text()) == ORDER


def test_no_folder_requires_a_later_one():
    backwards = [
        f"{path} requires {module}"
        for path, text in scripts().items()
        for module, folder in re.findall(r'require\("((\w+)[\w.]*)', text)
        if folder in ORDER[ORDER.index(path.parts[0]) + 1 :]
    ]
    assert not backwards, "\n".join(backwards)


def test_every_require_names_its_folder():
    """A computed name would escape the test above."""
    assert [
        str(path) for path, text in scripts().items() if re.search(r'(?<![.:\w])require\b(?!\(")[(,]', text)
    ] == []


def test_only_the_options_and_the_temporary_folder_read_the_environment():
    readers = {path for path, text in scripts().items() if "os.getenv" in text}
    assert {str(path) for path in readers if path.parts[0] != "options"} == {"build/temp_folder.lua"}
