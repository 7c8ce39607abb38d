"""MicroK8s, which renders containerd's config at every start from a template that is its users' to edit."""

from __future__ import annotations

import re

from .._common.host import Host
from .._containerd.effective import observe_config
from .cri import CriStatus
from .found import MICROK8S, Runtime

_SNAP, _DATA, _COMMON = "/snap/microk8s/current", "/var/snap/microk8s/current", "/var/snap/microk8s/common"
SOCKET = f"{_COMMON}/run/containerd.sock"
TEMPLATE, RENDERED = f"{_DATA}/args/containerd-template.toml", f"{_DATA}/args/containerd.toml"
KUBELET_ARGUMENTS = f"{_DATA}/args/kubelet"
_SERVICE = "snap.microk8s.daemon-containerd"


def kubelet_arguments(host: Host, path: str) -> list[str]:
    """kubelite expands the snap's variables and drops the quotes."""
    text = re.sub(r"(?m)^[ \t]*#.*", "", host.read(path) or "")
    for name, value in (("SNAP_COMMON", _COMMON), ("SNAP_DATA", _DATA), ("SNAP", _SNAP)):
        text = re.sub(rf"\$\{{{name}\}}|\${name}\b", value, text)
    return text.replace('"', "").replace("'", "").split()


def observe_microk8s(host: Host, socket: str, cri: CriStatus) -> Runtime:
    if re.search(r"(?m)^confinement:\s*strict", host.read(f"{_SNAP}/meta/snap.yaml") or ""):
        return Runtime("a strictly confined MicroK8s, which cannot run the host's programs,", socket, cri)
    # The template's placeholders are all inside strings, so containerd can judge it as it is.
    binary = f"{_SNAP}/bin/containerd"
    return Runtime(MICROK8S, socket, cri, _SERVICE, binary, TEMPLATE, observe_config(host, binary, TEMPLATE))
