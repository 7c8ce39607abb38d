"""The toolkit's extension, and what connects it to containerd."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._common.host import Host
from .._containerd.tree import ConfigFile
from .._node.toolkit import CONFIG, installed_version
from .images import RELEASES

COMPONENT = "nvidia-container-toolkit"
ACTIVATION = f"{COMPONENT}-activate"
ACTIVATION_LINK = f"/etc/systemd/system/multi-user.target.wants/{ACTIVATION}.service"
HANDLER_DROP_INS = "/usr/share/bluefin/containerd/conf.d/*.toml"
# The second is the one from Flatcar's bakery.
_NAMES = (COMPONENT, "nvidia-runtime", "nvidia_runtime")
_STAGED = f"/var/lib/{COMPONENT}/{COMPONENT}.raw"
_IMPORT_BACKFILL = "/usr/libexec/bluefin-kubeadm-containerd-migrate"
_VERSION = r"\d+\.\d+\.\d+"


@dataclass(frozen=True)
class ToolkitExtension:
    # Its name, if it is merged.
    merged: str | None
    merged_version: str | None
    # Whether sysupdate has fetched it for the activation unit.
    staged: bool
    staged_version: str | None
    activates_at_boot: bool
    # Whether it lies where systemd-sysext merges it at boot by itself, as Ignition places it.
    provisioned: bool
    ships_handler: bool
    # Whether containerd's unit adds the missing import at its next start.
    restart_adds_import: bool
    runtime_config: str | None


def observe_toolkit_extension(host: Host) -> ToolkitExtension:
    merged = next((name for name in _NAMES if f"extension-release.{name}" in host.listdir(RELEASES)), None)
    lasting = [*host.listdir("/etc/extensions"), *host.listdir("/var/lib/extensions")]
    config = ConfigFile("", host.read("/etc/containerd/config.toml") or "")
    return ToolkitExtension(
        merged=merged,
        merged_version=installed_version(host) if merged else None,
        staged=host.exists(_STAGED),
        staged_version=_version_in(host.readlink(_STAGED) or ""),
        activates_at_boot=host.readlink(ACTIVATION_LINK) is not None,
        provisioned=any(entry.removesuffix(".raw") == merged for entry in lasting),
        ships_handler=any("nvidia" in path for path in host.glob(HANDLER_DROP_INS)),
        restart_adds_import=host.exists(_IMPORT_BACKFILL) and config.setting("imports") is None,
        runtime_config=host.read(CONFIG),
    )


def _version_in(text: str) -> str | None:
    match = re.search(_VERSION, text)
    return match[0] if match else None
