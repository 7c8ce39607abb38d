"""A plan in the shape that the roles' tasks read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ...module_utils._common import paths
from ...module_utils._common.codes.sysext import DEVICES_OPEN, DISKLESS
from ...module_utils._common.findings import Finding, Refusal
from ...module_utils._packages.managers import manager_for
from .._reports.tables import describe_node
from . import absence, gpu_count
from .builder import Draft, Step, reloads
from .gate import Stage
from .node import MAINTENANCE, ROLES, Plan, Progress, is_request

_WORK_SECONDS = 1200
_NOTEWORTHY = (DEVICES_OPEN.name, DISKLESS.name)


def as_result(draft: Draft, plan: Plan) -> dict[str, Any]:
    errors = [finding for finding in plan.findings if finding.severity == "error"]
    gpus = None if errors or plan.progress.roles == [MAINTENANCE] else gpu_count.next_record(draft)
    recording = [f"Record that the node has {len(gpus['gpus'])} GPUs"] if gpus else []
    return {
        "changed": False,
        **({"failed": True, "msg": _failure(draft, errors)} if errors else {}),
        "findings": [asdict(finding) for finding in plan.findings],
        "steps": {role: {step.name: step.details for step in plan.now if step.role == role} for role in ROLES},
        "package_manager": manager_for(draft.node.system.os_id),
        "has_steps": bool(plan.now),
        "gpu_record": {"path": paths.KNOWN_GPUS, "content": gpus} if gpus else None,
        "needs_turn": plan.turn is not None,
        "turn": _turn(draft, plan),
        "lines": recording + [step.summary for step in plan.now] + _turn_lines(draft, plan),
        "progress": {**asdict(plan.progress), "stage": int(plan.progress.stage)},
        "summary": describe_node(draft, plan),
    }


def drained_turn(draft: Draft) -> dict[str, Any]:
    """For a role that has work of its own to do on the drained node."""
    return _turn(draft, Plan([], [], Stage.DRAINED, [], Progress(roles=[])))


def warnings_to_show(plan: Plan, *, check_mode: bool) -> Sequence[Finding]:
    """A plan that another will follow shows only its steps' own warnings; the rest may not last."""
    final = check_mode or not (plan.now or plan.turn)
    lasting = [finding for finding in plan.findings if finding.severity == "warning"]
    return lasting if final else [warning for step in plan.now for warning in step.warnings]


def notes_to_show(plan: Plan, *, check_mode: bool) -> Sequence[Finding]:
    """The infos that a person should see, although nothing is pending."""
    final = check_mode or not (plan.now or plan.turn)
    return [each for each in plan.findings if final and each.severity == "info" and each.code in _NOTEWORTHY]


def _failure(draft: Draft, errors: list[Finding]) -> str:
    stranded = paths.IN_MAINTENANCE in draft.node.files
    return str(Refusal(*errors)) + ("\nThe node stays cordoned until a run finds it healthy." if stranded else "")


def _turn(draft: Draft, plan: Plan) -> dict[str, Any]:
    """All that taking the node out of service needs. Also without a turn, for node_maintenance on its own."""
    node, fleet, rules = draft.node, draft.settings.gpufleet, draft.settings.node_maintenance
    requested = is_request(draft, plan.progress)
    purging = (draft.settings.sysext_guard if node.sysext else draft.settings.host_driver).state == "absent"
    return {
        **asdict(rules),
        "rules": rules.drain_rules,
        "stage": int(plan.turn or Stage.TURN),
        "drain": rules.state == "drained" if requested else plan.turn is Stage.DRAINED,
        "purpose": "requested" if requested else "maintenance",
        # Whoever asks for a drained node goes on to rely on it, and one that is left cordoned is not in service.
        "may_skip": not requested and paths.IN_MAINTENANCE not in node.files,
        "cluster_member": node.kubelet.cluster_member,
        # Also where it has Python, which is then an extension that may not be back after a boot.
        "by_shell": node.sysext is not None,
        "unfinished": paths.IN_MAINTENANCE in node.files,
        "record": {"path": paths.IN_MAINTENANCE, "content": absence.next_record(node, will_reload=reloads(plan.later))},
        "cut_off": absence.cut_off_pods(node),
        # GPU DaemonSets cannot come back on a node that loses its driver.
        "await_daemon_sets": not purging,
        # A restart, or else a drain and a reboot; then the Node and its DaemonSets, and the work itself.
        "claim_seconds": (rules.drain_timeout + rules.reboot_timeout if plan.turn is Stage.DRAINED else 0)
        + 2 * rules.ready_timeout
        + _WORK_SECONDS,
        "mig_at_risk": draft.mig_at_risk,
        "boot_id": node.system.boot_id,
        "machine_id": node.system.machine_id,
        "max_unavailable": fleet.max_unavailable,
        "kubectl_host": fleet.kubectl_host,
        "kubeconfig": fleet.kubeconfig,
        "context": fleet.kube_context,
    }


def _turn_lines(draft: Draft, plan: Plan) -> list[str]:
    if plan.turn is None:
        return []
    if not plan.later:
        return ["In its turn: put the node back in service, which an earlier run left undone"]
    drains = plan.turn is Stage.DRAINED and draft.node.kubelet.cluster_member
    return [_later(step, "In its turn, drained" if drains else "In its turn") for step in plan.later]


def _later(step: Step, when: str) -> str:
    return f"{when}: {step.summary[0].lower()}{step.summary[1:]}"
