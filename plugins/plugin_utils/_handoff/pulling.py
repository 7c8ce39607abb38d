"""Have nodes pull the images that they will need, with their own mirrors and credentials."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...module_utils._cluster.trial_pods import Outcome
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.findings import Finding
from .._clients.cluster import ClusterClient
from .trial import Run, denial, small

# CUDA's images otherwise take every GPU where nvidia is the default runtime.
NO_GPUS = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}


@dataclass(frozen=True)
class Image:
    node: str
    reference: str
    # Those of the driver's manager and of the toolkit.
    companions: list[str]
    pull_secrets: list[str]


def failed_pulls(
    images: Mapping[str, Image], access: ClusterClient, namespace: str, timeout: int
) -> dict[str, Outcome]:
    """By key. The pod need not succeed: some of the images hold no `true`."""
    run = Run("pull", namespace, timeout)
    idle = {"command": ["true"], "env": [NO_GPUS], "resources": small({"cpu": "100m", "memory": "64Mi"})}
    for key, image in images.items():
        references = enumerate((image.reference, *image.companions))
        containers = [{"name": f"pull-{index}", "image": reference, **idle} for index, reference in references]
        run.add_pod(key, containers, image.pull_secrets, nodeName=image.node)
    outcomes = {**dict.fromkeys(images, Outcome("failed", "Something deleted the pod.")), **run.outcomes(access)}
    return {key: outcome for key, outcome in outcomes.items() if not outcome.pulled}


def pull_faults(images: Mapping[str, Image], access: ClusterClient, namespace: str, timeout: int) -> dict[str, Finding]:
    """By key, the nodes that cannot pull the driver's image or its companions."""
    failed = failed_pulls(images, access, namespace, timeout)
    return {key: _fault(images[key], outcome, namespace) for key, outcome in failed.items()}


def _fault(image: Image, outcome: Outcome, namespace: str) -> Finding:
    if outcome.result == "denied":
        return denial(outcome, f"the pod that pulls {image.reference}", namespace)
    return codes.DRIVER_IMAGE_UNAVAILABLE.finding(
        f"Node {image.node} cannot pull all of {', '.join((image.reference, *image.companions))}. {outcome.detail}",
        "End a pod there, and run again."
        if outcome.result == "busy"
        else "Check operator_handoff_driver_version, operator_handoff_registry and the pull secrets. "
        "NVIDIA publishes no driver image for Debian; that one you build yourself.",
    )
