"""tests/compare sees a change of the C, and tells one that keeps the bits from one that does not."""

import subprocess
import uuid

import pytest

from command_support import INGOT, ROOT, environment


@pytest.mark.parametrize(
    ("flag", "same_c", "same_bits"),
    [
        ("--ignore_env", True, True),
        ("--max_threads=3", False, True),
        ("--precision_mode_v2=fp16", False, False),
    ],
)
@pytest.mark.long
def test_a_planted_change(tmp_path, flag, same_c, same_bits):
    other = tmp_path / "other"
    # What a program gave is kept under its hash, so this one must be unlike any before it.
    other.write_text(f'#!/bin/sh\nexec "{INGOT}" "$@" {flag}\n# {uuid.uuid4()}\n')
    other.chmod(0o755)
    command = [ROOT / "tests" / "compare", other, "-k", "cases/root_of_a_conv_of_squares/plain"]
    for words, is_same in (([], same_c), (["--bits"], same_bits)):
        result = subprocess.run(
            [*command, *words], env=environment(), capture_output=True, text=True, check=False
        )
        assert (result.returncode == 0, f"{is_same:d} of 1 builds" in result.stdout) == (is_same, True), (
            result
        )
