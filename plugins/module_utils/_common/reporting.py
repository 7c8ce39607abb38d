"""End a module with its work's result or refusal."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .findings import Refusal

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule


def result_of(work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    try:
        return work()
    except Refusal as refusal:
        return {**refusal.as_result(), "failed": True}


def report(module: AnsibleModule, work: Callable[[], dict[str, Any]]) -> None:
    result = result_of(work)
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result)
