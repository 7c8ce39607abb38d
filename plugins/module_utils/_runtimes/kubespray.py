"""Kubespray, each of whose runs writes containerd's config anew from its own variables."""

from __future__ import annotations

from dataclasses import dataclass

from .._common.host import Host
from .._containerd.tree import ConfigFile
from .drop_ins import OPERATOR_IMPORT

# Its kubernetes/node role writes both; kubeadm alone writes neither.
_SIGNS = ("/etc/kubernetes/kubelet.env", "/etc/kubernetes/kubelet-config.yaml")


@dataclass(frozen=True)
class Kubespray:
    imports_operator_drop_in: bool
    # Whether containerd_runtime_config has edited the file since Kubespray's last run.
    edited: bool


def observe_kubespray(host: Host, config_path: str) -> Kubespray | None:
    if not all(map(host.exists, _SIGNS)):
        return None
    config = ConfigFile(config_path, host.read(config_path) or "")
    return Kubespray(OPERATOR_IMPORT in config.import_patterns, "by gpufleet.nvidia" in config.text)
