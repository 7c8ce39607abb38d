"""The fleets that the lab can be."""

from dataclasses import dataclass

from .hardware import (
    A100,
    B200,
    BMC_DISPLAY,
    H100_SXM,
    L4,
    NVSWITCH,
    RTX_A6000,
    RTX_PRO_6000,
    SWITCH_BRIDGE,
    T4,
    V100,
    Card,
)


@dataclass(frozen=True)
class NodeSpec:
    name: str
    cards: tuple[Card, ...] = ()
    # Whether nouveau wants the cards. If so it takes them at boot, unless the initramfs forbids it.
    nouveau: bool = False
    # The unit that runs the kubelet.
    service: str = "kubelet"
    system_containerd: bool = True
    systemd_cgroups: bool = False
    # Directories under files/variants, laid over the node's root.
    variants: tuple[str, ...] = ()
    # Bluefin Server, whatever the profile's distribution.
    sysext: bool = False

    @property
    def gpu_count(self) -> int:
        return sum(card.is_gpu for card in self.cards)


@dataclass(frozen=True)
class Profile:
    # A key of apt.archive.DISTRIBUTIONS or of rpm.archive.SYSTEMS.
    distribution: str
    nodes: tuple[NodeSpec, ...]


PROFILES = {
    "default": Profile(
        "debian",
        (NodeSpec("gpu1", (A100,)), NodeSpec("gpu2", (RTX_A6000, RTX_A6000, BMC_DISPLAY)), NodeSpec("cpu1")),
    ),
    "window": Profile("debian", (NodeSpec("gpu1", (A100,)), *(NodeSpec(f"cpu{number}") for number in range(1, 5)))),
    "ubuntu": Profile(
        "ubuntu",
        (
            NodeSpec("gpu1", (RTX_PRO_6000,), nouveau=True, systemd_cgroups=True, variants=("systemd-cgroups",)),
            NodeSpec("gpu2", (V100,), systemd_cgroups=True, variants=("systemd-cgroups",)),
        ),
    ),
    "rke2": Profile(
        "debian",
        (
            NodeSpec("gpu1", (A100,), service="rke2-server", system_containerd=False, variants=("rke2-data-dir",)),
            NodeSpec("gpu2", (L4,), service="rke2-agent", system_containerd=False, variants=("rke2-proxy",)),
        ),
    ),
    "k3s": Profile(
        "debian",
        (
            NodeSpec("gpu1", (T4,), service="k3s", system_containerd=False),
            NodeSpec("gpu2", (L4,), service="k3s-agent", variants=("docker-containerd",)),
        ),
    ),
    "k0s": Profile(
        "debian",
        (
            NodeSpec("gpu1", (A100,), service="k0scontroller", system_containerd=False),
            NodeSpec("gpu2", (L4,), service="k0sworker", system_containerd=False, variants=("k0s-drop-in",)),
        ),
    ),
    "rocky": Profile("rocky", (NodeSpec("gpu1", (A100,)), NodeSpec("gpu2", (V100,)))),
    "leap": Profile("leap", (NodeSpec("gpu1", (A100,)),)),
    "sysext": Profile(
        "debian", (NodeSpec("gpu1", (A100,)), NodeSpec("gpu2", (L4,), sysext=True), NodeSpec("cpu1", sysext=True))
    ),
    "sysext-k0s": Profile(
        "debian", (NodeSpec("gpu1", (L4,), service="k0sworker", system_containerd=False, sysext=True),)
    ),
    "hgx": Profile(
        "debian",
        (NodeSpec("gpu1", (H100_SXM, H100_SXM, NVSWITCH, NVSWITCH)), NodeSpec("gpu2", (B200, B200, SWITCH_BRIDGE))),
    ),
    "debian-real": Profile("debian-real", (NodeSpec("gpu1", (A100,)),)),
}
