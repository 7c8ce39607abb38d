"""The repositories that the driver and the toolkit need on top of the node's own."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from ..._common.codes import rpm as codes
from ..._common.host import Host
from ..apt.sources import location
from ..managers import ZYPPER
from .tool import Tool

DRIVER, TOOLKIT = OURS = ("gpufleet-nvidia-driver", "gpufleet-nvidia-container-toolkit")


@dataclass(frozen=True)
class Repository:
    id: str
    url: str
    key_url: str
    # How the variables that set it up begin.
    role: str

    def text(self, tool: Tool) -> str:
        # As NVIDIA publishes them: the driver's packages are signed, and the toolkit's metadata is.
        checks = "gpgcheck=1\n" if self.id == DRIVER else "repo_gpgcheck=1\ngpgcheck=0\n"
        # A mirror that is down must not stop the node's other updates.
        own = "gpgcheck=1\nautorefresh=1\n" if tool.name == ZYPPER else f"{checks}skip_if_unavailable=1\n"
        return (
            f"# Managed by gpufleet.nvidia.\n[{self.id}]\nname={self.id}\nbaseurl={self.url}\nenabled=1\n"
            f"gpgkey={self.key_url}\n{own}"
        )


def file_of(tool: Tool, repository_id: str) -> str:
    return f"{tool.repository_directory}/{repository_id}.repo"


def wanted_repositories(sources: Mapping[str, Any], machine: str) -> list[Repository]:
    """`driver_url` ends with the distribution, and `driver_key_name` is a file in the architecture's directory."""
    wanted = []
    if sources.get("driver_url"):
        url = f"{sources['driver_url']}/{'sbsa' if machine == 'aarch64' else machine}"
        key = sources.get("driver_key_url") or f"{url}/{sources['driver_key_name']}"
        wanted.append(Repository(DRIVER, url, _as_url(key), "host_driver"))
    if top := (sources.get("toolkit_url") or "").rstrip("/"):
        key = sources.get("toolkit_key_url") or f"{top}/gpgkey"
        wanted.append(Repository(TOOLKIT, f"{top}/stable/rpm/{machine}", _as_url(key), "container_toolkit"))
    return wanted


def enabled_in(host: Host, file: str) -> dict[str, Mapping[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(host.read(file) or "")
    except configparser.Error:  # dnf ignores such a file too.
        return {}
    return {name: parser[name] for name in parser.sections() if boolean(parser[name].get("enabled", "1"), strict=False)}


def declared_elsewhere(host: Host, tool: Tool, repository: Repository) -> str | None:
    """The id under which the node already has this repository, which is then reused."""
    for file in host.glob(f"{tool.repository_directory}/*.repo"):
        for name, options in enabled_in(host, file).items():
            urls = re.sub(r"\$\{?(base)?arch\}?", os.uname().machine, options.get("baseurl", "")).replace(",", " ")
            if name in OURS or location(repository.url) not in map(location, urls.split()):
                continue
            if not any(
                boolean(each, strict=False) for each in (options.get("gpgcheck", "1"), options.get("repo_gpgcheck"))
            ):
                raise codes.REPOSITORY_UNSIGNED.refusal(
                    f"[{name}] in {file} accepts NVIDIA's packages without checking any signature.",
                    f"Delete that entry. To keep it, set {repository.role}_manage_repository=false.",
                )
            return name
    return None


def _as_url(key: str) -> str:
    return f"file://{key}" if key.startswith("/") else key
