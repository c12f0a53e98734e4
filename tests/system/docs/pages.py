"""Reads the manual's pages: their code blocks, commands and links."""

import re
from pathlib import Path

from system.docs.declarations import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*/README.md"))]
GUIDE_PAGE, GUIDE_HEADING = ROOT / "docs/accuracy.md", "From NaN in float16 to a passing build"
BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")


def name_of(page: Path) -> str:
    return str(page.relative_to(ROOT))


def blocks(page: Path, language: str, heading: str | None = None) -> list[str]:
    """Those of the whole page, or of the section under a heading of the second level."""
    text = page.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0] if heading else page.read_text()
    return [block for kind, block in BLOCK.findall(text) if kind == language]


def commands(page: Path, heading: str | None = None) -> list[str]:
    """Each line of its `sh` blocks, with the lines that continue it."""
    lines = "".join(blocks(page, "sh", heading)).replace("\\\n", "").splitlines()
    return [line.strip() for line in lines if line.strip()]


def prose(page: Path) -> str:
    return BLOCK.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> list[str]:
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def dead_links(page: Path) -> list[str]:
    def resolves(link: str) -> bool:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    return [link for link in links(page) if not resolves(link)]
