"""Readers of names, labels and taints, which hold them to the API server's rules before anything changes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from . import readers as read

Taint = dict[str, str]

_DOMAIN = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*"
_WORD = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_KEY, _VALUE = rf"(?![^/]{{254}})({_DOMAIN}/)?{_WORD}", f"({_WORD})?"
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_TAINTS = "a list of taints, each key=value:NoSchedule or key:NoSchedule, with a key and value that Kubernetes allows"
_LABELS = "a mapping of labels, whose values are at most 63 letters, digits and -_."

name = read.matching(rf"(?!.{{254}}){_DOMAIN}", "a Kubernetes name in lower case")


def names(value: Any) -> tuple[str, ...]:
    """Also as a pod lists its imagePullSecrets."""
    entries = read.items(value)
    return tuple(name(each["name"] if isinstance(each, Mapping) and [*each] == ["name"] else each) for each in entries)


def labels(value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise ValueError(_LABELS)
    return {_text(key, _KEY, _LABELS): _text(item, _VALUE, _LABELS) for key, item in value.items()}


def tolerated_taints(value: Any) -> tuple[Taint, ...]:
    """As in a toleration, no effect means every effect."""
    found = map(_taint, read.items(value))
    return tuple({**each, "effect": effect} for each in found for effect in _EFFECTS if each["effect"] in ("", effect))


def taints(value: Any) -> tuple[Taint, ...]:
    found = tuple(map(_taint, read.items(value)))
    if not all(taint["effect"] for taint in found):
        raise ValueError(_TAINTS)
    if any(taint["effect"] == "NoExecute" for taint in found):
        raise ValueError("NoSchedule or PreferNoSchedule, since NoExecute would evict running pods past their budgets")
    distinct = {(taint["key"], taint["effect"]): taint for taint in found}
    if any(taint != distinct[taint["key"], taint["effect"]] for taint in found):
        raise ValueError("one value for each key and effect, since a Node can have no more")
    return tuple(distinct.values())


def _taint(entry: Any) -> Taint:
    if isinstance(entry, str):
        pair, __, effect = entry.partition(":")
        key, __, value = pair.partition("=")
        entry = {"key": key, "value": value, "effect": effect}
    if not isinstance(entry, Mapping) or set(entry) - {"key", "value", "effect", "operator"}:
        raise ValueError(_TAINTS)
    if entry.get("key") in (None, ""):
        raise ValueError("a key for each taint: to tolerate every taint would let pods onto a node that is drained")
    _text(entry.get("operator"), "(Exists|Equal)?", _TAINTS)
    spelt = _text(entry.get("effect"), f"(?i)({'|'.join(_EFFECTS)})?", _TAINTS)
    effect = next((each for each in _EFFECTS if each.lower() == spelt.lower()), "")
    key, value = _text(entry["key"], _KEY, _TAINTS), _text(entry.get("value"), _VALUE, _TAINTS)
    return {"key": key, **({"value": value} if value else {}), "effect": effect}


def _text(value: Any, pattern: str, description: str) -> str:
    if isinstance(value, float):
        raise ValueError("a number with a decimal point in quotes, since YAML reads 1.10 as 1.1")
    spelt = "" if value is None else read.word(value, description).strip()
    if not re.fullmatch(pattern, spelt):
        raise ValueError(description)
    return spelt
