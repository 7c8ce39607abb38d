"""The way to the host that runs kubectl and helm, and through an outage of the API server."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_type_hints

from ...module_utils._cluster import credentials, requests
from ...module_utils._common.codes.cluster import CLUSTER_UNREACHABLE
from ...module_utils._common.codes.migration import HOST_UNREACHABLE
from ...module_utils._common.findings import Refusal
from ...module_utils._common.host import Host
from ...module_utils._common.wait import polls
from .._settings.node import FleetSettings
from .cluster import Send
from .decode import decode
from .node import ask
from .run_files import RunFiles
from .task import Task, refusing_lost_host

_OUTAGE = re.compile(
    r"(?i)refused|unable to connect|timeout|timed out|no answer|deadline exceeded|EOF|connection reset|etcdserver"
    r"|ServiceUnavailable|InternalError|TooManyRequests|unable to handle|client connection lost"
)


@dataclass(frozen=True)
class ClusterHasAnswered:
    """Until it has, silence more likely means a wrong address than an outage."""


def connect(task: Task, fleet: FleetSettings, *, check_mode: bool) -> Send:
    def through_module(request: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        options = {"call": requests.as_text(request, arguments), "kubeconfig": fleet.kubeconfig}
        run = task.look if check_mode else task.execute
        try:
            with refusing_lost_host():
                reply = ask(run, "private_cluster", **options, context=fleet.kube_context)
        except Refusal as refusal:
            if (lost := refusal.findings[0]).code != HOST_UNREACHABLE.name:
                raise
            raise CLUSTER_UNREACHABLE.refusal(
                f"Unable to connect to {fleet.kubectl_host}: {lost.message}", "Check gpufleet_kubectl_host."
            ) from None
        return decode(get_type_hints(request)["return"], reply["reply"])

    if (environment := task.local_environment()) is None:
        return through_module
    # This worker is a process of its own, and ends with the task.
    os.environ.update(environment)
    task.finally_call(credentials.forget)
    kubeconfig = fleet.kubeconfig and os.path.expandvars(os.path.expanduser(fleet.kubeconfig))
    session = requests.Session(Host(), kubeconfig, fleet.kube_context, check_mode)
    return lambda request, arguments: request(session, *arguments)


def retrying(send: Send, files: RunFiles, seconds: int, say: Callable[[str], None]) -> Send:
    """The API server may live on a node that is restarting. Every request can be repeated."""

    def retried(request: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        has_answered, outage = files.find(ClusterHasAnswered) is not None, None
        for __ in polls(seconds if has_answered else 0, 1):
            try:
                reply = send(request, arguments)
            except Refusal as refusal:
                if not _is_outage(refusal):
                    raise
                if has_answered and outage is None:
                    say(f"Waiting up to {seconds} s for the API server: {refusal.findings[0].message}")
                outage = refusal
                continue
            if not has_answered:
                files.write(ClusterHasAnswered())
            return reply
        raise outage or AssertionError("there is at least one attempt")

    return retried


def _is_outage(refusal: Refusal) -> bool:
    return any(each.code == CLUSTER_UNREACHABLE.name and _OUTAGE.search(each.message) for each in refusal.findings)
