"""The container toolkit's files and the CDI specs that it wrote."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from .._common.host import Host
from .._containerd.tree import ConfigFile
from .cdi import CdiSpec, Devices, observe_devices, observe_specs
from .processes import has_pod
from .toolkit_config import config_faults

RUNTIME_NAME = "nvidia-container-runtime"
PACKAGED_RUNTIME = f"/usr/bin/{RUNTIME_NAME}"
PACKAGED_SPELLINGS = (PACKAGED_RUNTIME, f"/bin/{RUNTIME_NAME}", RUNTIME_NAME)
OPERATOR_DIRECTORY = "/usr/local/nvidia/toolkit"
ACCEPT_UNPRIVILEGED = "accept-nvidia-visible-devices-envvar-when-unprivileged"
ACCEPT_MOUNTS = "accept-nvidia-visible-devices-as-volume-mounts"
CONFIG = f"/etc/{RUNTIME_NAME}/config.toml"
LEFTOVER_REMEDY = (
    f"Point the handler at {PACKAGED_RUNTIME} in the files that `grep -rl {OPERATOR_DIRECTORY} /etc` lists, "
    "delete that directory, and run gpufleet.nvidia.site with gpufleet_allow_restart=true."
)


@dataclass(frozen=True)
class Toolkit:
    packaged_runtime_present: bool
    operator_running: bool
    cdi_specs: list[CdiSpec]
    operator_runtime_present: bool = False
    devices: Devices = field(default_factory=Devices)
    # Whether only containers with SYS_ADMIN get the GPUs that NVIDIA_VISIBLE_DEVICES names.
    strict_devices: bool = False
    # Whether it reads the device plugin's strategy volume-mounts.
    accepts_mounts: bool = False
    # Of one that an image or another installer has brought.
    unpackaged_version: str | None = None
    # The lines of the host toolkit's own config that stop pods.
    config_faults: list[str] = field(default_factory=list)


def observe_toolkit(host: Host) -> Toolkit:
    config, is_present = ConfigFile(CONFIG, host.read(CONFIG) or ""), host.exists(PACKAGED_RUNTIME)
    variable, mounts = (config.setting(name) for name in (ACCEPT_UNPRIVILEGED, ACCEPT_MOUNTS))
    return Toolkit(
        packaged_runtime_present=is_present,
        operator_running=has_pod(host, "nvidia-container-toolkit-daemonset"),
        cdi_specs=observe_specs(host),
        operator_runtime_present=host.exists(f"{OPERATOR_DIRECTORY}/{RUNTIME_NAME}"),
        devices=observe_devices(host),
        strict_devices=variable is not None and variable.value == "false",
        accepts_mounts=mounts is not None and mounts.value == "true",
        config_faults=config_faults(host, config) if is_present else [],
    )


def with_version(host: Host, toolkit: Toolkit) -> Toolkit:
    return replace(toolkit, unpackaged_version=installed_version(host) if toolkit.packaged_runtime_present else None)


def installed_version(host: Host) -> str | None:
    return next(iter(re.findall(r"version (\d+\.\d+\S*)", host.run(["nvidia-ctk", "--version"]).stdout)), None)
