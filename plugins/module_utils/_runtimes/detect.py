"""The runtime that the kubelet really uses, which need not be the containerd on PATH.

A node compiles all that it imports at every run, so the readers of k0s and CRI-O are imported only where needed.
"""

from __future__ import annotations

from .._common.host import Host
from .._containerd.effective import observe_config
from .._node.processes import command_line, flag
from .._node.systemd import Unit, service_of_process
from . import microk8s
from .cri import CriStatus, query_cri, running_release
from .found import CONTAINERD, NO_RUNTIME, Runtime
from .kubelet import DEFAULT_ENDPOINT, KUBEADM_CONFIG, Kubelet
from .kubespray import observe_kubespray
from .rancher import EMBEDDED_SOCKET, Rancher

__all__ = ["CONTAINERD", "NO_RUNTIME", "Runtime", "observe_runtime"]

_DEFAULT_CONFIG = "/etc/containerd/config.toml"


def observe_runtime(host: Host, kubelet: Kubelet, rancher: Rancher | None, containerd: Unit) -> Runtime:
    # Installed but not yet enabled is the usual state of RKE2 and k3s while a node is being prepared.
    chosen = rancher if rancher and (rancher.in_use or not kubelet.running) else None
    endpoint = kubelet.endpoint or (chosen.endpoint if chosen else _endpoint_to_come(host))
    socket = endpoint.removeprefix("unix://")
    cri = query_cri(host, socket)
    if socket.removeprefix("/var") == EMBEDDED_SOCKET:
        if rancher is None:
            return Runtime("an RKE2 or k3s that systemd does not run under its usual name", socket, cri)
        generated = f"{rancher.data_dir}/agent/etc/containerd/config.toml"
        return Runtime(rancher.distribution, socket, cri, service=rancher.services[0], config_path=generated)
    if "k0s" in socket:
        from . import k0s

        if k0s.is_managed(host):
            return k0s.observe_k0s(host, socket, cri)
        # With the config in its user's hands, it is a plain containerd that k0s happens to start.
        containerd = Unit(argv=(k0s.bundled_containerd(host), "--config", k0s.CONFIG))
    elif "microk8s" in socket:
        return microk8s.observe_microk8s(host, socket, cri)
    elif "crio" in socket:
        from . import crio

        return crio.observe_crio(host, socket, cri)
    elif "dockerd" in socket:
        return Runtime("cri-dockerd", socket, cri)
    return _plain_containerd(host, socket, cri, containerd)


def _endpoint_to_come(host: Host) -> str:
    """While no kubelet runs, what is installed tells. A containerd beside any of these is usually Docker's."""
    from . import crio, k0s

    # On a member that kubeadm joined, a k0s or MicroK8s that does not run is a leftover.
    by_kubeadm = host.exists(KUBEADM_CONFIG)
    if endpoint := k0s.installed_endpoint(host, only_running=by_kubeadm):
        return endpoint
    if host.exists(microk8s.KUBELET_ARGUMENTS) and not by_kubeadm:
        arguments = microk8s.kubelet_arguments(host, microk8s.KUBELET_ARGUMENTS)
        return flag(arguments, "--container-runtime-endpoint") or microk8s.SOCKET
    return crio.SOCKET if crio.is_enabled(host) else DEFAULT_ENDPOINT


def _plain_containerd(host: Host, socket: str, cri: CriStatus, unit: Unit) -> Runtime:
    service, argv = (CONTAINERD if unit.exists else None), list(unit.argv)
    binary = argv[0] if argv and argv[0].endswith(CONTAINERD) else host.which(CONTAINERD)
    program = ""
    # With socket activation the listener is systemd itself, which tells us nothing.
    if cri.pid and cri.pid > 1:
        service, argv = service_of_process(host, cri.pid), command_line(host, cri.pid)
        program = host.readlink(f"/proc/{cri.pid}/exe") or ""
        binary = program.removesuffix(" (deleted)") or binary
    if binary is None:
        return Runtime(NO_RUNTIME, socket, cri)
    if CONTAINERD not in binary.rpartition("/")[2]:
        return Runtime(binary, socket, cri)
    path = flag(argv, "--config", "-config", "-c") or _DEFAULT_CONFIG
    # The daemon answers sooner than a second containerd starts, but only for the program that it was started from.
    version = running_release(host, socket) if cri.ready and program == binary else ""
    config = observe_config(host, binary, path, version)
    return Runtime(CONTAINERD, socket, cri, service, binary, path, config, kubespray=observe_kubespray(host, path))
