"""Proves each GPU node, up to a pod that uses its GPU."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._clients.task import Task
from ..plugin_utils._handoff.play import Play
from ..plugin_utils._handoff.proof import pending_faults, proof_table, prove
from ..plugin_utils._handoff.waiting import Waiter


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("settled",))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    play = Play(task)
    # A plugin that restarts for new values withdraws its GPUs for a while, perhaps only after the first wait.
    waiter = Waiter(play.looking, task.say, play.verify.verify_timeout if task.args.get("settled") else 0)
    whole = {host: member for host, member in play.members.items() if host not in play.lost_gpus}
    waiter.until_none(partial(pending_faults, whole))
    faults = prove(
        whole,
        play.acting,
        play.stack,
        play.verify,
        run_pods=not task.check_mode,
        seen=waiter.last_seen,
        checks_isolation=True,
    )
    faults.update(play.lost_gpus)
    for host, fault in faults.items():
        if fault and fault.severity == "warning":
            task.warn(fault, host)
    return {
        "changed": False,
        "errors": {host: str(fault) for host, fault in faults.items() if fault and fault.severity == "error"},
        "findings": {host: [asdict(fault)] if fault else [] for host, fault in faults.items()},
        "table": proof_table(play.hosts, play.members, faults, ran_pods=not task.check_mode),
    }
