"""Which part of a GPU stack a workload is. That shows in what it runs; its name and namespace are anybody's choice."""

from __future__ import annotations

import re
from typing import NamedTuple

from .._common.value_tree import environment
from .kubectl import Object

OPERATOR, DEVICE_PLUGIN, DRA, NFD, GFD, MPS = "operator", "device_plugin", "dra", "nfd", "gfd", "mps"
# The DRA chart's other plugin, which serves multi-node NVLink and allocates no GPU.
COMPUTE_DOMAINS = "compute_domains"

# NVIDIA's device plugin image holds all three. Its manifests name each one's container after it, with "-ctr".
_SIBLINGS = {"nvidia-device-plugin": DEVICE_PLUGIN, "gpu-feature-discovery": GFD, "mps-control-daemon": MPS}
# By how their names end, since a mirror may put the original's path in front. Other vendors have a k8s-device-plugin.
_IMAGES = {"k8s-device-plugin": DEVICE_PLUGIN, "nvidia-device-plugin": DEVICE_PLUGIN, "gpu-feature-discovery": GFD}
_NVIDIAS_REPOSITORY = re.compile(r"nvidia[/_.-]+(k8s-device-plugin|gpu-feature-discovery)$")
# Variables that NVIDIA's plugin and its forks read.
_PLUGIN_OPTIONS = {"FAIL_ON_INIT_ERROR", "MIG_STRATEGY", "PASS_DEVICE_SPECS", "DEVICE_LIST_STRATEGY"}
# A name that says "NVIDIA's device plugin", and names no other kind of device.
_PLUGIN_NAME = re.compile(
    r"(k8s-)?(nvidia-(k8s-)?(gpu-)?|gpu-)device-plugin(-(ctr|container|daemonset|ds|amd64|arm64))?"
)
# The second is from before the DRA driver was split in two.
_DRA_PROGRAMS = {"gpu-kubelet-plugin", "nvidia-dra-plugin"}
_ORDER = (DRA, DEVICE_PLUGIN, GFD, MPS, NFD, COMPUTE_DOMAINS)


class Recognised(NamedTuple):
    role: str
    # Whether it is NVIDIA's own program. A likeness is reason not to add a second, and no reason to change it.
    certain: bool = True


def recognise(workload: Object) -> Recognised | None:
    containers = workload["spec"]["template"]["spec"]["containers"]
    if workload["kind"] == "Deployment":
        return Recognised(OPERATOR) if any(map(_is_operator, containers)) else None
    found = [(each, part) for each in containers if (part := _of_daemon(each, workload))]
    if not found:
        return None
    main, part = min(found, key=lambda each: (not each[1].certain, _ORDER.index(each[1].role)))
    # A patch would move another device's plugin in the same pod too.
    is_shared = any(_registers(each) and each["image"] != main["image"] for each in containers)
    return part._replace(certain=False) if is_shared else part


def _is_operator(container: Object) -> bool:
    return container["name"] == "gpu-operator" or _repository(container).endswith("nvidia/gpu-operator")


def _of_daemon(container: Object, daemon_set: Object) -> Recognised | None:
    name, repository, programs = container["name"], _repository(container), _programs(container)
    image = repository.rpartition("/")[2]
    image_role = next((role for ending, role in _IMAGES.items() if image.endswith(ending)), None)
    of_nvidia = "nvidia" in " ".join((name, repository, *environment(container, "env"))).lower()
    for program, role in _SIBLINGS.items():
        if program in programs or (name == f"{program}-ctr" and image_role):
            # Forks such as HAMi keep the plugin's program name, under an image and a container name of their own.
            return Recognised(role, certain=role != DEVICE_PLUGIN or bool(image_role) or name.startswith(program))
    if image_role and not container.get("command") and (_NVIDIAS_REPOSITORY.search(repository) or name in _SIBLINGS):
        return Recognised(image_role)
    if of_nvidia and (programs & _DRA_PROGRAMS or (name == "gpus" and "dra" in image.split("-"))):
        return Recognised(DRA)
    if "compute-domain-kubelet-plugin" in programs or (name == "compute-domains" and of_nvidia):
        return Recognised(COMPUTE_DOMAINS)
    if "nfd-worker" in {name, *programs} or "node-feature-discovery" in f"{name} {image}":
        return Recognised(NFD)
    return _by_likeness(container, {name, image, *programs}, daemon_set)


def _by_likeness(container: Object, names: set[str], daemon_set: Object) -> Recognised | None:
    """A provider's plugin, a fork, or NVIDIA's behind a script or another name."""
    is_named = any(map(_PLUGIN_NAME.fullmatch, names)) and "nvidia" in " ".join((*names, container["image"]))
    if is_named or (_registers(container) and _serves_gpus(container, daemon_set)):
        return Recognised(DEVICE_PLUGIN, certain=False)
    return Recognised(GFD, certain=False) if "gpu-feature-discovery" in names else None


def _registers(container: Object) -> bool:
    """Every device plugin needs the kubelet's folder of sockets."""
    return any("device-plugins" in mount["mountPath"] for mount in container.get("volumeMounts", []))


def _serves_gpus(container: Object, daemon_set: Object) -> bool:
    variables, repository = environment(container, "env"), _repository(container)
    runtime_class = daemon_set["spec"]["template"]["spec"].get("runtimeClassName", "")
    return (
        variables.get("NVIDIA_VISIBLE_DEVICES") == "all"
        or bool(_PLUGIN_OPTIONS & variables.keys())
        or re.search(r"nvidia[/_.-]+(k8s-)?device-plugin", repository) is not None
        or (repository.endswith("k8s-device-plugin") and "nvidia" in daemon_set["metadata"]["name"] + runtime_class)
    )


def _repository(container: Object) -> str:
    return re.sub(r"(:[^/@]*)?(@.*)?$", "", container["image"], count=1)


def _programs(container: Object) -> set[str]:
    """The command, and the first word of each command in a shell's script. An argument is not a program."""
    command = container.get("command", [])
    words = command[:1]
    if words and re.fullmatch(r"(.*/)?(ba|da|a)?sh", words[0]):
        script = "\n".join(command[1:] + container.get("args", []))
        words = re.findall(r"(?:^|[\n;&|])\s*(?:exec\s+)?([\w./-]+)", script)
    return {word.rpartition("/")[2] for word in words}
