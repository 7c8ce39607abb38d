"""k0s, which generates containerd's config from its own settings and the drop-ins in one directory."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from .._common.findings import Refusal
from .._common.host import Host
from .._containerd.dump import CRI_V2, CRI_V3, Dump
from .._containerd.effective import ContainerdConfig
from .._containerd.settings import RUNC, RUNC_SHIM, UNCONFIGURED, CriSettings
from .._containerd.tree import ConfigFile, read_tree
from .._node.processes import flag
from .._node.systemd import Unit, observe_units, service_of_process
from .cri import CriStatus
from .drop_ins import HANDLER, K0S_DIRECTORY, K0S_DROP_IN, read_drop_ins
from .found import K0S, Runtime

SOCKET = "/run/k0s/containerd.sock"
CONFIG = "/etc/k0s/containerd.toml"
# Through 1.35: k0s's CRI settings with the drop-ins' merged in.
MERGED_CRI = "/run/k0s/containerd-cri.toml"
_SERVICES = ("k0sworker", "k0scontroller")
_FIRST_WITH_CONTAINERD_2 = (1, 36)


def installed_endpoint(host: Host, *, only_running: bool) -> str | None:
    """What the kubelet of an installed k0s will use."""
    unit = _unit(host)
    if unit is None or (only_running and not unit.running):
        return None
    return (flag(unit.argv, "--cri-socket") or SOCKET).removeprefix("remote:")


def is_managed(host: Host) -> bool:
    """Without this line k0s leaves the file to its user, and reads no drop-in."""
    text = host.read(CONFIG)
    return text is None or "# k0s_managed=true" in text.splitlines()


def bundled_containerd(host: Host) -> str:
    unit = _unit(host)
    return f"{flag(unit.argv if unit else (), '--data-dir') or '/var/lib/k0s'}/bin/containerd"


def observe_k0s(host: Host, socket: str, cri: CriStatus) -> Runtime:
    generated, upcoming = ConfigFile(CONFIG, host.read(CONFIG) or "").version, _version_of_next_start(host)
    version = (generated or upcoming) if cri.pid else (upcoming or generated)
    service = service_of_process(host, cri.pid) if cri.pid else None
    runtime = Runtime(K0S, socket, cri, service, config_path=CONFIG)
    if version is None:
        return runtime
    table = ("plugins", CRI_V2 if version == 2 else CRI_V3, "containerd")
    try:
        trees = [read_tree(host, path) for path in host.glob(f"{K0S_DIRECTORY}/*.toml")]
        files = [*(tree[0] for tree in trees), *(file for tree in trees for file in tree[1:])]
        found = read_drop_ins(
            files,
            K0S_DROP_IN,
            lambda some: _settings(some, version),
            (*table, "runtimes", HANDLER),
            (*table, "default_runtime_name"),
        )
        settings = _settings(files, version)
    except Refusal as refusal:
        return replace(runtime, config=ContainerdConfig("", version, refusal.findings[0].message, False, None, []))
    needed = upcoming or version
    rejected = [tree[0].path for tree in trees if _is_rejected(tree[0], needed)]
    error = f"the installed k0s takes only version {needed} drop-ins, unlike {', '.join(rejected)}" if rejected else ""
    config = ContainerdConfig("", version, error, False, settings, [])
    return replace(runtime, config=config, drop_ins=replace(found, rejected=rejected))


def _unit(host: Host) -> Unit | None:
    """A controller has a kubelet only on request."""
    present = [name for name in _SERVICES if host.exists(f"/etc/systemd/system/{name}.service")]
    units = observe_units(host, present).values() if present else ()
    is_worker = re.compile(r"worker|--(enable-worker|single)(=true)?").fullmatch
    return next((unit for unit in units if any(map(is_worker, unit.argv))), None)


def _version_of_next_start(host: Host) -> int | None:
    """An upgrade replaces the executable before it restarts the service."""
    unit = _unit(host)
    found = re.match(r"v(\d+)\.(\d+)\.", host.run([unit.argv[0] if unit else "k0s", "version"], timeout=20).stdout)
    if found is None:
        return None
    return 3 if (int(found[1]), int(found[2])) >= _FIRST_WITH_CONTAINERD_2 else 2


def _is_rejected(file: ConfigFile, version: int) -> bool:
    has_old_table = any(each.path[:2] == ("plugins", CRI_V2) for each in file.statements)
    if version == 2:
        return (file.version or 2) > 2
    return has_old_table or file.version not in (None, 3)


def _settings(files: Sequence[ConfigFile], version: int) -> CriSettings:
    """The drop-ins merge key by key over containerd's defaults: in k0s through 1.35, and then in containerd."""
    merged = Dump(f"version = {version}")
    merged.values[(*merged.cri, "containerd", "default_runtime_name")] = RUNC
    merged.values[(*merged.cri, "containerd", "runtimes", RUNC, "runtime_type")] = RUNC_SHIM
    if version == 2:
        merged.values.update({(*merged.cri, key): "false" for key in ("enable_cdi", "systemd_cgroup")})
    for file in files:
        keys = (each for each in file.statements if each.kind == "key" and not each.value.startswith("{"))
        merged.values.update({each.path: each.value for each in keys if each.path[:2] == merged.cri})
    try:
        settings = merged.settings
    except (TypeError, AttributeError):  # A key where a table belongs. containerd will have the last word.
        settings = None
    return settings or CriSettings({RUNC: UNCONFIGURED}, RUNC, version > 2)
