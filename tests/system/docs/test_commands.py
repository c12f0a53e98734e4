"""Runs the `sh` blocks of every page, and the examples of every `--help`, among the stand-ins of scenery.py.

A page's commands run in order in one shell. Each must succeed, or exit with 1 if it ends in `# fails`.
"""

import os
import re
import shlex
import shutil
import subprocess

import pytest

import shortcuts
from command_support import ROOT, environment, ingot
from system.docs import pages, scenery

NOT_RUN = {
    r"sudo ": "changes the system",
    r"models/demo": "installs packages and builds ingot",
    r"(\w+=\S+ )*tests/": "the suite, the linters and the benchmarks",
    r"cmake |\(cd build && cpack": "tests/system/packaging builds, packages and uses ingot with CMake",
    r"ingot build .* --cc (\S+mingw32-gcc|.zig)": "tests/system/shipping has these compilers, with --long",
    r".*models/digits/train\.py": "downloads PyTorch",
}
# tests/tools/tune/test_guide.py runs these, and also checks what they print.
GUIDE = pages.commands(pages.GUIDE_PAGE, pages.GUIDE_HEADING)

# What a page takes for granted, where the common scenery cannot serve.
PREPARATIONS = {
    "docs/accuracy.md": "ingot build model.json --config fast -o build-out/net/fast",
    "docs/binary.md": "ingot build masked.onnx --name net -o .",
    "docs/getting-started.md": "rm -r samples",
    "docs/descriptions.md": "ingot build model.json --name net -o .",
    "verify": "ingot build model.json --config fast -o build-out/net/fast",
    "reproduce": "ingot build resnet18.onnx -o out && cp resnet18.onnx models && mkdir plans",
    "diff": "for type in float32 float16; do ingot build net.onnx --no_compile -o out-$type; done",
}

COMMANDS = re.findall(r"(?m)^   (\w+)  ", ingot("--help").stdout.partition("\nCommands:")[2])


def is_run(command):
    return command not in GUIDE and not any(re.match(pattern, command) for pattern in NOT_RUN)


def run(commands, folder, name=None):
    shutil.copytree(shortcuts.once("the manual's scenery", scenery.fill), folder, dirs_exist_ok=True)
    script = ["set -o pipefail"]
    for command in [PREPARATIONS.get(name, "true"), *commands]:
        status = 1 if command.endswith("# fails") else 0
        script += [f"echo {shlex.quote('$ ' + command)}", command, f"[ $? = {status} ] || exit 1"]
    return subprocess.run(
        ["bash", "-c", "\n".join(script)],
        cwd=folder,
        env=environment(PATH=f"{folder}/build:{os.environ['PATH']}", HOME=folder),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        timeout=600,
        check=False,
    )


def assert_succeed(commands, folder, name=None):
    result = run(commands, folder, name)
    assert result.returncode == 0, (
        f"the last command failed; does scenery.py have its files?\n{result.stdout}"
    )


def examples(help_text):
    return [line.strip() for line in re.search(r"\nExamples:\n((?: .*\n)+)", help_text)[1].splitlines()]


@pytest.mark.parametrize(
    "page",
    [page for page in pages.PAGES if any(map(is_run, pages.commands(page)))],
    ids=pages.name_of,
)
def test_a_page(page, tmp_path):
    assert_succeed(filter(is_run, pages.commands(page)), tmp_path, pages.name_of(page))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_s_help(command, tmp_path):
    shown = examples(ingot(command, "--help").stdout)
    assert all(example.startswith(f"ingot {command}") for example in shown)
    assert shown[0] in examples(ingot("--help").stdout)
    assert_succeed(shown, tmp_path, command)


@pytest.mark.parametrize("model", ["model.onnx", "model.json", "model.json --no_codecs", "masked.onnx"])
def test_a_binary_s_help(model, tmp_path):
    built = run([f"ingot build {model} --name net -o build", "net --help"], tmp_path)
    shown = [re.sub(r"--bench \S+", "--bench 0.01", example) for example in examples(built.stdout)]
    assert_succeed([*shown, "test -f results/output_0.npy"], tmp_path)


def test_a_failure_is_noticed(tmp_path):
    for command in ("ingot build absent.onnx && true", "false | true", "true  # fails"):
        assert run([command, "true"], tmp_path).returncode == 1


def test_the_lists_are_current():
    shown = [command for page in pages.PAGES for command in pages.commands(page)]
    assert [pattern for pattern in NOT_RUN if not any(re.match(pattern, command) for command in shown)] == []
    assert {*PREPARATIONS} <= {*map(pages.name_of, pages.PAGES), *COMMANDS}
    assert re.findall(r"(?m)^\| `ingot (\w+)", (ROOT / "docs/commands.md").read_text()) == COMMANDS
