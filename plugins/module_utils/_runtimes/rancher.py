"""RKE2 and k3s, which generate their containerd's config at every start."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._common.env_file import parse_env
from .._common.host import Host
from .._node.processes import flag
from .._node.systemd import Unit
from .._node.toolkit import OPERATOR_DIRECTORY, RUNTIME_NAME
from .rke2_env import SERVICES as RKE2_SERVICES
from .rke2_env import SYSTEMD_PATH, service_path
from .scalars import top_level_value

SERVICES = (*RKE2_SERVICES, "k3s", "k3s-agent")
EMBEDDED_SOCKET = "/run/k3s/containerd/containerd.sock"
# Searched ahead of PATH, whatever PATH says.
_BUILT_IN_SEARCH = (OPERATOR_DIRECTORY, "/opt/kwasm/bin")


@dataclass(frozen=True)
class Template:
    path: str
    includes_base: bool
    # Whether it ranges over the detected runtimes by itself, as a full copy of upstream's template does.
    lists_detected: bool
    defines_handler: bool


@dataclass(frozen=True)
class Rancher:
    distribution: str
    # Both of RKE2's while neither is enabled: its installer ships the two.
    services: list[str]
    in_use: bool
    running: bool
    data_dir: str
    endpoint: str
    template: Template | None
    # The nvidia-container-runtime that the next start would detect.
    detected_runtime: str | None


def observe_rancher(host: Host, units: dict[str, Unit]) -> Rancher | None:
    installed = [name for name in SERVICES if units[name].exists]
    in_use = [name for name in installed if units[name].running] or [name for name in installed if units[name].enabled]
    if not installed:
        return None
    service = (in_use or installed)[0]
    distribution = service.partition("-")[0]
    settings = _Settings(host, distribution, service, units[service])
    data_dir = (settings.get("data-dir", "-d") or f"/var/lib/rancher/{distribution}").rstrip("/")
    uses_docker = "--docker" in units[service].argv or settings.get("docker") == "true"
    path = service_path(host, service).entries if distribution == "rke2" else settings.path()
    candidates = (f"{directory}/{RUNTIME_NAME}" for directory in (*_BUILT_IN_SEARCH, *path))
    return Rancher(
        distribution=distribution,
        services=in_use[:1] or [name for name in installed if name.startswith(distribution)],
        in_use=bool(in_use),
        running=units[service].running,
        data_dir=data_dir,
        endpoint=settings.get("container-runtime-endpoint")
        or ("/run/k3s/cri-dockerd/cri-dockerd.sock" if uses_docker else EMBEDDED_SOCKET),
        template=_template(host, f"{data_dir}/agent/etc/containerd"),
        detected_runtime=next(filter(host.exists, candidates), None),
    )


class _Settings:
    """A service's options: flags beat config files, later files beat earlier ones, and all beat the environment."""

    def __init__(self, host: Host, distribution: str, service: str, unit: Unit) -> None:
        self._prefix, self._argv = distribution.upper(), unit.argv
        self._environment: dict[str, str] = {}
        for file in (
            f"/etc/default/{service}",
            f"/etc/sysconfig/{service}",
            f"/etc/systemd/system/{service}.service.env",
        ):
            self._environment.update(parse_env(host.read(file) or ""))
        main = (
            flag(unit.argv, "--config", "-c")
            or self._environment.get(f"{self._prefix}_CONFIG_FILE")
            or f"/etc/rancher/{distribution}/config.yaml"
        )
        drop_ins = [file for file in host.glob(f"{main}.d/*") if file.endswith((".yaml", ".yml"))]
        self._configs = [host.read(file) or "" for file in reversed([main, *drop_ins])]

    def get(self, name: str, *short_flags: str) -> str | None:
        return (
            flag(self._argv, f"--{name}", *short_flags)
            or next(filter(None, (top_level_value(text, name) for text in self._configs)), None)
            or self._environment.get(f"{self._prefix}_{name.upper().replace('-', '_')}")
        )

    def path(self) -> list[str]:
        return self._environment.get("PATH", ":".join(SYSTEMD_PATH)).split(":")


def _template(host: Host, directory: str) -> Template | None:
    for name in ("config-v3.toml.tmpl", "config.toml.tmpl"):
        text = host.read(f"{directory}/{name}")
        if text is not None:
            return Template(
                path=f"{directory}/{name}",
                includes_base=re.search(r"""\{\{-?\s*template\s+"base\"""", text) is not None,
                lists_detected=".ExtraRuntimes" in text,
                defines_handler=re.search(r"""(?m)^[ \t]*\[.*\.runtimes\.["']?nvidia["']?[.\]]""", text) is not None,
            )
    return None
