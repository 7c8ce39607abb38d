"""The options that the host's administrator gives NVIDIA's modules, which a driver pod does not read."""

from __future__ import annotations

import re

from .._common.host import Host

_DIRECTORIES = ("/etc/modprobe.d", "/run/modprobe.d")
_MODULES = ("nvidia", "nvidia-uvm", "nvidia-peermem")
# What distributions' packages set for desktops, and what NVIDIA's driver image sets by itself.
_NO_LOSS = re.compile(
    r"NVreg_(PreserveVideoMemoryAllocations|TemporaryFilePath|EnableS0ixPowerManagement|DynamicPowerManagement"
    r"|UseKernelSuspendNotifiers|DeviceFile(UID|GID|Mode)|OpenRmEnableUnsupportedGpus)=.*"
    r"|NVreg_CoherentGPUMemoryMode=driver"
)


def parameters(text: str) -> list[str]:
    """Each as name=value, without its quotes."""
    return [word.replace('"', "") for word in re.findall(r'(?:[^\s"]|"[^"]*")+', text)]


def observe_module_options(host: Host) -> dict[str, list[str]]:
    """By module, under the name that its file has in the driver pod's ConfigMap."""
    found: dict[str, dict[str, str]] = {}
    for file in (file for directory in _DIRECTORIES for file in host.glob(f"{directory}/*.conf")):
        for name, rest in re.findall(r"(?m)^[ \t]*options[ \t]+(\S+)(.*)", (host.read(file) or "").replace("\\\n", "")):
            # Debian calls them nvidia-current and nvidia-current-uvm.
            module = re.sub(r"-current(-open)?|-tesla(-\d+)?", "", name.replace("_", "-"))
            for option in parameters(rest.partition(" #")[0]) if module in _MODULES else ():
                found.setdefault(module, {})[option.partition("=")[0]] = option
    kept = {
        module: [each for each in options.values() if not _NO_LOSS.fullmatch(each)] for module, options in found.items()
    }
    return {module: options for module, options in kept.items() if options}
