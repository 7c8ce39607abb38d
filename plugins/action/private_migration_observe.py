"""Observes a host for a migration, a rollback or an upgrade."""

from __future__ import annotations

import os
from dataclasses import asdict
from functools import partial
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._common.codes import node as codes
from ..module_utils._common.findings import Refusal
from ..module_utils._common.host import Host
from ..module_utils._common.paths import MIGRATION
from ..module_utils._node.facts import as_facts
from ..plugin_utils._clients.task import Task, refusing_lost_host
from ..plugin_utils._handoff.member import describe_member
from ..plugin_utils._migration.candidate import describe_candidate, examine
from ..plugin_utils._migration.host_access import ModuleHost
from ..plugin_utils._migration.patience import once_settled
from ..plugin_utils._migration.play import Play
from ..plugin_utils._node_plan.node import require_root
from ..plugin_utils._settings.query import Query


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("direction", "brief"))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    """A host's refusal is a result, so that the host stays in the play for the closing table."""
    play = Play(task)
    for name, hook in (("before_drain", play.wish.before_drain), ("before_uncordon", play.wish.before_uncordon)):
        if hook and not os.path.isfile(hook):
            # The value may be a command with a token in it.
            raise codes.SETTING_INVALID.refusal(
                f"node_migration_{name} names no file.",
                f"Give the path of a task file. A relative one starts at {os.getcwd()}.",
            )
    query = play.wish.selection()
    result = {"changed": False, "kubectl_host": play.settings.gpufleet.kubectl_host}
    try:
        with refusing_lost_host():
            return {**result, **_observe(task, play, query)}
    except Refusal as refusal:
        return {**result, "has_gpus": False, "refusals": refusal.as_result()["findings"]}


def _observe(task: Task, play: Play, query: Query) -> dict[str, Any]:
    host, direction = ModuleHost(task, play.settings), task.args["direction"]
    draft = once_settled(partial(host.observe, details=True))
    if not draft.node.pci.managed_gpus and MIGRATION not in draft.node.files:
        return {"has_gpus": False}
    require_root(draft)
    selected = query.selects({**as_facts(draft.node), "name": task.vars["inventory_hostname"]})
    candidate = describe_candidate(
        draft, describe_member(draft, play.stack, play.node_wish), direction, selected=selected
    )
    if candidate.selected and not task.args.get("brief"):
        candidate = examine(
            candidate, draft, direction, play.wish, host, Host().value("/proc/sys/kernel/random/boot_id")
        )
    return {"has_gpus": True, "candidate": asdict(candidate)}
