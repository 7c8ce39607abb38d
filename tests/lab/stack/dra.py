"""The kubelet plugin of NVIDIA's DRA driver: it publishes a ResourceSlice, and prepares claims through CDI."""

from functools import partial

from .. import cluster
from ..sim.mig import size
from . import cdi, wire
from .containers import Container, Manifest, Steps
from .wire import field

DRIVER = "gpu.nvidia.com"
API = "/apis/resource.k8s.io/v1"
_CDI_KIND = "k8s.gpu.nvidia.com/claim"
_ENDPOINT = f"var/lib/kubelet/plugins/{DRIVER}/dra.sock"


def run(container: Container) -> Steps:
    edits, devices = cdi.discover(container), _devices(container)
    uuids = {device["name"]: device["attributes"]["uuid"]["string"] for device in devices}
    info = field(1, "DRAPlugin") + field(2, DRIVER) + field(3, f"/{_ENDPOINT}") + field(4, "v1.DRAPlugin")
    registration = {"GetInfo": lambda *__: info, "NotifyRegistrationStatus": lambda *__: b""}
    plugin = {
        "NodePrepareResources": partial(_prepare, container, edits, uuids),
        "NodeUnprepareResources": partial(_unprepare, container),
    }
    registry = container.node_root / f"var/lib/kubelet/plugins_registry/{DRIVER}-reg.sock"
    pool = {"name": container.node_name, "generation": 1, "resourceSliceCount": 1}
    name = f"{container.node_name}-{DRIVER}-lab"
    resource_slice = {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceSlice",
        "metadata": {"name": name},
        "spec": {"driver": DRIVER, "nodeName": container.node_name, "pool": pool, "devices": devices},
    }
    with (
        wire.serving(container.node_root / _ENDPOINT, "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin", plugin),
        wire.serving(registry, "pluginregistration.Registration", registration),
    ):
        # The slice outlives the plugin, until the kubelet wipes it. A kubelet does so when it starts, too.
        while True:
            cluster.apply(f"{API}/resourceslices", resource_slice)
            while cluster.get(f"{API}/resourceslices/{name}"):
                yield


def _devices(container: Container) -> list[Manifest]:
    devices = []
    version = ".".join(str(int(part)) for part in container.driver_version().split("."))

    def add(name: str, memory: str, **strings: str) -> None:
        attributes = {key: {"string": value} for key, value in strings.items()}
        attributes["driverVersion"] = {"version": version}
        devices.append({"name": name, "attributes": attributes, "capacity": {"memory": {"value": memory}}})

    for gpu in container.gpus():
        if gpu.mig_mode != "Enabled":
            add(f"gpu-{gpu.minor}", f"{gpu.memory_mib}Mi", type="gpu", uuid=gpu.uuid, productName=gpu.name)
        for index, (uuid, profile) in enumerate(gpu.instances.items()):
            name, memory = f"gpu-{gpu.minor}-mig-{profile.replace('.', '')}-{index}", f"{size(profile)[1]}Gi"
            add(name, memory, type="mig", uuid=uuid, productName=gpu.name, profile=profile, parentUUID=gpu.uuid)
    return devices


def _claims(request: bytes) -> list[list[str]]:
    """Return each claim's namespace, UID and name."""
    return [[wire.fields(claim)[number][0].decode() for number in (1, 2, 3)] for claim in wire.fields(request)[1]]


def _prepare(container: Container, edits: Manifest, uuids: dict[str, str], request: bytes, _context: object) -> bytes:
    answer = b""
    for namespace, uid, name in _claims(request):
        claim = cluster.get(f"{API}/namespaces/{namespace}/resourceclaims/{name}")
        results = [each for each in claim["status"]["allocation"]["devices"]["results"] if each["driver"] == DRIVER]
        cdi.write(container, edits, _CDI_KIND, f"_{uid}", {uid: [uuids[each["device"]] for each in results]})
        devices = (
            field(1, each["request"])
            + field(2, each["pool"])
            + field(3, each["device"])
            + field(4, f"{_CDI_KIND}={uid}")
            for each in results
        )
        answer += field(1, field(1, uid) + field(2, field(1, *devices)))
    return answer


def _unprepare(container: Container, request: bytes, _context: object) -> bytes:
    answer = b""
    for __, uid, __ in _claims(request):
        cdi.remove(container, _CDI_KIND, f"_{uid}")
        answer += field(1, field(1, uid) + field(2, b""))
    return answer
