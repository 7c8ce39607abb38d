"""The files that turn the shared root image into one particular node."""

import json
import uuid

from . import access, bluefin, cluster, hardware, images, k0s, registry
from .apt.archive import Archive
from .layout import HUB_ADDRESS, NAME, SOURCE
from .profiles import NodeSpec
from .trees import Link, Tree, read_tree, template

MARKER = "/var/lib/lab/node"
# These replace kmod's links. modinfo and depmod stay real: the stand-in modules are true ELF files.
_KERNEL_COMMANDS = ("/usr/sbin/modprobe", "/usr/sbin/rmmod", "/usr/sbin/lsmod", "/usr/bin/lsmod")
_LAB_COMMANDS = ("boot", "fit-bundle", "mig", "driver-container", "toolkit-container")


def seed(spec: NodeSpec, node_name: str, number: int, address: str, archive: Archive) -> Tree:
    machine = {"nouveau": spec.nouveau, "functions": hardware.pci_functions(spec.name, spec.cards)}
    preinstalled = " ".join(archive.distribution.preinstalled)
    unwanted = "" if spec.system_containerd else "containerd runc"
    hub_names = " ".join(("archive.lab", *registry.HOSTS))
    tree: Tree = {
        **read_tree("node", number=number, preinstalled=preinstalled, unwanted=unwanted, service=spec.service),
        **_simulator(),
        **_kubernetes(spec, node_name, address),
        **archive.client_files(),
        **access.server_files(),
        "/etc/hostname": f"{spec.name}\n",
        "/etc/hosts": f"127.0.0.1 localhost\n{address} {spec.name}\n{HUB_ADDRESS} {hub_names}\n",
        "/etc/ssl/certs/lab-registry.pem": registry.CERTIFICATE.read_text(),
        "/etc/machine-id": f"{uuid.uuid4().hex}\n",
        "/etc/systemd/system/sockets.target.wants/lab-gpu-control.socket": Link("../lab-gpu-control.socket"),
        MARKER: identity(spec),
        "/var/lib/lab/machine.json": json.dumps(machine),
        "/var/lib/lab/busybox.tar": images.pod_image(),
    }
    if spec.system_containerd:
        tree["/usr/local/sbin/runc"] = Link("/usr/lib/lab/runc")
    if spec.sysext:
        tree |= bluefin.node_files(tree)
    for variant in spec.variants:
        tree |= read_tree(f"variants/{variant}")
    return tree


def identity(spec: NodeSpec) -> str:
    """What MARKER holds on this node of this checkout's lab, and nowhere else."""
    return f"{NAME}/{spec.name}"


def _simulator() -> Tree:
    modules: Tree = {f"/usr/lib/lab/sim/{path.name}": path.read_text() for path in (SOURCE / "sim").glob("*.py")}
    programs = (*_KERNEL_COMMANDS, *(f"/usr/lib/lab/{name}" for name in _LAB_COMMANDS))
    return modules | dict.fromkeys(programs, template("launcher"))


def _kubernetes(spec: NodeSpec, node_name: str, address: str) -> Tree:
    is_plain = spec.service == "kubelet"
    home = "/etc/kubernetes" if is_plain else "/var/lib/lab/kubernetes"
    bundled_socket = k0s.SOCKET if spec.service in k0s.SERVICES else "/run/k3s/containerd/containerd.sock"
    config = template(
        "kubelet/config.yaml",
        authority=f"{home}/ca.crt",
        cgroup_driver="systemd" if spec.systemd_cgroups else "cgroupfs",
        socket="/run/containerd/containerd.sock" if is_plain else bundled_socket,
    )
    flags = f"--kubeconfig={home}/kubelet.conf --hostname-override={node_name} --node-ip={address}"
    credentials: Tree = {
        f"{home}/ca.crt": cluster.CERTIFICATE.read_text(),
        f"{home}/kubelet.conf": cluster.kubeconfig(f"system:node:{node_name}"),
    }
    if is_plain:
        return credentials | {
            "/usr/bin/kubelet": Link("/usr/lib/lab/bundled/kubelet"),
            "/usr/lib/systemd/system/kubelet.service": template("kubelet/kubelet.service", flags=flags),
            "/var/lib/kubelet/config.yaml": config,
        }
    product = k0s.files(spec.service) if spec.service in k0s.SERVICES else _rancher(spec.service)
    return credentials | product | {f"{home}/config.yaml": config, f"{home}/flags": flags}


def _rancher(service: str) -> Tree:
    product, __, role = service.partition("-")
    unit = template(f"rancher/{product}.service", role=role or "server", service=service)
    directory = "/usr/local/lib/systemd/system" if product == "rke2" else "/etc/systemd/system"
    environment = {f"{service}.env": "HOME=/root\n"} if product == "rke2" else {f"{service}.service.env": ""}
    return {
        f"/usr/local/bin/{product}": template("launcher"),
        "/usr/lib/lab/rancher-base.toml": template("rancher/base.toml"),
        **{f"{directory}/{name}": text for name, text in {f"{service}.service": unit, **environment}.items()},
    }
