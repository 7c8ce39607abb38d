"""The chart values that follow from the nodes' container runtimes."""

from __future__ import annotations

import re

from ...module_utils._cluster.snapshot import Policy
from ...module_utils._common.codes import handoff as codes
from ...module_utils._common.findings import Finding
from ...module_utils._runtimes import k0s, microk8s
from ...module_utils._runtimes.drop_ins import K0S_DIRECTORY
from ...module_utils._runtimes.found import CRIO, K0S, MICROK8S
from ...module_utils._runtimes.kubelet import DEFAULT_ROOT
from .._charts.wanted import DRA, OperatorToolkit
from .._node_plan.runtimes.kubespray import operator_import_missing
from .member import HOST, Member, Placed, RuntimeFacts, hosts_of

_DEFAULT_SOCKET = "/run/containerd/containerd.sock"


def toolkit_for(user: Placed, without_crio: list[Placed]) -> OperatorToolkit:
    runtime = user.member.runtime
    if runtime.kind == CRIO:
        _refuse_containerd_beside(user, without_crio)
        return OperatorToolkit("CRI-O's socket", "its drop-ins", is_crio=True)
    if runtime.kind == MICROK8S:
        return OperatorToolkit(runtime.socket, microk8s.TEMPLATE, microk8s.RENDERED)
    if runtime.kind != K0S:
        return OperatorToolkit(runtime.socket, str(runtime.config_path))
    # Aimed at k0s's own file, the toolkit would drop the comment by which k0s knows that it manages it. Left without
    # a source it writes a bare version 2 table, which replaces k0s's settings through 1.35 and stops k0s 1.36.
    config = f"{K0S_DIRECTORY}/nvidia.toml"
    if runtime.config_version == 2:
        return OperatorToolkit(runtime.socket, config, k0s.MERGED_CRI)
    return OperatorToolkit(runtime.socket, config, k0s.CONFIG, "it writes a version 2 file, which stops this k0s")


def _refuse_containerd_beside(user: Placed, others: list[Placed]) -> None:
    if others:
        raise codes.RUNTIME_PATHS_DIFFER.refusal(
            f"{user.host} runs CRI-O, but the operator configures containerd on all nodes if one has it, "
            f"as {hosts_of(others)} does.",
            "Run gpufleet.nvidia.site on the CRI-O hosts, with their own driver and toolkit.",
        )


def usual_socket(runtime: RuntimeFacts) -> str:
    """What an operator that is given no socket uses on such a node."""
    return runtime.socket if runtime.kind == CRIO else _DEFAULT_SOCKET


def refuse_other_source(placed: Placed, policy: Policy | None) -> None:
    """A toolkit that starts from the wrong file replaces the runtime's settings, or writes a version that stops k0s."""
    wanted = toolkit_for(placed, [])
    if policy is None or not policy.toolkit or wanted.config_source is None:
        return
    edits_in_place = re.match(r"v?1\.1[0-7]\.", policy.setup.toolkit.version)
    source = f"file={wanted.config_source}"
    if wanted.needs_drop_ins if edits_in_place else policy.toolkit_source != source:
        raise codes.RUNTIME_PATHS_DIFFER.refusal(
            f"The operator's toolkit would break this node's {placed.member.runtime.kind}, "
            f"because it does not take the runtime's settings from {wanted.config_source}.",
            f"Set RUNTIME_CONFIG_SOURCE to {source} in toolkit.env, which needs operator 25.10 or later.",
        )


def kubelet_root(fleet: list[Placed], allocator: str) -> str | None:
    """The DRA plugin registers there. The device plugin's directory does not move with it."""
    serving = [placed for placed in fleet if placed.member.runs_containers]
    roots = {placed.member.runtime.kubelet_root for placed in serving}
    if len(roots) > 1 and allocator == DRA:
        having = {
            root: [each for each in serving if each.member.runtime.kubelet_root == root] for root in sorted(roots)
        }
        raise codes.RUNTIME_PATHS_DIFFER.refusal(
            "The DRA driver takes one kubelet directory, but "
            + "; ".join(f"{hosts_of(hosts)} has {root}" for root, hosts in having.items())
            + ".",
            "Set operator_handoff_allocator=device_plugin.",
        )
    return next(iter(roots - {DEFAULT_ROOT}), None) if len(roots) == 1 else None


def overwrite_warnings(member: Member, allocator: str) -> list[Finding]:
    needs_operators = member.runs_containers and member.toolkit != HOST and allocator != DRA
    at_risk = needs_operators and member.runtime.drops_imports
    return [operator_import_missing(member.runtime.config_path)] if at_risk else []
