"""A host as far as the files depend on it: observed and stored in a report, or declared in the inventory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from ...module_utils._common.codes.handoff import DECLARATION_DIFFERS
from ...module_utils._common.findings import Finding, Refusal, tally
from ...module_utils._driver import owner
from ...module_utils._driver.details import GpuDetails
from ...module_utils._runtimes import k0s, microk8s
from ...module_utils._runtimes.found import CONTAINERD, CRIO, K0S, MICROK8S
from ...module_utils._runtimes.kubelet import DEFAULT_ROOT
from ...module_utils._runtimes.rancher import EMBEDDED_SOCKET
from .._charts.catalogue import numbers
from .._settings.declared import NO_GPU, VARIABLE, Declaration, read_declaration
from .member import HOST, NOBODY, OPERATOR, Member

# The socket, the config and the kubelet's directory, as each is installed by default.
_USUAL_PATHS = {
    CONTAINERD: ("/run/containerd/containerd.sock", "/etc/containerd/config.toml", DEFAULT_ROOT),
    **{
        name: (EMBEDDED_SOCKET, f"/var/lib/rancher/{name}/agent/etc/containerd/config.toml", DEFAULT_ROOT)
        for name in ("rke2", "k3s")
    },
    K0S: (k0s.SOCKET, k0s.CONFIG, "/var/lib/k0s/kubelet"),
    MICROK8S: (microk8s.SOCKET, microk8s.TEMPLATE, DEFAULT_ROOT),
    CRIO: ("/var/run/crio/crio.sock", "/etc/crio/crio.conf", DEFAULT_ROOT),
}
_FIRST_WITH_CDI = (1, 7)


@dataclass(frozen=True)
class DescribedRuntime:
    """These are fields of `RuntimeFacts`."""

    kind: str
    socket: str
    config_path: str | None
    kubelet_root: str
    version: str
    config_version: int | None
    has_handler: bool | None
    cdi_enabled: bool | None
    supports_cdi: bool
    nvidia_handlers: list[str]


@dataclass(frozen=True)
class Description:
    """A stored format, so a new field needs a default. It holds nothing that a variable asks for."""

    os_id: str
    os_version: str
    kernel: str
    has_cards: bool
    device_ids: list[str]
    driver: str
    toolkit: str
    runtime: DescribedRuntime
    driver_version: str | None = None
    gpus: list[GpuDetails] = field(default_factory=list)
    strict_devices: bool = False
    accepts_mounts: bool = False
    read_only_usr_local: bool = False
    # Whether containers get GPUs through NVIDIA_VISIBLE_DEVICES, which the values must then leave working.
    needs_variable: bool = False


def describe(member: Member) -> dict[str, Any]:
    """In JSON's types, for an audit's report."""
    return asdict(description_of(member))


def description_of(member: Member) -> Description:
    return Description(
        os_id=member.system.os_id,
        os_version=member.system.os_version,
        kernel=member.kernel,
        has_cards=member.has_cards,
        device_ids=member.device_ids,
        driver=member.driver,
        toolkit=member.toolkit,
        runtime=DescribedRuntime(
            **{each.name: getattr(member.runtime, each.name) for each in fields(DescribedRuntime)}
        ),
        driver_version=member.driver_version,
        gpus=member.details.gpus if member.details else [],
        strict_devices=member.strict_devices,
        accepts_mounts=member.accepts_mounts,
        read_only_usr_local=member.read_only_usr_local,
        needs_variable=bool(member.variable_users.names),
    )


def as_prepared(declared: Declaration, driver_owner: str | None) -> Description:
    """The GPU host as `site` will leave it."""
    driver = OPERATOR if driver_owner == OPERATOR else HOST
    is_own = _toolkit(declared, driver) == HOST
    socket, config, kubelet_root = _USUAL_PATHS[declared.runtime]
    version = numbers(declared.containerd or "")
    has_cdi = not version or version >= _FIRST_WITH_CDI
    return Description(
        os_id=declared.os[0],
        os_version=declared.os[1],
        kernel=declared.kernel or "",
        has_cards=True,
        device_ids=[declared.gpu] * declared.count,
        driver=driver,
        toolkit=HOST if is_own else NOBODY,
        runtime=DescribedRuntime(
            kind=declared.runtime,
            socket=socket,
            config_path=config,
            kubelet_root=kubelet_root,
            # Without a patch, the newest one.
            version=".".join(map(str, (*version, 999)[:3])) if version else "",
            config_version=_k0s_config_version(declared),
            has_handler=is_own,
            cdi_enabled=has_cdi,
            supports_cdi=has_cdi,
            nvidia_handlers=["nvidia"] if is_own else [],
        ),
        read_only_usr_local=driver_owner == owner.SYSEXT,
    )


def differences(value: Any, member: Member) -> list[Finding]:
    """`value` is the host's gpufleet_declared. A mistake in it is a finding too."""
    try:
        declared = read_declaration(value)
    except Refusal as refusal:
        return list(refusal.findings)
    return contradictions(declared, description_of(member)) if declared else []


def contradictions(declared: Declaration, found: Description) -> list[Finding]:
    wrong = [f"{said}, but the host has {seen}" for said, seen in _comparisons(declared, found)]
    finding = DECLARATION_DIFFERS.finding(
        f"{VARIABLE} says {'; and '.join(wrong)}. Files that are rendered from it may not fit the host.",
        f"Correct the host or {VARIABLE}. For a host that it cannot describe, use operator_handoff_audit_report.",
    )
    return [finding] if wrong else []


def _comparisons(declared: Declaration, found: Description) -> Iterator[tuple[str, str]]:
    """What was said and what was seen, where the two differ."""
    cards = tally(Counter(found.device_ids))
    if declared.gpu == NO_GPU:
        yield from [("no GPU", cards if found.device_ids else "one")] if found.has_cards else []
        return
    # Cards that go to virtual machines have no driver here, and so are not listed.
    if (found.device_ids or not found.has_cards) and found.device_ids != [declared.gpu] * declared.count:
        yield f"{declared.count} x {declared.gpu}", cards
    if declared.os != (found.os_id, found.os_version):
        yield " ".join(declared.os), f"{found.os_id} {found.os_version}"
    if declared.kernel not in (None, found.kernel):
        yield f"kernel {declared.kernel}", found.kernel
    if found.device_ids and found.toolkit not in (NOBODY, said := _toolkit(declared, found.driver)):
        yield f"the {said}'s toolkit", f"the {found.toolkit}'s"
    if declared.runtime != found.runtime.kind:
        yield declared.runtime, found.runtime.kind
    else:
        yield from _runtime_comparisons(declared, found)


def _runtime_comparisons(declared: Declaration, found: Description) -> Iterator[tuple[str, str]]:
    runtime, (socket, config, kubelet_root) = found.runtime, _USUAL_PATHS[declared.runtime]
    said, seen = numbers(declared.containerd or ""), numbers(runtime.version)
    if said and seen and seen[: len(said)] != said:
        yield f"containerd {declared.containerd}", runtime.version
    elif not said and not runtime.supports_cdi:
        yield "no containerd version", "one without CDI"
    if (wanted := _k0s_config_version(declared)) and runtime.config_version not in (None, wanted):
        yield f"containerd {declared.containerd}", f"a version {runtime.config_version} config"
    paths = [(kubelet_root, runtime.kubelet_root)]
    if _toolkit(declared, found.driver) == OPERATOR and declared.runtime != CRIO:
        paths += [(socket, runtime.socket), (config, str(runtime.config_path))]
    for usual, path in paths:
        if usual.removeprefix("/var") != path.removeprefix("/var"):
            yield f"{declared.runtime} with its usual {usual}", path


def _toolkit(declared: Declaration, driver: str) -> str:
    return declared.toolkit or (OPERATOR if driver == OPERATOR else HOST)


def _k0s_config_version(declared: Declaration) -> int | None:
    """k0s writes the version that its own containerd has."""
    if declared.runtime != K0S or not declared.containerd:
        return None
    return 2 if numbers(declared.containerd) < (2,) else 3
