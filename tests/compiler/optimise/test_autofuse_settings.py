"""The string of autofuse items as people type it, the flag of each item, and every restriction."""

import json

import pytest

from command_support import add_model, assert_failed, ingot, refusal, save
from compiler.optimise.fusing import BLACKLIST, OFF

ON = "--enable_autofuse=true"
ENABLE, DISABLE = "--autofuse_enable_pass", "--autofuse_disable_pass"
PGO, PARTITIONS = "--autofuse_enable_pgo", "--experimental_enable_jit_executor_v2"
LARGEST = 2**64 - 1


@pytest.fixture
def model(tmp_path):
    return save(add_model(), tmp_path)


def resolved(model, *flags, **variables):
    """The value and the source of each setting by its flag, and what was printed."""
    result = ingot("build", *flags, model, "-o", model.parent / "out", "--no_compile", "--json", **variables)
    assert result.returncode == 0, result.stderr
    settings = json.loads(result.stdout)["settings"]
    return {f"--{name}": (each["value"], each["source"]) for name, each in settings.items()}, result.stderr


def test_a_plain_build_fuses_everything(model):
    settings, printed = resolved(model)
    expected = {
        "--enable_autofuse": True,
        ENABLE: ["reduce", "concat"],
        DISABLE: [],
        BLACKLIST: [],
        "--recomputation_threshold": 1,
        "--max_fusion_size": 64,
        PGO: False,
        PARTITIONS: True,
    }
    assert {flag: settings[flag] for flag in expected} == {k: (v, "default") for k, v in expected.items()}
    assert printed == ""


@pytest.mark.parametrize(
    "text",
    [
        f"{ON};{ENABLE}=reduce,concat;{BLACKLIST}=Le,Where",
        f'"{ON} {ENABLE}=reduce,concat {BLACKLIST}=Le,Where"',
        f"  {ON} ;; {ENABLE}='reduce, concat';\r\n{BLACKLIST} = Le,Where,Le;\r\n",
        f"{DISABLE}= {ON};{ENABLE}=reduce,concat,;{BLACKLIST}=Le,Where",
        "--Enable-Autofuse=TRUE;autofuse_enable_pass=Reduce,CONCAT;" + BLACKLIST + "=LE,where",
        f"{OFF};--enable_autofuse;{ENABLE}=reduce,concat;{BLACKLIST}=Le,Where",
    ],
)
def test_the_string_as_people_type_it(model, text):
    settings, printed = resolved(model, AUTOFUSE_FLAGS=text)
    assert settings["--enable_autofuse"] == (True, "environment")
    assert settings[ENABLE] == (["reduce", "concat"], "environment")
    assert settings[BLACKLIST] == (["Le", "Where"], "environment")
    assert "$AUTOFUSE_FLAGS" in printed


def test_a_string_replaces_the_whole_and_a_flag_one_item(model):
    outer = {"AUTOFUSE_FLAGS": f"{ON};{DISABLE}=reduce,concat;--max_fusion_size=5"}
    settings, _ = resolved(model, "--autofuse_flags", ON, **outer)
    assert settings[ENABLE] == ([], "command line")
    assert settings["--max_fusion_size"] == (64, "default")
    settings, _ = resolved(model, ENABLE, "concat", **outer)
    assert (settings[ENABLE][0], settings[DISABLE][0]) == (["concat"], ["reduce"])
    assert settings["--max_fusion_size"] == (5, "environment")
    settings, _ = resolved(model, "--ignore_env", DISABLE, "concat", f"--max_fusion_size={LARGEST}", **outer)
    assert settings[ENABLE] == (["reduce"], "command line")
    assert settings["--max_fusion_size"] == (str(LARGEST), "command line")


@pytest.mark.parametrize("words", [[PARTITIONS], [PARTITIONS, "--exact"], [PARTITIONS, "true"]])
def test_a_boolean_flag_needs_no_value(model, words):
    settings, _ = resolved(model, "--disable_rewrite=mask_zero,widen_dtype", *words)
    assert settings[PARTITIONS] == (True, "command line")
    assert settings["--disable_rewrite"][0] == ["mask_zero", "widen_dtype"]


def test_items_are_void_without_autofuse(model):
    _, printed = resolved(model, "--autofuse_flags", f"{ENABLE}=reduce;{PGO}=true", "--max_fusion_size=3")
    assert f"warning: automatic fusion is off, so {ENABLE}, --max_fusion_size, {PGO} have no" in printed
    assert not (model.parent / "out" / "tiling.json").exists()
    assert resolved(model, OFF, PARTITIONS)[1] == ""


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("--enable_autofuze=true", "'enable_autofuze' is not a key (did you mean 'enable_autofuse'?)"),
        ("--enable_autofuse=yes", "--enable_autofuse: 'yes' is not a choice"),
        ("--max_fusion_size", "--max_fusion_size has no value"),
        (f"--max_fusion_size={LARGEST + 1}", f"not a whole number from 0 to {LARGEST}"),
        ("--max_fusion_size=-1", "not a whole number"),
        ("--recomputation_threshold=256", "not a whole number from 0 to 255"),
        (f"{ENABLE}=reduse", "did you mean 'reduce'?"),
        (f"{ENABLE}=reduce,concat;{DISABLE}=concat", "the pass concat is in both"),
        (f"{BLACKLIST}=Add,Sigmod", "'Sigmod' is no operator (did you mean 'Sigmoid'?)"),
        *[
            (f"{BLACKLIST}=all,{name}", "always computed in float32")
            for name in ("Sum", "mean", "ReduceProd")
        ],
    ],
)
def test_a_bad_item_is_refused_with_its_place(model, text, phrase):
    assert_failed(
        ingot("inspect", model, AUTOFUSE_FLAGS=f"{ON};{text}"), 2, "error: $AUTOFUSE_FLAGS: ", phrase
    )


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ([PGO, "--tiling=tiling.json"], "keep one"),
        ([f"{ENABLE}=reduce", f"{DISABLE}=reduce"], "the pass reduce is in both"),
        (["--max_extent=a=b=4", f"{PARTITIONS}=false"], f"which {PARTITIONS}=false forbids"),
        (["--max_extent=4"], "'4' is not NODE=N"),
        (["--disable_rewrite=mask_zeros"], "did you mean 'mask_zero'?"),
        ([f"{BLACKLIST}=Prod"], f"{BLACKLIST}: 'Prod' is always"),
    ],
)
def test_bad_flags_are_refused(model, flags, phrase):
    assert phrase in refusal(model, *flags)


def test_inspect_takes_profiling_only_from_the_string(model):
    assert_failed(ingot("inspect", model, AUTOFUSE_FLAGS=f"{ON};{PGO}=true"), 0, f"{PGO} has no effect")
    assert_failed(ingot("inspect", model, PGO), 2, "concerns only `ingot build`")
