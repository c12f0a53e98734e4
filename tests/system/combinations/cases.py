"""A random model with a set of features, as a description and its flags."""

import json
import random
import re
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

import numpy as np

import emulation
from command_support import Word, ingot
from system.combinations import onnx_models, tflite_models
from system.combinations.drawing import FRAMES, IMAGE, Drawn

NARROW_MODES = ("float16", "mixed_float16", "mixed_bfloat16", "float16_products")
UNOPTIMISED = "--cflags=-O0"


class RefusedError(Exception):
    """ingot took its input for bad. The message is what it printed."""


def succeed(*words: Word) -> str:
    result = ingot(*words)
    if result.returncode == 2:
        raise RefusedError(result.stderr + result.stdout)
    assert result.returncode == 0, result.stderr + result.stdout
    return result.stdout


class Case:
    def __init__(self, features: Collection[str], seed: int, folder: Path, steps: int = 0) -> None:
        """`steps` is the most random layers in a row."""
        self.features, self.folder, self.random = set(features), folder, random.Random(seed)
        self.path = folder / "net.json"
        draw = tflite_models.draw if "tflite" in features else onnx_models.draw
        names = ["one", "two"] if "entries" in features else [""]
        # By entry, which is "" without entries. The first of two takes no images.
        self.graphs: dict[str, Drawn] = {
            name: draw(
                self.features - {"image"} if name == "one" else features,
                2 * seed + place,
                steps,
                folder / (name or "graph"),
            )
            for place, name in enumerate(names)
        }
        self.calls = [(name, frame) for frame in range(FRAMES) for name in names]
        self.mode = self.random.choice(NARROW_MODES)
        self.weight_type = self.random.choice(["int8", "int4"])
        self.threads = self.random.choice([1, 3])
        self.describe()
        for name in names if "int8" in features else ():
            self.calibrate(name)

    def describe(self) -> None:
        first = next(iter(self.graphs.values()))
        described = {"format": 1, "settings": {"state": first.states} if first.states else {}}
        own = {name: {k: v for k, v in each.settings.items() if v} for name, each in self.graphs.items()}
        image = {"image": IMAGE} if "image" in self.features else {}
        if "" in self.graphs:
            described |= {"graph": first.path.name, "settings": described["settings"] | own[""], **image}
        else:
            described["entries"] = {
                name: {"graph": each.path.name, "settings": own[name]} for name, each in self.graphs.items()
            }
            described["entries"]["two"] |= image
        self.path.write_text(json.dumps(described))

    def samples(self, entry: str, frames: range = range(FRAMES)) -> Path:
        folder = self.folder / f"samples_{entry}_{frames.start}_{frames.stop}"
        for frame in frames:
            (folder / str(frame)).mkdir(parents=True, exist_ok=True)
            for name, array in self.graphs[entry].feeds[frame].items():
                np.save(folder / str(frame) / f"{name}.npy", array)
        return folder

    def tuning(self, entry: str) -> list[Word]:
        """The flags of `tune` for its samples, with a gate that the first plan passes."""
        data, others = self.samples(entry, range(FRAMES - 1)), self.samples(entry, range(FRAMES - 1, FRAMES))
        return ["--data", data, "--held_out", others, "--gate=rel_l2<=100", UNOPTIMISED]

    def calibrate(self, entry: str) -> None:
        plan = f"plan_{entry}"
        flags = [*self.tuning(entry), *chosen(entry), "-o", self.folder / plan]
        succeed("tune", self.path, "--to=int8", *flags)
        self.graphs[entry].settings |= {"calibration": f"{plan}/calibration.json", "precision": "mixed_int8"}
        if "narrow" in self.features:
            (self.folder / "rule.cfg").write_text("stem::InputDtype:int8,int8\n")
            self.graphs[entry].settings |= {"precision": self.mode, "node_dtypes": "rule.cfg"}
        self.describe()

    def flags_of(self, **by_feature: str) -> list[str]:
        return [flag for feature, flag in by_feature.items() if feature in self.features]

    @cached_property
    def numeric_flags(self) -> list[str]:
        """Those that decide the bits."""
        return self.flags_of(
            narrow=f"--precision={self.mode}",
            weight_type=f"--weight_type={self.weight_type}",
            exact="--exact",
        )

    @cached_property
    def flags(self) -> list[str]:
        """All but --shared, which only `build` takes. With --max_ram, the least that ingot can plan."""
        flags = [*self.numeric_flags, f"--max_threads={self.threads}"]
        flags += self.flags_of(
            targets="--target=" + ",".join(self.targets),
            external_weights="--weights=external",
            io_in_workspace="--io_in_workspace",
        )
        if "max_ram" in self.features:
            refusal = ingot("build", self.path, *flags, "--max_ram=1", "-o", self.folder / "none").stderr
            least = re.search(r"the least that ingot can plan is (\d+) bytes", refusal)
            flags.append(f"--max_ram={least[1] if least else 1}")
        return flags

    @property
    def targets(self) -> tuple[str, ...]:
        return emulation.RUNNABLE[:2] if "targets" in self.features else emulation.RUNNABLE[:1]


def chosen(entry: str) -> list[str]:
    return [f"--entry={entry}"] if entry else []
