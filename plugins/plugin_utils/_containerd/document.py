"""Edits one TOML file statement by statement, so that every other byte stays as it is.

An edit that may have to be undone leaves a comment on its line. That is the only record, and it goes where the
file goes. tomlkit reads and writes the values; its whole-document model would move tables that are out of order.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...module_utils._common.files import BOM, line_ending
from ...module_utils._containerd.syntax import Path, Statement, statements
from ...module_utils._containerd.tree import ConfigFile

# Without it, `converge` refuses before any of this runs.
with suppress(ImportError):
    import tomlkit

_CREATED = "# Created by gpufleet.nvidia.\n"
_ADDED = "  # added by gpufleet.nvidia"
_CHANGED = "  # changed by gpufleet.nvidia, was "


class Document:
    def __init__(self, file: ConfigFile) -> None:
        self.original = file
        self.bom = file.text.startswith(BOM)
        text = file.text.removeprefix(BOM) if file.exists else _CREATED
        self._newline = line_ending(text)
        self._unterminated = text[-1:] not in ("", "\n")
        self._statements = statements(text + self._newline * self._unterminated)

    @property
    def text(self) -> str | None:
        """None if the file should not exist, because it would hold nothing but our note that we created it."""
        text = "".join(each.text for each in self._statements)
        if text == _CREATED:
            return None
        return BOM * self.bom + (re.sub(r"\r?\n\Z", "", text) if self._unterminated else text)

    @property
    def file(self) -> ConfigFile:
        return ConfigFile(self.original.path, self.text or "")

    def line_of(self, path: Path) -> int | None:
        """Where the table or key is first mentioned, in whatever syntax."""
        return next((statement.line for found, statement in self._paths() if _within(found, path)), None)

    def declares(self, path: Path) -> bool:
        return self.line_of(path) is not None

    def children(self, table: Path) -> list[str]:
        return sorted({found[len(table)] for found, __ in self._paths() if _within(found[:-1], table)})

    def values(self, table: Path) -> dict[Path, Any]:
        keys = (each for each in self._statements if each.kind == "key" and _within(each.path, table))
        return {each.path[len(table) :]: parse_value(each.value) for each in keys}

    def spellings(self, path: Path) -> list[Path]:
        """The keys that are `path` but for the case of their last part."""
        return [found for found, __ in self._paths() if found[:-1] == path[:-1] and _same(found[-1], path[-1])]

    def has_header(self, table: Path) -> bool:
        return any(each.kind == "table" and each.path == table for each in self._statements)

    def was_added(self, table: Path) -> bool:
        return any(each.path == table and _is_added(each) for each in self._statements)

    @property
    def our_lines(self) -> list[str]:
        """The lines that a run of ours added or changed."""
        return [each.text for each in self._statements if _is_added(each) or _CHANGED in each.tail]

    def former_value(self, path: Path) -> Any:
        """What an undoable `set` replaced, or None."""
        statement = self._key(path)
        former = statement and statement.tail.partition(_CHANGED)[2].strip()
        return parse_value(former) if former else None

    def set(self, path: Path, value: Any, *, undoable: bool = False) -> None:
        if statement := self._key(path):
            recorded = _is_added(statement) or _CHANGED in statement.tail or "\n" in statement.value
            note = _CHANGED + statement.value if undoable and not recorded else ""
            tail = re.sub(r"\r?\n\Z", lambda ending: note + ending[0], statement.tail)
            self._replace(statement, replace(statement, value=_render(value), tail=tail).text)
        elif inline := self._inline_table_around(path):
            table = parse_value(inline.value)
            _parent(table, path[len(inline.path) :])[path[-1]] = value
            self._replace(inline, replace(inline, value=_render(table)).text)
        else:
            self._add(path, f" = {_render(value)}{_ADDED * undoable}{self._newline}")

    def undo(self, path: Path) -> None:
        """Take back an undoable `set`, with the table that it needed. Does nothing to any other key."""
        statement = self._key(path)
        if statement and _CHANGED in statement.tail:
            tail, __, rest = statement.tail.partition(_CHANGED)
            former = rest.rstrip("\r\n")
            self._replace(statement, statement.head + former + tail + rest[len(former) :])
        elif statement and _is_added(statement):
            self._replace(statement, "")
            if not any(each.kind == "key" and each.table == statement.table for each in self._statements):
                self._drop([each for each in self._statements if each.path == statement.table and _is_added(each)])

    def remove_table(self, table: Path) -> None:
        """Comment lines stay: one below a table is as likely to be about the next."""
        inline = self._inline_table_around(table)
        if inline and self.declares(table):
            outer = parse_value(inline.value)
            del _parent(outer, table[len(inline.path) :])[table[-1]]
            self._replace(inline, replace(inline, value=_render(outer)).text)
        self._drop([each for each in self._statements if each.kind != "other" and _within(each.path, table)])

    def remove_items(self, path: Path, unwanted: tuple[str, ...]) -> None:
        """Take strings out of an array, keeping its layout."""
        if statement := self._key(path):
            array: Any = tomlkit.value(statement.value)
            for index in reversed(range(len(array))):
                if array[index] in unwanted:
                    del array[index]
            self._replace(statement, replace(statement, value=array.as_string()).text)

    def _add(self, path: Path, assignment: str) -> None:
        table = path[:-1]
        # Either the table's own section, or one that defines it by dotted keys, which forbids a header for it.
        members = [
            index
            for index, each in enumerate(self._statements)
            if each.kind != "other" and _within(each.path, table) and _within(table, each.table)
        ]
        if members:
            last = self._statements[members[-1]]
            indent = last.head[: -len(last.head.lstrip())] + "  " * (last.kind == "table")
            self._splice(members[-1] + 1, 0, indent + _dotted(path[len(last.table) :]) + assignment)
        elif table:
            header = f"{self._newline}[{_dotted(table)}]{_ADDED}{self._newline}"
            self._splice(len(self._statements), 0, f"{header}  {_dotted(path[-1:])}{assignment}")
        else:
            self._splice(0 if self.original.exists else 1, 0, _dotted(path) + assignment)

    def _drop(self, doomed: list[Statement]) -> None:
        lines = {each.line for each in doomed}
        # The blank line above a header that we added is ours too.
        spacers = {each.line - 1 for each in doomed if each.kind == "table" and _is_added(each)}
        kept = (
            each.text
            for each in self._statements
            if each.line not in lines and (each.line not in spacers or each.text.strip())
        )
        self._statements = statements("".join(kept))

    def _replace(self, statement: Statement, text: str) -> None:
        self._splice(self._statements.index(statement), 1, text)

    def _splice(self, index: int, count: int, text: str) -> None:
        texts = [each.text for each in self._statements]
        texts[index : index + count] = [text]
        self._statements = statements("".join(texts))

    def _key(self, path: Path) -> Statement | None:
        return next((each for each in self._statements if each.kind == "key" and each.path == path), None)

    def _inline_table_around(self, path: Path) -> Statement | None:
        return next(
            (each for each in self._statements if each.value[:1] == "{" and _within(path[:-1], each.path)), None
        )

    def _paths(self) -> Iterator[tuple[Path, Statement]]:
        for statement in self._statements:
            if statement.kind != "other":
                inline = parse_value(statement.value) if statement.value[:1] == "{" else None
                yield from ((path, statement) for path in _paths_in(statement.path, inline))


def parse_value(written: str) -> Any:
    return tomlkit.parse(f"value = {written}").unwrap()["value"]


def _paths_in(path: Path, value: Any) -> Iterator[Path]:
    yield path
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _paths_in((*path, name), inner)


def _parent(table: dict[str, Any], path: Path) -> dict[str, Any]:
    for name in path[:-1]:
        table = table.setdefault(name, {})
    return table


def _render(value: Any) -> str:
    """On one line, where tomlkit would give a table a header."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_dotted((name,))} = {_render(inner)}" for name, inner in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_render, value)) + "]"
    return str(tomlkit.item(value).as_string())


def _dotted(path: Path) -> str:
    return ".".join(tomlkit.key(name).as_string() for name in path)


def _within(path: Path, table: Path) -> bool:
    return path[: len(table)] == table


def _same(one: str, other: str) -> bool:
    return one.lower() == other.lower()


def _is_added(statement: Statement) -> bool:
    return statement.text.rstrip().endswith(_ADDED)
