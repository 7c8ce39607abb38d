"""Keeps passwords out of everything that leaves a node."""

from __future__ import annotations

import re
from collections.abc import Callable

HIDDEN = "********"
# How the name of a secret ends: `RKE2_TOKEN`, `identitytoken`, `AWS_SECRET_ACCESS_KEY`.
SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)|token|secret|auth(?:orization)?|credentials?|(?:api|access|secret|private)[_-]?key)"
)

_ASSIGNED = rf"""{SECRET_NAME}\\?["']?[ \t]*[=:][ \t]*"""
# Proxies are also written with no scheme, and their users as CORP\bob or bob@corp. It opens a group.
_BARE_USER = r"""(?<![^\s="'(,])(?!mailto:)([\w.%\\@-]{1,256}:"""
# Each alternative has one group, the secret. Open-ended searches are bounded so that time stays linear.
_SECRET = re.compile(
    "|".join(
        (
            r'://([^\s/@:"]{0,256}:(?!\d+/)[^\s"]{0,1024})@',  # scheme://user:password@host
            r'://([^\s/@:"]{0,256}:[^\s"]{0,1024}[^\s"/])@(?!sha\d)',  # a password may look like a port and a path
            r'(?<!ssh)://([^\s/"]{1,1024})@',  # a token alone; over SSH it is a user's name
            r'://([^\s/":]{1,256}:[^\s/"]{0,1024})@',
            rf'{_BARE_USER}[^\s/"]{{1,1024}})@(?!sha\d)',
            rf'{_BARE_USER}(?!//)[^\s"]{{1,1024}})@(?=[\w.-]{{1,256}}:\d+(?!\w))(?!sha\d)',
            rf'{_ASSIGNED}"""([\s\S]*?)(?="""|\Z)',
            rf"{_ASSIGNED}'''([\s\S]*?)(?='''|\Z)",
            rf'{_ASSIGNED}"((?:\\[\s\S]|[^"\\\r\n])*)',
            rf"{_ASSIGNED}'([^'\r\n]*)",
            rf"{_ASSIGNED}\[([^\]]*)",
            rf"{SECRET_NAME}[ \t]*=[ \t]*(?![\s{{])((?:\\\r?\n|[^\r\n])+)",
            rf"{_ASSIGNED}(?![\s{{])((?:(?:basic|bearer) +)?\S+)",
            rf"--[\w-]{{0,64}}{SECRET_NAME} +(?!-)(\S+)",
        )
    ),
    re.IGNORECASE,
)
# Of a URL, or of a request's path. JMESPath's [?a=='b'] is none, and a sentence's punctuation is no part of one.
_QUERY_TEXT = r"""((?:[^\s"'\\]|\\(?!["'])){1,8192})(?<![.,:;])"""
_QUERY = re.compile(rf"""://[^\s"'?]{{1,2048}}\?{_QUERY_TEXT}|(?<!\[)\?(?=[\w%.-]{{1,256}}=(?!=)){_QUERY_TEXT}""")


def replace_secrets(text: str, replacement: Callable[[str], str]) -> str:
    """`text` with each secret replaced by what `replacement` makes of it."""

    def replace(match: re.Match[str]) -> str:
        start, end = match.span(match.lastindex or 0)
        if start == end:
            return match[0]
        whole = match.string
        return whole[match.start() : start] + replacement(whole[start:end]) + whole[end : match.end()]

    return _QUERY.sub(replace, _SECRET.sub(replace, text))


def credentials_in(text: str) -> list[str]:
    return [match[match.lastindex or 0] for match in _SECRET.finditer(text)]


def queries_in(text: str) -> list[str]:
    return [match[match.lastindex or 0] for match in _QUERY.finditer(text)]


def redact(text: str) -> str:
    """Hide the credentials and queries of URLs, and the values of passwords, tokens and the like."""
    return replace_secrets(text, lambda __: HIDDEN)
