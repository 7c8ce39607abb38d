"""RKE2's and k3s's start-up: find runtimes, generate containerd's config, and supervise containerd and a kubelet."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

SOCKET = "/run/k3s/containerd/containerd.sock"
_LAB = Path("/usr/lib/lab")
_KUBERNETES = Path("/var/lib/lab/kubernetes")
_VERSION = "v1.34.3"
# Searched before PATH, so a leftover of the operator's toolkit beats the host's package.
_RUNTIME_DIRECTORIES = "/usr/local/nvidia/toolkit:/opt/kwasm/bin"
_RUNTIMES = {
    "crun": "crun",
    "nvidia": "nvidia-container-runtime",
    "nvidia-cdi": "nvidia-container-runtime.cdi",
    "nvidia-experimental": "nvidia-container-runtime-experimental",
}
_CRI = 'plugins."io.containerd.grpc.v1.cri".containerd'


class FatalError(Exception):
    pass


def rke2(arguments: list[str]) -> int:
    return _main("rke2", arguments)


def k3s(arguments: list[str]) -> int:
    return _main("k3s", arguments)


def _main(product: str, arguments: list[str]) -> int:
    if arguments in (["--version"], ["-v"]):
        print(f"{product} version {_VERSION}+{'rke2r1' if product == 'rke2' else 'k3s1'} (lab)")
        return 0
    if product == "k3s" and arguments[:1] == ["ctr"]:
        os.execv(_LAB / "bundled/ctr", ["ctr", f"--address={SOCKET}", "--namespace=k8s.io", *arguments[1:]])
    children: list[subprocess.Popen[bytes]] = []
    signal.signal(signal.SIGTERM, lambda *__: sys.exit(0))
    try:
        if arguments[:1] not in (["server"], ["agent"]):
            raise FatalError(f"the lab does not simulate `{product} {' '.join(arguments)}`")
        _serve(product, arguments, children)
    except FatalError as error:
        log("fatal", str(error))
    finally:
        # The shims, and so the pods, stay.
        for child in children:
            child.kill()
            child.wait()
    return 1


def _serve(product: str, arguments: list[str], children: list[subprocess.Popen[bytes]]) -> None:
    data = Path(_setting(product, "data-dir", arguments) or f"/var/lib/rancher/{product}")
    config = _write_config(product, data, _setting(product, "default-runtime", arguments))
    # k3s embeds its kubelet, so no process of that name exists there.
    kubelet = "kubelet" if product == "rke2" else f"k3s-{arguments[0]}"
    programs = unpack(data / ("bin" if product == "rke2" else "data/current/bin"), kubelet)
    root = mount_root(data / "agent/containerd")
    environment = {**os.environ, "PATH": f"{programs}:{os.environ.get('PATH', '')}"}
    notify_socket = environment.pop("NOTIFY_SOCKET", None)
    with open(root / "containerd.log", "ab") as output:
        containerd = subprocess.Popen(["containerd", "-c", config], env=environment, stdout=output, stderr=output)
    children.append(containerd)
    while not is_listening(SOCKET):
        if containerd.poll() is not None:
            raise FatalError(f"containerd exited: exit status {containerd.returncode}")
        time.sleep(0.05)
    subprocess.run([_LAB / "load-images", SOCKET, config], stdout=subprocess.DEVNULL, check=False)
    flags = [f"--config={_KUBERNETES}/config.yaml", *(_KUBERNETES / "flags").read_text().split()]
    endpoint = [f"--container-runtime-endpoint=unix://{SOCKET}"] if product == "rke2" else []
    children.append(subprocess.Popen([kubelet, *flags, *endpoint], env=environment))
    if notify_socket:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.sendto(b"READY=1", notify_socket)
    pid, __ = os.wait()
    raise FatalError(f"{'containerd' if pid == containerd.pid else 'kubelet'} exited")


def _setting(product: str, name: str, arguments: list[str]) -> str | None:
    """Return a scalar from the flags, else the config files, else the environment."""
    home = Path("/etc/rancher", product)
    files = [*home.glob("config.yaml"), *sorted(home.glob("config.yaml.d/*.yaml"))]
    values = [os.environ.get(f"{product}_{name}".upper().replace("-", "_"))]
    for path in files:
        values += re.findall(rf"""^["']?{name}["']?:\s*["']?([^\s"']+)""", path.read_text("utf-8-sig"), re.MULTILINE)
    values += re.findall(rf"--{name}[= ](\S+)", " ".join(arguments))
    return values[-1]


def _write_config(product: str, data: Path, default_runtime: str | None) -> Path:
    search = f"{_RUNTIME_DIRECTORIES}:{os.environ.get('PATH', '')}"
    found = {name: path for name, program in _RUNTIMES.items() if (path := shutil.which(program, path=search))}
    if default_runtime and default_runtime not in found:
        raise FatalError(f"default runtime {default_runtime} was not found")
    base = (_LAB / "rancher-base.toml").read_text()
    base = base.replace("@PRODUCT@", product).replace("@DATA@", str(data))
    base = base.replace("@DEFAULT@\n", f'  default_runtime_name = "{default_runtime}"\n' if default_runtime else "")
    for name, path in found.items():
        log("info", f"Found {name} container runtime at {path}")
        base += f'\n[{_CRI}.runtimes."{name}"]\n  runtime_type = "io.containerd.runc.v2"\n'
        base += f'[{_CRI}.runtimes."{name}".options]\n  BinaryName = "{path}"\n  SystemdCgroup = false\n'
    config = data / "agent/etc/containerd/config.toml"
    config.parent.mkdir(parents=True, exist_ok=True)
    template = config.with_name("config.toml.tmpl")
    if template.exists():
        log("info", f"Using containerd config template at {template}")
        base = re.sub(r'\{\{-?\s*template "base" \.\s*-?\}\}', lambda __: base, template.read_text())
    config.write_text(base)
    return config


def unpack(directory: Path, kubelet: str) -> Path:
    """Provide the bundled programs, which need nothing from the service's PATH."""
    directory.mkdir(parents=True, exist_ok=True)
    programs = {name: _LAB / "bundled" / name for name in ("containerd", "containerd-shim-runc-v2", "ctr")}
    programs[kubelet] = _LAB / "bundled/kubelet"
    programs |= {"runc": _LAB / "runc", "mount": Path("/usr/bin/mount"), "umount": Path("/usr/bin/umount")}
    for name, target in programs.items():
        if not (directory / name).is_symlink():
            (directory / name).symlink_to(target)
    return directory


def mount_root(root: Path) -> Path:
    """Put containerd's root on the node's plain disk, as snapshots cannot sit on an overlay."""
    root.mkdir(parents=True, exist_ok=True)
    if not root.is_mount():
        subprocess.run(["/usr/bin/mount", "--bind", "/var/lib/lab/disk", root], check=True)
    return root


def is_listening(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(path) == 0


def log(level: str, message: str) -> None:
    print(f'level={level} msg="{message}"', file=sys.stderr, flush=True)
