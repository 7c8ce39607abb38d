"""A release's values, setting by setting, in a form that can be compared and that holds no secret."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from .._common.redact import redact
from .._common.value_tree import Values, get, merge

# The lists that merge entry by entry, and what names an entry.
_ENTRY_NAME = {"env": "name", "tolerations": "key"}


def setting_digests(values: Values) -> dict[str, str]:
    """By path, such as driver.version or driver.env[HTTPS_PROXY]. An empty value is no setting."""
    return {
        redact(path): hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]
        for path, value in _settings(merge({}, values), "")
        if value not in (None, "", [])
    }


def _settings(section: Values, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{prefix}{key}.")
        elif key in _ENTRY_NAME and isinstance(value, list):
            yield from ((f"{prefix}{key}[{get(entry, _ENTRY_NAME[key], '*')}]", entry) for entry in value)
        else:
            yield prefix + key, value
