"""The step that has a runtime load its handler."""

from __future__ import annotations

from typing import Any

from ...module_utils._common.codes import toolkit as codes
from ...module_utils._runtimes.cri import CriStatus
from ...module_utils._runtimes.drop_ins import HANDLER
from .builder import Impact, PlanBuilder, Step

ROLE = "container_toolkit"


def is_silent(cri: CriStatus) -> bool:
    """A slow answer says nothing about the handler, and is no reason to restart a busy node."""
    return cri.pid is None or cri.error.endswith("timed out")


def plan_restart(builder: PlanBuilder) -> None:
    runtime = builder.node.runtime
    if not is_silent(runtime.cri):
        summary = f"Restart {runtime.service} to load the {HANDLER} handler"
        builder.steps.append(Step(ROLE, "restart", summary, restart_details(builder, runtime.service), Impact.RESTART))


def restart_details(builder: PlanBuilder, service: str | None) -> dict[str, Any]:
    socket = builder.node.runtime.socket
    if service is None:
        raise codes.RUNTIME_UNSUPPORTED.refusal(
            f"The runtime at {socket} needs a restart, but is no systemd service.",
            "Use module containerd_runtime_config and restart it yourself, with container_toolkit_runtime=none.",
        )
    timeout = builder.settings.container_toolkit.restart_timeout
    return {"service": service, "socket": socket, "handler": HANDLER, "timeout": timeout}
