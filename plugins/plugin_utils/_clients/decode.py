"""Rebuild the dataclasses that a module sent as JSON."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")
Decoder = Callable[[Any], Any]


def decode(kind: type[T], data: Any) -> T:
    return cast("T", prepare(cast("Any", kind))(data))


@cache
def prepare(kind: Any) -> Decoder:
    """Called at import, it spares each host's forked worker from reading the annotations."""
    decoder = _decoder(kind)
    return lambda data: None if data is None else decoder(data)


def _decoder(kind: Any) -> Decoder:
    origin, arguments = get_origin(kind), get_args(kind)
    if is_dataclass(kind) and isinstance(kind, type):
        hints = get_type_hints(kind)
        parts = {field.name: prepare(hints[field.name]) for field in fields(kind)}
        return lambda data: kind(**{name: part(data[name]) for name, part in parts.items() if name in data})
    if origin is list:
        item = prepare(arguments[0])
        return lambda data: list(map(item, data))
    if origin is dict:
        value = prepare(arguments[1])
        return lambda data: {key: value(each) for key, each in data.items()}
    # The only unions are optional values.
    return prepare(arguments[0]) if isinstance(kind, UnionType) or type(None) in arguments else lambda data: data
