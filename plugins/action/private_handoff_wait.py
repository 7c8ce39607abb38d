"""Waits for the cluster, and says for what."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._common.findings import Finding, Refusal
from ..plugin_utils._clients.cluster import ClusterAccess
from ..plugin_utils._clients.task import Task
from ..plugin_utils._handoff.isolation import old_plugin
from ..plugin_utils._handoff.node_plan import Turn
from ..plugin_utils._handoff.play import Play
from ..plugin_utils._handoff.proof import pending_faults
from ..plugin_utils._handoff.roll_plan import as_warnings
from ..plugin_utils._handoff.roll_watch import UPTAKE_SECONDS, Progress, Watch, not_taken_up
from ..plugin_utils._handoff.waiting import Waiter, unadopted, without_manager
from ..plugin_utils._migration.access import patiently


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("adoptions", "managers", "plugins", "rollout", "turn", "uptake"))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    play = Play(task)
    # The operator's other pods wait for its driver, which may take as long as `verify` allows.
    patient = Waiter(play.looking, task.say, play.verify.verify_timeout)
    if "adoptions" in task.args:
        Waiter(play.looking, task.say, play.stack.timeout).for_nodes(task.args["adoptions"], unadopted)
    elif "managers" in task.args:
        patient.for_nodes(task.args["managers"], without_manager)
    elif "plugins" in task.args:
        # The next plan names one that has stayed.
        with suppress(Refusal):
            Waiter(play.looking, task.say, play.stack.timeout).for_nodes(task.args["plugins"], old_plugin)
    elif "uptake" in task.args:
        watch, waiter = Watch(**task.args["uptake"]), _through_restarts(task, play, UPTAKE_SECONDS)
        return _with_warnings(task, waiter.until_none(partial(not_taken_up, watch)))
    elif "rollout" in task.args:
        waiter = _through_restarts(task, play, play.verify.verify_timeout)
        return _with_warnings(task, Progress(Watch(**task.args["rollout"])).follow(waiter.until_none))
    elif "turn" in task.args:
        patient.for_turn(Turn(**task.args["turn"]))
    else:
        # What is still wrong at the deadline is for the proof to name.
        return {
            "changed": False,
            "settled": not patient.until_none(partial(pending_faults, play.members, reads_again=True)),
        }
    return {"changed": False}


def _through_restarts(task: Task, play: Play, timeout: int) -> Waiter:
    """The operator's toolkit restarts RKE2 and k3s, and with them an API server on a GPU node."""
    return Waiter(ClusterAccess(patiently(task.look, play.stack.timeout, task.say), play.fleet), task.say, timeout)


def _with_warnings(task: Task, findings: Sequence[Finding]) -> dict[str, Any]:
    for finding in as_warnings(findings):
        task.warn(finding)
    return {"changed": False}
