"""The classifier's one command, with the trained weights from huggingface.co, on real photographs."""

import shutil
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from command_support import INGOT, ROOT, SECONDS, environment
from system.networks.photographs import photographs


@pytest.mark.long
def test_names_what_is_in_photographs(tmp_path: Path) -> None:
    folder = shutil.copytree(ROOT / "models" / "resnet18", tmp_path / "models" / "resnet18")
    files = {"cat": tmp_path / "cat.png", "coffee": tmp_path / "coffee.jpg"}
    for subject, path in files.items():
        Image.fromarray(photographs()[subject]).save(path)
    result = subprocess.run(
        [folder / "classify", *files.values()],
        env=environment(INGOT=INGOT),
        capture_output=True,
        text=True,
        timeout=5 * SECONDS,
        check=False,
    )
    if "cannot fetch" in result.stderr:
        pytest.skip(f"cannot download from Hugging Face: {result.stderr.splitlines()[-2]}")
    assert result.returncode == 0, result.stderr
    lines = result.stdout.splitlines()
    assert len(lines) == 2 * (1 + 5)
    assert " cat" in lines[1]
    assert lines[7].endswith("967  espresso")
    assert float(lines[7].split()[0]) > 0.5
