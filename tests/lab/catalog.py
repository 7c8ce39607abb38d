"""The images in the lab's registry: busybox and a few scripts, under upstream's references."""

import hashlib
import json
from functools import cache

from . import images
from .layout import ARCHITECTURE, KERNEL_RELEASE
from .trees import Link, tar, template

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
_PROGRAMS = (
    *("gpu-operator", "nfd-worker", "driver-manager", "nvidia-driver", "nvidia-toolkit", "nvidia-validator"),
    *("validations-done", "wait-for-toolkit", "nvidia-device-plugin", "gpu-feature-discovery", "nvidia-mig-manager"),
    *("kubelet-plugin-prestart", "gpu-kubelet-plugin", "vectorAdd", "idle"),
    *("nfd-master", "nfd-gc", "manage-crds", "driver-probe", "dcgm-exporter"),
)
# The first of a branch is what its precompiled images hold.
_DRIVERS = ("595.91.07", "580.126.20", "580.105.08", "580.82.07", "550.163.01")
# debian13 is invented, so that the operator's driver can run on the default profile.
_SYSTEMS = ("ubuntu22.04", "ubuntu24.04", "rocky9", "debian13")
_TOOLKIT = "1.20.0"
_NFD = "registry.k8s.io/nfd/node-feature-discovery:v0.19.0"
# Invented, so that there is a release to upgrade to.
NEXT_OPERATOR = "v26.7.1"
_SAMPLE = "nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0"
_DCGM = "nvcr.io/nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04"
_EXPORTER = "nvcr.io/nvidia/k8s/dcgm-exporter:4.6.0-4.8.3-distroless"
_PYTORCH = "nvcr.io/nvidia/pytorch:26.01-py3"
# What one image has and the others lack: by its path there, a file under files/workloads.
_WORKLOADS = {
    _DCGM: {"/usr/bin/dcgmi": "dcgmi"},
    _PYTORCH: {"/usr/bin/all_reduce_perf_mpi": "all_reduce_perf"},
    _EXPORTER: {"/usr/bin/dcgm-metrics": "dcgm-metrics"},
}


def _drivers() -> dict[str, dict[str, str]]:
    return {
        f"nvcr.io/nvidia/driver:{tag}-{system}": {"DRIVER_VERSION": version, "DRIVER_OS": system}
        for version in reversed(_DRIVERS)
        for system in _SYSTEMS
        for tag in (version, f"{version.partition('.')[0]}-{KERNEL_RELEASE}")
    }


# Each image's environment, by its reference.
IMAGES: dict[str, dict[str, str]] = {
    **_drivers(),
    "nvcr.io/nvidia/gpu-operator:v26.7.0": {},
    f"nvcr.io/nvidia/gpu-operator:{NEXT_OPERATOR}": {},
    "nvcr.io/nvidia/cloud-native/k8s-driver-manager:v0.12.0": {},
    f"nvcr.io/nvidia/k8s/container-toolkit:v{_TOOLKIT}": {"TOOLKIT_VERSION": _TOOLKIT},
    "nvcr.io/nvidia/k8s-device-plugin:v0.20.0": {"NVIDIA_VISIBLE_DEVICES": "all"},
    _EXPORTER: {},
    "nvcr.io/nvidia/cloud-native/k8s-mig-manager:v0.15.0": {},
    "nvcr.io/nvidia/kubevirt-gpu-device-plugin:v1.6.0": {},
    "nvcr.io/nvidia/dra-driver-nvidia-gpu:v0.5.0": {},
    "registry.k8s.io/dra-driver-nvidia/dra-driver-nvidia-gpu:v0.4.1": {},
    _NFD: {},
    # As upstream's, these take every GPU when they run under the nvidia runtime without a limit.
    "nvcr.io/nvidia/cuda:12.4.1-base-ubuntu22.04": {"NVIDIA_VISIBLE_DEVICES": "all"},
    _SAMPLE: {"NVIDIA_VISIBLE_DEVICES": "all"},
    _DCGM: {"NVIDIA_VISIBLE_DEVICES": "all"},
    _PYTORCH: {"NVIDIA_VISIBLE_DEVICES": "all"},
}
# The parts of every manifest made so far, by digest.
BLOBS: dict[str, bytes] = {}


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@cache
def manifest(reference: str) -> bytes:
    layers = [_blob("layer.v1.tar", layer) for layer in (images.busybox_layer(), _programs())]
    if own := _WORKLOADS.get(reference):
        layers.append(_blob("layer.v1.tar", tar({path: template(f"workloads/{name}") for path, name in own.items()})))
    process = {
        "Env": ["PATH=/usr/bin:/bin", *(f"{name}={value}" for name, value in IMAGES[reference].items())],
        "Labels": {"lab.reference": reference},
        **({"Entrypoint": ["/cuda-samples/vectorAdd"]} if reference == _SAMPLE else {"Cmd": ["sh"]}),
        **({"User": "65534:65534"} if reference == _NFD else {}),
    }
    rootfs = {"type": "layers", "diff_ids": [layer["digest"] for layer in layers]}
    config = json.dumps({"architecture": ARCHITECTURE, "os": "linux", "config": process, "rootfs": rootfs})
    parts = {"config": _blob("config.v1+json", config.encode()), "layers": layers}
    return json.dumps({"schemaVersion": 2, "mediaType": MANIFEST_TYPE, **parts}).encode()


@cache
def _programs() -> bytes:
    links = (*(f"/usr/bin/{name}" for name in _PROGRAMS), "/cuda-samples/vectorAdd")
    return tar(
        {
            **dict.fromkeys(links, Link("/usr/bin/operand")),
            "/bin/bash": '#!/bin/sh\nexec sh "$@"\n',
            "/usr/bin/operand": template("operand"),
            "/usr/share/nvidia-cdi-hook": template("packages/nvidia-cdi-hook", version=_TOOLKIT),
            "/usr/share/nvidia-smi": template("packages/nvidia-smi"),
        }
    )


def _blob(kind: str, content: bytes) -> dict[str, object]:
    name = digest(content)
    BLOBS[name] = content
    return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": name, "size": len(content)}
