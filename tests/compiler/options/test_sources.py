"""Where a knob's value comes from, how it is checked, and what its needs do to it."""

import pytest

from command_support import ingot
from compiler.options.listing import as_text, describe, flags, listed, refused


def state(entry):
    return entry["value"], entry["source"]


def test_later_sources_win(tmp_path):
    model = describe(
        tmp_path,
        knob_prefix="NET",
        settings={"knobs": {"CONV_L1": 1}},
        configurations={"default": {}, "own": {"knobs": {"CONV_L1": 2}}},
    )

    def chosen(*words, **variables):
        return state(listed(*words, **variables)[0]["CONV_L1"])

    own = (model, "--config", "own")
    assert chosen() == (3200, "default")
    assert chosen(model) == (1, "description")
    assert chosen(*own) == (2, "configuration")
    assert chosen(*own, INGOT_CONV_L1="3") == (3, "environment")
    assert chosen(*own, INGOT_CONV_L1="3", NET_CONV_L1="4") == (4, "environment")
    assert chosen(*own, *flags("CONV_L1=9", "CONV_L1=5"), NET_CONV_L1="4") == (5, "command line")
    assert chosen(*own, "--ignore_env", NET_CONV_L1="bad") == (2, "configuration")
    assert chosen(NET_CONV_L1="4") == (3200, "default")


def test_the_environment_is_printed_and_its_slips_are_warned_of(tmp_path):
    model = describe(tmp_path, knob_prefix="NET")
    variables = {"NET_TAIL_MK": "1", "NET_TAIL_MQ": "1", "INGOT_NOTHING": "", "NETWORK": "up"}
    assert listed(model, **variables)[1].splitlines() == [
        "ingot: notice: TAIL_MK is '1', from $NET_TAIL_MK in the environment",
        "ingot: warning: $INGOT_NOTHING names no knob, so it has no effect; see `ingot knobs`",
        "ingot: warning: $NET_TAIL_MQ names no knob (did you mean 'NET_TAIL_MK'?), so it has no effect; "
        "see `ingot knobs`",
    ]
    assert listed(model, "--ignore_env", **variables)[1] == ""


@pytest.mark.parametrize(("text", "value"), [("0", False), ("1", True), ("false", False), ("True", True)])
def test_booleans(text, value):
    assert listed(INGOT_SE_KERNEL=text)[0]["SE_KERNEL"]["value"] is value


def test_an_empty_value_is_a_value(tmp_path):
    model = describe(tmp_path, settings={"knobs": {"CONV_CFG": "db"}})
    assert state(listed(model, INGOT_CONV_CFG="")[0]["CONV_CFG"]) == ("", "environment")
    assert "$INGOT_EPI: '' is not a choice" in refused(INGOT_EPI="")


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("EPI", "--knob: 'EPI' is not NAME=VALUE"),
        ("EPY=1", "--knob EPY: 'EPY' is not a knob (did you mean 'EPI'?)"),
        ("EPI=yes", "--knob EPI: 'yes' is not a choice; use one of 0, 1, false, true"),
        ("WEIGHT_TERMS=3", "'3' is not a choice; use one of 1, 2"),
        ("FIDELITY=hifii2", "(did you mean 'HiFi2'?)"),
        ("CONV_L1=-1", "'-1' is not a whole number"),
        ("CONV_CFG=h0", "'h0' is not a preset"),
        ("INPUT_LAYOUT=columns", "use one of rows, pixels"),
        ("HOST_POST@a=fast", "HOST_POST has one value for the whole model"),
        ("EPI@=0", "nothing follows the @"),
    ],
)
def test_bad_values(assignment, message):
    assert message in refused(*flags(assignment))


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        ({"EPI": 2}, "net.json:6: EPI: '2' is not a choice"),
        ({"EPY": 1}, "net.json:6: EPY: 'EPY' is not a knob"),
        ({"EPI": [1]}, "net.json:6: the value of 'EPI' is a list"),
        (["EPI=0"], "net.json:5: the value of 'knobs' is a list"),
    ],
)
def test_a_bad_value_in_a_description_is_refused_even_when_overridden(tmp_path, knobs, message):
    assert message in refused(describe(tmp_path, settings={"knobs": knobs}), *flags("EPI=1"))


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        ({"EPY": 1}, "EPY: 'EPY' is not a knob"),
        ({"EPI": 2}, "EPI: '2' is not a choice"),
        ({"OWN": "HiFi9"}, "OWN: 'HiFi9' is not a choice"),
        (["EPI=0"], "the value of 'knobs' is a list"),
    ],
)
def test_a_slip_in_another_configuration_is_refused(tmp_path, knobs, message):
    own = {"OWN": {"default": "HiFi3", "sets": {"FIDELITY": "{value}"}}}
    path = describe(tmp_path, knobs=own, configurations={"default": {}, "other": {"knobs": knobs}})
    assert message in refused(path)


def test_dependants_follow_a_need_that_a_later_source_switches_off():
    knobs, said = listed(*flags("EPI=0"), INGOT_EPI_SPLIT="1")
    for name, spelled in (("EPI_SPLIT", "EPI_SPLIT"), ("CLASS_KERNEL", "class_epilogue")):
        assert state(knobs[name]) == (False, "command line")
        assert f"notice: {spelled} goes off, because it needs EPI" in said


def test_a_knob_that_cannot_have_its_need_is_refused():
    message = "EPI_SPLIT needs EPI, which is switched off by "
    assert message + "--knob EPI" in refused(*flags("EPI=0", "EPI_SPLIT=1"))
    assert message + "$INGOT_EPI" in refused(INGOT_EPI="0", INGOT_EPI_SPLIT="1")
    assert message + "$INGOT_EPI" in refused(*flags("EPI_SPLIT=1"), INGOT_EPI="0")


@pytest.mark.parametrize(
    ("name", "asked", "left"),
    [
        ("FIDELITY", "HiFi2", "HiFi4"),
        ("SUBPIXEL", 1, False),
        ("STEM_KERNEL", 1, False),
        ("TERM_STACK", "all", "exact"),
    ],
)
def test_exact_turns_off_the_gated_rewrites(name, asked, left):
    knobs, said = listed("--exact")
    assert (knobs[name]["value"], said) == (left, "")
    knobs, said = listed("--exact", **{f"INGOT_{name}": str(asked)})
    assert state(knobs[name]) == (left, "command line")
    assert f"{name}={asked} from the environment gives way to --exact" in said
    for key in (name, f"{name}@conv"):
        assert "which --exact forbids" in refused("--exact", *flags(f"{key}={asked}"))


def test_inert_knobs_say_so():
    inert = [entry for entry in listed()[0].values() if entry["kind"] == "inert"]
    assert [entry["name"] for entry in inert] == ["EPI_BIAS_LOCAL", "INPUT_LAYOUT", "LOAD_BIAS_HASH"]
    for entry in inert:
        said = listed(*flags(f"{entry['name']}={as_text(entry['choices'][0])}"))[1]
        assert said == f"ingot: notice: {entry['name']} has no effect on a CPU\n"


def test_no_gated_knob_needs_an_exact_one():
    knobs = listed()[0]
    for entry in knobs.values():
        kinds = {knobs[need]["kind"] for need in entry["needs"] if need != "bfloat16"}
        assert entry["kind"] != "gated" or "exact" not in kinds


def test_the_listing_for_people():
    assert (
        "long_epilogue = 0 (command line)\nlong_epilogue@head.* = 1 (command line)\n"
        "  exact; default 1; takes 0|1; needs epilogue; also EPI_SPLIT\n"
        in ingot("knobs", *flags("EPI_SPLIT@head.*=1", "EPI_SPLIT=0")).stdout
    )
    assert "cannot read the file" in refused("absent.onnx")


def test_what_the_listing_does_not_use_is_named():
    _, said = listed("--exact", "--weights_file=absent", "--state=a:b", *flags("EPI@absent*=0"))
    assert "does not depend on --weights_file, --state\n" in said
    assert "checks that 'absent*' matches a node" in said
    assert listed("--exact", *flags("EPI_SPLIT=0"))[1] == ""
