"""The kubelet, if the node has one."""

from __future__ import annotations

from dataclasses import dataclass

from .._common.host import Host
from .._node.processes import command_line, find_process, flag
from .microk8s import kubelet_arguments
from .scalars import top_level_value

DEFAULT_ENDPOINT = "unix:///run/containerd/containerd.sock"
KUBEADM_CONFIG = "/etc/kubernetes/kubelet.conf"
DEFAULT_ROOT = "/var/lib/kubelet"
_USUAL_ROOTS = (DEFAULT_ROOT, "/var/lib/k0s/kubelet", "/var/snap/microk8s/common/var/lib/kubelet")


@dataclass(frozen=True)
class Kubelet:
    running: bool
    # True also while the kubelet is down: its pods may well be running.
    cluster_member: bool
    endpoint: str | None
    cgroup_driver: str | None
    root_dir: str = DEFAULT_ROOT


def observe_kubelet(host: Host, *, embedded_running: bool) -> Kubelet:
    """`embedded_running` speaks for k3s, whose kubelet is no process of its own."""
    pid = find_process(host, ("kubelet", "kubelite"))
    if pid is None:
        root = next((each for each in _USUAL_ROOTS if host.listdir(f"{each}/pods")), None)
        joined = host.exists(KUBEADM_CONFIG) or root is not None
        return Kubelet(embedded_running, embedded_running or joined, None, None, root or DEFAULT_ROOT)
    argv = command_line(host, pid)
    if arguments_file := flag(argv, "--kubelet-args-file"):  # MicroK8s
        argv = kubelet_arguments(host, arguments_file)
    drop_ins = flag(argv, "--config-dir")
    files = [flag(argv, "--config"), *(host.glob(f"{drop_ins}/*.conf") if drop_ins else ())]
    configs = [host.read(file) or "" for file in reversed(files) if file]

    def setting(option: str, key: str) -> str | None:
        return flag(argv, option) or next(filter(None, (top_level_value(text, key) for text in configs)), None)

    return Kubelet(
        running=True,
        cluster_member=True,
        endpoint=setting("--container-runtime-endpoint", "containerRuntimeEndpoint") or DEFAULT_ENDPOINT,
        cgroup_driver=setting("--cgroup-driver", "cgroupDriver"),
        root_dir=_root_dir(host, flag(argv, "--root-dir")),
    )


def _root_dir(host: Host, named: str | None) -> str:
    """MicroK8s links the usual place to its own."""
    return named.rstrip("/") if named and host.realpath(named) != host.realpath(DEFAULT_ROOT) else DEFAULT_ROOT
