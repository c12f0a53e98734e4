"""The generator's declarations, as declarations.lua reads them from gen/."""

import json
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[3]


@cache
def declared() -> dict[str, Any]:
    scripts = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("gen/**/*.lua"))
    command = ["lua5.4", Path(__file__).with_suffix(".lua"), *scripts]
    return json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)
