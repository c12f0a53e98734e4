"""Brings the generated parts of docs/ up to date. tests/system/docs/renew runs it."""

import re
from pathlib import Path

from system.docs import schema
from system.docs.declarations import ROOT
from system.docs.tables import TABLES

MANUAL = ROOT / "docs"
PLACE = re.compile(r"(?s)(<!-- tests/system/docs/renew writes this: (\w+) -->\n).*?(<!-- end -->)")


def renewed(path: Path) -> str:
    if path.suffix == ".json":
        return schema.renewed(path.read_text())
    return PLACE.sub(lambda place: f"{place[1]}\n{TABLES[place[2]]()}\n{place[3]}", path.read_text())


def stale(folder: Path = MANUAL) -> list[Path]:
    paths = [*sorted(folder.glob("*.md")), folder / "description.schema.json"]
    return [path for path in paths if renewed(path) != path.read_text()]


if __name__ == "__main__":
    for page in stale():
        page.write_text(renewed(page))
        print("Renewed", page.relative_to(ROOT))
