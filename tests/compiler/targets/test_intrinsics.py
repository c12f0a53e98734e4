"""The x86 preludes spell an instruction twice. Only one spelling runs under each compiler, and none of gcc's
for AVX-512 under SIMDe, so both must compile to the same code."""

import platform
import re
import subprocess
from pathlib import Path

import pytest

from emulation import NEEDS

TEMPLATES = Path(__file__).parents[3] / "templates"
SIGNATURE = re.compile(r"(?m)^static inline (.*?) ?(\w+)\((.*?)\) \{")


def instructions(prelude: str, target: str) -> dict[str, list[str]]:
    """Of each function, which is compiled on its own."""
    head, body = prelude.split("\n\ntypedef", 1)
    types, functions = body.split("\n\n", 1)
    prototypes = "".join(f"{result} {name}({given});" for result, name, given in SIGNATURE.findall(functions))
    source = "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n"
    source += f"{head}\ntypedef{types}\n{prototypes}\n{functions.replace('static inline', 'inline')}"
    features = [f"-m{feature}" for feature in NEEDS[target].split()]
    command = [
        "gcc",
        "-std=c11",
        "-O2",
        "-Wall",
        "-Wextra",
        "-Werror",
        *features,
        "-S",
        "-xc",
        "-",
        "-o",
        "-",
    ]
    assembly = subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout
    return {
        name: re.findall(r"(?m)^\t(\w.*)", re.sub(r"\.LC?\d+", "", code))
        for name, code in re.findall(r"(?ms)^(\w+):\n(.*?)\.cfi_endproc", assembly)
    }


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a compiler for x86")
@pytest.mark.parametrize("target", ["avx2", "avx512"])
def test_builtins_and_intrinsics_are_the_same_instructions(target):
    prelude = (TEMPLATES / "targets" / f"{target}.h").read_text()
    builtins, intrinsics = (
        instructions(re.sub(r"(?m)^#if .*__GNUC__.*", f"#if {choice}", prelude), target) for choice in (1, 0)
    )
    assert len(builtins) == prelude.count("static inline")
    assert builtins == intrinsics
