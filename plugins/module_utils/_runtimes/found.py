"""What is known of a node's container runtime."""

from __future__ import annotations

from dataclasses import dataclass

from .._containerd.effective import ContainerdConfig
from .cri import CriStatus
from .drop_ins import DropIns
from .kubespray import Kubespray

CONTAINERD, K0S, MICROK8S, CRIO = "containerd", "k0s", "microk8s", "cri-o"
NO_RUNTIME = "none"


@dataclass(frozen=True)
class Runtime:
    # containerd, rke2, k3s, k0s, microk8s, cri-o, none, or the name of one that cannot be configured.
    kind: str
    socket: str
    cri: CriStatus
    service: str | None = None
    binary: str | None = None
    config_path: str | None = None
    # What the next start would load. None under RKE2 and k3s, which decide that only then.
    config: ContainerdConfig | None = None
    # Only under k0s and CRI-O.
    drop_ins: DropIns | None = None
    kubespray: Kubespray | None = None
