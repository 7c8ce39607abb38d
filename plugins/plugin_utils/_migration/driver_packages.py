"""Show that the driver pod, which builds its modules when it starts, can get the kernel's headers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...module_utils._cluster.package_probe import CANNOT_TELL, MOUNTS, SCRIPT, Answer, config_maps
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.findings import Finding
from ...module_utils._common.secret_values import find_secrets
from ...module_utils._common.value_tree import Values
from .._clients.cluster import ClusterClient
from .._handoff.pulling import NO_GPUS, Image
from .._handoff.trial import Run, denial, small
from .candidate import Candidate
from .image_check import Origin

# Other systems' images get their packages through the host's subscription, or with settings of their own making.
_PROBED_SYSTEMS = ("ubuntu", "debian")
# The last three say that the image has no shell.
_NO_VERDICT = (CANNOT_TELL, 126, 127, 128)
_REMEDY = (
    "Give it your mirror in driver.repoConfig, or http_proxy and https_proxy in driver.env, "
    "through operator_handoff_values. On Ubuntu, operator_handoff_driver_precompiled=true needs neither."
)
_OVERRIDE = "set node_migration_probe_packages=false"


@dataclass(frozen=True)
class Build:
    candidate: Candidate
    image: Image
    origin: Origin


def names_objects(driver: Values) -> bool:
    """Such objects lie in the operator's namespace."""
    return bool(config_maps(driver) or driver.get("secretEnv"))


def package_findings(
    builds: Mapping[str, Build], access: ClusterClient, namespaces: tuple[str, str], timeout: int, *, probes: bool
) -> dict[str, Finding]:
    """By host, an error where a pod could not get them, and a warning where no pod tried and there is cause for doubt.

    `namespaces` are that of the pods and that of the operator.
    """
    namespace, operators = namespaces
    run, questions = Run("packages", namespace, timeout), {}
    for host, build in builds.items():
        origin, environment = build.origin, build.origin.settings.get("env")
        # Others may read pods outside the operator's namespace.
        is_discreet = namespace == operators or not any(find_secrets(environment))
        pod = _add_pod(run, host, build) if probes and is_discreet and _can_be_probed(build.candidate) else None
        if pod or build.candidate.package_detour:
            questions[host] = {"kind": origin.kind, "name": origin.name, "settings": origin.settings, "pod": pod}
    answers = access.probe_packages(questions, run.selector, timeout) if questions else {}
    findings = {host: _finding(builds[host], answer, namespace) for host, answer in answers.items()}
    return {host: finding for host, finding in findings.items() if finding}


def _can_be_probed(candidate: Candidate) -> bool:
    """For a FIPS kernel the pod first attaches to Ubuntu Pro."""
    return candidate.member.system.os_id in _PROBED_SYSTEMS and "fips" not in candidate.next_kernel


def _add_pod(run: Run, host: str, build: Build) -> Values:
    command = ["sh", "-c", SCRIPT, "probe", f"linux-headers-{build.candidate.next_kernel}", MOUNTS]
    image = build.image
    container = {"name": "apt", "image": image.reference, "command": command, "env": [NO_GPUS], "resources": small()}
    return run.add_pod(host, [container], image.pull_secrets, nodeName=image.node)


def _finding(build: Build, answer: Answer, namespace: str) -> Finding | None:
    outcome, candidate = answer.outcome, build.candidate
    if outcome and outcome.result == "passed":
        return None
    if outcome and outcome.result == "denied":
        return denial(outcome, "the pod that asks for the driver's packages", namespace, _OVERRIDE)
    if outcome and outcome.result == "failed" and outcome.exit_code not in _NO_VERDICT:
        return codes.DRIVER_PACKAGES_UNREACHABLE.finding(
            f"On Node {build.image.node}, a pod of {build.image.reference} in namespace {namespace} cannot get the "
            f"headers of kernel {candidate.next_kernel}, so the driver could not be built. {outcome.detail}",
            f"{_REMEDY} If a network policy lets only the driver's own pods out, {_OVERRIDE}.",
        )
    if candidate.package_detour and not answer.has_route:
        return codes.DRIVER_PACKAGES_UNPROVEN.finding(
            f"The host gets its packages through {candidate.package_detour}, and the driver pod would ask the public "
            "archive. Unless pods can reach that, the node is left without a driver.",
            _REMEDY,
        )
    return None
