"""Links the runtime's files, each compiled alone, with test models, under AddressSanitizer and UBSan."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

RUNTIME = Path(__file__).parents[3] / "runtime"
COMPILE = [
    os.environ.get("CC", "cc"),
    *("-std=c11", "-O2", "-g", "-Wall", "-Wextra", "-Wpedantic", "-Werror"),
    *("-fsanitize=address,undefined", "-fno-sanitize-recover=all", f"-I{RUNTIME}"),
]

Program = Callable[..., subprocess.CompletedProcess[str]]


@pytest.fixture(scope="session")
def runtime_objects(tmp_path_factory: pytest.TempPathFactory) -> list[Path]:
    folder = tmp_path_factory.mktemp("runtime")
    sources = [path for path in RUNTIME.rglob("*.c") if path.stem not in ("timer", "codecs")]
    subprocess.run([*COMPILE, "-c", *sources], cwd=folder, check=True)
    return sorted(folder.glob("*.o"))


@pytest.fixture(scope="session")
def link(runtime_objects: list[Path], tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Program]:
    """Turns a model's C text into a function that runs its program and checks the exit status."""

    def link_model(source: str) -> Program:
        binary = tmp_path_factory.mktemp("model") / "model"
        binary.with_suffix(".c").write_text(source, encoding="utf-8")
        command = [*COMPILE, binary.with_suffix(".c"), *runtime_objects, "-lm", "-pthread", "-o", binary]
        subprocess.run(command, check=True)

        def run(*arguments: str | Path, status: int = 0, **options: Any) -> subprocess.CompletedProcess[str]:  # noqa: ANN401
            options.setdefault("stdout", subprocess.PIPE)
            # A program that gives up leaves its memory to the system.
            options["env"] = os.environ | {"ASAN_OPTIONS": f"detect_leaks={int(status == 0)}"}
            command = [binary, *arguments]
            result = subprocess.run(
                command, stderr=subprocess.PIPE, encoding="utf-8", timeout=60, check=False, **options
            )
            assert result.returncode == status, result.stderr
            return result

        return run

    return link_model


@pytest.fixture(scope="session")
def small(link: Callable[[str], Program]) -> Program:
    return link(
        (Path(__file__).parents[2] / "unit" / "runtime" / "small_model.c").read_text(encoding="utf-8")
    )


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
