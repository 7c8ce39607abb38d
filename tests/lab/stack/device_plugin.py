"""NVIDIA's device plugin, registered with the real kubelet."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import grpc

from . import cdi, plugin_config, wire
from .containers import Container, Crash, Gpu, Steps
from .wire import field

_MOUNTS = "/var/run/nvidia-container-devices"
_CDI_KIND = "k8s.device-plugin.nvidia.com/gpu"
_OF_APPLICATIONS = (13, 31, 43, 45, 68, 109)


def run(container: Container) -> Steps:
    """Serve until the node's label picks another config, or a new kubelet has removed the sockets; then anew."""
    directory = container.node_root / "var/lib/kubelet/device-plugins"
    while True:
        choice = container.labels.get(plugin_config.LABEL)
        config = plugin_config.load(container)
        resources = _resources(container.gpus(), config.mig_strategy)
        if "cdi" in config.list_strategy:
            devices = {uuid: [uuid] for each in resources.values() for uuid in each}
            hook = container.env.get("NVIDIA_CDI_HOOK_PATH", "/usr/bin/nvidia-ctk")
            cdi.write(container, cdi.discover(container), _CDI_KIND, "", devices, hook)
        sockets = {name: directory / f"nvidia-{name.partition('/')[2]}.sock" for name in resources}
        with contextlib.ExitStack() as servers:
            for name, socket in sockets.items():
                plugin = _Plugin(container, config, name, resources[name])
                servers.enter_context(wire.serving(socket, "v1beta1.DevicePlugin", plugin.methods()))
                request = field(1, "v1beta1") + field(2, socket.name) + field(3, plugin.resource)
                wire.call(directory / "kubelet.sock", "/v1beta1.Registration/Register", request)
            while container.labels.get(plugin_config.LABEL) == choice and all(s.exists() for s in sockets.values()):
                yield
        # The kubelet must see the old plugin go before the new one comes.
        yield


def _resources(gpus: list[Gpu], strategy: str) -> dict[str, dict[str, str]]:
    """Return each resource's devices, as the UUID of the card by that of the device."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    split = [gpu for gpu in gpus if gpu.mig_mode == "Enabled" and strategy != "none"]
    if strategy == "single" and split:
        if len(split) < len(gpus):
            raise Crash("all devices on the node must be configured with the same migEnabled value")
        if not all(gpu.instances for gpu in split):
            raise Crash("invalid MIG configuration: at least one device with migEnabled=true has no MIG devices")
        if len({profile for gpu in split for profile in gpu.instances.values()}) > 1:
            raise Crash("invalid MIG configuration: more than one MIG device type present on node")
    for gpu in gpus:
        if gpu not in split:
            found["nvidia.com/gpu"][gpu.uuid] = gpu.uuid
            continue
        for uuid, profile in gpu.instances.items():
            found["nvidia.com/gpu" if strategy == "single" else f"nvidia.com/mig-{profile}"][uuid] = gpu.uuid
    return found


class _Plugin:
    def __init__(self, container: Container, config: plugin_config.Config, name: str, cards: dict[str, str]) -> None:
        self._container, self._config, self._cards = container, config, cards
        self._earlier_xids = container.xids()
        self._replicas = config.replicas.get(name, 1)
        self.resource = f"{name}.shared" if self._replicas > 1 and config.rename else name

    def methods(self) -> dict[str, wire.Method]:
        return {"GetDevicePluginOptions": lambda *__: b"", "ListAndWatch": self._watch, "Allocate": self._allocate}

    def _watch(self, _request: bytes, context: Any) -> Iterator[bytes]:
        sent = None
        while context.is_active():
            well = {gpu.uuid for gpu in self._container.gpus() if not gpu.is_lost}
            # As upstream, it hears only of those since its start, and never calls such a GPU healthy again.
            well -= {uuid for uuid, xid in self._container.xids() - self._earlier_xids if xid not in _OF_APPLICATIONS}
            if well != sent:
                sent = well
                yield b"".join(
                    field(1, field(1, f"{uuid}::{replica}") + field(2, "Healthy" if card in well else "Unhealthy"))
                    for uuid, card in self._cards.items()
                    for replica in range(self._replicas)
                )
            time.sleep(0.5)

    def _allocate(self, request: bytes, context: Any) -> bytes:
        answer = b""
        for each in wire.fields(request)[1]:
            ids = wire.fields(each)[1]
            if len(ids) > 1 and self._replicas > 1 and self._config.single_requests:
                message = "request too large: maximum request size for shared resources is 1"
                context.abort(grpc.StatusCode.UNKNOWN, message)
            uuids = sorted({name.decode().partition("::")[0] for name in ids})
            response = b""
            if "envvar" in self._config.list_strategy:
                response += field(1, field(1, "NVIDIA_VISIBLE_DEVICES") + field(2, ",".join(uuids)))
            if "volume-mounts" in self._config.list_strategy:
                response += field(1, field(1, "NVIDIA_VISIBLE_DEVICES") + field(2, _MOUNTS))
                response += field(2, *(field(1, f"{_MOUNTS}/{uuid}") + field(2, "/dev/null") for uuid in uuids))
            if "cdi" in self._config.list_strategy:
                response += field(5, *(field(1, f"{_CDI_KIND}={uuid}") for uuid in uuids))
            answer += field(1, response)
        return answer
