"""A k0s worker: generate containerd's config from drop-ins, watch them, and supervise containerd and a kubelet.

It follows pkg/component/worker/containerd and pkg/supervisor of k0s 1.34 and 1.36.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path
from typing import Any

from .rancher import is_listening, log, mount_root, unpack
from .toolkit_container import as_toml

_SOCKET = "/run/k0s/containerd.sock"
_RUN = Path("/run/k0s")
_CONFIG = Path("/etc/k0s/containerd.toml")
_DROP_INS = Path("/etc/k0s/containerd.d")
_LAB = Path("/usr/lib/lab")
_KUBERNETES = Path("/var/lib/lab/kubernetes")
# While this exists, the installed k0s is 1.36 and bundles it.
_CONTAINERD_2 = Path("/var/lib/lab/containerd-2")
_MARKER = "# k0s_managed=true"
_V2, _V3 = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"
_PAUSE = "quay.io/k0sproject/pause:3.10"
# Where the lab's nodes have their CNI plugins.
_CNI = {"bin_dir": "/usr/lib/cni", "conf_dir": "/etc/cni/net.d"}
_DEBOUNCE_SECONDS, _RESPAWN_SECONDS = 3, 5


def main(arguments: list[str]) -> int:
    is_new = _CONTAINERD_2.exists()
    if arguments == ["version"]:
        print("v1.36.3+k0s.0" if is_new else "v1.34.9+k0s.0")
        return 0
    if arguments[:1] == ["ctr"]:
        os.execv(_LAB / "bundled/ctr", ["ctr", f"--address={_SOCKET}", "--namespace=k8s.io", *arguments[1:]])
    if arguments[:1] != ["worker"] and "--enable-worker" not in arguments:
        sys.exit(f"the lab does not simulate `k0s {' '.join(arguments)}`")
    for path, document in _drop_ins().items() if is_new else ():
        if document.get("version", 3) != 3 or _V2 in document.get("plugins", {}):
            sys.exit(f"Error: pre-flight checks failed: {path} is no version 3 config")
    signal.signal(signal.SIGTERM, lambda *__: sys.exit(0))
    data_dirs = re.findall(r"--data-dir[= ](\S+)", " ".join(arguments))
    children: list[_Supervised] = []
    try:
        _serve(Path(data_dirs[-1] if data_dirs else "/var/lib/k0s"), children, is_new=is_new)
    finally:
        # The shims, and so the pods, stay.
        for child in children:
            child.process.kill()
            child.process.wait()
    return 1


class _Supervised:
    def __init__(self, argv: list[str], programs: Path) -> None:
        self._argv, self._environment = argv, {**os.environ, "PATH": f"{programs}:{os.environ.get('PATH', '')}"}
        self._died: float | None = None
        self.process = subprocess.Popen(argv, env=self._environment)

    def tend(self) -> None:
        if self.process.poll() is None:
            return
        self._died = self._died or time.monotonic()
        if time.monotonic() - self._died > _RESPAWN_SECONDS:
            self._died, self.process = None, subprocess.Popen(self._argv, env=self._environment)


def _serve(data: Path, children: list[_Supervised], *, is_new: bool) -> None:
    for directory in (_DROP_INS, _RUN / "kubelet"):
        directory.mkdir(parents=True, exist_ok=True)
    programs = unpack(data / "bin", "kubelet")
    (programs / "containerd").unlink()
    (programs / "containerd").symlink_to(_CONTAINERD_2 if is_new else _LAB / "bundled/containerd")
    _write_config(is_new=is_new)
    seen, changed = _listing(), None
    places = f"--root={mount_root(data / 'containerd')} --state={_RUN}/containerd --address={_SOCKET}"
    containerd = _Supervised([f"{programs}/containerd", *places.split(), f"--config={_CONFIG}"], programs)
    children.append(containerd)
    while not is_listening(_SOCKET):
        if containerd.process.poll() is not None:
            sys.exit("Error: failed to ping containerd")
        time.sleep(0.05)
    (_RUN / "lab-images.toml").write_text(as_toml({"version": 2, "plugins": {_V2: {"sandbox_image": _PAUSE}}}))
    subprocess.run([_LAB / "load-images", _SOCKET, _RUN / "lab-images.toml"], stdout=subprocess.DEVNULL, check=False)
    config = shutil.copy(_KUBERNETES / "config.yaml", _RUN / "kubelet")
    flags = [f"--root-dir={data}/kubelet", f"--config={config}", *(_KUBERNETES / "flags").read_text().split()]
    children.append(_Supervised([f"{programs}/kubelet", *flags], programs))
    while True:
        time.sleep(0.2)
        for child in children:
            child.tend()
        if (listing := _listing()) != seen:
            seen, changed = listing, time.monotonic()
        if changed and time.monotonic() - changed > _DEBOUNCE_SECONDS:
            changed = None
            _reload(containerd, is_new=is_new)


def _reload(containerd: _Supervised, *, is_new: bool) -> None:
    """containerd has no handler for SIGHUP, so it dies and is respawned."""
    try:
        if not is_new:
            _write_config(is_new=False)
    except tomllib.TOMLDecodeError as error:
        log("warning", f"failed to resolve config: {error}")
        return
    containerd.process.send_signal(signal.SIGHUP)


def _listing() -> list[object]:
    """Any file counts, whatever its name."""
    try:
        return [_DROP_INS.stat().st_mtime_ns, *(path.stat().st_mtime_ns for path in sorted(_DROP_INS.iterdir()))]
    except FileNotFoundError:
        return []


def _drop_ins() -> dict[Path, dict[str, Any]]:
    return {path: tomllib.loads(path.read_text()) for path in sorted(_DROP_INS.glob("*.toml"))}


def _write_config(*, is_new: bool) -> None:
    if _CONFIG.exists() and _MARKER not in _CONFIG.read_text().splitlines():
        return
    if is_new:
        plugins = {"io.containerd.cri.v1.images": {"pinned_images": {"sandbox": _PAUSE}}, _V3: {"cni": _CNI}}
        root = {"version": 3, "imports": [f"{_DROP_INS}/*.toml"], "plugins": plugins}
    else:
        root = {"version": 2, "imports": _merge_drop_ins()}
    _CONFIG.write_text(f"{_MARKER}\n{as_toml(root)}")


def _merge_drop_ins() -> list[str]:
    """containerd 1.7 would let each CRI table replace the last, so k0s merges those itself. Returns the imports."""
    runc = {"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": False}}
    cri = {"sandbox_image": _PAUSE, "cni": dict(_CNI), "containerd": {"runtimes": {"runc": runc}}}
    merged, imports = {"version": 2, "plugins": {_V2: cri}}, []
    for path, document in _drop_ins().items():
        if _V2 in document.get("plugins", {}):
            _patch(merged, document)
        else:
            imports.append(str(path))
    (_RUN / "containerd-cri.toml").write_text(as_toml(merged))
    return [*imports, f"{_RUN}/containerd-cri.toml"]


def _patch(table: dict[str, Any], patch: dict[str, Any]) -> None:
    for key, value in patch.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _patch(table[key], value)
        else:
            table[key] = value
