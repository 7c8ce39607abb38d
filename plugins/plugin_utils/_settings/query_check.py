"""Finds what a JMESPath expression asks for in vain. JMESPath itself reads any such thing as null or false.

What an expression is given is described by a JSON Schema without references. An empty one allows anything.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

Schema = Mapping[str, Any]
# A node of jmespath's syntax tree.
Tree = Mapping[str, Any]

_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_WORDS = {"string": "a text", "number": "a number", "boolean": "a boolean", "array": "a list", "object": "a mapping"}
_SPELLING = "Write a text in single quotes, and a number, true, false or null in backticks."
_TEXT_TESTS = {"contains": str.__contains__, "starts_with": str.startswith, "ends_with": str.endswith}
_RETURNS = {
    **dict.fromkeys(_TEXT_TESTS, "boolean"),
    **dict.fromkeys(("abs", "avg", "ceil", "floor", "length", "sum", "to_number"), "number"),
    **dict.fromkeys(("join", "to_string", "type"), "string"),
}
_MOST_LISTED = 20


class Impossible(Exception):
    def __init__(self, reason: str, remedy: str) -> None:
        super().__init__(reason)
        self.remedy = remedy


def check(tree: Tree, given: Schema, functions: Collection[str]) -> None:
    """Raises Impossible."""
    _Checker(functions).result(tree, given)


class _Checker:
    def __init__(self, functions: Collection[str]) -> None:
        self._functions = functions

    def result(self, tree: Tree, given: Schema) -> Schema:
        kind, children = tree["type"], tree["children"]
        if kind == "field":
            return _field(given, tree["value"])
        if kind == "literal":
            return _literal(tree["value"])
        if kind == "index":
            return _items(given)
        if kind in ("identity", "current", "slice"):
            return given
        if kind in ("subexpression", "index_expression", "pipe", "key_val_pair"):
            for child in children:
                given = self.result(child, given)
            return given
        if kind.endswith("projection"):
            source = self.result(children[0], given)
            each = _values(source) if kind == "value_projection" else _items(source)
            projected, *_condition = (self.result(child, each) for child in children[1:])
            return _list_of(projected)
        if kind == "function_expression":
            return self._call(tree["value"], children, given)
        return _combined(tree, [self.result(child, given) for child in children])

    def _call(self, name: str, children: Sequence[Tree], given: Schema) -> Schema:
        if name not in self._functions:
            raise Impossible(f"JMESPath has no function {name}", _choices(name, self._functions))
        arguments = [self.result(child, given) for child in children if child["type"] != "expref"]
        first = arguments[0] if arguments else {}
        keys = [self.result(child["children"][0], _items(first)) for child in children if child["type"] == "expref"]
        if name in _TEXT_TESTS and len(arguments) == 2:
            _search(name, *arguments)
        if name in _RETURNS:
            return {"type": _RETURNS[name]}
        if name in ("sort", "sort_by", "reverse"):
            return {key: value for key, value in first.items() if key != "enum"}
        if name in ("max", "min", "max_by", "min_by"):
            return _items(first)
        if name in ("values", "map"):
            return _list_of(_values(first) if name == "values" else _either(keys))
        return _either(arguments) if name == "not_null" else {}


def _combined(tree: Tree, parts: Sequence[Schema]) -> Schema:
    kind = tree["type"]
    if kind == "comparator":
        _compare(*parts, exact=tree["value"] in ("eq", "ne"))
    if kind in ("comparator", "not_expression"):
        return {"type": "boolean"}
    if kind == "flatten":
        each = _items(parts[0])
        return _list_of(_items(each) if "array" in _types(each) else each)
    if kind == "multi_select_list":
        return _list_of(_either(parts))
    if kind == "multi_select_dict":
        return {"type": "object", "properties": dict(zip((each["value"] for each in tree["children"]), parts))}
    return _either(parts) if kind in ("or_expression", "and_expression") else {}


def _field(given: Schema, name: str) -> Schema:
    types = _types(given)
    if name in given.get("properties", {}):
        return {**given["properties"][name], "title": name}
    if "properties" in given:
        quoting = _SPELLING if name in ("true", "false", "null") else f"If it is a text, use single quotes: '{name}'."
        raise Impossible(f"there is no field {name}", f"{_choices(name, given['properties'])} {quoting}")
    if types == {"array"}:
        raise Impossible(_describe(given), f"Filter it, as in {_title(given)}[?{name} == 'VALUE'].")
    if types and "object" not in types:
        raise Impossible(f"{_describe(given)}, and has no field {name}", _SPELLING)
    return {**given.get("additionalProperties", {}), "title": name}


def _items(given: Schema) -> Schema:
    if _types(given) and "array" not in _types(given):
        raise Impossible(f"{_title(given)} is not a list", "Name its fields with a dot, or all of them with `.*`.")
    return dict(given.get("items", {}))


def _values(given: Schema) -> Schema:
    return (
        _either(list(given["properties"].values())) if "properties" in given else given.get("additionalProperties", {})
    )


def _compare(left: Schema, right: Schema, *, exact: bool) -> None:
    subject, other = (right, left) if left.get("typed") else (left, right)
    if _types(subject) and _types(other) and not _types(subject) & _types(other):
        remedy = "Use contains(LIST, VALUE)." if "array" in _types(subject) | _types(other) else _SPELLING
        raise Impossible(f"{_describe(subject)}, and never equal to {_WORDS[min(_types(other))]}", remedy)
    if exact and other.get("typed") and "enum" in subject and not subject.get("typed"):
        for value in other.get("enum", ()):
            if value is not None and value not in subject["enum"]:
                raise Impossible(f"{_title(subject)} is never {value!r}", _choices(value, subject["enum"]))


def _search(function: str, subject: Schema, sought: Schema) -> None:
    if _types(subject) == {"array"}:
        _compare(_items(subject), sought, exact=True)
    elif "enum" in subject and sought.get("typed") and not subject.get("typed"):
        for part in _texts(sought.get("enum", ())):
            if not any(_TEXT_TESTS[function](value, part) for value in _texts(subject["enum"])):
                raise Impossible(
                    f"{function}({_title(subject)}, {part!r}) is never true", _choices(part, subject["enum"])
                )


def _literal(value: Any) -> Schema:
    """`typed` marks what the user wrote, as against what an entry may hold."""
    if isinstance(value, list):
        return {**_list_of(_either([_literal(each) for each in value])), "typed": True}
    return {"enum": [value], "typed": True}


def _list_of(each: Schema) -> Schema:
    return {"type": "array", "items": each, "title": _title(each)}


def _either(options: Sequence[Schema]) -> Schema:
    if not options or not all(map(_types, options)):
        return {}
    if all(each == options[0] for each in options):
        return options[0]
    joined: dict[str, Any] = {"type": sorted(set().union(*map(_types, options))), "title": _title(options[0])}
    joined["typed"] = all(each.get("typed") for each in options)
    if all("enum" in each for each in options):
        joined["enum"] = [value for each in options for value in each["enum"]]
    if all("properties" in each for each in options):
        names = dict.fromkeys(name for each in options for name in each["properties"])
        joined["properties"] = {
            name: _either([each["properties"][name] for each in options if name in each["properties"]])
            for name in names
        }
    return joined


def _types(schema: Schema) -> set[str]:
    """Without null, which anything may turn out to be. Empty if they are unknown."""
    named = schema.get("type") or [_TYPES.get(type(value), "null") for value in schema.get("enum", ())]
    return {"number" if each == "integer" else each for each in ([named] if isinstance(named, str) else named)} - {
        "null"
    }


def _title(schema: Schema) -> str:
    return str(schema.get("title", "a value"))


def _describe(schema: Schema) -> str:
    return f"{_title(schema)} is {_WORDS[min(_types(schema))]}"


def _texts(values: Iterable[Any]) -> list[str]:
    return list(dict.fromkeys(value for value in values if isinstance(value, str)))


def _choices(typed: Any, possible: Iterable[Any]) -> str:
    names = _texts(possible)
    guess = "".join(f"Did you mean {name}? " for name in get_close_matches(str(typed).lower(), names, 1, 0.75))
    return guess + (f"Use one of {', '.join(names)}." if len(names) <= _MOST_LISTED else "The manual lists them.")
