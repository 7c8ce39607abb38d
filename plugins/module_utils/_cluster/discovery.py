"""Which kinds of object the API server has. A kind that is missing here is taken not to exist."""

from __future__ import annotations

import re

from .._common.codes import cluster as codes
from .kubectl import Kubectl, last_line

_IN_EVERY_CLUSTER = ("nodes", "pods", "daemonsets.apps")
# The groups on whose absence something is decided.
_DECISIVE = (
    "nvidia.com",
    "resource.k8s.io",
    "helm.cattle.io",
    "helm.k0sproject.io",
    "monitoring.coreos.com",
    "admissionregistration.k8s.io",
)


def discover(kubectl: Kubectl) -> tuple[list[str], list[str]]:
    """The resources and the API versions. One broken aggregated API fails kubectl after it has printed the others."""
    api_versions = kubectl.run("api-versions").split()
    answer = kubectl.attempt("api-resources", "--output=name")
    resources = answer.stdout.split()
    missing = [name for name in _IN_EVERY_CLUSTER if name not in resources]
    if not answer.ok:
        missing += _unanswered_groups(resources, api_versions, answer.stderr)
    if missing:
        cause = "." if answer.ok else f": {last_line(answer)}"
        raise codes.CLUSTER_UNREACHABLE.refusal(
            f"`kubectl api-resources` got no answer about {', '.join(missing)}{cause}",
            "Run again. If it lasts, read `kubectl get apiservices`.",
        )
    return resources, api_versions


def _unanswered_groups(resources: list[str], api_versions: list[str], errors: str) -> list[str]:
    """kubectl names each version that failed, while the group's other versions may have answered."""
    served = {version.partition("/")[0] for version in api_versions}
    listed = {name.partition(".")[2] for name in resources}
    failed = set(re.findall(r"([\w.-]+)/v\d\w*: ", errors))
    return [group for group in _DECISIVE if group in failed or group in served - listed]
