"""Swaps the secrets in TOML for numbered stand-ins, and back.

Configs are edited on the controller, and -vvv prints all that a module returns, so passwords stay on the node.
The stand-ins keep a file's syntax and line numbers.
"""

from __future__ import annotations

import re

from .._common.redact import HIDDEN, SECRET_NAME, redact, replace_secrets
from .syntax import COMMENT, STRING, Statement, statements

_STAND_IN = re.compile(r"<hidden-(\d+)>")
# Text that looks like a stand-in, and bytes that are not UTF-8 and so cannot travel as JSON.
_UNTRANSPORTABLE = re.compile(rf"{_STAND_IN.pattern}|[\udc80-\udcff]+")
_LINE_END = re.compile(r"\r\n?|\n")
_VALUE = rf"{STRING}|\[(?:{STRING}|{COMMENT}|[^\]\"'#])*\]?"
_TOKEN = re.compile(
    rf"""(?P<name>(?:["'][\w.-]{{0,64}}{SECRET_NAME}["']|{SECRET_NAME})[ \t]*[=:][ \t]*)"""
    rf"(?:(?P<value>{_VALUE})|(?!true\b|false\b|[\s{{])(?P<bare>[^\r\n]+))"
    rf"|{STRING}|{COMMENT}",
    re.IGNORECASE,
)
# All that these hold is hidden, whatever its name.
_PRIVATE = ("auth", "env", "header", "headers")
_INLINE = re.compile(
    rf"""(?P<name>(?<![\w-])["']?(?:{"|".join(_PRIVATE)})["']?(?:\.[\w."'-]{{1,256}})?[ \t]*=[ \t]*)"""
    rf"""(?P<value>{_VALUE}|\{{(?:{STRING}|[^}}"'])*\}}?)|{STRING}|{COMMENT}"""
)


class Concealed:
    """The same input always gives the same `text`, so a later module run can `reveal` an edit of it."""

    def __init__(self, toml: str) -> None:
        self._secrets: list[str] = []
        self._numbers: dict[str, int] = {}
        text = _UNTRANSPORTABLE.sub(lambda match: self._stand_in(match[0]), toml)
        mark = "\ufeff" if text.startswith("\ufeff") else ""
        # TOML allows no bare CR, but a file that containerd rejects holds its secrets all the same.
        line_ends = iter(_LINE_END.findall(text))
        lines = "".join(map(self._conceal_by_position, statements(_LINE_END.sub("\n", text.removeprefix(mark)))))
        self.text = _TOKEN.sub(self._conceal, mark + re.sub("\n", lambda __: next(line_ends), lines))

    def reveal(self, edited: str) -> str:
        return _STAND_IN.sub(lambda stand_in: self._secrets[int(stand_in[1])], edited)

    def scrub(self, message: str) -> str:
        """containerd quotes the values that it cannot convert, with nothing to mark them as secret."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, message)
        return redact(message)

    def _conceal_by_position(self, statement: Statement) -> str:
        if not _is_private(statement.path):
            return statement.head + _INLINE.sub(self._conceal_inline, statement.value) + statement.tail
        if statement.kind == "key":
            is_quoted = re.match(r"""["'\[{]|true\b|false\b""", statement.value)
            value = self._conceal_strings(statement.value) if is_quoted else self._stand_ins(statement.value)
            return statement.head + value + self._conceal_comment(statement.tail)
        if statement.kind == "table" or statement.head.lstrip()[:1] in ("", "#"):
            return self._conceal_comment(statement.head)
        return self._stand_ins(statement.head)

    def _conceal_inline(self, token: re.Match[str]) -> str:
        return token["name"] + self._conceal_strings(token["value"]) if token["name"] else token[0]

    def _conceal_comment(self, line: str) -> str:
        """A setting that is commented out."""
        return re.sub(r"(#[^=\r\n]{0,256}=)([^\r\n]+)", lambda match: match[1] + self._stand_ins(match[2]), line)

    def _conceal_strings(self, value: str) -> str:
        return re.sub(f"{STRING}|{COMMENT}", self._conceal_whole, value)

    def _conceal(self, token: re.Match[str]) -> str:
        if token["bare"]:
            # `max_token = 5` is a number, and must stay one.
            is_count = re.match(r"[\d_.]+\s*(?:[#,}]|$)", token["bare"]) and "pass" not in token["name"].lower()
            return token[0] if is_count else token["name"] + self._stand_ins(token["bare"])
        if token["value"]:
            return token["name"] + self._conceal_strings(token["value"])
        opening, content, closing = _split(token[0])
        return opening + replace_secrets(content, self._stand_ins) + closing

    def _conceal_whole(self, token: re.Match[str]) -> str:
        opening, content, closing = _split(token[0])
        return opening + self._stand_ins(content) + closing

    def _stand_ins(self, secret: str) -> str:
        return re.sub(r"[^\r\n]+", lambda line: self._stand_in(self.reveal(line[0])), secret)

    def _stand_in(self, secret: str) -> str:
        if secret not in self._numbers:
            self._numbers[secret] = len(self._secrets)
            self._secrets.append(secret)
        return f"<hidden-{self._numbers[secret]}>"


def for_display(concealed: str) -> str:
    return _STAND_IN.sub(HIDDEN, concealed)


def _is_private(path: tuple[str, ...]) -> bool:
    """A runtime may have any name."""
    return any(name in _PRIVATE and parent != "runtimes" for parent, name in zip(("", *path), path))


def _split(token: str) -> tuple[str, str, str]:
    """A string or comment as its opening, its content and, if it has one, its closing."""
    opening = token[0] * 3 if token.startswith(('"""', "'''")) else token[0]
    rest = token[len(opening) :]
    closing = opening if opening != "#" and rest.endswith(opening) else ""
    return opening, rest.removesuffix(closing), closing
