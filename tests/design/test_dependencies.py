"""Data moves one way: no folder of the generator requires one that comes after it."""

import re

from command_support import ROOT

GEN = ROOT / "gen"
STAGES = (
    ("ir", "targets", "gears"),
    ("import", "image", "ops", "slow_paths", "precision"),
    ("passes", "kernels", "tiling", "emit", "report"),
    ("driver",),
    ("reproduce", "accuracy"),
    ("layers", "tune"),
    ("cli",),
)
# Every stage reads these. They in turn read the compiler's names for things, such as its passes.
SETTINGS = ("config", "knobs", "description")
PLACES = {folder: place for place, folders in enumerate(STAGES) for folder in folders}


def scripts():
    return {path.relative_to(GEN): path.read_text() for path in GEN.rglob("*.lua")}


def place_of(path):
    if str(path) == "main.lua":
        return len(STAGES)
    return PLACES["passes"] if path.parts[0] in SETTINGS else PLACES.get(path.parts[0], 0)


def test_every_folder_has_a_place():
    assert {path.parts[0] for path in scripts() if len(path.parts) > 1} == {*PLACES, *SETTINGS, "host"}


def test_no_folder_requires_a_later_one():
    backwards = [
        f"{path} requires {folder}"
        for path, text in scripts().items()
        for folder in re.findall(r'require\("(\w+)', text)
        if PLACES.get(folder, 0) > place_of(path)
    ]
    assert not backwards


def test_only_the_settings_and_the_staging_folder_read_the_environment():
    readers = {str(path) for path, text in scripts().items() if "os.getenv" in text}
    assert readers == {"config/settings.lua", "config/home.lua", "knobs/requests.lua", "emit/staging.lua"}
