"""A chart's values as a diff or an error may show them. Any `env` value may be a secret, whatever its name."""

from __future__ import annotations

import re
from typing import Any

from .redact import HIDDEN, redact
from .secret_values import is_secret, is_variable
from .value_tree import Values, walk

# How the operator's toolkit finds and treats the runtime. These are checked against the nodes.
ACCEPT_VARIABLE = "ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED"
RUNTIME_VARIABLES = (
    ACCEPT_VARIABLE,
    "CONTAINERD_CONFIG",
    "CONTAINERD_SET_AS_DEFAULT",
    "CONTAINERD_SOCKET",
    "NVIDIA_RUNTIME_SET_AS_DEFAULT",
    "RUNTIME_CONFIG_SOURCE",
    "RUNTIME_DROP_IN_CONFIG",
)
_ENVIRONMENT = re.compile(r"env|extraEnvs?|headers?")
_ENVIRONMENT_IN_TEXT = re.compile(r"""\benv["']?:""")
# Replacing these would garble a message, and hide nothing.
_COMMONPLACE = re.compile(r".{0,3}|true|false|none", re.IGNORECASE)


def shown(value: Any, key: str = "") -> Any:
    if is_variable(value):
        is_ours = value["name"] in RUNTIME_VARIABLES and not is_secret(key, value)
        return {
            **shown({**value, "name": None}),
            "name": redact(value["name"]),
            **({} if is_ours else {"value": HIDDEN}),
        }
    if is_secret(key, value):
        return HIDDEN
    if isinstance(value, list):
        return [shown(item, key) for item in value]
    if isinstance(value, dict):
        if _ENVIRONMENT.fullmatch(key) and "name" not in value:
            return dict.fromkeys(value, HIDDEN)
        return {name: shown(item, name) for name, item in value.items()}
    if isinstance(value, str):
        return HIDDEN if _ENVIRONMENT.fullmatch(key) or _ENVIRONMENT_IN_TEXT.search(value) else redact(value)
    return value


def hidden_changes(before: Values, after: Values) -> list[str]:
    """The paths at which the two differ, although they are shown alike."""
    old, new, old_shown = dict(walk(before)), dict(walk(after)), dict(walk(shown(before)))
    return [
        path
        for path, text in walk(shown(after))
        if isinstance(text, str) and old_shown.get(path) == text and old.get(path) != new.get(path)
    ]


def scrub(message: str, values: Values) -> str:
    """`message` without any of the values that are hidden. The longest go first, since one may be part of another."""

    def leaves(tree: Any) -> set[str]:
        return {str(value) for __, value in walk(tree) if not isinstance(value, (dict, list))}

    for secret in sorted(leaves(values) - leaves(shown(values)), key=len, reverse=True):
        message = message if _COMMONPLACE.fullmatch(secret) else message.replace(secret, HIDDEN)
    return redact(message)
