"""apt's source lists, in both of their formats."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..._common.host import Host

SOURCE_PARTS = "/etc/apt/sources.list.d"
_ONE_LINE = re.compile(r"\s*(deb|deb-src)\s+(?:\[([^\]]*)\]\s*)?(\S+)\s+(\S+)(.*)")
_OPTION_NAMES = {"arch": "architectures", "lang": "languages", "target": "targets"}


class Entry(NamedTuple):
    file: str
    line: int
    binary: bool
    uri: str
    suite: str
    components: tuple[str, ...]
    # Under their deb822 names, in lower case.
    options: dict[str, str]

    @property
    def place(self) -> str:
        return f"{self.file} line {self.line}"


def location(uri: str) -> str:
    """A URI without what may differ between two spellings of one repository, credentials included."""
    return re.sub(r"^[\w+]+:/*(?:[^/]*@)?", "", uri).rstrip("/")


def read_entries(host: Host) -> list[Entry]:
    entries: list[Entry] = []
    for file in (
        "/etc/apt/sources.list",
        *host.glob(f"{SOURCE_PARTS}/*.list"),
        *host.glob(f"{SOURCE_PARTS}/*.sources"),
    ):
        parse = _parse_deb822 if file.endswith(".sources") else _parse_one_line
        entries += parse(file, host.read(file) or "")
    return entries


def render(entry: Entry) -> str:
    fields = {"types": "deb", "URIs": entry.uri, "suites": entry.suite, "components": " ".join(entry.components)}
    titled = {name if name == "URIs" else name.title(): value for name, value in {**fields, **entry.options}.items()}
    return "".join(f"{name}: {value}\n" for name, value in titled.items() if value)


def _parse_one_line(file: str, text: str) -> Iterator[Entry]:
    for number, line in enumerate(text.splitlines(), 1):
        if match := _ONE_LINE.fullmatch(line.partition("#")[0]):
            pairs = (option.partition("=")[::2] for option in (match[2] or "").split())
            options = {_OPTION_NAMES.get(name, name): value.strip('"').replace(",", " ") for name, value in pairs}
            yield Entry(
                file, number, match[1] == "deb", match[3].strip('"'), match[4], tuple(match[5].split()), options
            )


def _parse_deb822(file: str, text: str) -> Iterator[Entry]:
    for number, fields in _stanzas(text):
        if fields.pop("enabled", "yes").lower() in ("no", "false", "off", "0", "without", "disable"):
            continue
        types, uris, suites, components = (
            fields.pop(name, "").split() for name in ("types", "uris", "suites", "components")
        )
        for uri in uris:
            for suite in suites:
                yield Entry(file, number, "deb" in types, uri, suite, tuple(components), fields)


def _stanzas(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    start, name = 0, ""
    fields: dict[str, str] = {}
    for number, line in enumerate([*text.splitlines(), ""], 1):
        if line.startswith("#"):
            continue
        if not line.strip():
            if fields:
                yield start, fields
            fields = {}
        elif line[0].isspace() and fields:
            fields[name] += f"\n{line.rstrip()}"
        else:
            start = start if fields else number
            key, __, value = line.partition(":")
            name = key.strip().lower()
            fields[name] = value.strip()
