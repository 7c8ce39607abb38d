"""Whether the operator's driver could run on a node's new kernel."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils._cluster.losses import DrainRules
from ...module_utils._cluster.snapshot import Cluster
from ...module_utils._common.codes.migration import KERNEL_UNSERVED
from ...module_utils._common.findings import Finding, Refusal
from .._handoff.member import Placed
from .._handoff.pulling import pull_faults
from .._migration.candidate import Candidate
from .._migration.driver_packages import Build, package_findings
from .._migration.image_check import live_driver
from .._rollout.context import Context


def kernel_faults(
    context: Context, cluster: Cluster, kernels: Mapping[str, tuple[Placed, str, bool]]
) -> dict[str, Finding]:
    """By host, given its Node, its new kernel, and whether its own sources have that kernel's headers."""
    faults, images, builds, namespace = {}, {}, {}, ""
    for host, (placed, kernel, has_headers) in kernels.items():
        try:
            origin, image, namespace = live_driver(placed, cluster, kernel)
        except Refusal as refusal:
            # One node's trouble must not stop the others.
            faults[host] = refusal.findings[0]
            continue
        if origin.source.precompiled:
            images[host] = image
        elif not (has_headers or context.options.image_has_headers):
            faults[host] = KERNEL_UNSERVED.finding("the driver pod needs its headers, which the archive lacks", "")
        elif not context.options.image_has_headers:
            candidate = Candidate(placed.member, True, "operator", kernel, 0, None, False, {}, True, "1", DrainRules())
            builds[host] = Build(candidate, image, origin)
    if context.task.check_mode:
        return faults
    verify = context.handoff[2]
    faults |= pull_faults(images, context.acting, namespace, max(verify.verify_timeout, verify.verify_pod_timeout))
    probes = context.options.probe_packages
    return faults | package_findings(
        builds, context.acting, (namespace, namespace), verify.verify_pod_timeout, probes=probes
    )
