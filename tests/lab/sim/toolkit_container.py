"""What the operator's toolkit pod does to its node: install the runtime, configure containerd, and restart it."""

import copy
import dataclasses
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

from . import signals, toolkit

_HOME = Path(os.environ.get("ROOT", "/usr/local/nvidia"), "toolkit")
_CONFIG = Path(os.environ.get("CONTAINERD_CONFIG", "/etc/containerd/config.toml"))
_SOURCE = Path(os.environ.get("RUNTIME_CONFIG_SOURCE", "").partition("file=")[2] or _CONFIG)
_SOCKET = os.environ.get("CONTAINERD_SOCKET", "/run/containerd/containerd.sock")
_DROP_IN = Path(os.environ.get("RUNTIME_DROP_IN_CONFIG", "/etc/containerd/conf.d/99-nvidia.toml"))


def main(arguments: list[str]) -> int:
    signals.require_node()
    {"install": install, "remove": remove, "edits": edits}[arguments[0]](*arguments[1:])
    return 0


def install(driver_root: str) -> None:
    """The image's nvidia-cdi-hook comes on standard input."""
    # Upstream starts from nothing. A link goes, and what it leads to stays.
    subprocess.run(["rm", "-rf", "--one-file-system", _HOME], check=True)
    settings = _HOME / toolkit.PRIVATE_CONFIG
    settings.parent.mkdir(parents=True, exist_ok=True)
    accepts = os.environ.get("ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED") != "false"
    switch = {"accept-nvidia-visible-devices-envvar-when-unprivileged": accepts}
    settings.write_text(as_toml({**switch, "nvidia-container-cli": {"root": driver_root}}))
    (_HOME / "version").write_text(os.environ["TOOLKIT_VERSION"])
    for program in ("nvidia-container-runtime", "nvidia-ctk"):
        shutil.copy(sys.argv[0], _HOME / program)
    (_HOME / "nvidia-cdi-hook").write_text(sys.stdin.read())
    (_HOME / "nvidia-cdi-hook").chmod(0o755)
    # Any path is taken at its word: a wrong one shows only later, as a missing runtime.
    source = tomllib.loads(_SOURCE.read_text()) if _SOURCE.exists() else {}
    version = source.get("version", 2)
    cri = "io.containerd.grpc.v1.cri" if version == 2 else "io.containerd.cri.v1.runtime"
    config = tomllib.loads(_CONFIG.read_text()) if _CONFIG.exists() else {"version": version}
    _write(_DROP_IN, {"version": version, "plugins": {cri: _with_runtime(source.get("plugins", {}).get(cri, {}))}})
    pattern = f"{_DROP_IN.parent}/*.toml"
    if pattern not in config.get("imports", []):
        _write(_CONFIG, config | {"imports": [*config.get("imports", []), pattern]})
    _restart_containerd()


def remove() -> None:
    """Undo the runtime's configuration. As upstream, the programs and the import stay."""
    _DROP_IN.unlink(missing_ok=True)
    _restart_containerd()


def edits(driver_root: str) -> None:
    """Print what a container needs of the driver, for the plugins that write CDI specs."""
    try:
        print(json.dumps(dataclasses.asdict(toolkit.discover(driver_root))))
    except toolkit.ToolkitError as error:
        sys.exit(str(error))


def _with_runtime(section: dict[str, Any]) -> dict[str, Any]:
    # containerd 1.x lets an import replace a plugin's whole section, so the drop-in repeats it.
    cri = copy.deepcopy(section)
    runtimes = cri.setdefault("containerd", {}).setdefault("runtimes", {})
    runc = runtimes.setdefault("runc", {"runtime_type": "io.containerd.runc.v2"})
    options = runc.get("options", {}) | {"BinaryName": str(_HOME / "nvidia-container-runtime")}
    name = os.environ.get("CONTAINERD_RUNTIME_CLASS", "nvidia")
    runtimes[name] = runc | {"options": options}
    if os.environ.get("CDI_ENABLED") == "true":
        cri["enable_cdi"] = True
    elif os.environ.get("CONTAINERD_SET_AS_DEFAULT", "true") == "true":
        cri["containerd"]["default_runtime_name"] = name
    return cri


def _restart_containerd() -> None:
    with socket.socket(socket.AF_UNIX) as peer:
        if failure := peer.connect_ex(_SOCKET):
            reason = os.strerror(failure).lower()
            sys.exit(f"unable to signal containerd: unable to dial: dial unix {_SOCKET}: connect: {reason}")
        pid, __, __ = struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    has_own_unit = "/containerd.service" in Path(f"/proc/{pid}/cgroup").read_text()
    signals.send(pid, signal.SIGHUP, lambda process: (process / "comm").read_text().startswith("containerd"))
    if has_own_unit:
        # This only spares the wait for the unit's RestartSec.
        subprocess.run(["systemctl", "restart", "containerd"], check=False)


def _write(path: Path, document: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(as_toml(document))


def as_toml(table: dict[str, Any], prefix: str = "") -> str:
    text = "".join(
        f"{_key(key)} = {json.dumps(value)}\n" for key, value in table.items() if not isinstance(value, dict)
    )
    for key, value in table.items():
        if isinstance(value, dict):
            text += f"\n[{prefix}{_key(key)}]\n{as_toml(value, f'{prefix}{_key(key)}.')}"
    return text


def _key(name: str) -> str:
    return name if name.replace("-", "_").isidentifier() else json.dumps(name)
