"""gpufleet_declared: what a host is, in the inventory's words."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ...module_utils._common.codes.node import SETTING_INVALID
from ...module_utils._common.findings import Refusal
from ...module_utils._runtimes.found import CONTAINERD, CRIO, K0S, MICROK8S
from .._charts.cards import device_named, models_like
from . import kubernetes
from . import readers as read
from .node import setting
from .refused_value import refused_value

VARIABLE = "gpufleet_declared"
NO_GPU = "none"
EXAMPLE = '{gpu: "2330", count: 8, os: ubuntu24.04, runtime: rke2}'
# How many numbers their VERSION_ID has.
_PARTS = {"debian": 1, **dict.fromkeys(("almalinux", "ol", "opensuse-leap", "rhel", "rocky", "sles", "ubuntu"), 2)}
# What people call the systems whose ID is another.
_IDS = {
    "alma": "almalinux",
    "amazon": "amzn",
    "oracle": "ol",
    "redhat": "rhel",
    "redhatenterprise": "rhel",
    "suse": "sles",
}
# YAML reads an unquoted 0x2330 as 9008, and every card's ID gives a number from here on that way.
_FIRST_MISREAD = 4000


def _gpu(value: Any) -> str:
    allowed = 'a PCI device ID in quotes, such as "2330", a model such as L40S, or none'
    typed = read.matching(".+", allowed)(value).lower()
    if re.fullmatch("[345]0[5-9]0", typed):
        raise read.Misspelt("the card's PCI device ID from `lspci -nn`, as 10de:ID, and not the model's number")
    if isinstance(value, int) and value >= _FIRST_MISREAD:
        raise ValueError(allowed)
    if device := device_named(typed) or (NO_GPU if typed == NO_GPU else None):
        return device
    # A100 and B100 would pass for IDs, but no card's begins with a letter.
    if found := re.fullmatch(r"(?:10de:|0x)?(\d[\da-f]{3})", typed):
        return found[1]
    like = models_like(typed)
    raise read.Misspelt(f"one of {', '.join(like)}, or {allowed}" if like else allowed)


def _system(value: Any) -> tuple[str, str]:
    """The operator's driver is selected by both, so a near miss would leave the node without one."""
    allowed = "ID and the whole VERSION_ID of /etc/os-release"
    found = re.fullmatch(r"([a-z][a-z_ -]*?)[ -]?(\d[\w.]*)", str(value).strip().lower())
    typed, parts = (found[1].replace(" ", ""), found[2].split(".")) if found else ("", [])
    bare = typed.removesuffix("linux")
    name = _IDS.get(bare, bare if bare in _PARTS else typed)
    if not found or len(parts) < _PARTS.get(name, 0):
        raise read.Misspelt(f"{allowed}, such as ubuntu24.04 or rocky9.5")
    system = name, ".".join(parts[: _PARTS.get(name)])
    if system != found.groups():
        raise read.Misspelt(f"{allowed}, such as {''.join(system)}, and not what the system calls itself elsewhere")
    return system


def _runtime(value: Any) -> str:
    return str(
        read.one_of(CONTAINERD, "rke2", "k3s", K0S, MICROK8S, CRIO)(CRIO if str(value).lower() == "crio" else value)
    )


@dataclass(frozen=True)
class Declaration:
    gpu: str = setting(_gpu, NO_GPU)
    count: int = setting(read.number(1), 0)
    os: tuple[str, str] = setting(_system, ("", ""))
    runtime: str = setting(_runtime, "")
    node: str | None = setting(kubernetes.name, None)
    kernel: str | None = setting(read.matching(r"\d[\w.+~-]*", "what `uname -r` prints"), None)
    containerd: str | None = setting(read.matching(r"\d+\.\d+(\.\d+)?", 'its version in quotes, such as "1.7"'), None)
    toolkit: str | None = setting(read.one_of("host", "operator"), None)


_READERS = {each.name: each.metadata["reader"] for each in fields(Declaration)}


def read_declaration(value: Any) -> Declaration | None:
    """None if the variable is empty. Refuses with every fault at once."""
    if value in (None, ""):
        return None
    if not isinstance(value, Mapping):
        raise SETTING_INVALID.refusal(f"{VARIABLE} is not a mapping.", f"Write it as {EXAMPLE}.")
    given, values, faults = {key: item for key, item in value.items() if item not in (None, "")}, {}, []
    for key, item in given.items():
        if key not in _READERS:
            message = f"{VARIABLE} has the unknown key {str(key)[:30]!r}."
            faults.append(SETTING_INVALID.finding(message, f"Its keys are {', '.join(_READERS)}."))
            continue
        try:
            values[key] = _READERS[key](item)
        except ValueError as allowed:
            faults.append(refused_value(f"{VARIABLE}.{key}", item, _READERS[key], allowed))
    needed = () if values.get("gpu") == NO_GPU else ("gpu", "count", "os", "runtime")
    if missing := [key for key in needed if key not in given]:
        faults.append(SETTING_INVALID.finding(f"{VARIABLE} lacks {', '.join(missing)}.", f"Write it as {EXAMPLE}."))
    if faults:
        raise Refusal(*faults)
    return Declaration(**values)
