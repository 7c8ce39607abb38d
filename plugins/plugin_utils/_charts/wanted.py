"""What the planner has decided about a fleet, and what a chart makes of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._common.findings import Finding

OPERATOR, DEVICE_PLUGIN, DRA = STACKS = ("operator", "device_plugin", "dra")


@dataclass(frozen=True)
class Sharing:
    # time_slicing or mps
    kind: str
    replicas: int

    @property
    def name(self) -> str:
        """The key in the plugin's config, which is the value of label nvidia.com/device-plugin.config."""
        return f"{self.kind.replace('_', '-')}-{self.replicas}"


@dataclass(frozen=True)
class OperatorDriver:
    # With `precompiled`, a branch. None for the running one, else the chart's own.
    version: str | None = None
    running: str | None = None
    # auto, open or proprietary
    module_type: str = "auto"
    precompiled: bool = False
    # The (ID, VERSION_ID) of each OS that gets this driver. More than one needs NVIDIADriver objects.
    systems: tuple[tuple[str, str], ...] = ()
    # Their kernel releases, for the tags of precompiled images: (kernel, ID, VERSION_ID).
    kernels: tuple[tuple[str, str, str], ...] = ()
    # The (ID, VERSION_ID) of GPU nodes that keep their own driver. ClusterPolicy may take its image's OS from one.
    other_systems: tuple[tuple[str, str], ...] = ()
    # True keeps the NVIDIADriver objects of a fleet that is down to one OS: going back replaces every driver pod.
    per_system: bool = False


@dataclass(frozen=True)
class OperatorToolkit:
    socket: str
    config_path: str
    # The file with the settings in force, where the toolkit has no containerd on PATH to ask.
    config_source: str | None = None
    # Why a toolkit from before 25.10, which edits `config_path` in place, cannot serve.
    needs_drop_ins: str | None = None
    # The operator finds CRI-O's files by itself.
    is_crio: bool = False

    def __str__(self) -> str:
        return f"{self.socket} and {self.config_path}" + (f" from {self.config_source}" if self.config_source else "")


@dataclass(frozen=True)
class Wanted:
    stack: str
    chart_version: str
    namespace: str
    # DEVICE_PLUGIN or DRA
    allocator: str = DEVICE_PLUGIN
    # None where every node has its own.
    driver: OperatorDriver | None = None
    toolkit: OperatorToolkit | None = None
    # False where someone else runs one.
    nfd: bool = True
    gfd: bool = True
    # None where no node uses MIG.
    mig_strategy: str | None = None
    # Layouts that are not built in, by the value of label nvidia.com/mig.config: profile to count, on every GPU.
    mig_layouts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    # The MIG profiles in use, whose resources are shared too under the mixed strategy.
    mig_profiles: tuple[str, ...] = ()
    # The device IDs that the MIG manager's config must serve. None for all.
    mig_cards: tuple[str, ...] | None = None
    # False where partitions were made by hand, which the operator's MIG manager would undo.
    mig_manager: bool = True
    # Each node that shares its GPUs is labelled with one of these; an unlabelled node shares nothing.
    sharing: tuple[Sharing, ...] = ()
    # The values that Nodes have or get in the labels for a plugin config and a MIG layout, each with one such Node.
    plugin_labels: Mapping[str, str] = field(default_factory=dict)
    mig_labels: Mapping[str, str] = field(default_factory=dict)
    sandbox: bool = False
    # Whether any node gives its GPUs to containers.
    containers: bool = True
    # To be added to the chart's own, for all that runs on GPU nodes.
    tolerations: tuple[Mapping[str, str], ...] = ()
    # The same for the Deployments.
    controller_tolerations: tuple[Mapping[str, str], ...] = ()
    # None for /var/lib/kubelet.
    kubelet_root: str | None = None
    # For the standalone charts.
    driver_root: str = "/"
    # The one that a variable asks for, and the one that fits the nodes.
    device_list_strategy: str | None = None
    default_list_strategy: str = "envvar"
    # Whether the operator's toolkit may ignore NVIDIA_VISIBLE_DEVICES in containers without SYS_ADMIN.
    strict_toolkit: bool = False
    # Those whose own toolkit does.
    strict_hosts: tuple[str, ...] = ()
    # Replaces each image's registry host; the rest of its path stays.
    registry: str | None = None
    pull_secrets: tuple[str, ...] = ()
    # By image name, such as k8s-device-plugin, or driver-ubuntu24.04 for one OS: sha256:...
    digests: Mapping[str, str] = field(default_factory=dict)
    # The exporter's metric list, if it is not to be the default one.
    metrics_csv: str | None = None
    # With that list: the labels by which Prometheus selects the ServiceMonitors.
    monitor_labels: Mapping[str, str] = field(default_factory=dict)
    user_values: Mapping[str, Any] = field(default_factory=dict)
    # By section, the default images of an operator chart that the tables lack.
    chart_images: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Rendered:
    values: dict[str, Any]
    # Whole manifests that the chart does not bring: a RuntimeClass, NVIDIADriver objects, ConfigMaps.
    objects: list[dict[str, Any]]
    # Every image that these values make the cluster pull, sorted, as (upstream's reference, the one to be pulled).
    images: list[tuple[str, str]]
    # The runtimeClassName without which a pod gets no GPU; None where the runtime's own CDI support injects it.
    runtime_class: str | None = None
    warnings: list[Finding] = field(default_factory=list)
    # What in these values relies on NVIDIA_VISIBLE_DEVICES in unprivileged containers, in words.
    needs_variable: str | None = None
    # Whether some pods get their GPUs as volume mounts.
    by_mounts: bool = False
    # The sections of the values whose images are not in `images`, since only the chart has their tags.
    unknown_tags: list[str] = field(default_factory=list)
