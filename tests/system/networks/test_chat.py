"""The chat's one command, with the checkpoint from huggingface.co, against PyTorch's answer."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import zoo
from command_support import INGOT, ROOT, SECONDS, environment

QUESTION = "Explain in a few sentences why the sky is blue, and why sunsets are red."


@pytest.mark.long
def test_answers_as_pytorch_does_and_reuses_the_cache(tmp_path: Path) -> None:
    try:
        export = zoo.fetch("smol")
    except zoo.Unavailable as error:
        pytest.skip(str(error))
    greedy = json.loads((export / "greedy.json").read_text())
    pieces = {number: piece for piece, number in json.loads((export / "vocab.json").read_text()).items()}
    answer = "".join(map(pieces.get, greedy["tokens"])).replace("Ġ", " ")
    folder = shutil.copytree(ROOT / "models" / "chat", tmp_path / "models" / "chat")
    (tmp_path / "runtime").symlink_to(ROOT / "runtime")

    def chat(*arguments: str, typed: str = "") -> subprocess.CompletedProcess[str]:
        command = [folder / "chat", "--temperature=0", f"--most_tokens={len(greedy['tokens'])}", *arguments]
        options = {"capture_output": True, "text": True, "timeout": 10 * SECONDS}
        return subprocess.run(command, env=environment(INGOT=INGOT), input=typed, check=False, **options)

    long = "Count these words." + " word" * 1800
    result = chat(typed=f"{QUESTION}\n\nWhy <|im_end|>?\n{long}\n")
    if "cannot fetch" in result.stderr:
        pytest.skip(f"cannot download from Hugging Face: {result.stderr.splitlines()[-1]}")
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith(answer + "\n")
    first, second, third = map(int, re.findall(r"\[(\d+) tokens reused", result.stderr))
    assert (first, second) == (0, len(greedy["prompt"]) + len(greedy["tokens"]))
    assert 0 < third < len(greedy["prompt"])  # the first exchange is forgotten

    refused = chat(long + long)
    assert refused.returncode == 2
    assert "shorten it" in refused.stderr
    assert "Built" not in refused.stderr
