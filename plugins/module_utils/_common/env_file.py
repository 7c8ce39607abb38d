"""The syntax of systemd's `EnvironmentFile=`, after `parse_env_file_internal` in its src/basic/env-file.c.

It only looks like shell. Nothing is expanded, `export` spoils the name, a `#` after the `=` is part of the value,
and quotes count only where they open the value or follow another quoted part.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from .files import BOM

_QUOTED = r"""[ \t]*(?:'(?P<single>[^']*)'|"(?P<double>(?:\\.|[^"\\])*)")"""
_STATEMENT = re.compile(
    r"[#;][^\r\n]*"
    r"|(?P<name>[^ \t\r\n][^=\r\n]*)"
    rf"""(?:=(?P<value>(?P<quoted>(?:{_QUOTED})*)[ \t]*(?:(?P<unclosed>["'].*)|(?P<bare>(?:\\.?|[^\\\r\n]+)*))))?""",
    re.DOTALL,
)
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Assignment:
    name: str
    value: str
    line: int
    start: int
    value_start: int
    end: int
    unclosed_quote: bool
    comment: str  # the end of `value` that its writer took for a comment, from the `#`


def assignments(text: str) -> list[Assignment]:
    """Every `name=value` in order, including those whose name systemd rejects. Offsets are into `text`."""
    found = []
    line, counted = 1, 0
    for match in _STATEMENT.finditer(text, len(BOM) if text.startswith(BOM) else 0):
        if match["value"] is None:
            continue
        line += text.count("\n", counted, match.start())
        counted = match.start()
        name, unclosed = match["name"].rstrip(" \t"), match["unclosed"] is not None
        comment = re.search(r"(?<=[ \t])#.*" + "|^#.*" * bool(match["quoted"]), _unescape_bare(match["bare"] or ""))
        span = match.start(), *match.span("value")
        found.append(Assignment(name, _value(match), line, *span, unclosed, comment[0] if comment else ""))
    return found


def parse_env(text: str) -> dict[str, str]:
    """The variables that the file sets. The last assignment of a name wins."""
    return {each.name: each.value for each in assignments(text) if _NAME.fullmatch(each.name)}


def quote(value: str, like: str = "") -> str:
    """`value` as it must be written, in the quotes that the written value `like` opens with."""
    if like.startswith("'") and "'" not in value:
        return f"'{value}'"
    if like.startswith('"') or re.search(r"""[\\"'\r\n]|^\s|\s$""", value):
        return '"' + re.sub(r'["\\`$]', r"\\\g<0>", value) + '"'
    return value


def _value(match: re.Match[str]) -> str:
    parts = [
        part["single"] or _unescape_double(part["double"] or "")
        for part in re.finditer(_QUOTED, match["quoted"], re.DOTALL)
    ]
    if unclosed := match["unclosed"]:
        parts.append(unclosed[1:] if unclosed[0] == "'" else _unescape_double(unclosed[1:]))
    else:
        parts.append(_unescape_bare(match["bare"]))
    return "".join(parts)


def _unescape_double(text: str) -> str:
    return re.sub(r'\\(?:(["\\`$])|\n|\Z)', r"\1", text)


def _unescape_bare(text: str) -> str:
    """An escaped line break joins two lines. Trailing blanks go, unless they are escaped."""
    # Inner blanks are matched too, or the search for trailing ones would start anew at each of them.
    return re.sub(r"\\[\r\n]|\\(.?)|[ \t]+\Z|([ \t]+)", r"\1\2", text, flags=re.DOTALL)
