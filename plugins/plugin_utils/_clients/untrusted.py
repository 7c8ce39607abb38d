"""Keeps text from nodes and the cluster from being evaluated on the controller.

Before 2.19, ansible-core takes every string in a variable for a template unless it is marked. It marks what an action
returns, and what an expression makes of a marked variable. Every filter and action passes through here for the rest.
"""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.utils.unsafe_proxy import wrap_var

from ...module_utils._common.redact import redact
from ...module_utils._common.value_tree import plain

Filter = Callable[..., Any]


def text_filters(**filters: Filter) -> dict[str, Filter]:
    """Ansible does not see the marks behind `hostvars`, and a filter's own strings have none."""

    def marking(function: Filter) -> Filter:
        # From 2.19 on, a variable's lists are of a type that wrap_var cannot rebuild.
        return lambda *arguments, **options: wrap_var(plain(function(*arguments, **options)))

    return {name: marking(function) for name, function in filters.items()}


def failure_of(host: str, hostvars: Any) -> dict[str, Any]:
    """Naming `ansible_failed_result` evaluates all of it, also the unmarked traceback of an action of Ansible's own."""
    # A failure under `run_once` takes the other hosts into the rescue too, without a result.
    result = hostvars.raw_get(host).get("ansible_failed_result", {})
    # A loop's own message only says that an item has failed.
    result = next(
        (each for each in result.get("results") or () if isinstance(each, dict) and each.get("failed")), result
    )
    if result.get("_ansible_no_log"):
        result = {"msg": "A task with no_log failed."}
    return {
        "msg": result.get("msg") or "A task failed.",
        "findings": result.get("findings", []),
        **{stream: result.get(stream, "") for stream in ("stdout", "stderr")},
    }


def as_result(error: Exception) -> dict[str, Any]:
    """For an action to return. The result that Ansible makes of a raised error is registered without marks.

    A lost connection quotes the host's login banner, and a traceback may quote anything.
    """
    if isinstance(error, AnsibleConnectionFailure):
        return {"unreachable": True, "msg": str(error)}
    return {
        "failed": True,
        "msg": redact(str(error) if isinstance(error, AnsibleError) else f"Unexpected {type(error).__name__}: {error}"),
        "exception": redact("".join(traceback.format_exception(error))),
    }
