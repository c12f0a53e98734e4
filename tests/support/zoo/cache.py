"""Keeps exported networks in the user's cache, and exports those that are missing or outdated."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

SUPPORT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ingot" / "zoo"
# Other projects' trained models, which may lie beside the repository.
THIRD_PARTY = SUPPORT.parents[2] / "shared" / "data" / "models"

VISION_TRANSFORMERS = ("swin_t", "hub_dinov2", "hub_detr")
NAMES = (
    "resnet18",
    "resnet50",
    "mobilenet_v2",
    "efficientnet_b0",
    "kws",
    "policy",
    "minilm",
    "sceneseg",
    "unet",
    "convnext_tiny",
    "shufflenet_v2",
    "lstm",
    "hub_resnet18",
    "hub_resnet50",
    "hub_minilm",
    "hub_vit",
    "hub_distilgpt2",
    "hub_whisper_encoder",
    *VISION_TRANSFORMERS,
)
# These have sizes that a run chooses, and no test data: see workloads.py.
OPEN_NAMES = ("odd_unet", "tagger", "faster_rcnn", "ssdlite", "hub_wav2vec2", "hub_kokoro", "hub_piper")
# These have a cache of keys and values, and their tokeniser's files.
DECODER_NAMES = ("smol", "smol_genai_fp32", "smol_genai_int4", "smol_gguf", "distilgpt2_with_past", "whisper")
# Each has a folder for every family of decoders, from that environment.
FAMILY_SETS = {"tiny_decoders": "decoders", "old_tiny_decoders": "old_decoders"}


class Unavailable(Exception):
    """This machine cannot export the network. A fault in an exporter is a RuntimeError instead."""


class ExporterUnavailable(Unavailable):
    """The exporters' environment cannot be made."""


class HubUnavailable(Unavailable):
    """The network's weights cannot be downloaded."""


def fetch(name: str) -> Path:
    """Returns the network's case folder. Several processes may ask at once."""
    sources = sorted(SUPPORT.glob("zoo/exporters/*.py"))
    if name in OPEN_NAMES:
        return _cached(name, ["-m", "zoo.open_exports", name], [*sources, SUPPORT / "zoo/open_exports.py"])
    if name in VISION_TRANSFORMERS:
        script = SUPPORT / "zoo/vision_transformers.py"
        return _cached(name, ["-m", "zoo.vision_transformers", name], [*sources, script])
    if name in DECODER_NAMES:
        return _cached(name, ["-m", "zoo.decoders", name], [SUPPORT / "zoo/decoders.py"], "decoders")
    if name in FAMILY_SETS:
        script = SUPPORT / "zoo/tiny_decoders.py"
        return _cached(name, ["-m", "zoo.tiny_decoders", name], [script], FAMILY_SETS[name])
    if name not in NAMES:
        raise ValueError(f"the zoo has no network {name!r}; it has {', '.join(NAMES)}")
    return _cached(name, ["-m", "zoo.exporters", name], sources)


def fetch_from(script: Path, environment: str = "exporters") -> Path:
    """Returns the folder that a script fills. It runs in that environment, and gets the path to make."""
    return _cached(script.stem, [script], [script], environment)


def _cached(
    name: str, arguments: list[str | Path], sources: list[Path], environment: str = "exporters"
) -> Path:
    case, recipe = CACHE / name, _recipe_hash(sources, environment)
    stamp = case / "recipe.sha256"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != recipe:
            with tempfile.TemporaryDirectory(dir=CACHE, prefix=f".{name}.") as scratch:
                fresh = Path(scratch) / name
                _export(name, arguments, fresh, environment)
                (fresh / stamp.name).write_text(recipe)
                if case.exists():
                    shutil.move(case, Path(scratch) / "outdated")
                fresh.rename(case)
    return case


def _recipe_hash(scripts: list[Path], environment: str) -> str:
    sources = [SUPPORT / "setup" / f"{environment}.txt", *scripts]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


def _export(name: str, arguments: list[str | Path], case: Path, environment: str) -> None:
    setup = subprocess.run(
        [SUPPORT / "setup" / "environment", environment], capture_output=True, text=True, check=False
    )
    if setup.returncode != 0:
        raise ExporterUnavailable(f"cannot export {name}: {setup.stderr.strip()}")

    export = subprocess.run(
        [Path(setup.stdout.strip()) / "bin" / "python", *arguments, case],
        cwd=SUPPORT,
        env=os.environ
        | {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": str(SUPPORT)},
        capture_output=True,
        text=True,
        check=False,
    )
    if export.returncode == os.EX_UNAVAILABLE:
        raise HubUnavailable(f"cannot export {name}: {export.stderr.splitlines()[-1]}")
    if export.returncode != 0:
        raise RuntimeError(f"exporting {name} failed:\n{export.stderr}")
