"""Ask for the kernel's headers as the driver pod will: with its image, environment, sources and certificates.

The driver's settings are read here and never returned, since its environment may hold a proxy's password.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from .._common.value_tree import environment, get
from .kubectl import Kubectl, Object
from .trial_pods import Outcome, run_pods

MOUNTS = "/probe"
CANNOT_TELL = 90
# The first steps of `nvidia-driver init` in NVIDIA/gpu-driver-container, in a scratch folder and so without root.
# Its arguments are the package and the folder of the ConfigMaps, whose files the operator lays over the image's.
SCRIPT = f"""
command -v apt-get >/dev/null && [ "$PACKAGE_TAG" != builtin ] || exit {CANNOT_TELL}
package=$1 mounts=$2 work=$(mktemp -d)
eval "$(apt-config shell parts Dir::Etc::sourceparts/d)"
mkdir -p "$work/parts" "$work/lists/partial" "$work/cache"
for file in "$parts"* "$mounts"/sources/*; do
    [ ! -f "$file" ] || LC_ALL=C sed "s|$parts|$work/parts/|g" "$file" >"$work/parts/${{file##*/}}"
done
set -- -o Dir::Etc::sourceparts="$work/parts" -o Dir::State::lists="$work/lists" -o Dir::Cache="$work/cache"
if [ -d "$mounts/certificates" ]; then
    for file in /etc/ssl/certs/ca-certificates.crt "$mounts"/certificates/*.crt; do cat "$file"; echo; done >"$work/ca"
    set -- "$@" -o Acquire::https::CaInfo="$work/ca"
fi
apt-get -qq "$@" update && apt-cache "$@" show "$package" >/dev/null
"""
_PROXIES = {"http_proxy", "https_proxy"}


@dataclass(frozen=True)
class Answer:
    # Whether the driver's settings name package sources, or may name a proxy.
    has_route: bool
    outcome: Outcome | None


def probe(
    kubectl: Kubectl, questions: Mapping[str, Mapping[str, Any]], selector: str, timeout: int
) -> dict[str, Answer]:
    """Each question has the `kind` and `name` of a live object or none, the `settings` to come, and a `pod` or none."""

    @cache
    def live(kind: str) -> list[Object]:
        return kubectl.items(kind)

    drivers = {
        key: {**(_driver_in(live(each["kind"]), each["name"]) if each["kind"] else {}), **each["settings"]}
        for key, each in questions.items()
    }
    pods = {key: as_driver(each["pod"], drivers[key]) for key, each in questions.items() if each["pod"]}
    outcomes = run_pods(kubectl, list(pods.values()), selector, timeout)
    names = {key: pod["metadata"]["name"] for key, pod in pods.items()}
    return {key: Answer(_has_route(driver), outcomes.get(names.get(key, ""))) for key, driver in drivers.items()}


def _driver_in(items: Sequence[Object], name: str | None) -> Object:
    specs = (each["spec"] for each in items if name in (None, each["metadata"]["name"]))
    return dict(next((spec if name else spec.get("driver", {}) for spec in specs), {}))


def config_maps(driver: Object) -> dict[str, str]:
    """A ClusterPolicy and an NVIDIADriver name the sources' ConfigMap under different keys."""
    names = {
        "sources": get(driver, "repoConfig.configMapName") or get(driver, "repoConfig.name"),
        "certificates": get(driver, "certConfig.name"),
    }
    return {role: name for role, name in names.items() if name}


def _has_route(driver: Object) -> bool:
    variables = {name.lower() for name, value in environment(driver, "env").items() if value}
    return bool("sources" in config_maps(driver) or driver.get("secretEnv") or variables & _PROXIES)


def as_driver(pod: Object, driver: Object) -> Object:
    (container,), maps = pod["spec"]["containers"], config_maps(driver)
    variables = [{"name": name, "value": str(value or "")} for name, value in environment(driver, "env").items()]
    container = {
        **container,
        "env": [*variables, *container["env"]],
        "envFrom": [{"secretRef": {"name": driver["secretEnv"]}}] if driver.get("secretEnv") else [],
        "volumeMounts": [{"name": role, "mountPath": f"{MOUNTS}/{role}"} for role in maps],
    }
    volumes = [{"name": role, "configMap": {"name": name}} for role, name in maps.items()]
    network = {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"} if driver.get("hostNetwork") else {}
    return {**pod, "spec": {**pod["spec"], "containers": [container], "volumes": volumes, **network}}
