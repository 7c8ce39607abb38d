"""Plans a migration, a rollback or an upgrade for the fleet, and prepares the fleet."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._cluster.lease import RELEASE
from ..module_utils._cluster.snapshot import Cluster, KubeNode
from ..module_utils._common.findings import Finding, Refusal
from ..plugin_utils._clients.output_files import update_files
from ..plugin_utils._clients.task import Task
from ..plugin_utils._handoff import cdi_hook
from ..plugin_utils._handoff.trial import Subject, pod_faults
from ..plugin_utils._handoff.waiting import Waiter
from ..plugin_utils._migration.host_toolkits import prove_one, stalled_plugin
from ..plugin_utils._migration.opt_out_labels import unproven
from ..plugin_utils._migration.plan import Planner, Request
from ..plugin_utils._migration.play import Play
from ..plugin_utils._migration.report import registered

_ROLL_SECONDS = 60


class ActionModule(ActionBase):
    _VALID_ARGS = frozenset(("direction", "stage"))

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        return Task(self, task_vars, super().run(tmp, task_vars)).run(_work)


def _work(task: Task) -> dict[str, Any]:
    play = Play(task)
    request = play.request(task.args["direction"], task.vars["ansible_play_hosts"])
    return (_plan if task.args["stage"] == "plan" else _prepare)(task, play, request)


def _plan(task: Task, play: Play, request: Request) -> dict[str, Any]:
    # A release that another job is changing looks stuck.
    play.peeks.take([RELEASE], 0)
    plan = Planner(request, play.looking).plan_fleet(None if task.check_mode else play.acting)
    for batch in plan.batches[:1]:
        play.peeks.attempt([plan.journeys[host].node for host in batch], 0)
    for warning in plan.warnings:
        task.warn(warning)
    result = asdict(plan)
    diff = result.pop("diff")
    # Ansible would print this key's entries once more, as dictionaries.
    del result["warnings"]
    can_start = any(journey.resumed for journey in plan.journeys.values()) or not play.wish.is_past_deadline()
    return {
        **result,
        **({"diff": {"prepared": diff}} if diff and task.diff else {}),
        "changed": task.check_mode and bool(plan.batches or plan.applies_hook),
        "prepares": bool(plan.moving or plan.applies_hook) and can_start and not task.check_mode,
    }


def _prepare(task: Task, play: Play, request: Request) -> dict[str, Any]:
    """Plans afresh under the claim, which also keeps the values out of any registered result."""
    plan = registered(task.vars, "plan")
    with play.claims.on_release(play.stack.timeout):
        planner = Planner(request, play.looking)
        moving = [placed for placed in planner.seen if placed.host in plan["moving"]]
        preparation = planner.preparation(moving)
        setup = preparation.enablement.setup if preparation else None
        hook = cdi_hook.running_hook(planner.cluster, setup) if plan["needs_hook"] else None
        changed = bool(hook and play.acting.ensure_objects([cdi_hook.daemon_set(hook)]))
        if preparation is None:
            return {"changed": changed, "pending": False}
        preparation.label_nodes(play.acting)
        if hook:
            cdi_hook.await_hook(hook, planner.cluster, Waiter(play.looking, task.say, play.stack.timeout))
        preparation.deliver(play.acting)
    changed = changed or bool(preparation.delivers or preparation.fence.labels or preparation.fence.confine)
    if preparation.pending:
        written = update_files(str(play.stack.output_dir), preparation.files, check_mode=task.check_mode)
        task.warn(preparation.pending)
        return {"changed": changed or bool(written), "pending": True, **({"diff": written} if task.diff else {})}
    nodes, earlier = [placed.node.name for placed in moving], [each.name for each in planner.cluster.operands]
    waiter = Waiter(play.looking, task.say, play.stack.timeout)
    if faults := waiter.until_none(partial(unproven, preparation.fence, nodes, earlier)):
        raise Refusal(*faults)
    if stalled := stalled_plugin(plan["witnesses"], Waiter(play.looking, task.say, _ROLL_SECONDS)):
        task.say(f"Restarting pod {stalled.name}, which the operator has not yet updated")
        boot_id = next(node.boot_id for node in planner.cluster.nodes if node.name == stalled.node)
        play.acting.ask(
            "private_kube_node", node=stalled.node, state="ready", boot_id=boot_id, restart_pods=[stalled.name]
        )
    for warning in prove_one(plan["witnesses"], waiter, partial(_run_test_pod, task, play, planner)):
        task.warn(warning)
    return {"changed": changed or bool(stalled), "pending": False}


def _run_test_pod(task: Task, play: Play, planner: Planner, cluster: Cluster, node: KubeNode) -> Finding | None:
    task.say(f"Running a test pod on Node {node.name}, which has its own toolkit")
    version = next((each.member.driver_version for each in planner.seen if each.node.name == node.name), None)
    subject = Subject(node, version or node.labels.get("nvidia.com/cuda.driver-version.full"))
    return pod_faults({node.name: subject}, cluster, play.acting, play.stack, play.verify).get(node.name)
