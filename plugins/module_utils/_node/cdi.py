"""The CDI specs of `nvidia.com/gpu`, and whether they still describe the node."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from .._common.host import Host

DIRECTORIES = ("/etc/cdi", "/var/run/cdi")
UVM = "/dev/nvidia-uvm"
# nvidia-ctk leaves out a device file that is missing, and only a CUDA program on the host would make this one.
# Its own --load-kernel-modules also loads nvidia-modeset, which fails where the kernel has no video module.
CREATE_UVM = (("modprobe", "nvidia-uvm"), ("nvidia-ctk", "system", "create-device-nodes", "--control-devices"))
_GPU_FILE = re.compile(r"/dev/nvidia\d+")
# By the first toolkit that does not fail on them. From 1.18 on, an unknown hook is skipped.
_LATER_HOOKS = {
    "enable-cuda-compat": (1, 17, 5),
    "disable-device-node-modification": (1, 18),
    "update-application-profile": (1, 18),
}


@dataclass(frozen=True)
class CdiSpec:
    path: str
    # Of libraries, sockets, device files and hooks.
    missing_paths: list[str]
    # Device files that no longer have the numbers in the spec. The runtime takes those as written.
    renumbered: list[str] = field(default_factory=list)
    later_hooks: list[str] = field(default_factory=list)
    gpus: int = 0
    mig_instances: int = 0
    has_uvm: bool = False


@dataclass(frozen=True)
class Devices:
    """What a spec that was generated now would describe."""

    gpu_files: int = 0
    mig_instances: int = 0


def observe_specs(host: Host) -> list[CdiSpec]:
    """Specs of other kinds belong to the device plugin or the operator."""
    files = [file for directory in DIRECTORIES for file in host.glob(f"{directory}/*")]
    texts = {file: host.read(file) or "" for file in files if file.endswith((".yaml", ".json"))}
    return [_read_spec(host, file, text) for file, text in texts.items() if "nvidia.com/gpu" in _values(text, "kind")]


def observe_devices(host: Host) -> Devices:
    return Devices(
        gpu_files=sum(_GPU_FILE.fullmatch(file) is not None for file in host.glob("/dev/nvidia[0-9]*")),
        mig_instances=len(host.glob("/proc/driver/nvidia/capabilities/gpu*/mig/gi*/ci*")),
    )


def spec_fault(spec: CdiSpec, devices: Devices, whole_gpus: int, toolkit: tuple[int, ...] | None) -> str | None:
    """What is wrong, worded to follow the spec's name. `toolkit` is the installed release, if known."""
    if spec.missing_paths:
        return f"names {spec.missing_paths[0]}, which is gone"
    if spec.renumbered:
        return f"has an old device number for {spec.renumbered[0]}"
    if unknown := [hook for hook in spec.later_hooks if toolkit and toolkit < _LATER_HOOKS[hook]]:
        return f"names the hook {unknown[0]} that this older toolkit lacks"
    if spec.gpus < (gpus := min(whole_gpus, devices.gpu_files)):
        return f"describes {spec.gpus} of {gpus} GPUs"
    if spec.gpus and not spec.has_uvm:
        return f"lacks CUDA's {UVM}"
    return None


def spec_lag(spec: CdiSpec, devices: Devices, usable_gpus: int) -> str | None:
    """No fault: a MIG manager partitions the GPUs after the boot has written the spec, and pods do not need it."""
    if spec.mig_instances != devices.mig_instances or spec.gpus < min(usable_gpus, devices.gpu_files):
        return "is from before the present MIG layout"
    return None


def _read_spec(host: Host, file: str, text: str) -> CdiSpec:
    """Nodes have no YAML library. In YAML and in JSON, an entry's own keys stand together between these marks."""
    paths, renumbered = set(), set()
    for entry in re.split(r"(?m)^[ \t]*-\s|(?<![^\s\[,:])\{|\}", re.sub(r"(?m)^[ \t]*#.*", "", text)):
        for path in _values(entry, "hostPath") or _values(entry, "path"):
            paths.add(path)
            major, minor = (_number(entry, key) for key in ("major", "minor"))
            if major and host.device_number(path) not in (None, (major, minor)):
                renumbered.add(path)
    names = _values(text, "name")
    return CdiSpec(
        path=file,
        missing_paths=sorted(path for path in paths if not host.exists(path)),
        renumbered=sorted(renumbered),
        later_hooks=[hook for hook in _LATER_HOOKS if hook in text],
        gpus=len({match[0] for path in paths if (match := _GPU_FILE.search(path))}),
        # An instance is named by its indexes, by its UUID, or by both.
        mig_instances=max(sum(":" in name for name in names), sum(name.startswith("MIG-") for name in names)),
        has_uvm=any(path.endswith(UVM) for path in paths),
    )


def _number(entry: str, key: str) -> int:
    """A number that is 0 is left out."""
    return next((int(value) for value in _values(entry, key) if value.isdecimal()), 0)


def _values(text: str, key: str) -> set[str]:
    return set(re.findall(rf"""\b{key}["']?\s*:\s*["']?([^\s"',}}]+)""", text))
