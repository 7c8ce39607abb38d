"""The pods of a GPU stack's DaemonSets."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from .._common.value_tree import environment, get
from . import pods
from .hook_setup import HOOK_VARIABLE
from .kubectl import Object


@dataclass(frozen=True)
class Operand:
    node: str
    name: str
    app: str
    ready: bool
    # Why it is not Ready, in Kubernetes' words.
    trouble: str
    # That of its main container.
    image: str = ""
    daemon_set: str = ""
    # The generation of the DaemonSet's template that it was made from.
    generation: str = ""
    # The path that it writes into CDI specs, if it is given one.
    cdi_hook: str | None = None
    # Whether it is a device plugin that relies on NVIDIA_VISIBLE_DEVICES in unprivileged containers.
    # None where only its config file tells.
    needs_variable: bool | None = False


def summarise_operands(listed: Iterable[Object], events: dict[str, str]) -> list[Operand]:
    return [
        Operand(
            node=pod["spec"].get("nodeName", ""),
            name=pods.name_of(pod),
            app=pod["metadata"].get("labels", {}).get("app") or daemon_set.partition("/")[2],
            ready=pods.is_ready(pod) and "deletionTimestamp" not in pod["metadata"],
            trouble=pods.trouble_of(pod, events),
            image=pod["spec"]["containers"][0].get("image", ""),
            daemon_set=daemon_set,
            generation=pod["metadata"].get("labels", {}).get("pod-template-generation", ""),
            cdi_hook=_cdi_hook(pod),
            needs_variable=_needs_variable(pod),
        )
        for pod in listed
        if (daemon_set := pods.daemon_set_of(pod)) and re.search("nvidia|gpu", daemon_set)
    ]


def _needs_variable(pod: Object) -> bool | None:
    """For its workloads, or for itself."""
    for container in pod["spec"]["containers"]:
        if re.fullmatch(r"nvidia-device-plugin(-ctr)?", container.get("name", "")):
            strategy = environment(container, "env").get("DEVICE_LIST_STRATEGY")
            rights = container.get("securityContext") or {}
            if not (rights.get("privileged") or "SYS_ADMIN" in get(rights, "capabilities.add", [])):
                return True
            return "envvar" in strategy if strategy else None
    return False


def _cdi_hook(pod: Object) -> str | None:
    return next(filter(None, (environment(each, "env").get(HOOK_VARIABLE) for each in pod["spec"]["containers"])), None)
