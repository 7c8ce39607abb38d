"""What is done when a node cannot run a module."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ....module_utils._common.codes.audit import HOST_UNREAD
from ....module_utils._common.codes.sysext import PYTHON_MISSING
from ....module_utils._common.findings import Refusal
from ....module_utils._common.host import Host
from ....module_utils._node.facts import Node, System, observe_node, observe_system
from ....module_utils._sysext.observe import BLUEFIN, FLATCAR
from ..._node_plan.systems.unsupported import refuse_system
from .probed_host import ProbedHost
from .transport import Shell

_CANNOT_EXECUTE = (126, 127)
# How Ansible's wrapper and our own code fail before Python 3.9.
_TOO_OLD = re.compile(
    r"SyntaxError|requires a minimum of Python|no attribute 'remove(pre|suf)fix'|'type' object is not sub"
)


def lacks_python(result: Mapping[str, Any]) -> str | None:
    """What the node said, if that is why a module failed."""
    said = "\n".join(str(result.get(key) or "") for key in ("msg", "module_stdout", "module_stderr"))
    lines = [line.strip() for line in said.splitlines() if line.strip() and not line.startswith("Shared connection")]
    if result.get("rc") in _CANNOT_EXECUTE:
        return lines[-1] if lines else "it cannot be started"
    return next((f"it is too old ({line})" for line in lines if _TOO_OLD.search(line)), None)


def probe_node(shell: Shell, timeout: int, complaint: str, *, details: bool) -> Node:
    host = ProbedHost(shell)
    try:
        system = host.settle(observe_system)
    except Refusal as refusal:
        # bash failed in the same words, so what is missing comes before both.
        if complaint in refusal.findings[0].message:
            raise HOST_UNREAD.refusal(
                f"No command runs on this host: {complaint.rstrip('.')}.",
                "Install that program, or set ansible_become_method to one that the host has.",
            ) from None
        raise _python_missing(None, complaint) from None
    if system.os_id not in (BLUEFIN, FLATCAR):
        refuse_system(system)  # Such as RHEL 8, which a newer Python would not help.
        raise _python_missing(system, complaint)

    def observe(probed: Host) -> Node:
        return observe_node(probed, timeout, details)

    return host.settle(observe, ahead=True)


def _python_missing(system: System | None, complaint: str) -> Refusal:
    name = f"{system.os_id} {system.os_version}".strip() if system else "This host"
    return PYTHON_MISSING.refusal(
        f"{name} has no usable Python: {complaint[:200].rstrip('.')}. Only Bluefin Server and Flatcar do without.",
        "Install Python 3.9 or newer, name it in ansible_python_interpreter, or leave the host out of gpufleet_hosts.",
    )
