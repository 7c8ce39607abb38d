"""The finding for a variable that cannot be read. It shows the value only where that cannot be a secret."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...module_utils._common.codes.node import SETTING_INVALID
from ...module_utils._common.findings import Finding
from .readers import Misspelt, Reader

# A boolean, a version, or an amount with its unit.
_PLAIN = r"True|False|[v-]?\d{1,4}(\.\d{1,4}){0,3}[%a-z]?"
_WORD = r"[\w.-]{1,20}"
_NOT_SHOWN = "The value is not shown, because it may hold a secret."


def refused_value(name: str, value: Any, reader: Reader, allowed: ValueError) -> Finding:
    """No search for secrets could be trusted with text that has already failed to parse."""
    harmless = f"{_WORD}|{_PLAIN}" if isinstance(allowed, Misspelt) else _PLAIN
    if isinstance(value, (str, int, float)) and re.fullmatch(harmless, str(value)):
        return SETTING_INVALID.finding(f"{name} is {value!r}.", f"Give {allowed}.")
    return SETTING_INVALID.finding(f"{name} is {_describe(value, reader)}. {_NOT_SHOWN}", f"Give {allowed}.")


def unevaluated(name: str, error: Exception) -> Finding:
    """Ansible's own message quotes the text around the template, or the lines around it in its file."""
    undefined = re.search(r"'(\w+)' is undefined", str(error))
    return SETTING_INVALID.finding(
        f"{name} uses the undefined variable {undefined[1]}."
        if undefined
        else f"{name} holds a template that Ansible cannot evaluate. {_NOT_SHOWN}",
        "Correct it, or tag text that is no template with !unsafe. `ansible -i INVENTORY HOST -m debug -a "
        f"var={name}` says more.",
    )


def _describe(value: Any, reader: Reader) -> str:
    if isinstance(value, Mapping):
        return _first_fault("a mapping", {}, [{key: item} for key, item in value.items()], reader)
    if isinstance(value, (list, tuple)):
        return _first_fault("a list", [], [[item] for item in value], reader)
    return f"{'a number' if isinstance(value, (int, float)) else 'text'} that is not valid"


def _first_fault(kind: str, empty: Any, entries: list[Any], reader: Reader) -> str:
    refused = (number for number, entry in enumerate(entries, 1) if not _accepts(reader, entry))
    number = next(refused, None) if _accepts(reader, empty) else None
    return f"{kind} whose entry {number} is not valid" if number else kind


def _accepts(reader: Reader, value: Any) -> bool:
    try:
        reader(value)
    except ValueError:
        return False
    return True
