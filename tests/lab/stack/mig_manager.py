"""The MIG manager: it partitions a node's GPUs as label nvidia.com/mig.config says, and never drains."""

import json
from collections.abc import Sequence

import yaml

from .. import cluster, hardware
from ..sim.mig import size
from .containers import Container, Gpu, Manifest, Steps
from .labels import DEPLOY, MIG_CONFIG

_STATE = f"{MIG_CONFIG}.state"
_PAUSED = "paused-for-mig-change"
_CLIENTS = ("device-plugin", "gpu-feature-discovery", "dcgm-exporter")
_CARDS = {card.name: card for card in hardware.GPUS}
_BALANCED = {
    hardware.A100.name: ["1g.5gb", "1g.5gb", "2g.10gb", "3g.20gb"],
    hardware.H100.name: ["1g.10gb", "1g.10gb", "2g.20gb", "3g.40gb"],
    hardware.RTX_PRO_6000.name: ["1g.24gb", "1g.24gb", "2g.48gb"],
}
# A GPU's instances, or None with MIG off.
Layout = list[str] | None


def run(container: Container) -> Steps:
    applied = None
    while True:
        if (name := container.labels.get(MIG_CONFIG)) and name != applied:
            yield from _reconfigure(container, name)
            applied = name
        yield


def _reconfigure(container: Container, name: str) -> Steps:
    gpus = container.gpus()
    try:
        wanted = {gpu.minor: _layout(container, name, gpu) for gpu in gpus}
    except LookupError:
        container.label({_STATE: "failed"})
        return
    # A layout that is already there skips `pending`.
    if wanted == {gpu.minor: sorted(gpu.instances.values()) if gpu.mig_mode == "Enabled" else None for gpu in gpus}:
        container.label({_STATE: "success"})
        return
    clients = [DEPLOY + client for client in _CLIENTS if container.labels.get(DEPLOY + client) in ("true", _PAUSED)]
    container.label({_STATE: "pending", **dict.fromkeys(clients, _PAUSED)})
    while any(pod["spec"].get("nodeSelector", {}).keys() & clients for pod in container.neighbours()):
        yield
    # The driver refuses to change a GPU that a process holds.
    failed = any(map(_holds_gpu, container.neighbours()))
    failed = failed or container.machine.run("/usr/lib/lab/mig", stdin=json.dumps(wanted), check=False).returncode
    validators = f"labelSelector=app=nvidia-operator-validator&fieldSelector=spec.nodeName={container.node_name}"
    if not failed:
        cluster.request("DELETE", f"/api/v1/namespaces/{container.namespace}/pods?{validators}")
    container.label({_STATE: "failed" if failed else "success", **dict.fromkeys(clients, "true")})


def _holds_gpu(pod: Manifest) -> bool:
    limits = (name for each in pod["spec"]["containers"] for name in each.get("resources", {}).get("limits", {}))
    return pod["status"]["phase"] == "Running" and any(name.startswith("nvidia.com/") for name in limits)


def _layout(container: Container, name: str, gpu: Gpu) -> Layout:
    card = _CARDS[gpu.name]
    custom = container.config_map("mig-parted-config")
    if custom is None:
        return _built_in(name, card.name, card.mig_profiles)
    # A ConfigMap replaces the built-in layouts, all-disabled too.
    for entry in yaml.safe_load(custom["config.yaml"])["mig-configs"][name]:
        is_for_card = f"{card.device:04x}10de" in str(entry.get("device-filter", f"{card.device:04x}10de")).lower()
        if is_for_card and (entry["devices"] == "all" or gpu.minor in entry["devices"]):
            counts = entry.get("mig-devices") or {}
            return sorted(each for each in counts for __ in range(counts[each])) if entry["mig-enabled"] else None
    raise LookupError(name)


def _built_in(name: str, model: str, profiles: Sequence[str]) -> Layout:
    layouts: dict[str, Layout] = {"all-disabled": None, "all-enabled": [], "all-balanced": _BALANCED.get(model)}
    for profile in profiles:
        count = min(whole // part for whole, part in zip(size(profiles[-1]), size(profile), strict=True))
        layouts[f"all-{profile}"] = [profile] * count
    return layouts[name] if profiles else None
