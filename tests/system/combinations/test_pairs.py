"""Each feature works with each other feature and in each tool, or is refused as the manual says.

Builds take most of the time, so each has several features, and the builds between them have every pair.
"""

from itertools import combinations

import pytest

from command_support import ingot
from system.combinations import uses
from system.combinations.cases import Case, RefusedError
from system.combinations.table import FEATURES, LIMITS, TOOLS, combine

MOST_FEATURES = 4


def groups_with(wanted, *beside):
    """Groups of features that combine, also with what is `beside` them. Each wanted set is within one."""
    missing, groups = [set(each) for each in wanted if combine([*each, *beside])], []
    while missing:
        group = missing[0]
        for _ in range(MOST_FEATURES - len(group)):
            grown = [group, *(group | {name} for name in FEATURES if combine([*group, name, *beside]))]
            group = max(grown, key=lambda names: sum(each <= names for each in missing))
        groups.append(sorted(group))
        missing = [each for each in missing if not each <= group]
    return groups


@pytest.mark.long(but_one_in=16)
@pytest.mark.parametrize("features", groups_with(combinations(FEATURES, 2)), ids="+".join)
def test_features_combine(features, tmp_path):
    uses.build(Case(features, 0, tmp_path))


@pytest.mark.long(but_one_in=25)
@pytest.mark.parametrize(
    ("tool", "features"),
    [(tool, "+".join(group)) for tool in TOOLS for group in groups_with(combinations(FEATURES, 1), tool)],
)
def test_a_tool_takes_the_features(tool, features, tmp_path):
    getattr(uses, tool)(Case(features.split("+"), 0, tmp_path))


@pytest.mark.long(but_one_in=4)
@pytest.mark.parametrize(
    "features",
    ["entries+gears+ranges", "entries+image+extents", "growing_state+random_numbers", "tflite+gears"],
)
def test_invoke_takes_the_sizes_of_a_run(features, tmp_path):
    uses.build(Case([*features.split("+"), "io_in_workspace", "shared"], 0, tmp_path))


@pytest.mark.long
@pytest.mark.parametrize(
    ("use", "features"),
    [
        ("build", "entries+tflite+state+ranges"),
        ("build", "entries+tflite+state+ranges+qdq"),
        ("reproduce", "entries+int8+narrow"),
        ("verify_build", "entries+int8+gears"),
        ("tune", "entries+int8+ranges"),
        ("cmake", "entries+image+state"),
        ("verify_build", "entries+image"),
        ("tilings", "entries+image"),
    ],
)
def test_each_entry_has_its_own_files_variables_and_image(use, features, tmp_path):
    getattr(uses, use)(Case(features.split("+"), 0, tmp_path))


def test_two_entries_cannot_have_one_variable(tmp_path):
    case = Case(["entries", "tflite", "state"], 0, tmp_path)
    case.graphs["two"].path.write_bytes(case.graphs["one"].path.read_bytes())
    with pytest.raises(RefusedError, match="entry two: an earlier entry has a variable"):
        uses.build(case)


@pytest.mark.parametrize(
    ("one", "other", "error"),
    [(limit.one, other, limit.error) for limit in LIMITS for other in limit.others if limit.error],
)
def test_the_rest_is_refused_with_the_reason(one, other, error, tmp_path):
    use = getattr(uses, one if one in TOOLS else "build")
    with pytest.raises(RefusedError, match=error):
        use(Case({one, other} & FEATURES.keys(), 0, tmp_path))


@pytest.mark.parametrize("flag", ["--precision=float16", "--weight_type=int4"])
def test_what_needs_floats_says_so_to_a_model_of_integers(flag, tmp_path):
    result = ingot("inspect", Case(["tflite", "qdq"], 0, tmp_path).path, flag)
    assert f"{flag.partition('=')[0]} changes nothing here" in result.stderr
