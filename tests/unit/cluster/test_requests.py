"""A request means the same through module private_cluster as in the controller's own process."""

import itertools
import json
from collections import abc
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cluster import requests
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._clients.decode import decode

SESSION = object()
REQUESTS = [
    each
    for each in vars(requests).values()
    if getattr(each, "__module__", None) == requests.__name__
    and next(iter(getattr(each, "__annotations__", ())), None) == "session"
    and each is not requests.answer
]


def example(kind, numbers, *, is_full):
    """A value of that type, with every optional part or with none."""
    origin, parts = get_origin(kind), get_args(kind)

    def of(part):
        return example(part, numbers, is_full=is_full)

    if is_dataclass(kind):
        return kind(**{each.name: of(get_type_hints(kind)[each.name]) for each in fields(kind)})
    if origin in (Union, UnionType):
        return of(parts[0]) if is_full else None
    if origin is Literal:
        return parts[-1]
    if origin in (list, abc.Sequence):
        return [of(parts[0]), of(parts[0])]
    if origin in (dict, abc.Mapping):
        return {of(parts[0]): of(parts[1])}
    number = next(numbers)
    plain = {str: f'"é" {number}\n', int: number, float: number + 0.5, bool: is_full, type(None): None}
    return {"nested": [number, None]} if kind is Any else plain[kind]


def test_the_module_knows_every_request():
    assert {each.__name__: each for each in REQUESTS} == requests._REQUESTS


@pytest.mark.parametrize("is_full", [True, False], ids=["full", "sparse"])
@pytest.mark.parametrize("call", REQUESTS, ids=lambda each: each.__name__)
def test_arguments_and_reply_arrive_as_they_were(monkeypatch, call, is_full):
    numbers, received = itertools.count(1), []
    kinds = [kind for name, kind in get_type_hints(call).items() if name != "session"]
    *arguments, reply = (example(kind, numbers, is_full=is_full) for kind in kinds)
    monkeypatch.setitem(requests._REQUESTS, call.__name__, lambda *given: received.extend(given) or reply)
    sent = json.dumps(requests.answer(SESSION, requests.as_text(call, tuple(arguments))))
    assert received == [SESSION, *arguments]
    assert decode(kinds[-1], json.loads(sent)) == reply
