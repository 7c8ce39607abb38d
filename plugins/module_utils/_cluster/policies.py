"""What is kept of the GPU Operator's own objects."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from .._common.redact import redact
from .._common.shown_values import ACCEPT_VARIABLE, RUNTIME_VARIABLES
from .._common.value_tree import environment, get
from .cordon import FIELD_MANAGER
from .daemon_sets import tolerations_of
from .driver_source import DriverSetup, DriverSource
from .kubectl import Object
from .spec_summary import summarise_spec
from .workloads import default_workload


@dataclass(frozen=True)
class Policy:
    """What the operator is told to run."""

    driver: bool
    toolkit: bool
    mig_strategy: str | None
    # Whether NVIDIADriver objects describe the driver.
    driver_objects: bool
    cdi: bool = False
    setup: DriverSetup = field(default_factory=DriverSetup)
    toolkit_socket: str | None = None
    toolkit_source: str | None = None
    # Whether the toolkit runs as an NRI plugin, and leaves the runtime's config alone.
    nri: bool = False
    # That of a Node without the label. None while sandbox workloads are off.
    default_workload: str | None = None
    settings: dict[str, str] = field(default_factory=dict)
    driver_directory: str | None = None
    # Those of toolkit.env that concern the runtime. The others may hold secrets.
    toolkit_variables: dict[str, str] = field(default_factory=dict)
    tolerations: list[dict[str, str]] = field(default_factory=list)

    @property
    def strict_devices(self) -> bool:
        """Whether its toolkit ignores NVIDIA_VISIBLE_DEVICES in unprivileged containers."""
        return self.toolkit_variables.get(ACCEPT_VARIABLE, "").lower() in ("false", "f", "0")


@dataclass(frozen=True)
class DriverObject:
    """An NVIDIADriver."""

    name: str
    ours: bool
    nodes: list[str]
    source: DriverSource
    settings: dict[str, str] = field(default_factory=dict)

    @cached_property
    def node_set(self) -> frozenset[str]:
        return frozenset(self.nodes)


def summarise_policy(policy: Object) -> Policy:
    spec = policy.get("spec") or {}
    return Policy(
        driver=spec.get("driver", {}).get("enabled", True),
        toolkit=spec.get("toolkit", {}).get("enabled", True),
        mig_strategy=spec.get("mig", {}).get("strategy"),
        driver_objects=spec.get("driver", {}).get("useNvidiaDriverCRD", False),
        cdi=spec.get("cdi", {}).get("enabled", False),
        setup=DriverSetup().updated(spec),
        toolkit_socket=environment(spec, "toolkit.env").get("CONTAINERD_SOCKET"),
        toolkit_source=environment(spec, "toolkit.env").get("RUNTIME_CONFIG_SOURCE"),
        nri=spec.get("cdi", {}).get("nriPluginEnabled", False),
        default_workload=default_workload(spec),
        settings=summarise_spec(spec),
        driver_directory=get(spec, "hostPaths.driverInstallDir"),
        toolkit_variables={
            name: redact(str(value))
            for name, value in environment(spec, "toolkit.env").items()
            if name in RUNTIME_VARIABLES and value
        },
        tolerations=tolerations_of({"tolerations": get(spec, "daemonsets.tolerations") or []}),
    )


def summarise_driver_object(item: Object) -> DriverObject:
    return DriverObject(
        name=item["metadata"]["name"],
        ours=item["metadata"].get("labels", {}).get("app.kubernetes.io/managed-by") == FIELD_MANAGER,
        nodes=[],
        source=DriverSource().updated(item["spec"]),
        settings=summarise_spec(item["spec"]),
    )
