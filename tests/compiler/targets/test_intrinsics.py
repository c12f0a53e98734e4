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
    source += "#define LANES (sizeof(vf) / sizeof(float))\n"
    source += f"{head}\ntypedef{types}\n{prototypes}\n{functions.replace('static inline', 'inline')}"
    features = [f"-m{feature.replace('_', '')}" for feature in NEEDS[target].split()]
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
@pytest.mark.parametrize("target", ["avx2", "avx512_vnni"])
def test_builtins_and_intrinsics_are_the_same_instructions(target):
    prelude = (TEMPLATES / "targets" / f"{target.removesuffix('_vnni')}.h").read_text()
    prelude = re.sub("(ALWAYS|NEVER)_INLINE", "inline", prelude)
    if target == "avx512_vnni":
        # Renamed, its definitions stand beside those that they replace.
        prelude += (TEMPLATES / "targets" / f"{target}.h").read_text().replace("_dot", "_vnni_dot")
    builtins, intrinsics = (
        instructions(re.sub(r"(?m)^#if .*__GNUC__.*", f"#if {choice}", prelude), target) for choice in (1, 0)
    )
    assert len(builtins) == prelude.count("static inline")
    assert builtins == intrinsics


@pytest.mark.parametrize("target", ["avx2", "avx512"])
def test_a_builtin_needs_no_helper_that_its_intrinsic_lacks(target):
    """A file gets the helpers of both spellings, and clang warns of one that goes unused."""
    text = (TEMPLATES / "targets" / f"{target}.h").read_text()
    helpers = set(re.findall(r"static \w+ \w+ (\w+)\(", text))
    functions = [each for each in re.split(r"(?m)^(?=static )", text) if "INTRINSIC(" in each]
    assert len(functions) > 10
    for function in functions:
        command = ["cpp", "-P", "-DINTRINSIC(intel,gcc)=intel"]
        clangs = subprocess.run(
            command, input=function.partition("\n#")[0], capture_output=True, text=True, check=True
        )
        used = set(re.findall(r"\w+", re.sub(r"(?s)/\*.*?\*/", "", function.partition("\n#")[0])))
        assert helpers & used <= set(re.findall(r"\w+", clangs.stdout)), function
