"""The knobs that a description declares: each form, and each mistake in a declaration."""

import pytest

from compiler.options.listing import describe, effects, flags, listed, refused

KNOBS = {
    "TERMS": {"default": 1, "sets": {"ACT_TERMS@body": "{value}"}},
    "SUBPIXEL": {
        "form": "list",
        "parts": [0, 1],
        "default": "all",
        "sets": {"SUBPIXEL@up{part}": True},
        "otherwise": {"SUBPIXEL@up{part}": False},
    },
    "PLAIN": {"form": "list", "parts": {"a": "x*", "bb": "y*"}, "default": "", "sets": {"EPI@{part}": 0}},
    "SHAPE": {
        "form": "letters",
        "parts": [0, 1],
        "within": "SUBPIXEL",
        "default": "--",
        "cases": {"-": {}, "s": {"SUBPIXEL_Z@up{part}": "s"}},
    },
    "CUT": {"form": "pairs", "parts": ["a", "b"], "default": "off", "sets": {"CONV_CFG@{part}": "{value}"}},
    "FID": {"form": "scoped", "parts": ["a", "b"], "default": "", "sets": {"FIDELITY@{part}": "{value}"}},
}


@pytest.fixture
def model(tmp_path):
    return describe(tmp_path, knob_prefix="NET", knobs=KNOBS)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("TERMS", "2", "ACT_TERMS@body=2"),
        ("SUBPIXEL", "1", "SUBPIXEL@up0=0 SUBPIXEL@up1=1"),
        ("SUBPIXEL", "10", "SUBPIXEL@up0=1 SUBPIXEL@up1=1"),
        ("SUBPIXEL", "0, 1", "SUBPIXEL@up0=1 SUBPIXEL@up1=1"),
        ("SUBPIXEL", "off", "SUBPIXEL@up0=0 SUBPIXEL@up1=0"),
        ("PLAIN", "bb", "EPI@y*=0"),
        ("PLAIN", "all", "EPI@x*=0 EPI@y*=0"),
        ("PLAIN", "", ""),
        ("SHAPE", "-s", "SUBPIXEL_Z@up1=s"),
        ("CUT", "b=h3db,a=adb", "CONV_CFG@a=adb CONV_CFG@b=h3db"),
        ("CUT", "off", ""),
        ("FID", "LoFi", "FIDELITY@a=LoFi FIDELITY@b=LoFi"),
        ("FID", "HiFi2:b", "FIDELITY@b=HiFi2"),
    ],
)
def test_forms(model, name, text, expected):
    for knobs, _ in (listed(model, *flags(f"{name}={text}")), listed(model, **{f"NET_{name}": text})):
        assert effects(knobs[name]) == expected.split()


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("TERMS=3", "--knob TERMS: '3' is not a choice; use one of 1, 2"),
        ("TERMS=off", "'off' is not a choice"),
        ("SUBPIXEL=012", "'2' is not a choice; list some of 0, 1, or write all or off"),
        ("PLAIN=a,,bb", "'' is not a choice"),
        ("SHAPE=s", "'s' is not 2 letters"),
        ("SHAPE=sx", "'x' is not a choice; use one of -, s"),
        ("CUT=db", "'db' is not TAG=VALUE"),
        ("CUT=c=db", "'c' is not a choice; use one of a, b"),
        ("CUT=a=db,a=db", "'a' is given twice"),
        ("CUT=a=x", "'x' is not a preset"),
        ("FID=HiFi5", "'HiFi5' is not a choice"),
        ("FID=LoFi:", "names no part"),
        ("FID=LoFi:c", "'c' is not a choice"),
        ("FID@a=LoFi", "a model's own knob chooses its nodes itself"),
        ("FIT=LoFi", "(did you mean 'FID'?)"),
    ],
)
def test_bad_values(model, assignment, message):
    assert message in refused(model, *flags(assignment))


def test_a_knob_is_listed_as_what_it_sets(model):
    knobs = listed(model, *flags("SUBPIXEL@other=0"))[0]
    facts = ("declared_by", "value", "default", "choices", "needs", "kind")
    assert [knobs["TERMS"][key] for key in facts] == ["model", 1, 1, [1, 2], ["bfloat16"], "gated"]
    assert (knobs["CUT"]["kind"], knobs["SHAPE"]["needs"]) == ("exact", ["SUBPIXEL"])
    assert (knobs["SUBPIXEL"]["declared_by"], knobs["SUBPIXEL"]["value"]) == ("model", "all")
    assert knobs["SUBPIXEL"]["groups"] == [{"target": "other", "value": False, "source": "command line"}]


def test_a_knob_keeps_within_another(model):
    knobs, said = listed(model, *flags("SHAPE=ss", "SUBPIXEL=1"))
    assert effects(knobs["SHAPE"]) == ["SUBPIXEL_Z@up1=s"]
    assert said == "ingot: notice: SHAPE does not apply to 0, which SUBPIXEL leaves out\n"


def test_exact_reaches_a_models_knobs(model):
    knobs, said = listed(model, "--exact", NET_FID="LoFi:a", NET_SHAPE="ss")
    assert [knobs[name]["value"] for name in ("SUBPIXEL", "FID")] == ["off", "off"]
    assert effects(knobs["SUBPIXEL"]) == ["SUBPIXEL@up0=0", "SUBPIXEL@up1=0"]
    assert effects(knobs["FID"]) == effects(knobs["SHAPE"]) == []
    assert "FID=LoFi:a from the environment gives way to --exact" in said
    assert "--knob SUBPIXEL: '0' changes rounding" in refused(model, "--exact", *flags("SUBPIXEL=0"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"default": None}, "the knob OWN is incomplete"),
        ({"sets": None}, "the knob OWN is incomplete"),
        ({"default": "c"}, "OWN: 'c' is not a choice"),
        ({"set": {}}, "(did you mean 'sets'?)"),
        ({"form": "lits"}, "(did you mean 'list'?)"),
        ({"form": "pairs"}, "nothing uses this knob's value"),
        ({"parts": None}, 'give OWN its "parts"'),
        ({"parts": []}, '"parts" names no part'),
        ({"parts": ["a", "a"]}, "'a' cannot name a part"),
        ({"parts": ["all"]}, "'all' cannot name a part"),
        ({"within": "OWN"}, "'OWN' is no earlier knob"),
        ({"cases": {"x": {}}}, "a list gives its parts no value"),
        ({"sets": {"EPY@{part}": 0}}, "'EPY' is not a knob"),
        ({"sets": {"EPI@{part}": 2}}, "'2' is not a choice"),
        ({"sets": {"EPI@{prat}": 0}}, "{prat} means nothing here"),
        ({"sets": {"EPI@{part}": "{value}"}}, "{value} means nothing here"),
    ],
)
def test_mistakes_in_a_declaration(tmp_path, changes, message):
    knob = {"form": "list", "parts": ["a", "b"], "default": "off", "sets": {"EPI@{part}": 0}} | changes
    said = refused(describe(tmp_path, knobs={"OWN": {k: v for k, v in knob.items() if v is not None}}))
    assert "net.json:" in said
    assert message in said


def test_names_must_suit_the_environment(tmp_path):
    assert "'own' cannot name a knob" in refused(describe(tmp_path, knobs={"own": KNOBS["TERMS"]}))
    assert "'a-b' cannot start a variable's name" in refused(describe(tmp_path, knob_prefix="a-b"))
