"""How a private module picks one of its operations, and the lock under which those change the node."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .host import Host

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

LOCK = "/run/lock/gpufleet-swap"
Reply = dict[str, Any]


class Operation(NamedTuple):
    # Takes the module, the host, and the request's arguments by name.
    work: Callable[..., Reply | None]
    changes: bool = True
    # Whether it handles check mode itself. Any other change is then reported and not run.
    checks: bool = False


def argument_spec(operations: Mapping[str, Operation]) -> dict[str, Any]:
    return {
        "operation": {"type": "str", "choices": list(operations), "required": True},
        "arguments": {"type": "dict", "default": {}},
    }


def perform(module: AnsibleModule, host: Host, operations: Mapping[str, Operation]) -> Reply:
    operation = operations[module.params["operation"]]

    def work() -> Reply:
        return {"changed": operation.changes, **(operation.work(module, host, **module.params["arguments"]) or {})}

    if not operation.changes:
        return work()
    if module.check_mode:
        return {**(work() if operation.checks else {"changed": True}), "waited": 0.0}
    os.makedirs(os.path.dirname(host.path(LOCK)), exist_ok=True)
    # A killed job's module runs on without it, and the rerun must wait for that.
    with open(host.path(LOCK), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        started = time.monotonic()
        return {**work(), "waited": time.monotonic() - started}
