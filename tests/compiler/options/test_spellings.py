"""A plain name and its aliases are one setting, and what is stored has the released spelling."""

import json

import pytest

from command_support import add_model, assert_failed, ingot, save
from compiler.options.listing import describe, effects, flags, listed, refused


@pytest.fixture
def model(tmp_path):
    return save(add_model(), tmp_path)


def manifest(model, *words, **variables):
    result = ingot("build", model, "-o", model.parent / "out", "--no_compile", "--json", *words, **variables)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_both_spellings_give_one_manifest(model):
    (model.parent / "lists.json").write_text('{"white-list": {"to-add": ["Add"]}}')
    (model.parent / "rules.cfg").write_text("add::OutputDtype:float16")
    (model.parent / "ops.json").write_text('{"Add": {}}')
    pairs = [
        ("precision=mixed_hifloat8", "precision_mode_v2=mixed_hif8"),
        (f"precision_lists={model.parent}/lists.json", f"modify_mixlist={model.parent}/lists.json"),
        (f"node_dtypes={model.parent}/rules.cfg", f"customize_dtypes={model.parent}/rules.cfg"),
        (f"operator_dtypes={model.parent}/ops.json", f"op_info={model.parent}/ops.json"),
        ("float16_inputs=x", "input_fp16_nodes=x"),
        ("output_type=bfloat16", "output_type=BF16"),
        ("clip_weights=0", "is_weight_clip=0"),
        ("cut_at=add:0", "out_nodes=add:0"),
        ("fusion", "enable_autofuse=true"),
        ("fuse=concat", "autofuse_enable_pass=concat"),
        ("no_fuse=reduce", "autofuse_disable_pass=reduce"),
        ("always_round=Add", "autofuse_enhance_precision_blacklist=Add"),
        ("measure_tilings=false", "autofuse_enable_pgo=false"),
        ("runtime_extents", "experimental_enable_jit_executor_v2=true"),
        ("knob=arithmetic=winograd6", "knob=FIDELITY=HiFi2"),
        ("knob=conv_preset@add=rows3+fetch_both", "knob=CONV_CFG@add=h3db"),
        ("knob=image_resize=plain", "knob=HOST_SQUASH=reference"),
    ]
    plain = manifest(model, *(f"--{pair[0]}" for pair in pairs), INGOT_BANDED_TAIL="1")
    assert plain == manifest(model, *(f"--{pair[1]}" for pair in pairs), INGOT_TAIL_MK="1")
    assert plain["settings"]["precision_mode_v2"] == {"value": "mixed_hif8", "source": "command line"}
    assert plain["knob_requests"][2] == {"text": "CONV_CFG@add=h3db", "source": "command line"}
    assert "modify_mixlist" in plain["sources"]


def test_a_mode_that_only_the_older_flag_has_is_replayed(model):
    built = manifest(model, "--precision=float16_products")
    assert built["settings"]["precision_mode_v2"]["value"] == "allow_fp32_to_fp16"
    assert ingot("reproduce", model.parent / "out", "--inputs", model).returncode == 0


def test_a_later_source_wins_in_either_spelling(model):
    settings = {
        "precision_mode": "force_fp16",
        "fusion": True,
        "knobs": {"EPI": False, "whole_map_pixels": 7},
    }
    path = describe(model.parent, settings=settings, configurations={"own": {"precision": "mixed_float16"}})
    variables = {"AUTOFUSE_FLAGS": "--fusion=false", "INGOT_CONV_L1": "8"}
    recorded = manifest(path, *flags("epilogue=1"), **variables)["settings"]
    assert "precision_mode" not in recorded
    assert [
        tuple(recorded[key][part] for part in ("value", "source"))
        for key in ("precision_mode_v2", "enable_autofuse", "EPI", "CONV_L1")
    ] == [
        ("mixed_float16", "configuration"),
        (False, "environment"),
        (True, "command line"),
        (8, "environment"),
    ]


def test_conflicts_hold_across_spellings(model):
    twice = "EPI and epilogue are one setting"
    assert twice in refused(INGOT_EPI="0", INGOT_EPILOGUE="1")
    assert twice in refused(describe(model.parent, settings={"knobs": {"EPI": 0, "epilogue": 1}}))
    assert "long_epilogue needs EPI" in refused(*flags("EPI=0", "long_epilogue=1"))
    assert "both choose the mode" in refused("--precision=float16", "--precision_mode=force_fp16")
    assert "in both --fuse and --autofuse_disable_pass" in refused(
        "--fuse=reduce", "--autofuse_disable_pass=reduce"
    )
    fixed = ingot("ab", model, "--vary=epilogue=0", "--vary=EPI=1", "--knob=EPI=0")
    assert_failed(fixed, 2, "'epilogue' is also set for all variants")


@pytest.mark.parametrize(
    ("plain", "alias"), [("columns12", "w12"), ("fetch_inputs", "adb"), ("rows2+fetch_weights", "h2wdb")]
)
def test_presets(plain, alias):
    assert listed(*flags(f"conv_preset={plain}"))[0]["CONV_CFG"]["value"] == alias
    assert f"conv_preset = {plain} (" in ingot("knobs", *flags(f"CONV_CFG={alias}")).stdout


@pytest.mark.parametrize("text", ["rows2+", "+fetch_both", "lines2", "rows2fetch_both", "h2+fetch_both"])
def test_bad_presets(text):
    assert "is not a preset" in refused(*flags(f"conv_preset={text}"))


def test_a_models_knob_in_plain_words(tmp_path):
    own = {"form": "list", "parts": [0, 1], "default": "off", "sets": {"arithmetic@up{part}": "direct"}}
    knobs = listed(describe(tmp_path, knobs={"SUBPIXEL": own}), *flags("subpixel=1"))[0]
    assert effects(knobs["SUBPIXEL"]) == ["FIDELITY@up1=HiFi4"]


def test_help_leads_with_the_plain_name():
    text = " ".join(ingot("build", "--help").stdout.split())
    assert "--runtime_extents CHOICE Whether" in text
    assert "Also --experimental_enable_jit_executor_v2." in text
    assert "--precision_mode_v2 MODE" not in text
