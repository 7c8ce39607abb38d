"""CHANGELOG.md, from changelogs/changelog.yaml."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import Path

import yaml


def changelog_page(root: Path) -> Iterator[str]:
    titles = dict(yaml.safe_load((root / "changelogs/config.yaml").read_text())["sections"])
    releases = yaml.safe_load((root / "changelogs/changelog.yaml").read_text())["releases"]
    yield "# Changelog"
    yield "Versions follow [semantic versioning](docs/contributing.md#versions)."
    for version in sorted(releases, key=lambda each: tuple(map(int, each.split("."))), reverse=True):
        changes = releases[version]["changes"]
        yield f"## {version}"
        for section in (each for each in titles if each in changes):
            yield f"### {titles[section]}"
            yield "\n".join(map(_item, changes[section]))


def _item(text: str) -> str:
    plain = text.replace("``", "`")
    return textwrap.fill(plain, 120, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
