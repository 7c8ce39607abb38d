"""A migration changes who runs the driver. What it is and how it is set change only when the user says so."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Mapping

from ...module_utils._cluster.driver_source import DriverSource
from ...module_utils._cluster.snapshot import Policy
from ...module_utils._common.codes import migration as codes
from ...module_utils._common.findings import Refusal
from ...module_utils._common.shown_values import ACCEPT_VARIABLE
from ...module_utils._common.value_tree import Values, environment, get
from ...module_utils._node.architectures import branch_of
from ...module_utils._swap.module_options import parameters
from .._handoff.running_driver import with_users_driver
from .._settings.advisories import TOOLKIT, Advisories
from .._settings.handoff import StackSettings
from .candidate import Candidate

_PEERMEM = "nvidia-peermem"


def refuse_other_branch(host_version: str | None, source: DriverSource, desired: StackSettings) -> None:
    """A digest hides its version, and is the user's own choice."""
    old, new = (branch_of(version or "") for version in (host_version, source.version))
    named = branch_of(with_users_driver(desired).driver_version or "")
    if "sha256:" in source.version or not (old and new) or new in (old, named):
        return
    raise codes.DRIVER_BRANCH_CHANGES.refusal(
        f"The host runs driver {host_version}, and the operator would give it {source.version}.",
        f"To keep the branch, set operator_handoff_driver_version={old if source.precompiled else host_version}; "
        "if the operator's driver is already in use, apply that with gpufleet.nvidia.handoff first. "
        f"To change it, set operator_handoff_driver_version={source.version}.",
    )


def refuse_weaker_toolkit(
    candidate: Candidate, toolkit: DriverSource, desired: StackSettings, table: Advisories
) -> None:
    after = table.exposure(TOOLKIT, toolkit.version)
    regained = after and table.exposure(TOOLKIT, toolkit.version, backports=candidate.toolkit_cves)
    if regained and candidate.member.toolkit == "host" and not get(desired.values, "toolkit.version"):
        raise Refusal(
            regained.finding(
                "The host's toolkit is not known to have that. Upgrade the operator first, "
                f"or set toolkit.version to v{regained.fixed} in operator_handoff_values."
            )
        )


def refuse_lost_options(
    candidate: Candidate, source: DriverSource, namespace: str, config_map: Callable[[str], Mapping[str, str]]
) -> None:
    wanted = {
        module: options
        for module, options in candidate.module_options.items()
        if module != _PEERMEM or "nvidia_peermem" in candidate.extra_modules
    }
    files = config_map(source.module_config) if wanted and source.module_config else {}
    lost = [
        f"{module} {option}"
        for module, options in wanted.items()
        for option in options
        if option not in parameters(files.get(f"{module}.conf", ""))
    ]
    if not lost:
        return
    name = source.module_config or "module-options"
    literals = (shlex.quote(f"--from-literal={module}.conf={' '.join(each)}") for module, each in wanted.items())
    raise codes.FEATURE_LOST.refusal(
        f"The operator's driver would lack the host's module options: {', '.join(lost)}.",
        f"Add them to ConfigMap {namespace}/{name}, which `kubectl create configmap {name} -n {namespace} "
        f"{' '.join(literals)}` creates, and set driver.kernelModuleConfig.name={name} in the operator's values. "
        "To do without them, remove them from the host's /etc/modprobe.d.",
    )


def refuse_open_toolkit(candidate: Candidate, values: Values, policy: Policy | None) -> None:
    """`values` are those that the migration adds. A user who sets the variable there has chosen."""
    is_set = ACCEPT_VARIABLE in {*environment(values, "toolkit.env"), *(policy.toolkit_variables if policy else ())}
    if candidate.member.strict_devices and not is_set:
        raise codes.FEATURE_LOST.refusal(
            "The host's toolkit keeps pods that ask for no GPU from the GPUs, and the operator's would not.",
            f"Run gpufleet.nvidia.handoff with gpufleet_allow_restart=true, or set {ACCEPT_VARIABLE} in toolkit.env.",
        )
