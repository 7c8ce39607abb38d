"""A host whose CDI specs name a hook that it lacks, and who can bring it back."""

from __future__ import annotations

from collections.abc import Collection

from ...module_utils._cluster.hook_setup import HOOK_VARIABLE
from ...module_utils._common.codes import cdi_hook as codes
from ...module_utils._common.findings import Finding
from ...module_utils._node.cdi_hooks import HOSTS_CTK, is_operators_hook
from ...module_utils._node.facts import Node

ANOTHER_DIRECTORY = (
    "Set toolkit.installDir in the operator's values (operator_handoff_values) to a directory that every GPU node "
    "can write, such as /opt/nvidia."
)
_HANDOFF = "gpufleet.nvidia.handoff"


def hook_fault(node: Node, *, host_toolkit: bool, reported: Collection[str] = ()) -> Finding | None:
    """The device plugin's spec comes before the host's own, since pods use it. `reported` are specs to leave out."""
    missing = {spec: program for spec, program in node.cdi_hooks.missing.items() if spec not in reported}
    own = {spec.path for spec in node.toolkit.cdi_specs}
    if not missing:
        return None
    spec = min(missing, key=lambda path: (path in own, path))
    program = missing[spec]
    if spec in own:
        remedy = "Run gpufleet.nvidia.site." if host_toolkit else "Delete the spec."
    else:
        remedy = _host_remedy(node, program) if host_toolkit else _operator_remedy(program)
        remedy += " If what wrote the spec has left the node, delete the spec."
    return codes.CDI_HOOK_MISSING.finding(
        f"{spec} needs {program}, which is missing or not executable, so new GPU containers do not start.", remedy
    )


def _host_remedy(node: Node, program: str) -> str:
    if not is_operators_hook(program):
        is_packaged = program.startswith("/usr/bin/")
        return "Reinstall the toolkit's package nvidia-container-toolkit-base." if is_packaged else _other(program)
    if node.cdi_hooks.read_only and program.startswith("/usr/local/"):
        return f"{ANOTHER_DIRECTORY} Then run {_HANDOFF}."
    playbook = _HANDOFF if node.sysext or node.driver.cloud_image else "gpufleet.nvidia.site"
    return f"Run {playbook}, which puts a script there that calls {HOSTS_CTK}."


def _operator_remedy(program: str) -> str:
    if is_operators_hook(program):
        return "Delete the operator's toolkit pod on this Node; the next one installs it."
    return _other(program)


def _other(program: str) -> str:
    return f"Install {program}, or correct {HOOK_VARIABLE} in the device plugin's environment."
