"""Invented k0s, CRI-O, MicroK8s and Kubespray nodes, shaped as those projects' sources leave them."""

import json
from pathlib import Path

from ansible_collections.gpufleet.nvidia.plugins.module_utils._common.host import Completed, Exchange
from ansible_collections.gpufleet.nvidia.plugins.module_utils._node.facts import observe_node

from .machine import Machine

FIXTURES = Path(__file__).parents[1] / "unit/runtimes/fixtures"
PID = 77
NVIDIA = "/usr/bin/nvidia-container-runtime"
K0S_FILE = "/etc/k0s/containerd.d/gpufleet-nvidia.toml"
CRIO_FILE = "/etc/crio/crio.conf.d/99-gpufleet-nvidia.conf"
MICROK8S_TEMPLATE = "/var/snap/microk8s/current/args/containerd-template.toml"


def fixture(name: str) -> str:
    return (FIXTURES / name).read_text()


def runtime_of(machine: Machine):
    return observe_node(machine, 30).runtime


def status_reply(config: dict) -> bytes:
    """A ready runtime's verbose status."""
    condition = _field(1, b"RuntimeReady") + b"\x10\x01"
    return _field(1, _field(1, condition)) + _field(2, _field(1, b"config") + _field(2, json.dumps(config).encode()))


def _field(number: int, content: bytes) -> bytes:
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def listen(machine: Machine, socket: str, config: dict) -> None:
    def grpc(path, *__):
        return Exchange(PID, status_reply(config)) if path == socket else Exchange(None, error="No such file")

    machine.grpc = grpc


def containerd_status(nvidia=None, *, default="runc", systemd=False, cdi=False, base_spec="") -> dict:
    def handler(binary):
        options = {"BinaryName": binary, "SystemdCgroup": systemd}
        return {"runtimeType": "io.containerd.runc.v2", "options": options, "baseRuntimeSpec": base_spec}

    runtimes = {"runc": handler(""), **({"nvidia": handler(nvidia)} if nvidia else {})}
    return {"containerd": {"defaultRuntimeName": default, "runtimes": runtimes}, "enableCDI": cdi}


def install_k0s(machine: Machine, release="1.34.9", command="worker") -> None:
    service = f"k0s{command.split()[0]}"
    machine.write(f"/etc/systemd/system/{service}.service")
    machine.add_unit(service, f"/usr/local/bin/k0s {command}", active="inactive")
    machine.answers["/usr/local/bin/k0s version"] = Completed(0, f"v{release}+k0s.0\n")


def run_k0s(machine: Machine, version=2, nvidia=None, **status) -> None:
    install_k0s(machine, "1.34.9" if version == 2 else "1.36.3")
    machine.write("/etc/k0s/containerd.toml", f"# k0s_managed=true\nversion = {version}\n")
    machine.write("/run/k0s/kubelet/config.yaml", "containerRuntimeEndpoint: unix:///run/k0s/containerd.sock\n")
    machine.add_process(9, "kubelet", "--root-dir=/var/lib/k0s/kubelet", "--config=/run/k0s/kubelet/config.yaml")
    machine.add_process(PID, "containerd", "--config=/etc/k0s/containerd.toml", service="k0sworker.service")
    listen(machine, "/run/k0s/containerd.sock", containerd_status(nvidia, **status))


def run_crio(machine: Machine, loaded: str = "") -> None:
    """`loaded` is the daemon's config beyond the packaged one."""
    machine.write("/etc/crio/crio.conf.d/10-crio.conf", fixture("crio-packaged.conf"))
    machine.write("/usr/libexec/crio/crun")
    machine.add_process(9, "kubelet", "--container-runtime-endpoint=unix:///var/run/crio/crio.sock")
    machine.add_process(PID, "/usr/bin/crio", service="crio.service")
    machine.answers["crio"] = Completed(0, fixture("crio-packaged.conf") + loaded)
    listen(machine, "/var/run/crio/crio.sock", {"sandboxImage": "registry.k8s.io/pause:3.10"})


def run_microk8s(machine: Machine, nvidia=None, **status) -> None:
    arguments = "/var/snap/microk8s/7964/args/kubelet"
    endpoint = "--container-runtime-endpoint=${SNAP_COMMON}/run/containerd.sock"
    machine.write(arguments, f"--root-dir=${{SNAP_COMMON}}/var/lib/kubelet\n{endpoint}\n")
    machine.link("/var/snap/microk8s/current", "7964")
    machine.link("/var/lib/kubelet", "../snap/microk8s/common/var/lib/kubelet")
    machine.write(MICROK8S_TEMPLATE, fixture("microk8s-template.toml"))
    machine.add_process(9, "/snap/microk8s/7964/kubelite", f"--kubelet-args-file={arguments}")
    machine.answers["/snap/microk8s/current/bin/containerd"] = Completed(0, fixture("microk8s-template.toml"))
    listen(machine, "/var/snap/microk8s/common/run/containerd.sock", containerd_status(nvidia, **status))


def run_kubespray(machine: Machine, config: str, nvidia=None) -> None:
    """`config` also stands for its own dump."""
    for name in ("kubelet.env", "kubelet-config.yaml"):
        machine.write(f"/etc/kubernetes/{name}")
    machine.write("/etc/containerd/config.toml", config)
    machine.add_process(9, "/usr/local/bin/kubelet")
    machine.add_process(PID, "/usr/local/bin/containerd", service="containerd.service")
    machine.link(f"/proc/{PID}/exe", "/usr/local/bin/containerd")
    machine.answers["/usr/local/bin/containerd"] = Completed(0, config)
    status = containerd_status(nvidia, systemd=True, cdi=True, base_spec="/etc/containerd/cri-base.json")
    listen(machine, "/run/containerd/containerd.sock", status)


def kubespray_config(variables: dict, version: int = 3) -> str:
    """The runtime tables as Kubespray's templates write them: an option is bare only if its text is true or false."""
    cri = f'plugins."{"io.containerd.grpc.v1.cri" if version == 2 else "io.containerd.cri.v1.runtime"}"'
    runc = {"name": "runc", "type": "io.containerd.runc.v2", "engine": "", "root": ""}
    runc |= {"base_runtime_spec": "cri-base.json", "options": {"SystemdCgroup": "true"}}
    lines = [f"version = {version}", variables.get("containerd_extra_args", ""), f"[{cri}]"]
    lines += ["enable_cdi = true"] if variables.get("enable_cdi") else []
    lines += [f"[{cri}.containerd]", f'default_runtime_name = "{variables.get("containerd_default_runtime", "runc")}"']
    for each in [runc, *variables.get("containerd_additional_runtimes", [])]:
        table = f"{cri}.containerd.runtimes.{each['name']}"
        lines += [f"[{table}]", f'runtime_type = "{each["type"]}"']
        lines += [f'runtime_{key} = "{each[key]}"' for key in ("engine", "root") if version == 2]
        if "base_runtime_spec" in each:
            lines += [f'base_runtime_spec = "/etc/containerd/{each["base_runtime_spec"]}"']
        options = {key: str(value) for key, value in each["options"].items()}
        lines += [f"[{table}.options]"]
        lines += [f"{key} = {text if text in ('true', 'false') else json.dumps(text)}" for key, text in options.items()]
    return "\n".join(lines) + "\n"
