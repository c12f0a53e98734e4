"""Every knob, on a small network of SceneSeg's shape.

To save compilations, several knobs change in one run. TEST_FULL_SCENESEG=1 takes the full network, with the
zoo's weights.
"""

import numpy as np
import pytest

from compiler.options.listing import as_text, listed
from compiler.options.sceneseg import DESCRIPTION, Network, without_comments_and_names
from harness import assert_same_bits

pytestmark = pytest.mark.xdist_group("sceneseg_knobs")

# The defaults of the Tenstorrent port.
PORT = dict(
    word.split("=", 1)
    for word in [
        "WEIGHT_TERMS=2",
        "ACT_TERMS=2",
        "EPI=1",
        "TERM_STACK=exact",
        "DW_KERNEL=1",
        "DW_STAGE=1",
        "DW_WPACK=1",
        "EPI_SPLIT=1",
        "CLASS_KERNEL=1",
        "CONV_L1=3200",
        "SUBPIXEL=01234",
        "SUBPIXEL_Z=ssspr",
        "DEC_W1=1,3,5,7,9,10",
        "S1_W1=bbbbb",
        "W1_EXTRA=ctx",
        "S1_SHARDED=all",
        "DEC_FID=HiFi3",
        "EPI_BIAS_LOCAL=1",
        "STEM_KERNEL=1",
        "SE_KERNEL=1",
        "TAIL_MK=0",
        "INPUT_LAYOUT=rows",
        "HOST_SQUASH=numba",
        "CONV_CFG=dl1=db,dl3=db,dl5=h3db,z0=db,z1=db,z2=db,s0=db,s1=db,s2=db,s3=db,ctx=db",
        "HOST_SQUASH_THREADS=4",
        "LOAD_BIAS_HASH=1",
        "HOST_POST=numba",
    ]
)

# Changes to `published`. No knob in a run hides another.
SAME_LOGITS = [
    "EPI_SPLIT=0 DW_STAGE=0 S1_SHARDED=skip CONV_CFG=off HOST_SQUASH_THREADS=0 TERM_STACK=off",
    "DW_WPACK=0 S1_SHARDED=off CONV_CFG=dl7=w3adb,dl9=h2wdb,z3=h2,s3=w2db,mrg=h4 HOST_SQUASH=numpy",
    "EPI=0 CONV_L1=0 HOST_SQUASH_THREADS=1",
]
SAME_CLASSES = ["CLASS_KERNEL=0 HOST_POST=numpy CONV_L1=1000000"]
GATED = [
    "DEC_W1=0,1,10 W1_EXTRA=all S1_W1=zs-b- SUBPIXEL_Z=qtepe DEC_FID=LoFi TAIL_MK=1 TERM_STACK=all",
    "WEIGHT_TERMS=1 SUBPIXEL=13 DEC_FID=HiFi2:s1,dec DW_KERNEL=0 SE_KERNEL=0 STEM_KERNEL=0",
    "ACT_TERMS=1 FIDELITY=HiFi4 FOLD_BN=0",
]
EVERY_RUN = SAME_LOGITS + SAME_CLASSES + GATED


def changes(groups):
    return [change for run in groups for change in run.split()]


def by_knob(groups):
    """The first change to each."""
    return {change.split("=")[0]: change for change in reversed(changes(groups))}


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return Network(tmp_path_factory.mktemp("sceneseg"))


def agreement(network, config, *knobs):
    reference = network.outputs("fp32")[0]
    assert np.bincount(reference.ravel()).max() < 0.9 * reference.size, "one class would agree with anything"
    share = np.mean(network.outputs(config, *knobs)[0] == reference)
    print(config, *knobs, f"agrees on {share:.5f}")
    return share


def test_every_knob_is_tried():
    knobs = listed(DESCRIPTION)[0].values()
    exact, gated = ({knob["name"] for knob in knobs if knob["kind"] == kind} for kind in ("exact", "gated"))
    # TERM_STACK is gated for its value `all` alone.
    assert by_knob(SAME_LOGITS + SAME_CLASSES).keys() - {"TERM_STACK"} == exact
    assert by_knob(GATED).keys() == gated


def test_published_has_the_ports_defaults():
    knobs = listed(DESCRIPTION, "--config", "published")[0]
    assert {name: as_text(knobs[name]["value"]) for name in PORT} == PORT


def test_the_ports_variables_give_the_published_build(network):
    variables = {f"SCENESEG_{name}": text for name, text in PORT.items()}
    published = network.build("published", ["CONV_L1=3200"], "--no_compile").manifest
    pinned = network.build("published", [], "--no_compile", **variables).manifest
    assert {pinned["settings"][name]["source"] for name in PORT} == {"environment"}
    with_settings = {"report.html": ""}
    assert pinned["files"] | with_settings == published["files"] | with_settings


@pytest.mark.parametrize("change", sorted(by_knob(EVERY_RUN).values()))
@pytest.mark.long(but_one_in=5)
def test_a_knob_changes_the_code(network, change):
    before, after = (network.generated("published", *knobs) for knobs in ([], [change]))
    is_same = without_comments_and_names(before) == without_comments_and_names(after)
    assert not is_same


def test_other_names_are_no_change_of_the_code(network):
    before, after = (
        network.generated("published"),
        network.build("published", [], "--no_compile", "--name=other"),
    )
    is_same = without_comments_and_names(before) == without_comments_and_names(after)
    assert is_same
    assert before.manifest["files"] != after.manifest["files"]


@pytest.mark.parametrize("run", SAME_LOGITS)
@pytest.mark.long(but_one_in=3)
def test_exact_knobs_keep_the_logits(network, run):
    (actual,), (expected,) = (
        network.outputs("published", *knobs, logits=True) for knobs in (run.split(), [])
    )
    assert np.isfinite(expected).all()
    assert_same_bits(actual, expected)


@pytest.mark.parametrize("run", SAME_CLASSES)
def test_exact_knobs_keep_the_maps(network, run):
    for actual, expected in zip(
        network.outputs("published", *run.split()), network.outputs("published"), strict=True
    ):
        assert_same_bits(actual, expected)


@pytest.mark.parametrize(("config", "least"), [("published", 0.99), ("fast", 0.995)])
def test_configurations_pass_their_gates(network, config, least):
    assert agreement(network, config) >= least


@pytest.mark.parametrize("run", GATED)
@pytest.mark.long(but_one_in=3)
def test_gated_knobs_pass_the_gate(network, run):
    assert agreement(network, "published", *run.split()) >= 0.99
