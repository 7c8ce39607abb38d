"""The running pods whose replacements the admission policy would reject. A lab test holds the two together."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass

from .kubectl import Kubectl, Object

# Host paths that lead to a GPU's device files, with no leading slash and no empty or "." segment.
# The API server itself rejects "..".
DEVICE_PATHS = "|".join(
    (
        "(dev)?",
        "dev/nvidia.*",
        # Links to the same files, by device number.
        "dev/char(/.*)?",
        # The operator's driver container has a /dev of its own.
        "(var/)?run(/nvidia(/driver(/dev(/.*)?)?)?)?",
        # Links to a process's view of the file system.
        "proc/.+/(root|cwd)(/.*)?",
    )
)
# The runtime reads cdi.k8s.io/, and the toolkit's NRI plugin nvidia.cdi.k8s.io/.
CDI_ANNOTATION = "^([^/]+[.])?cdi[.]k8s[.]io/"


@dataclass(frozen=True)
class Offender:
    namespace: str
    name: str
    # Its controller's kind and name. Empty without one.
    owner: str
    offence: str


def observe_offenders(kubectl: Kubectl, exempt: Collection[str]) -> list[Offender]:
    found = []
    for pod in kubectl.each("pods", fields="status.phase!=Succeeded,status.phase!=Failed"):
        metadata = pod["metadata"]
        if metadata["namespace"] not in exempt and (offence := offence_of(pod)):
            owners = (f"{each['kind']} {each['name']}" for each in metadata.get("ownerReferences", []))
            found.append(Offender(metadata["namespace"], metadata["name"], next(owners, ""), offence))
    return found


def offence_of(pod: Object) -> str | None:
    spec = pod["spec"]
    containers = spec["containers"] + spec.get("initContainers", [])
    variables = [each for container in containers for each in container.get("env", [])]
    mounts = [each for container in containers for each in container.get("volumeMounts", [])]
    paths = {each["name"]: each["hostPath"]["path"] for each in spec.get("volumes", []) if "hostPath" in each}
    if any(
        each["name"] == "NVIDIA_VISIBLE_DEVICES" and each.get("value") not in ("void", "none") for each in variables
    ):
        return "sets NVIDIA_VISIBLE_DEVICES"
    for path in (paths[each["name"]] for each in mounts if each["name"] in paths):
        if re.fullmatch(DEVICE_PATHS, "/".join(part for part in path.split("/") if part not in ("", "."))):
            return f"mounts the host's {path}"
    if any("nvidia-container-devices" in each["mountPath"] for each in mounts):
        return "mounts under nvidia-container-devices"
    if any(re.search(CDI_ANNOTATION, key) for key in pod["metadata"].get("annotations") or {}):
        return "has a cdi.k8s.io annotation"
    return None
