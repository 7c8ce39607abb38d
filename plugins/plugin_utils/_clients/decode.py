"""Rebuild the dataclasses that a module sent as JSON."""

from __future__ import annotations

from dataclasses import fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")
_hints = cache(get_type_hints)


def decode(kind: type[T], data: Any) -> T:
    return cast("T", _decode(kind, data))


def prepare(kind: Any) -> None:
    """Resolve the annotations now. Called at import, it spares each host's forked worker from doing so."""
    is_record = is_dataclass(kind) and isinstance(kind, type)
    for part in _hints(kind).values() if is_record else get_args(kind):
        prepare(part)


def _decode(kind: Any, data: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if data is None:
        return None
    if is_dataclass(kind) and isinstance(kind, type):
        return kind(
            **{
                field.name: _decode(_hints(kind)[field.name], data[field.name])
                for field in fields(kind)
                if field.name in data
            }
        )
    if origin is list:
        return [_decode(arguments[0], item) for item in data]
    if origin is dict:
        return {key: _decode(arguments[1], value) for key, value in data.items()}
    # The only unions are optional values.
    return _decode(arguments[0], data) if isinstance(kind, UnionType) or type(None) in arguments else data
