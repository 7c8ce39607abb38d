"""The modules in use that do not come with the kernel, such as OFED's, Lustre's and nvidia-fs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass

from .._common.host import Host
from .._driver.peermem import PEERMEM
from .._packages.managers import APT, manager_of

# The driver's own are judged by their version.
_OF_THE_DRIVER = ("nvidia", "nvidia_uvm", "nvidia_drm", "nvidia_modeset")


@dataclass(frozen=True)
class OtherModule:
    name: str
    built_by_dkms: bool
    package: str | None


def observe_other_modules(host: Host, running: str) -> list[OtherModule]:
    """One that a pod has loaded has no file here, and is that pod's to build again."""
    loaded = (name for name in host.listdir("/sys/module") if "O" in host.value(f"/sys/module/{name}/taint"))
    files = {name: file for name in loaded if name not in _OF_THE_DRIVER and (file := _file(host, running, name))}
    uses_dkms = bool(host.glob(f"/var/lib/dkms/*/kernel-{running}-*"))
    owners = {name: _owner(host, file) for name, file in files.items()}
    return [
        OtherModule(name, uses_dkms and not owners[name] and _is_in_dkms(host, running, file), owners[name])
        for name, file in files.items()
    ]


def lacking_modules(host: Host, release: str, names: Iterable[str]) -> list[str]:
    """Each in words."""
    lacking = []
    for name in names:
        if (file := _file(host, release, name)) is None:
            lacking.append(name)
        elif name == PEERMEM and "ib_" not in host.run(["modinfo", "-F", "depends", file]).stdout:
            # Without OFED's symbols the build succeeds, and the module refuses to load.
            lacking.append(f"a {name} that was built against InfiniBand's peer memory interface")
    return lacking


def _file(host: Host, release: str, name: str) -> str | None:
    """The kernel's own module of that name does not stand in for OFED's. Debian renames the driver's."""
    for alias in dict.fromkeys(
        (name, name.replace("nvidia_", "nvidia_current_"), name.replace("nvidia_", "nvidia_current_open_"))
    ):
        fields = dict(re.findall(r"(?m)^(\w+):[ \t]*(.*)", host.run(["modinfo", "-k", release, alias]).stdout))
        if fields.get("filename", "").startswith("/") and fields.get("intree") != "Y":
            return str(fields["filename"])
    return None


def _is_in_dkms(host: Host, release: str, file: str) -> bool:
    """DKMS keeps each module that it has built. Debian installs the driver's under another name."""
    name = os.path.basename(file).partition(".ko")[0]
    return "/updates/dkms/" in file or bool(host.glob(f"/var/lib/dkms/*/*/{release}/*/module/{name}.ko*"))


def _owner(host: Host, file: str) -> str | None:
    paths = dict.fromkeys((file, host.realpath(file)))
    query = ["dpkg-query", "--search"] if manager_of(host) == APT else ["rpm", "--queryformat=%{name}", "-qf"]
    found = (asked.stdout.partition(":")[0] for path in paths if (asked := host.run([*query, path])).ok)
    return next(found, None)
