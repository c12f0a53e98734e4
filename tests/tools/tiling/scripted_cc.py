"""A compiler whose trial builds report the times in $SCRIPT, so that no test depends on a clock.

$SCRIPT is a JSON object. Its keys count the different C files in the order that they come, from 0 for the
default tilings. Each value may have `ns` for every kernel, `again` for the file's second build, `shared` for
several threads, and `bits`. The folder $SEEN gets a file for each C file.
"""

import hashlib
import json
import os
import re
import sys
from pathlib import Path


def timer_for(name: str) -> str:
    seen = Path(os.environ["SEEN"])
    mark = seen / hashlib.sha256(Path(f"{name}.c").read_bytes()).hexdigest()
    is_again = mark.exists()
    if not is_again:
        mark.write_text(str(len(list(seen.iterdir()))))
    step = json.loads(os.environ["SCRIPT"]).get(mark.read_text(), {})
    alone = step["again"] if is_again and "again" in step else step.get("ns", 1000)
    calls = int(re.findall(r"KERNEL_COUNT (\d+)", Path(f"{name}.h").read_text())[0])
    lines = [
        f"echo timed {step.get('bits', 'aa')}{f' {ns}' * calls}" for ns in (alone, step.get("shared", alone))
    ]
    return f"#!/bin/sh\nif [ x$2 = x--threads=1 ]; then {lines[0]}; else {lines[1]}; fi\n"


if __name__ == "__main__" and "-o" in sys.argv:
    binary = Path(sys.argv[sys.argv.index("-o") + 1])
    binary.write_text(timer_for(binary.name) if "runtime/timer.c" in sys.argv else "")
    binary.chmod(0o755)
