"""Builds and runs the targets that this CPU lacks: Arm's under QEMU, and AVX-512 through SIMDe."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from boards import BOARDS

CPU_FEATURES = set(Path("/proc/cpuinfo").read_text().split())
NEEDS = {
    "avx512_vnni": "avx512f avx512bw avx512dq avx512vl avx512_vnni",
    "avx512": "avx512f avx512bw avx512dq avx512vl",
    "avx2": "avx2 fma f16c",
    "sse2": "sse2",
    "neon_dot": "asimd asimddp",
    "neon": "asimd",
    "generic": "",
}
# Those that run here, the fastest first.
RUNNABLE = tuple(target for target, needs in NEEDS.items() if set(needs.split()) <= CPU_FEATURES)
# sse2 emulates its multiply-adds, so it goes with the emulated targets unless it is the best.
NATIVE = tuple(target for target in RUNNABLE if target != "sse2" or target == RUNNABLE[0])
# Each has another target's code for floats.
FOR_INTEGERS = ("avx512_vnni", "neon_dot", *BOARDS)
# Emulation is slow, so by default only a slice of the tests takes it.
EVERYWHERE = os.environ.get("TEST_ALL_TARGETS") == "1"
is_long = False  # set by --long, before the tests are collected
AVX512_HEADER = Path(__file__).with_name("emulated_avx512.h")


@dataclass(frozen=True)
class Tools:
    compiler: tuple[str, ...]
    runner: tuple[str, ...] = ()


def is_emulated(target: str) -> bool:
    if target.startswith("avx512"):
        return target not in NATIVE and "avx2" in NATIVE
    if target == "sse2":
        return target in RUNNABLE and target not in NATIVE
    return target in BOARDS or (target.startswith(("neon", "arm64")) and platform.machine() != "aarch64")


EMULATED = tuple(filter(is_emulated, (*NEEDS, *BOARDS)))


def tools(target: str, compiler: str) -> Tools:
    """`compiler` is gcc or clang."""
    if target == "sse2" or not is_emulated(target):
        return Tools((compiler,))
    if target in BOARDS:
        return Tools(BOARDS[target].compiler, BOARDS[target].runner)
    if target.startswith("avx512"):
        # SIMDe counts on signed lanes to wrap.
        return Tools((compiler, "-mavx2", "-mfma", "-mf16c", "-fwrapv", "-Wno-psabi"))
    cross = {"gcc": ("aarch64-linux-gnu-gcc",), "clang": ("clang", "--target=aarch64-linux-gnu")}
    return Tools(cross[compiler], ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"))


def without_avx512(source: str) -> str:
    """A model's C, which neither lets the compiler use AVX-512 nor asks the CPU for it."""
    return re.sub(r',avx512\w+|__asm__\("" : "\+v"\(x\)\);|\s\|\s+HAS_AVX512\w+', "", source)
