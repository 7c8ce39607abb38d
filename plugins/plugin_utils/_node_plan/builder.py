"""What the planners share: their inputs, and the list of steps that they add to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol

from ...module_utils._common.findings import Finding
from ...module_utils._driver.details import Details
from ...module_utils._driver.health import HEALTHY, diagnose
from ...module_utils._driver.loading import Holder
from ...module_utils._driver.signing import SigningKey
from ...module_utils._node.facts import Node
from ...module_utils._packages.preview import Preview
from .._clients.shell.changes import Operation
from .._settings.node import Settings
from .sysext.flavours import served_cards
from .sysext.health import extensions_of, judge


class NodeClient(Protocol):
    """Read-only questions that are too slow to ask of every node. A node with nothing to do is asked none."""

    def packages(self, **question: Any) -> Preview:
        """The fields of a `Question`, and its sources by name."""

    def containerd_files(self, options: Mapping[str, Any]) -> list[str]:
        """The files that containerd_runtime_config would change. Raises its refusal."""

    def gpu_details(self, timeout: int) -> Details | None:
        """The MIG state."""

    def check_rke2_path(self, service: str) -> None:
        """Raises the refusal that rke2_env_path would give."""

    def signing_key(self, key: str, certificate: str) -> SigningKey:
        """Whether this pair is enrolled. Refuses one that cannot sign."""

    def gpu_holders(self) -> list[Holder]:
        """What keeps the driver in use."""

    def sysupdate_versions(self, listing: Operation) -> list[str]:
        """Newest first, what a `systemd-sysupdate list` shows. Raises the operation's failure."""


class Impact(Enum):
    NONE = "none"
    # Runs `systemctl daemon-reload`, itself or from a package's script.
    RELOAD = "reload"
    RESTART = "restart"
    # Takes the GPUs away from their users.
    OUTAGE = "outage"


@dataclass(frozen=True)
class Step:
    # The role and the key under which its tasks find `details`.
    role: str
    name: str
    # Also the step's identity: one that comes back unchanged after it ran has failed.
    summary: str
    details: Any
    impact: Impact = Impact.NONE
    # Shown when the step runs.
    warnings: Sequence[Finding] = ()


def reloads(steps: Sequence[Step]) -> bool:
    return any(step.impact is Impact.RELOAD for step in steps)


class PlanBuilder:
    def __init__(self, node: Node, settings: Settings, client: NodeClient) -> None:
        self.node, self.settings, self.client = node, settings, client
        # None unless the node's driver is a system extension, or would be one.
        self.sysext = extensions_of(node)
        self.served_gpus = served_cards(node).managed_gpus
        self.verdict = judge(node, self.sysext) if self.sysext else diagnose(node.pci, node.kernel, node.driver)
        self.steps: list[Step] = []
        self.findings: list[Finding] = []
        self.reboot_reasons: list[str] = []
        # MIG instances that a planned reboot loses, and that nothing on the host recreates.
        self.mig_at_risk: dict[str, int] = {}
        # Whether the driver works once the steps so far have run.
        self.driver_will_work = self.verdict.health == HEALTHY

    def has_step(self, role: str, name: str) -> bool:
        return any((step.role, step.name) == (role, name) for step in self.steps)

    @property
    def driver_owner(self) -> str:
        """host, operator or sysext: the one asked for, else the one found, else host."""
        found = "sysext" if self.sysext else self.node.driver.owner
        return self.settings.gpufleet.driver_owner or (found if found in ("operator", "sysext") else "host")
