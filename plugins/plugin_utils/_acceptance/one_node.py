"""Require a level of one node, before it returns to service."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ...module_utils._common.findings import Finding
from .._clients.cluster import ClusterClient
from .._handoff.member import Member
from .._handoff.proof import applicants_among, once_free, prove
from .._settings.handoff import StackSettings, VerifySettings
from .levels import Bench, accept


def level_fault(
    level: str,
    host: str,
    member: Member,
    access: ClusterClient,
    stack: StackSettings,
    desired: VerifySettings,
    say: Callable[[str], None],
) -> Finding | None:
    """The error that keeps a node from passing `level` and those before it. Warnings are only said.

    `access` may see only that Node, which may be cordoned. Its bandwidth is compared with those that its peers' Nodes
    keep. A node whose GPUs go to virtual machines has no level to pass.
    """
    members, desired = {host: member}, replace(desired, verify_level=level)

    def attempt() -> Finding | None:
        cluster = access.cluster().indexed()
        faults = prove(members, access, stack, desired, run_pods=True, seen=cluster)
        applicants = applicants_among(members, cluster, faults, {host: desired})
        if not applicants:
            return fault if (fault := faults.get(host)) and fault.severity == "error" else None
        verdict = accept(applicants, Bench(cluster, access, stack, desired, say))[host]
        for finding in verdict.findings:
            if finding.severity != "error":
                say(str(finding))
        return verdict.error

    return once_free(attempt, desired.verify_pod_timeout, say)
